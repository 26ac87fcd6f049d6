"""What to say of a result that is incomplete or resumed, and whether it may be resumed."""

from collections.abc import Iterator, Sequence

from iobench import units
from iobench.results.model import Result, System

INCOMPLETE = "The result is incomplete"


def why_incomplete(result: Result) -> str:
    if parts := [failed.part for failed in result.failed_parts]:
        return f"{units.counted(len(parts), 'part')} of the suite failed ({', '.join(parts)})"
    return "its command did not finish every run that it had planned"


def about_resuming(result: Result) -> Iterator[str]:
    for resumption in result.resumed:
        kept = units.counted(resumption.kept_runs, "earlier run")
        failures = "; ".join(resumption.earlier_failures)
        failures = failures and f" Before that, {failures}."
        yield f"The command was resumed at {resumption.started}, and kept {kept}.{failures}"


def failures_in(result: Result) -> list[str]:
    """Return a clause for each part of a suite that failed, or else for each run that did."""
    parts = [f"{failed.part} failed: {failed.message}" for failed in result.failed_parts]
    failed_runs = (run for run in result.runs if run.status == "failed" and run.failures)
    return parts or [f"a {run.title} failed: {run.failures[0].message}" for run in failed_runs]


def _facts(clients: Sequence[System]) -> dict[str, list[object]]:
    targets = [target for client in clients for target in client.targets]
    return {
        "client": [client.host for client in clients],
        "target": [target.target for target in targets],
        "endpoint": [endpoint for target in targets for endpoint in target.endpoints],
        "filesystem": [target.filesystem for target in targets],
        "kernel": [client.kernel for client in clients],
        "CPU": [client.cpu_model for client in clients],
        "number of usable CPUs": [f"{client.cpus:g}" for client in clients],
        "GPU": [gpu.name for client in clients for gpu in client.cuda_gpus],
    }


def change_of_system(earlier: Result, clients: Sequence[System]) -> str | None:
    """Return the first fact by which the earlier result would misdescribe runs made now."""

    def named(values: list[object]) -> str:
        return ", ".join(map(str, dict.fromkeys(values))) or "none"

    before, now = _facts(earlier.clients or [earlier.system]), _facts(clients)
    changed = next((fact for fact in now if before[fact] != now[fact]), None)
    return (
        changed and f"its {changed} was {named(before[changed])}, and is now {named(now[changed])}"
    )
