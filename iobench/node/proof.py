"""Reads from cuFile's counters which path a run's bytes took."""

from collections.abc import Mapping

from iobench.memory import cufile
from iobench.results.model import DirectProof, Failure


def proof_of(counters: Mapping[str, float], size_bytes: int) -> DirectProof:
    prefix = "cufile_"
    counts = {
        n.removeprefix(prefix): int(v) for n, v in sorted(counters.items()) if n.startswith(prefix)
    }
    if counts.get("posix"):
        return DirectProof(path="compat", counts=counts)
    if any(counts.get(name) for name in ("unaligned", "routed", "sparse")):
        return DirectProof(path="gpu-bounce", counts=counts)
    proved = counts and counts["p2p"] + counts["nvfs"] and counts["bytes"] >= size_bytes
    return DirectProof(path="direct" if proved else "unverified", counts=counts)


def failures_in(proof: DirectProof | None, path: str) -> list[Failure]:
    """Return a failure if any request took another path than the one that was asked for."""
    if not proof or not proof.counts:
        return []
    posix, direct = proof.counts["posix"], proof.counts["p2p"] + proof.counts["nvfs"]
    if path == "compat":
        astray, how = direct, "straight to the GPU, though it was in compatibility mode"
    else:
        astray, how = posix, "through host memory (compatibility mode)"
    if not astray:
        return []
    message = f"cuFile sent {astray / (posix + direct):.0%} of the requests {how}"
    return [
        Failure(cause="cufile", object=None, offset=None, message=message, remedy=cufile.REMEDY)
    ]
