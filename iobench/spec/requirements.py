"""Acceptance limits, such as `throughput>=45GiB/s`."""

import re
from dataclasses import dataclass, replace

from iobench.spec import quantities

_LATENCIES = ("mean", "p50", "p90", "p99", "p999", "max")
_FORM = "is not a requirement such as 'throughput>=45GiB/s', 'requests>=50k/s' or 'p99<=10ms'"


@dataclass(frozen=True)
class Requirement:
    text: str
    metric: str
    comparison: str
    limit: float  # bytes, requests or objects per second, nanoseconds, a share or a count
    scope: str = ""  # an operation or a command, whose runs alone are judged
    of_first_byte: bool = False  # the latency is the time to the reply's first byte
    of_restores: bool = False  # the latency is that of whole contexts


def parse(value: object) -> Requirement:
    text = str(value).strip().replace("≥", ">=").replace("≤", "<=")
    parts = re.findall(r"(?is)^(?:([a-z]+)\s*:\s*)?(?:(ttfb|restore)[-_])?(.*)", text)[0]
    scope, of, parsed = parts[0].lower(), parts[1].lower(), _parse_limit(parts[2])
    if of and parsed.metric not in _LATENCIES:
        raise ValueError(f"{_FORM}; after {of}- comes one of {', '.join(_LATENCIES)}")
    return replace(
        parsed, text=text, scope=scope, of_first_byte=of == "ttfb", of_restores=of == "restore"
    )


def _parse_limit(text: str) -> Requirement:
    if not (match := re.fullmatch(r"([\w.]+)\s*([<>]=?)\s*(.+)", text)):
        raise ValueError(f"{_FORM}; quote it, or the shell takes > for a redirection")
    metric, comparison, limit = match[1].lower().replace(".", ""), match[2], match[3]
    if metric in _LATENCIES:
        if limit[-1].isdigit():
            raise ValueError(f"needs a unit of time, as in '{metric}<=10ms'")
        return Requirement(text, metric, comparison, quantities.seconds(limit) * 1e9)
    if metric in ("requests", "iops"):
        per_second = quantities.count(limit.removesuffix("/s"))
        return Requirement(text, "requests", comparison, per_second)
    if metric == "objects":
        if not limit.endswith("/s"):
            raise ValueError("needs a rate, as in 'objects>=50k/s'")
        return Requirement(text, metric, comparison, quantities.count(limit.removesuffix("/s")))
    if metric == "errors" and limit.endswith("%"):
        return Requirement(text, "error_share", comparison, quantities.share(limit))
    if metric == "errors":
        return Requirement(text, metric, comparison, quantities.count(limit))
    if metric in ("utilization", "utilisation", "gpu_utilization"):
        return Requirement(text, "utilization", comparison, quantities.share(limit))
    if metric == "gpus":
        if comparison.startswith("<") or not (gpus := quantities.count(limit)):
            raise ValueError("must give the fewest GPUs to be fed, as in 'gpus>=64'")
        return Requirement(text, metric, comparison, gpus)
    if metric == "time":
        if limit[-1].isdigit():
            raise ValueError("needs a unit of time, as in 'time<=60s'")
        return Requirement(text, metric, comparison, quantities.seconds(limit))
    if metric == "throughput" and (rate := quantities.rate(limit)).of_bytes:
        return Requirement(text, metric, comparison, rate.per_second)
    raise ValueError(f"{_FORM}; latencies are {', '.join(_LATENCIES)}")
