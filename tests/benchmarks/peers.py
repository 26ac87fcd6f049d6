"""Sets iobench beside fio, wrk, s5cmd, the AWS SDKs and model loaders, and prints a table.

Each client runs on one CPU, and the servers, which it starts on loopback, on the others.
"""

import argparse
import contextlib
import importlib.machinery
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from benchmarks import data, files, loading, metadata, models, paths, s3, threads, uploads
from benchmarks.interleave import Table, on_cpus
from support import servers

from iobench import IobenchError, units

# Each group's cases, and the server that they need.
GROUPS = {
    "files": (files.cases, None),
    "get": (s3.get_cases, "nginx"),
    "put": (s3.put_cases, "MinIO"),
    "put-floor": (uploads.cases, None),
    "stage": (s3.stage_cases, "MinIO"),
    "data": (data.cases, None),
    "threads": (threads.cases, None),
    "load-files": (loading.file_cases, None),
    "load-s3": (loading.s3_cases, "nginx"),
    "model-files": (models.file_cases, None),
    "model-s3": (models.s3_cases, "nginx"),
    "metadata-files": (metadata.file_cases, None),
    "metadata-s3": (metadata.s3_cases, "nginx"),
}
NAMES = [*GROUPS, "bounce"]


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def read_options():
    parser = argparse.ArgumentParser("peers", description=__doc__)
    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", help=f"{', '.join(NAMES)}; default: all")
    add("--rounds", type=positive, default=4, help="default: 4")
    add("--seconds", type=positive, default=1, help="for each client in each round; default: 1")
    add("--folder", type=Path, default="/var/tmp", help="on the drive to use; default: /var/tmp")
    add("--crt", type=Path, metavar="DIR", help="from `pip install --target DIR awscrt`")
    add("--earlier", type=Path, metavar="DIR", help="a built checkout, to set beside this one")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(NAMES):
        parser.error(f"there is no group {min(unknown)}: choose from {', '.join(NAMES)}")
    if not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")
    options.groups = options.groups or NAMES
    return options


def not_installed(options):
    places = [str(options.crt), *sys.path] if options.crt else sys.path
    found = {name: shutil.which(name) for name in ("fio", "wrk", "s5cmd", "nginx")} | {
        "AWS CRT": importlib.machinery.PathFinder.find_spec("awscrt", places),
        "obstore": importlib.machinery.PathFinder.find_spec("obstore"),
        "Model Streamer": importlib.machinery.PathFinder.find_spec("runai_model_streamer"),
        "MinIO": (servers.PROGRAMS / "minio").exists(),
    }
    return [name for name, present in found.items() if not present]


def measure(options, missing, table, of_objects, remarks):
    cpus = os.sched_getaffinity(0)
    client = {min(cpus)}
    options.all_cpus = cpus
    options.server_cpus = cpus - client or cpus
    with on_cpus(client), tempfile.TemporaryDirectory(dir=options.folder) as folder:
        for group, (cases, server) in GROUPS.items():
            if group not in options.groups or server in missing:
                continue
            with contextlib.closing(cases(folder, options)) as prepared:
                for case, all_of in prepared:
                    (of_objects if group.startswith("metadata") else table).measure(
                        case, {k: v for k, v in all_of.items() if k.split(",")[0] not in missing}
                    )
        if "bounce" in options.groups:
            remarks.append(paths.on_host(folder, options.rounds, options.seconds))


def main():
    options = read_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    servers.isolate_from_aws()
    os.environ["AWS_REGION"] = os.environ["AWS_DEFAULT_REGION"] = "us-east-1"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command would compile iobench
    os.environ["PATH"] += f"{os.pathsep}/usr/sbin"  # nginx
    missing, table = not_installed(options), Table(options.rounds)
    of_objects = Table(options.rounds, "objects", 1)
    remarks = [f"Not installed, so left out: {', '.join(missing)}."] if missing else []
    try:
        measure(options, missing, table, of_objects, remarks)
    except IobenchError as error:
        table.failures.append(f"iobench: {error}")
    except KeyboardInterrupt:
        table.failures.append("interrupted")
    table.failures += of_objects.failures
    if tables := "\n\n".join(str(each) for each in (table, of_objects) if each.rows):
        print(
            f"{tables}\n\nMedians of {units.counted(options.rounds, 'round')}. A ratio is the "
            "case's first row over this one: above 1, iobench is ahead."
        )
    for line in remarks + [f"Failed: {failure}" for failure in table.failures]:
        print(f"\n{line}")
    return bool(table.failures)


if __name__ == "__main__":
    sys.exit(main())
