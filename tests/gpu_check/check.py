"""`make gpu-check`: tries iobench on this machine's GPU, offline, and leaves one archive.

It needs only the standard library. Each step is a process of its own with a time limit, so a
failure, a crash or a hang costs that step alone.
"""

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

from gpu_check import steps as all_steps

BUNDLE = Path(__file__).resolve().parents[2]
MOST_SECONDS = 440  # with the unpacking and the tidying, under eight minutes
STOP_SECONDS = 5


@dataclass
class Outcome:
    step: all_steps.Step
    verdict: str
    seconds: float = 0.0


def unpack_wheels(site):
    for wheel in (BUNDLE / "wheels").glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)


def environment(scratch, data, rehearse):
    site, paths = scratch / "site", [BUNDLE / "tests", os.environ.get("PYTHONPATH")]
    unpack_wheels(site)
    added = {"IOBENCH_TEST_DIR": str(data), "AWS_EC2_METADATA_DISABLED": "true"}
    added |= {"PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1", "PYTEST_ADDOPTS": ""}
    if rehearse:
        sys.path.append(str(site))
        from gpu_check import stand_in

        (libraries := scratch / "stand-in").mkdir()
        paths.insert(0, stand_in.build(libraries))
        added |= {"LD_LIBRARY_PATH": str(libraries), "STAND_IN_VIOLATIONS": "/dev/stderr"}
    added["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, [site, *paths])))
    # Under a launcher, each iobench would take itself for one rank of a job.
    launcher = ("PMI_", "OMPI_", "SLURM_STEP_")
    return {
        name: text for name, text in os.environ.items() if not name.startswith(launcher)
    } | added


def stop(process):
    """Ends a step and all that it started. iobench removes its data on the first signal."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(STOP_SECONDS)


def run_step(step, folder, variables, seconds_left):
    if seconds_left < 1:
        return Outcome(step, "not run: the time was up")
    start = time.monotonic()
    with (folder / f"{step.name}.log").open("w") as log:
        process = subprocess.Popen(
            [sys.executable, *map(str, step.words)],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        status = process.wait(min(step.seconds, seconds_left))
        verdict = f"failed with status {status}" if status > 0 else "passed"
        verdict = f"crashed: {signal.strsignal(-status)}" if status < 0 else verdict
    except subprocess.TimeoutExpired:
        verdict = "ran out of time"
    finally:
        if process.returncode is None:
            stop(process)
    return Outcome(step, verdict, time.monotonic() - start)


def write_report(folder, outcomes, rehearse):
    lines = ["# GPU check", ""]
    if rehearse:
        lines += ["**A rehearsal against the stand-in. No figure here is a measurement.**", ""]
    lines += ["| Step | What it does | Outcome | Seconds |", "|---|---|---|---|"]
    for outcome in outcomes:
        step, verdict = outcome.step, outcome.verdict
        has_report = (folder / step.name / "report.md").exists()
        link = f"{step.name}/report.md" if has_report else f"{step.name}.log"
        name = f"[{step.name}]({link})" if (folder / link).exists() else step.name
        verdict = verdict if verdict == "passed" else f"**{verdict}**"
        lines.append(f"| {name} | {step.purpose} | {verdict} | {outcome.seconds:.0f} |")
    for outcome in outcomes:
        if (section := folder / f"{outcome.step.name}.md").exists():
            lines += ["", section.read_text().strip()]
            section.unlink()
    (folder / "report.md").write_text("\n".join(lines) + "\n")


def check(steps, folder, variables, deadline, outcomes):
    for step in steps:
        print(f"{step.name}: ", end="", flush=True)
        try:
            outcomes.append(run_step(step, folder, variables, deadline - time.monotonic()))
        except KeyboardInterrupt:
            outcomes.append(Outcome(step, "interrupted"))
            return
        print(f"{outcomes[-1].verdict} ({outcomes[-1].seconds:.0f} s)", flush=True)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="make gpu-check CHECK=", description=__doc__)
    parser.add_argument("target", nargs="?", default=".", help="a folder with 5 GiB free")
    parser.add_argument("--device", default="cuda:0", help="the GPU to measure (default: cuda:0)")
    parser.add_argument("--only", type=lambda text: text.split(","), help="these steps alone")
    parser.add_argument("--output", default=".", help="the folder for the archive")
    parser.add_argument("--rehearse", action="store_true", help="use the stand-in, with no GPU")
    options = parser.parse_args()
    for folder in (options.target, options.output):
        if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            parser.error(f"{folder} is not a folder that can be written to")
    names = [step.name for step in all_steps.plan(BUNDLE, "", "", rehearse=False)]
    if unknown := set(options.only or ()) - set(names):
        parser.error(f"there is no step {min(unknown)}: choose from {', '.join(names)}")
    tag = f"-cp{sys.version_info.major}{sys.version_info.minor}-"
    if any(tag not in wheel.name for wheel in BUNDLE.glob("wheels/iobench-*")):
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        parser.error(
            f"this bundle is not for Python {version}: give make another PYTHON=, or build it "
            f"again with `make gpu-bundle GPU_PYTHON={version}`"
        )
    return options


def main():
    options, deadline, outcomes = parse_arguments(), time.monotonic() + MOST_SECONDS, []
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    name = time.strftime("gpu-check-%Y%m%d-%H%M%S")
    with (
        tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch,
        tempfile.TemporaryDirectory(prefix="gpu-check-data-", dir=options.target) as data,
    ):
        data, folder = Path(data).resolve(), Path(scratch, name)
        folder.mkdir()
        variables = environment(Path(scratch), data, options.rehearse)
        variables["GPU_CHECK_FOLDER"] = str(folder)
        steps = all_steps.plan(BUNDLE, data, options.device, rehearse=options.rehearse)
        steps = [step for step in steps if step.name in (options.only or [step.name])]
        check(steps, folder, variables, deadline, outcomes)
        write_report(folder, outcomes, options.rehearse)
        archive = shutil.make_archive(str(Path(options.output, name)), "gztar", scratch, name)
    print(f"\nThe report and the logs are in {archive}")
    return 0 if all(outcome.verdict == "passed" for outcome in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
