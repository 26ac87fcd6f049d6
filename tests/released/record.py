"""Records what the installed iobench writes and offers, in a new folder named for its version.

Run it once for each release, as root, from the release's checkout after `make test`:

    PYTHONPATH=tests .venv/bin/python -m released.record

A folder is never changed afterwards. It works in namespaces of its own, so that no path, host name
or address of the machine is recorded.
"""

import base64
import gzip
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from released import surface
from support import servers

import iobench

RELEASE = Path(__file__).resolve().with_name(iobench.__version__)
DATA = Path("/mnt/data")
ENDPOINT = "http://127.0.0.1:9000"
SMALL = "--size 64KiB --objects 8 --concurrency 2"
RESULTS = {
    "get": f"get {DATA} {SMALL} --repeat 2 --label Acme --note drives=8 --require 'p99<=1h'",
    "put": f"put {DATA} {SMALL} --rate 1k/s --verify",
    "mixed": f"mixed {DATA} {SMALL} --reads 50%",
    "train": f"train {DATA} --size 64KiB --step-time 1ms --objects 32 --gpu-price '$2'",
    "checkpoint": f"checkpoint {DATA} --size 1MiB --ranks 2 --every 10m",
    "stage": f"stage {DATA}/lake {DATA}/hot --compare-tiers --source-price 20 --dest-price 80",
    "suite": f"suite {DATA} --quick --size 64KiB --working-set 32MiB --duration 20ms "
    "--concurrency 2 --gpus 1 --memory-path direct",
    "metadata": f"metadata {DATA} --objects 8 --concurrency 2",
    "mix": f"mixed {DATA} {SMALL} --mix get=45,stat=30,put=15,delete=10 --duration 50ms",
    "varied": f"get {DATA} --size 4KiB..64KiB --objects 8 --compress-ratio 2 --order zipf",
    "coldstart": f"coldstart {DATA} --size 4MiB --tensor-parallel 2 --require 'time<=1h'",
    "kvcache": f"kvcache {DATA} --model 8b --context 256 --working-set 256MiB --sessions 2 "
    "--duration 200ms --prefill-rate 12k",
    "s3": f"get s3://bucket/data {SMALL} --endpoint {ENDPOINT}",
    "nodes": f"get {DATA} {SMALL} --nodes 2",
    "failed": f"put {DATA} --size 2MiB --objects 2 --concurrency 1",
}
# What each function needs for a dry run, and options to add to that, where it takes them.
NEEDED = {
    "get": {"size": "1MiB"},
    "put": {"size": "1MiB"},
    "mixed": {"size": "1MiB"},
    "train": {"size": "1MiB", "step_time": "1ms", "working_set": "128MiB"},
    "checkpoint": {"size": "64MiB"},
    "metadata": {"objects": 100},
    "coldstart": {"size": "64MiB"},
    "kvcache": {"model": "8b", "context": "1k", "working_set": "2GiB"},
    "stage": {},
    "suite": {"quick": True, "working_set": "128MiB"},
}
OPTIONS = [
    {"concurrency": 4, "threads": 1, "request_size": "1MiB", "engine": "aio", "nodes": 1},
    {"timeout": 5, "retries": 1, "label": "a", "note": {"a": "b"}, "cache_size": "1GiB"},
    {"require": ["p99<=10ms", "throughput>=1GiB/s"], "fail_on": "cached", "rate": "2GiB/s"},
    {"repeat": 2, "verify": True, "device": "cpu", "memory_path": ["direct", "bounce"]},
    {"objects": 100, "duration": "1s", "warmup": 0.5, "no_fsync": True},
    {"order": "random"},
    {"dataset": "kept"},
    {"reads": "70%"},
    {"workload": "cosmoflow", "gpu_model": "H100", "gpus": "auto", "prefetch": 1, "gpu_price": 2},
    {"batch": 2, "gpu_model": "H100", "compare_gpus": True},
    {"ranks": 4, "every": "10m"},
    {"compare_tiers": True, "source_price": "$20", "dest_price": "$80", "gpus": 8, "gpu_price": 3},
    {"compress_ratio": 2, "dedupe_ratio": 2, "max_errors": 10},
    {"order": "zipf"},
    {"mix": "get=45,stat=30,put=15,delete=10", "duration": "1s"},
    {"tensor_parallel": 2},
    {"sessions": 4, "hit_rate": "80%", "prefill_rate": "12k"},
]
HIDDEN_EVERYWHERE = {"--host"}
FIXTURE_TEST = """
import json, pathlib
from released import surface

def test(storage_benchmark, benchmark):
    used = surface.use_fixture(storage_benchmark, benchmark, "/mnt/data")
    pathlib.Path("fixture.json").write_text(json.dumps(used))
"""


