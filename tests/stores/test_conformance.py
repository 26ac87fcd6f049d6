"""On every real store, after any command, or a kill -9 in any phase of it and then `clean`, no
foreign byte has changed and nothing of ours is left.

`make test` runs every command on every store, with a seeded sample of the kills. `make lab` runs
all the kills, with and without versioning.
"""

import random
import re
from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import parse_qs

import pytest
from reliability.forker import forker
from stores.relay import relay_to
from stores.witness import LAKE, Item, Witness, digest_of
from support.cli import contents

import iobench

QUICK_STORES = ("minio", "garage", "haproxy", "seaweedfs")
SAMPLED_COMMANDS = 3  # on each store, `make test` kills this many commands, once each
SMALL = {"objects": 2, "size": 4096, "concurrency": 1}
PARTS = {"request_size": "5MiB", "concurrency": 1}
TRAINING = {"gpus": 1, "batch": 1, "step_time": "1ms"}
# However brief the run, its two sessions have one hit and one miss.
KV_CACHE = {"model": "8b", "context": 1, "chunk_tokens": 1, "working_set": "256KiB", "sessions": 2}
KV_CACHE |= {"hit_rate": 0.5, "duration": 0.001, "concurrency": 1}
SUITE = {"quick": True, "size": "64KiB", "working_set": "1MiB", "duration": 0.02, "concurrency": 2}


@dataclass(frozen=True)
class Command:
    function: str
    options: dict = field(default_factory=dict)
    targets: tuple = ("{url}/bench",)
    writes: bool = True


COMMANDS = {
    "get": Command("get", SMALL | {"verify": True}),
    "overwrite": Command("put", SMALL | {"objects": 3, "working_set": 4096}),
    "multipart": Command("put", PARTS | {"objects": 1, "size": "5121KiB", "verify": True}),
    "kept": Command("put", SMALL | {"dataset": "d"}),
    "mixed": Command("mixed", SMALL | {"objects": 4}),
    "mix": Command("mixed", SMALL | {"objects": 8, "mix": "get=1,stat=1,put=1,delete=1"}),
    "metadata": Command("metadata", SMALL | {"objects": 3, "delete_batch": [1, 2]}),
    "train": Command("train", SMALL | TRAINING),
    "checkpoint": Command("checkpoint", {"ranks": 2, "size": 4096, "concurrency": 1}),
    "coldstart": Command("coldstart", {"size": 4096, "concurrency": 1}),
    "kvcache": Command("kvcache", KV_CACHE),
    "suite": Command("suite", SUITE | {"gpus": 1, "memory_path": "direct"}),
    "stage": Command("stage", PARTS, ("{url}/lake", "{url}/bench/hot")),
    "stage-up": Command("stage", PARTS, ("{disk}/lake", "{url}/bench/hot")),
    "stage-down": Command("stage", PARTS, ("{url}/lake", "{disk}/hot")),
    "clean": Command("clean", {"dataset": "d"}),
    "existing": Command("get", {"existing": True, "concurrency": 1}, writes=False),
    "doctor": Command("doctor", writes=False),
}


@pytest.fixture(scope="module")
def call():
    with forker() as forked:
        yield forked


@pytest.fixture(scope="module", autouse=True)
def _start_seaweedfs_early(request):
    """It holds up writes for its first 15 s, which can pass while the other stores are tested."""
    if any("seaweedfs" in item.name for item in request.session.items):
        request.getfixturevalue("seaweedfs")


class Phases:
    """Names each request that changes or loads the store by its kind and its number in that kind.

    Of the requests for objects only the first two of a kind count, since a timed run has no last.
    """

    def __init__(self, act=lambda phase: None):
        self.seen, self._counts, self._act = [], Counter(), act

    def __call__(self, method, target):
        path, _, query = target.partition("?")
        key = path[1:].partition("/")[2]
        kind = re.sub(r"(?<=tmp-)\w+|(?<=partial-)[^/]+|(?<=holds/).*|\w\w/\d{10}", "*", key)
        is_data = "/size-" in key or key.startswith("lake/")
        if method in ("GET", "HEAD") and not is_data:
            return
        name = " ".join([method, kind, *sorted(parse_qs(query, keep_blank_values=True))])
        self._counts[name] += 1
        if not is_data or self._counts[name] <= 2:
            self.seen.append(phase := f"{name} #{self._counts[name]}")
            self._act(phase)


