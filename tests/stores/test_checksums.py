"""Real stores take our checksums, and those that confirm them refuse bytes damaged on the way."""

import pytest
from stores.relay import relay_to
from stores.test_traits import on
from stores.witness import Witness

import iobench
from iobench import IobenchError
from iobench.analysis import notes
from iobench.units import MIB

# One piece, several pieces, and parts of either kind.
SIZES = {"size": "0:25%+5000:25%+4500KiB:25%+5300KiB:25%", "objects": 4, "request_size": 5 * MIB}
IN_LAB = pytest.mark.lab("stores")
ALGORITHMS = pytest.mark.parametrize("checksum", ["crc32c", "crc64nvme"])


@on("minio", *(pytest.param(s, marks=IN_LAB) for s in ("seaweedfs", "garage")), "ceph")
@ALGORITHMS
def test_what_a_store_does_with_a_checksum_is_what_the_result_says(server, store, checksum):
    witness = Witness(server)
    options = {"checksum": checksum, "concurrency": 2, "retries": 0}
    runs = iobench.put(witness.url, verify=True, **SIZES, **options, **server.options).runs
    assert [(run.checksum, run.requests) for run in runs] == [(checksum, 5), (None, 4)]
    confirmed = "which the server confirmed" in str(notes.notes(runs))
    with relay_to(server) as relay:
        relay.damages = lambda method, target: method == "PUT" and "/size-" in target
        try:
            iobench.put(witness.url, size=5000, objects=1, endpoint=relay.endpoint, **options)
            refusal = ""
        except IobenchError as error:
            refusal = str(error)
    checks = store in ("minio", "garage")
    assert confirmed == ("not those that were sent" in refusal) == checks
    assert runs[0].evidence.unconfirmed_checksums == (0 if checks else 5)
    assert not witness.items()


@on("minio")
def test_copies_have_checksums_beside_signed_bodies(server, target):
    witness, data = Witness(server), bytes(range(251)) * 22_000
    (target / "large").write_bytes(data)
    options = {"checksum": "crc32c", "sign_payload": True, "request_size": 5 * MIB}
    [run] = iobench.stage(target, witness.url, **options, **server.options).runs
    assert (run.bytes, run.requests, run.evidence.unconfirmed_checksums) == (len(data), 2, 0)
    assert witness.read("large") == data