def run(line, status=0, **options):
    words = [sys.executable, "-m", "iobench", *shlex.split(line)]
    done = subprocess.run(words, capture_output=True, **options)
    assert done.returncode == status, done.stderr.decode()
    return done.stdout


def save(name, content):
    (RELEASE / name).parent.mkdir(parents=True, exist_ok=True)
    (RELEASE / name).write_bytes(
        gzip.compress(content, mtime=0) if name.endswith(".gz") else content
    )


def save_json(name, value):
    """With short lists and objects on one line, so that the file can be read."""

    def text(value, indent):
        if len(flat := json.dumps(value)) < 100 or not isinstance(value, dict | list):
            return flat
        inner = indent + " "
        if isinstance(value, list):
            return "[\n" + ",\n".join(inner + text(v, inner) for v in value) + f"\n{indent}]"
        items = (f"{inner}{json.dumps(key)}: {text(v, inner)}" for key, v in value.items())
        return "{\n" + ",\n".join(items) + f"\n{indent}}}"

    save(name, f"{text(value, '')}\n".encode())


def make_lake(folder):
    (folder / "train").mkdir(parents=True)
    contents = {"empty": b"", "index.txt": b"one file\n", "train/naïve 1.bin": b"sample" * 20}
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    return contents


def record_results():
    make_lake(DATA / "lake")
    for name, line in RESULTS.items():
        failing = {"status": 1, "preexec_fn": surface.limit_file_size} if name == "failed" else {}
        run(f"{line} --output {name}", **failing)
        save(f"results/{name}.json.gz", Path(name, "result.json").read_bytes())
    save("doctor.json", run(f"doctor {DATA} --json"))


def record_stored_data(client):
    """Git keeps neither times nor S3's metadata, and stage's marks are in those."""
    root = Path(surface.STAGE_ROOT)
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", root], check=True)
    for name, content in make_lake(root / "lake").items():
        client.put_object(Bucket="bucket", Key=f"lake/{name}", Body=content)
    (root / "kept").mkdir()
    for target in (root / "kept", "s3://bucket/kept"):
        run(f"put {target} --dataset released --size 700B,4KiB --objects 3")
    (root / "varied").mkdir()
    run(f"put {root}/varied --dataset released --size 4KiB..16KiB --objects 3 --compress-ratio 2")
    run(f"stage {root}/lake {root}/from-folder")
    run(f"stage s3://bucket/lake {root}/from-s3")
    run("stage s3://bucket/lake s3://bucket/hot")
    files = {
        str(path.relative_to(root)): {
            "mtime_ns": path.stat().st_mtime_ns,
            "base64": base64.b64encode(path.read_bytes()).decode(),
        }
        for path in sorted(root.rglob("*"))
        if path.is_file()
    }
    objects = {}
    for entry in client.list_objects_v2(Bucket="bucket")["Contents"]:
        reply = client.get_object(Bucket="bucket", Key=entry["Key"])
        objects[entry["Key"]] = {
            "modified": reply["LastModified"].timestamp(),
            "metadata": reply["Metadata"],
            "base64": base64.b64encode(reply["Body"].read()).decode(),
        }
    save("stored.json.gz", json.dumps({"files": files, "objects": objects}, indent=1).encode())


