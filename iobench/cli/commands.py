"""Runs a command, and turns what came of it into output and an exit status."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec

from iobench import api, measuring, units
from iobench.cli.display import Display, prose_width, say, show
from iobench.cli.signals import stop_on_signals
from iobench.cluster import job
from iobench.errors import IobenchError
from iobench.reporting import doctor as doctor_report
from iobench.spec.parse import make_spec
from iobench.targets.clean import Cleaned

OK, FAILED, REFUSED, INTERRUPTED = 0, 1, 2, 130


def exit_status(action: Callable[[], int], display: Display | None = None) -> int:
    try:
        return action()
    except IobenchError as error:
        status, words = FAILED if error.result or error.is_failure else REFUSED, f"error: {error}"
    except KeyboardInterrupt:
        status, words = INTERRUPTED, "interrupted"
    if not (display and display.muted):
        say(words)
    return status


def measure(
    command: str, targets: Sequence[str], options: Mapping[str, object], *, as_json: bool
) -> int:
    display = Display(as_json=as_json, dry_run=bool(options["dry_run"]))

    def action() -> int:
        place = job.membership()
        display.muted = place.rank > 0  # every rank has the same options to refuse
        spec = make_spec(command, targets, options, place.size)
        display.muted = False
        # NumPy's idle threads spin for a while, which would count as the load's CPU time.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        stop_on_signals(display)
        measuring.measure(spec, display)
        return OK

    return exit_status(action, display)


def _describe(cleaned: Cleaned) -> str:
    reason = f": {cleaned.reason}" if cleaned.reason else ""
    if cleaned.action in ("left", "failed"):
        return (
            f"{'left' if cleaned.action == 'left' else 'could not remove'} {cleaned.path}{reason}"
        )
    amount = f"{units.counted(cleaned.objects, 'object')}, {units.size(cleaned.bytes)}"
    return f"{cleaned.action.replace('-', ' ')} {cleaned.path} ({amount}){reason}"


def clean(targets: Sequence[str], options: Mapping[str, Any]) -> int:
    def action() -> int:
        outcomes = api.clean(targets, **options)
        show("\n".join(map(_describe, outcomes)) or "nothing to remove")
        return FAILED if any(cleaned.action == "failed" for cleaned in outcomes) else OK

    return exit_status(action)


def doctor(targets: Sequence[str], options: Mapping[str, Any], *, as_json: bool) -> int:
    def action() -> int:
        diagnosis = api.doctor(targets, **options)
        if as_json:
            show(msgspec.json.format(msgspec.json.encode(diagnosis), indent=1).decode())
        else:
            show(doctor_report.describe(diagnosis, prose_width()))
        return OK

    return exit_status(action)
