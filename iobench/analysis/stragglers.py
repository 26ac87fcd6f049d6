"""Which node, target, server, network interface or GPU lagged the others in a run."""

import statistics

from iobench.results.model import Run

SHORTEST_LOAD_SECONDS = 0.05  # below this, starting the threads outweighs their work
_LAGGING_RATE = 0.75
_LAGGING_LATENCY = 3.0
_LAGGING_SERVER_LATENCY = 1.5
_REQUESTS_TO_JUDGE = 16


def _is_paced(run: Run) -> bool:
    return bool(run.rate or run.training)


def _slowest(latencies: dict[str, float]) -> tuple[str, float]:
    """Return the name with the longest latency, and its ratio to the others' median."""
    *others, name = sorted(latencies, key=latencies.__getitem__)
    return name, latencies[name] / statistics.median(latencies[other] for other in others)


def _slower_than(limit: float, latencies: dict[str, float]) -> str | None:
    name, slower = _slowest(latencies)
    lag = f"{name} took {slower:.1f} times as long per request as the others"
    return lag if slower > limit else None


def _lagging_target(run: Run) -> str | None:
    shares = {share.target: share for share in run.per_target if share.requests}
    if len(shares) < 2 or max(share.requests for share in shares.values()) < _REQUESTS_TO_JUDGE:
        return None
    sizes = [share.bytes / share.requests for share in shares.values()]
    if min(sizes) < _LAGGING_RATE * max(sizes):
        return None  # requests of different sizes cannot be compared
    latencies = {name: share.mean_latency_ns or 1 for name, share in shares.items()}
    # Targets that take turns all show one rate, however slow one of them is.
    if _is_paced(run) or run.concurrency < run.threads * len(shares):
        return _slower_than(_LAGGING_LATENCY, latencies)
    name, slower = _slowest(latencies)
    rates = {name: share.requests / share.seconds for name, share in shares.items()}
    ratio = rates.pop(name) / statistics.median(rates.values())
    # A target with less to do also shows a lower rate, but not slower requests.
    if ratio < _LAGGING_RATE and slower > 1 / _LAGGING_RATE:
        return f"{name} ran at {ratio:.0%} of the others' median rate"
    return None


def _server_latencies(run: Run) -> dict[str, float]:
    latencies = {}
    for share in run.per_endpoint:
        for part in share.per_address:
            address = f" ({part.address})" if share.per_address[1:] else ""
            if part.mean_latency_ns:
                latencies[share.endpoint + address] = part.mean_latency_ns
    return latencies


def _lagging_part(run: Run, latencies: dict[str, float]) -> str | None:
    can_judge = len(latencies) > 1 and run.requests >= _REQUESTS_TO_JUDGE * len(latencies)
    return _slower_than(_LAGGING_SERVER_LATENCY, latencies) if can_judge else None


def lagging_interface(run: Run) -> str | None:
    shares = run.per_interface
    return _lagging_part(run, {s.interface: s.mean_latency_ns for s in shares if s.mean_latency_ns})


def _lagging_parts(run: Run) -> str | None:
    """Name the laggard of each kind, since a card and the one server that it reaches lag alike."""
    of_gpus = {gpu.device: gpu.mean_latency_ns for gpu in run.per_gpu if gpu.mean_latency_ns}
    others = _lagging_part(run, _server_latencies(run)) or _lagging_part(run, of_gpus)
    return "; ".join(filter(None, (lagging_interface(run), others))) or None


def _lagging_node(run: Run) -> str | None:
    shares = {f"client node {name}": s for name, s in run.by_node.items() if s.requests}
    if len(shares) < 2 or run.status != "ok" or run.requests < _REQUESTS_TO_JUDGE * len(shares):
        return None
    if run.seconds < SHORTEST_LOAD_SECONDS:
        return None
    if _is_paced(run):  # every node then shows the same rate, unless it is far behind
        return _slower_than(
            _LAGGING_LATENCY, {n: s.mean_latency_ns or 1 for n, s in shares.items()}
        )
    work = {name: share.bytes or share.requests or 1 for name, share in shares.items()}
    name, slower = _slowest({name: share.seconds / work[name] for name, share in shares.items()})
    lag = f"{name} ran at {1 / slower:.0%} of the others' median rate"
    return lag if slower > 1 / _LAGGING_RATE else None


def lagging(run: Run) -> str | None:
    """Return a sentence that names what lagged, or None if nothing did."""
    return _lagging_node(run) or _lagging_target(run) or _lagging_parts(run)