def find_flags():
    """Help leaves some flags out, so every command is tried with the flags of all."""
    listing = surface.run_here("--help")[1].partition("Commands:")[2]
    commands = re.findall(r"(?m)^  (\w+) ", listing)
    helps = " ".join(surface.run_here(command, "--help")[1] for command in commands)
    names = sorted({"-h", *HIDDEN_EVERYWHERE, *re.findall(r"--[a-z][a-z-]*[a-z]", helps)})
    flags = {command: {"switches": [], "with_value": []} for command in commands}
    for command in commands:
        for name in names:
            status, _, complaint = surface.run_here(command, "--help", name)
            if status == 0:
                flags[command]["switches"].append(name)
            elif "requires an argument" in complaint:
                flags[command]["with_value"].append(name)
    return flags


def find_calls():
    calls = {function: [] for function in NEEDED}
    for function, needed in NEEDED.items():
        for options in OPTIONS:
            try:
                surface.call(function, [DATA / "lake", DATA / "empty"], needed | options)
            except iobench.IobenchError:
                continue
            calls[function].append(needed | options)
    return calls


def record_surface():
    (DATA / "empty").mkdir()
    Path("test_fixture.py").write_text(FIXTURE_TEST)
    subprocess.run([sys.executable, "-m", "pytest", "-q", "test_fixture.py"], check=True)
    public = {name: getattr(iobench, name) for name in iobench.__all__}
    codes = surface.run_here("get", "--fail-on", "?")[2].rpartition(":")[2]
    plugins = metadata.distribution("iobench").entry_points.select(group="pytest11")
    error = iobench.IobenchError("cause", "remedy")
    found = {
        "flags": find_flags(),
        "names": iobench.__all__,
        "functions": {
            name: {"parameters": surface.parameters(each), "keywords": surface.keywords(each)}
            for name, each in public.items()
            if not isinstance(each, type)
        },
        "calls": find_calls(),
        "classes": surface.returned_classes(),
        "error": sorted(set(surface.public_attributes(error)) - set(dir(Exception))),
        "pytest_plugins": sorted(plugins.names),
        "fixture": json.loads(Path("fixture.json").read_text()),
        "warning_codes": re.findall(r"[a-z-]+", codes),
        "csv_columns": run("report get --format csv").decode().splitlines()[0].split(","),
        "compare_keys": sorted(surface.key_paths(json.loads(run("compare get get --json")))),
    }
    save_json("surface.json", found)


def record(scratch):
    subprocess.run(
        f"""ip link set lo up; hostname client; mount -t tmpfs tmpfs /mnt
        mkdir {DATA} /mnt/home /mnt/minio; mount --bind {shlex.quote(scratch)} {DATA}
        echo 127.0.0.1 localhost client > /mnt/hosts; mount --bind /mnt/hosts /etc/hosts""",
        shell=True,
        check=True,
    )
    os.chdir("/mnt/home")
    servers.isolate_from_aws()
    os.environ["AWS_ENDPOINT_URL"] = ENDPOINT
    with servers.minio(Path("/mnt/minio"), port=9000) as server:
        server.client.create_bucket(Bucket="bucket")
        record_results()
        record_stored_data(server.client)
    record_surface()


def main():
    if sys.argv[1:2] == ["--inside"]:
        return record(sys.argv[2])
    if RELEASE.exists():
        sys.exit(f"{RELEASE} exists, and a release is recorded once")
    paths = map(os.path.abspath, os.environ["PYTHONPATH"].split(os.pathsep))
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        inside = [sys.executable, "-m", "released.record", "--inside", scratch]
        subprocess.run(
            ["unshare", "--mount", "--uts", "--net", *inside],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            cwd=scratch,
            check=True,
        )


if __name__ == "__main__":
    main()