class Trial:
    """One command, in a bucket of its own with foreign data."""

    def __init__(self, server, relay, call, disk, name, versioned):
        self._server, self._relay, self._call, self._name = server, relay, call, name
        self._command, self._witness = COMMANDS[name], Witness(server, versioned=versioned)
        self._targets = [t.format(url=self._witness.url, disk=disk) for t in self._command.targets]
        self._witness.add_foreign_data()
        self._disk = disk
        for key, data in LAKE.items() if self._command.function == "stage" else ():
            if name == "stage-up":
                (disk / "lake" / key).parent.mkdir(parents=True, exist_ok=True)
                (disk / "lake" / key).write_bytes(data)
            else:
                self._witness.put(f"lake/{key}", data)
        self._foreign = self._witness.items()

    def _directly(self, function, target, **options):
        connection = self._server.options if target.startswith("s3:") else {}
        self._call(function, target, **options, **connection)

    def _run(self, phases, killed=()):
        def admits(method, target):
            # MinIO closes the connection after a 412, so the next request is sometimes sent twice.
            if not self._relay.is_retry:
                phases(method, target)
            return not killed

        if self._name == "clean":
            self._directly("put", self._targets[0], dataset="d", **SMALL)
        self._relay.admits = admits
        options = self._command.options | {"endpoint": self._relay.endpoint}
        return self._call(self._command.function, self._targets, **options)

    def _take_copies(self, left):
        """Remove the finished copies, which are meant to stay, and return their names."""
        if self._name == "stage-down":
            copies = contents(self._disk / "hot")
            assert copies.items() <= (LAKE | {"sub": None}).items()
            for key in copies.keys() & LAKE.keys():
                (self._disk / "hot" / key).unlink()
            return copies.keys() & LAKE.keys()
        whole = {(f"bench/hot/{key}", digest_of(data)) for key, data in LAKE.items()}
        copies = {item.key: item for item in left if (item.key, item.digest) in whole}
        for item in copies.values():
            self._witness.delete(item)
            left.remove(item)
        return {key.removeprefix("bench/hot/") for key in copies}

    def _take_undated_uploads(self, left):
        """`clean` must spare an upload with neither a date nor a part: it may be anyone's."""
        listed = self._witness.call("list_multipart_uploads").get("Uploads", ())
        for upload in (each for each in listed if "Initiated" not in each):
            if (item := Item("upload", upload["Key"], upload["UploadId"], "")) in left:
                self._witness.call(
                    "abort_multipart_upload", Key=item.key, UploadId=upload["UploadId"]
                )
                left.remove(item)

    def _ours(self, when):
        found = self._witness.items()
        assert self._foreign - found == set(), f"foreign data changed {when}"
        return found - self._foreign

    def _clean(self):
        # `clean --dataset` refuses a name that is not there.
        is_kept = "dataset" in self._command.options and any(
            item.key.startswith("bench/iobench-d/") for item in self._witness.items()
        )
        self._directly("clean", self._targets[-1], dataset="d" if is_kept else None)

    def run_to_the_end(self):
        """Return the phases that the command went through."""
        phases = Phases()
        assert not self._run(phases)
        left = self._ours("in a whole run")
        if self._command.function == "stage":
            assert self._take_copies(left) == LAKE.keys()
        if self._name == "kept":
            assert len({item.key for item in left}) > SMALL["objects"]
            self._clean()
            left = self._ours("in clean")
        assert left == set(), "left by a whole run"
        assert self._command.writes or not [p for p in phases.seen if p[:3] not in ("GET", "HEA")]
        return phases.seen

    def kill_and_clean(self, chosen):
        """Return whether the command reached that phase, which a timed one need not."""
        killed = []

        def kill(phase):
            if phase == chosen:
                self._relay.wait_for_answers()  # or a write could land after `clean` has looked
                killed.append(phase)
                self._call.kill()

        assert self._run(Phases(kill), killed) == bool(killed)
        self._clean()
        left = self._ours(f"by a kill at {chosen}, or in clean")
        if self._command.function == "stage":
            self._take_copies(left)
            self._take_undated_uploads(left)
        assert left == set(), f"left by clean, after a kill at {chosen}"
        return bool(killed)


