"""Acceptance limits, such as `throughput>=45GiB/s`."""

import re
from dataclasses import dataclass

from iobench.spec import quantities

_LATENCIES = ("mean", "p50", "p90", "p99", "p999", "max")
_FORM = "is not a requirement such as 'throughput>=45GiB/s', 'requests>=50k/s' or 'p99<=10ms'"


@dataclass(frozen=True)
class Requirement:
    text: str
    metric: str
    comparison: str
    limit: float  # bytes or requests per second, nanoseconds, a share or a count


def parse(value: object) -> Requirement:
    text = str(value).strip().replace("≥", ">=").replace("≤", "<=")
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
    if metric == "errors" and limit.endswith("%"):
        return Requirement(text, "error_share", comparison, quantities.share(limit))
    if metric == "errors":
        return Requirement(text, metric, comparison, quantities.count(limit))
    if metric in ("utilization", "utilisation", "gpu_utilization"):
        return Requirement(text, "utilization", comparison, quantities.share(limit))
    if metric == "throughput" and (rate := quantities.rate(limit)).of_bytes:
        return Requirement(text, metric, comparison, rate.per_second)
    raise ValueError(f"{_FORM}; latencies are {', '.join(_LATENCIES)}")
