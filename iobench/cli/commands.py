"""Runs a command, prints its output and sets its exit status."""

import os
import signal
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import typer

from iobench import measuring, supervisor, units
from iobench.cli.display import Display, prose_width, say, show, show_json
from iobench.cluster import job
from iobench.errors import IobenchError
from iobench.spec.names import NULL_TARGET, REPORTS_FOLDER
from iobench.spec.parse import make_spec, parse_targets
from iobench.spec.s3 import names_bucket
from iobench.targets.clean import Cleaned
from iobench.watchdog import Stalled

FAILED, REFUSED, INTERRUPTED = 1, 2, 130
_SAME_KEYPRESS_SECONDS = 1.0  # make, timeout and others pass on a signal that we got as well


@contextmanager
def exit_on_error(display: Display | None = None) -> Iterator[None]:
    """Turn an IobenchError or Ctrl-C into a message and an exit status."""
    try:
        yield
        return
    except IobenchError as error:
        status, words = FAILED if error.result or error.is_failure else REFUSED, f"error: {error}"
        if isinstance(error, Stalled) and display and display.stop_requested:
            status = INTERRUPTED
    except KeyboardInterrupt:
        status, words = INTERRUPTED, "interrupted"
    if not (display and display.muted):
        say(words)
    raise typer.Exit(status)


def stop_on_signals(display: Display) -> None:
    """Make the first Ctrl-C, SIGTERM or SIGHUP stop the run cleanly, and the next one at once."""
    first_at = 0.0

    def handle(_number: int, _frame: object) -> None:
        nonlocal first_at
        if not display.has_plan:
            raise KeyboardInterrupt  # there is nothing to save or to remove yet
        if not display.stop_requested:
            display.stop_requested, first_at = True, time.monotonic()
        elif time.monotonic() - first_at > _SAME_KEYPRESS_SECONDS:
            with suppress(OSError):
                cursor = b"\x1b[?25h" if os.isatty(2) else b""
                os.write(2, cursor + b"\nstopped at once: `iobench clean` removes what is left\n")
            supervisor.exit_at_once(INTERRUPTED)

    signal.signal(signal.SIGINT, handle)
    signal.signal(signal.SIGTERM, handle)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, handle)


def _supervise(targets: Sequence[str], *others: str) -> None:
    paths = [name for name in targets or ["."] if name != NULL_TARGET and not names_bucket(name)]
    supervisor.supervise([*paths, *others])


def measure(
    command: str, targets: Sequence[str], options: Mapping[str, object], *, as_json: bool
) -> None:
    display = Display(as_json=as_json, dry_run=bool(options["dry_run"]), command=command)
    with exit_on_error(display):
        own = job.membership()
        display.muted = own.rank > 0  # every rank would print the same refusal
        spec = make_spec(command, targets, options, own.size)
        display.muted = False
        # NumPy's idle threads spin for a while, which would count as the load's CPU time.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        if own.size == 1:
            saves_to = parse_targets([place]) if (place := spec.training.checkpoint_to) else ()
            _supervise([*(spec.targets or ["."]), *saves_to], spec.results.output or REPORTS_FOLDER)
        stop_on_signals(display)
        measuring.measure(spec, display)


def _describe(cleaned: Cleaned) -> str:
    reason = f": {cleaned.reason}" if cleaned.reason else ""
    if cleaned.action in ("left", "failed"):
        verb = "left" if cleaned.action == "left" else "could not remove"
        return f"{verb} {cleaned.path}{reason}"
    amount = f"{units.counted(cleaned.objects, 'object')}, {units.size(cleaned.bytes)}"
    return f"{cleaned.action.replace('-', ' ')} {cleaned.path} ({amount}){reason}"


def clean(targets: Sequence[str], options: Mapping[str, Any]) -> None:
    from iobench import cleaning

    outcomes, display = [], Display(as_json=False, dry_run=False)
    with exit_on_error():
        _supervise(parse_targets(targets))
        for cleaned in cleaning.clean_targets(targets, options, display):
            outcomes.append(cleaned)
            show(_describe(cleaned))
        if not outcomes:
            show("nothing to remove")
    if any(cleaned.action == "failed" for cleaned in outcomes):
        raise typer.Exit(FAILED)


def doctor(targets: Sequence[str], options: Mapping[str, Any], *, as_json: bool) -> None:
    from iobench import api
    from iobench.reporting import doctor as doctor_report

    with exit_on_error():
        _supervise(parse_targets(targets))
        diagnosis = api.doctor(targets, **options)
        if as_json:
            show_json(diagnosis)
        else:
            show(doctor_report.describe(diagnosis, prose_width()))