@pytest.fixture
def trial(server, call, disk, stack):
    call.environment = server.environment
    relay = stack.enter_context(relay_to(server))
    return lambda name, versioned: Trial(server, relay, call, disk, name, versioned)


def cases():
    writing = [name for name, command in COMMANDS.items() if command.writes]
    killed = random.Random(0).sample(writing, len(writing)) * SAMPLED_COMMANDS
    for number, store in enumerate((*QUICK_STORES, "ceph")):
        choices = [False] if store == "garage" else [False, True]  # Garage has no versioning
        lab = pytest.mark.lab("ceph" if store == "ceph" else "stores")
        sampled = killed[number * SAMPLED_COMMANDS :][:SAMPLED_COMMANDS]
        for index, name in enumerate(COMMANDS):
            for versioned in choices:
                label = f"{store}-{name}-{'versioned' if versioned else 'plain'}"
                yield pytest.param(store, name, versioned, None, id=f"{label}-all", marks=lab)
                if store in QUICK_STORES and versioned == choices[(number + index) % len(choices)]:
                    yield pytest.param(store, name, versioned, int(name in sampled), id=label)


@pytest.mark.parametrize(("store", "name", "versioned", "kills"), list(cases()))
def test_nothing_is_harmed_and_nothing_is_left(trial, store, name, versioned, kills):
    trial = trial(name, versioned)
    phases = trial.run_to_the_end()
    assert phases or name == "doctor"
    if kills is not None:  # nothing is there to clean before the first
        phases = random.Random(f"{store} {name}").sample(phases[1:], kills)
    missed = [phase for phase in phases if not trial.kill_and_clean(phase)]
    assert missed == [] or (name == "suite" and missed != phases)


@pytest.mark.parametrize(
    "store", [*QUICK_STORES, pytest.param("ceph", marks=pytest.mark.lab("ceph"))]
)
def test_a_reader_reads_and_clean_spares_what_others_put_inside_a_dataset(server):
    witness = Witness(server)
    iobench.put(witness.url, dataset="d", **SMALL, **server.options)
    theirs = ["iobench-d/notes", "iobench-d/size-4096/00/0000000000.bak"]
    for key in theirs:
        witness.put(key)
    before = {item for item in witness.items() if item.key in theirs}
    key, array = "iobench-d/size-4096/01/0000000001", bytearray(4000)
    assert iobench.read_into(array, f"{witness.url}/{key}", 96, **server.options) == 4000
    assert array == witness.read(key)[96:]
    (cleaned,) = iobench.clean(witness.url, dataset="d", **server.options)
    assert cleaned.objects == 2 and witness.items() == before


@pytest.mark.parametrize(
    "store",
    [
        *(pytest.param(store, marks=pytest.mark.lab("stores")) for store in QUICK_STORES),
        pytest.param("ceph", marks=pytest.mark.lab("ceph")),
    ],
)
def test_two_nodes_leave_nothing(server, store):
    witness = Witness(server, versioned=store != "garage")
    witness.add_foreign_data()
    before, options = witness.items(), PARTS | {"objects": 2, "size": "5121KiB", "nodes": 2}
    result = iobench.get(f"{witness.url}/bench", verify=True, **options, **server.options)
    assert [(run.nodes, run.objects) for run in result.runs] == [(2, 2)] * 2
    assert witness.items() == before
