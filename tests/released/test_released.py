"""What a release wrote still works, and what it offered is still there.

Each folder here was made by record.py with the release that it is named for. A later version
may add to any of it, and may reword messages and reports. When a test fails, mend the code.
"""

import base64
import csv
import gzip
import hashlib
import io
import json
import os
import shlex
import subprocess
from importlib import metadata
from pathlib import Path

import pytest
from released import surface
from support import scripted_s3
from support.cli import COMMAND, contents

import iobench

FOLDERS = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.json"))
RESULTS = [path for folder in FOLDERS for path in sorted(folder.glob("results/*.json.gz"))]
NO_FLAG = "--no-such-flag"


def read(path):
    content = path.read_bytes()
    return json.loads(gzip.decompress(content) if path.suffix == ".gz" else content)


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def offered(release):
    return read(release / "surface.json")


@pytest.fixture(params=RESULTS, ids=lambda p: f"{p.parents[1].name}-{p.name.partition('.')[0]}")
def packed(request):
    return request.param


@pytest.fixture
def saved(packed, tmp_path):
    (path := tmp_path / "result.json").write_bytes(gzip.decompress(packed.read_bytes()))
    return path


@pytest.fixture
def stored(release, target, s3, monkeypatch):
    """The release's datasets and staged copies, put back in a folder and in a bucket."""
    # A mark holds the original's ETag, which on a real server is this.
    monkeypatch.setattr(scripted_s3, "etag_of", lambda data: f'"{hashlib.md5(data).hexdigest()}"')
    recorded = read(release / "stored.json.gz")
    for name, file in recorded["files"].items():
        (path := target / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(base64.b64decode(file["base64"]))
        os.utime(path, ns=(file["mtime_ns"],) * 2)
    for key, item in recorded["objects"].items():
        s3.objects[key], s3.written_at[key] = base64.b64decode(item["base64"]), item["modified"]
        s3.metadata[key] = {f"x-amz-meta-{k.lower()}": v for k, v in item["metadata"].items()}
    return target


def assert_intact(loaded, value, where="result"):
    if isinstance(value, dict):
        for key, item in value.items():
            held = loaded[key] if isinstance(loaded, dict) else getattr(loaded, key)
            assert_intact(held, item, f"{where}.{key}")
    elif isinstance(value, list):
        assert len(loaded) == len(value), where
        for index, item in enumerate(value):
            assert_intact(loaded[index], item, f"{where}[{index}]")
    else:
        assert (loaded, type(loaded) is bool) == (value, type(value) is bool), where


def assert_typed(value, alternatives, classes, where):
    """Check JSON, or the objects that Python returns, against a type of `surface.classes`."""
    name = type(value).__name__
    for kind in alternatives:
        if isinstance(kind, dict) and name in kind:
            for item in value.values() if name == "dict" else value:
                assert_typed(item, kind[name], classes, f"{where}[]")
            return
        if isinstance(kind, str) and kind in classes and name in (kind, "dict"):
            for key, inner in classes[kind]["fields"].items():
                assert key in (value if name == "dict" else dir(value)), f"{where} lacks {key}"
                item = value[key] if name == "dict" else getattr(value, key)
                assert_typed(item, inner, classes, f"{where}.{key}")
            return
    assert name in alternatives or (name == "int" and "float" in alternatives), where


def assert_callable_as_before(now, before):
    by_name = {each["name"]: each for each in now}
    for position, old in enumerate(before):
        if old["kind"].startswith("VAR_"):
            assert old["kind"] in [each["kind"] for each in now]
        elif old["kind"] == "POSITIONAL_ONLY":
            assert now[position]["kind"].startswith("POSITIONAL")
        else:
            new = by_name[old["name"]] if old["kind"] == "KEYWORD_ONLY" else now[position]
            assert old.items() <= new.items()
    for new in now[len(before) :]:
        assert "default" in new or new["kind"].startswith("VAR_") or new in before


def test_an_old_result_loads_with_every_value(packed, saved):
    loaded = iobench.load(saved)
    assert_intact(loaded, read(saved))
    assert_typed(loaded, ["Result"], read(packed.parents[1] / "surface.json")["classes"], "result")


def test_an_old_result_is_reported_and_compared(packed, saved, tmp_path):
    offered, old = read(packed.parents[1] / "surface.json"), read(saved)
    status, _, complaint = surface.run_here("report", saved, "--output", tmp_path / "report")
    assert status == 0, complaint
    assert old["command"] in (tmp_path / "report" / "report.md").read_text()

    rows = list(csv.DictReader(io.StringIO(surface.run_here("report", saved, "--format=csv")[1])))
    assert set(offered["csv_columns"]) <= rows[0].keys()
    assert [(row["op"], int(row["bytes"])) for row in rows] == [
        (run["op"], run["bytes"]) for run in old["runs"]
    ]

    status, text, complaint = surface.run_here("compare", saved, saved, "--json")
    assert status == any(run["status"] != "ok" for run in old["runs"]), complaint
    if packed.name == "get.json.gz":
        assert set(offered["compare_keys"]) <= surface.key_paths(json.loads(text))
    assert read(saved) == old


def test_old_results_are_redacted_and_set_side_by_side(release, tmp_path):
    for packed in release.glob("results/*.json.gz"):
        (tmp_path / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    paths, public = sorted(tmp_path.glob("*.json")), tmp_path / "public"
    status, _, complaint = surface.run_here("report", *paths, "--redact", "--output", public)
    assert status == 0, complaint
    assert not any(b"/mnt/data" in content for content in contents(public).values())


def test_an_old_command_gives_the_same_runs_with_every_key(packed, saved, cli, target, s3):
    old = read(saved)
    (target / "lake").mkdir()
    (target / "lake" / "file").write_bytes(b"sample")
    words = [
        word.replace("/mnt/data", str(target)).replace("http://127.0.0.1:9000", s3.endpoint)
        for word in shlex.split(old["command"])[1:]
    ]
    failing = {"status": 1, "preexec_fn": surface.limit_file_size}
    done = cli(*words, "--json", **(failing if packed.name == "failed.json.gz" else {}))
    new = json.loads(done.out)
    assert_typed(new, ["Result"], read(packed.parents[1] / "surface.json")["classes"], "result")

    def kinds(result):
        """Which parts a run fills in matters too, since null passes for any of them."""
        parts = ("training", "checkpoint", "staging", "ttfb_ns", "rate", "per_node", "failures")
        return {
            (run["op"], run["phase"], run["status"], part)
            for run in result["runs"]
            for part in ("op", *parts)
            if run[part]
        }

    assert kinds(old) <= kinds(new)
    (fresh,) = cli.folder.glob("reports/*")
    matched = json.loads(surface.run_here("compare", saved, fresh, "--json")[1])["settings"]
    measured = sum((run["phase"], run["status"]) == ("measure", "ok") for run in old["runs"])
    assert measured or packed.name == "failed.json.gz"
    assert [sum(each[side] for each in matched) for side in ("old_runs", "new_runs")] == [
        measured,
        measured,
    ]


def test_doctor_gives_every_key(release, offered, cli, target):
    classes, old = offered["classes"], read(release / "doctor.json")
    new = json.loads(cli("doctor", target, "--json").out)
    assert old.keys() <= new.keys()
    assert_typed(new, ["Diagnosis"], classes, "doctor")
    assert_typed(iobench.doctor(target), ["Diagnosis"], classes, "doctor")


@pytest.mark.parametrize("on_s3", [False, True], ids=["folder", "s3"])
def test_a_kept_dataset_is_reused_verified_and_cleaned(offered, stored, s3, on_s3):
    place = "s3://bucket/kept" if on_s3 else stored / "kept"
    options = {"dataset": "released"} | ({"endpoint": s3.endpoint} if on_s3 else {})

    def kept():
        in_bucket = {key: data for key, data in s3.objects.items() if key.startswith("kept/")}
        return in_bucket if on_s3 else contents(place)

    before = kept()
    runs = iobench.get(place, size=[700, 4096], verify=True, **options).runs
    assert [(run.op, run.verify, run.bytes) for run in runs] == [
        ("get", "all", 3 * 700),
        ("get", "all", 3 * 4096),
    ]
    assert kept() == before
    (cleaned,) = iobench.clean(place, **options)
    assert_typed(cleaned, ["Cleaned"], offered["classes"], "cleaned")
    assert (cleaned.action, cleaned.objects, kept()) == ("removed", 6, {})


@pytest.mark.parametrize("release", FOLDERS[1:], ids=lambda folder: folder.name)
def test_a_kept_dataset_that_varies_is_reused_and_verified(stored):
    place, options = stored / "varied", {"size": "4KiB..16KiB", "compress_ratio": 2}
    before = contents(place)
    (run,) = iobench.get(place, dataset="released", verify=True, **options).runs
    assert (run.op, run.verify, run.objects) == ("get", "all", 3)
    assert contents(place) == before


@pytest.mark.parametrize("on_s3", [False, True], ids=["folder", "s3"])
def test_a_copy_staged_from_s3_is_not_copied_again(stored, s3, on_s3):
    copy = "s3://bucket/hot" if on_s3 else stored / "from-s3"
    staging = iobench.stage("s3://bucket/lake", copy, endpoint=s3.endpoint).runs[0].staging
    assert (staging.present_objects, staging.copied_objects, staging.conflicts) == (3, 0, 0)


def test_a_copy_staged_from_a_folder_is_not_copied_again(stored, disk):
    root = surface.STAGE_ROOT
    script = f'mount --bind "$0" {root} && exec "$@"'
    mounted = ["unshare", "--mount", "--map-root-user", "sh", "-c", script, stored]
    if subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("needs root, or user namespaces, to mount a filesystem")
    words = [*mounted, *COMMAND, "stage", f"{root}/lake", f"{root}/from-folder", "--json"]
    done = subprocess.run(words, cwd=disk, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    staging = json.loads(done.stdout)["runs"][0]["staging"]
    assert (staging["present_objects"], staging["copied_objects"]) == (3, 0)


def test_every_flag_is_taken_as_before(offered):
    for command, flags in offered["flags"].items():
        # NO_FLAG is always a value, unless a flag has gained or lost one.
        words = [word for flag in flags["with_value"] for word in (flag, NO_FLAG)]
        words += [word for flag in flags["switches"] for word in (flag, *words[:2])]
        status, _, complaint = surface.run_here(command, *words)
        assert status == 0, complaint
        assert surface.run_here(command, *words, NO_FLAG)[0] == 2, "--help hides unknown flags"
    assert iobench.__version__ in surface.run_here("--version")[1]


def test_every_name_parameter_and_keyword_is_there(offered):
    assert set(offered["names"]) <= set(iobench.__all__)
    assert all(getattr(iobench, name) for name in offered["names"])
    for name, old in offered["functions"].items():
        function = getattr(iobench, name)
        assert_callable_as_before(surface.parameters(function), old["parameters"])
        assert set(old["keywords"]) <= set(surface.keywords(function)), name


def test_calls_and_warning_codes_are_accepted(offered, disk, target):
    (disk / "lake").mkdir()
    (disk / "lake" / "file").write_bytes(b"sample")
    for function, calls in offered["calls"].items():
        for options in calls:
            assert surface.call(function, [disk / "lake", target], options).plan
    assert iobench.get(target, size=1, fail_on=offered["warning_codes"], dry_run=True).plan


def test_classes_keep_their_names_and_attributes(offered):
    """This reaches those that no result here holds, such as a GPU's."""
    classes = surface.returned_classes()
    for name, old in offered["classes"].items():
        new = classes[name]
        assert old["fields"].items() <= new["fields"].items(), name
        assert set(old["methods"]) <= {*new["methods"], *new["fields"]}, name


def test_an_error_keeps_its_attributes(offered, target):
    with pytest.raises(iobench.IobenchError) as caught:
        iobench.put(target, size=1, objects=1, require="p99<=1ns")
    assert set(offered["error"]) <= set(dir(caught.value))
    assert caught.value.cause in str(caught.value)
    assert isinstance(caught.value.result, iobench.Result)


def test_the_pytest_fixture_is_as_before(offered, storage_benchmark, benchmark, target):
    assert set(offered["pytest_plugins"]) <= metadata.entry_points(group="pytest11").names
    old, new = offered["fixture"], surface.use_fixture(storage_benchmark, benchmark, target)
    assert_callable_as_before(new["parameters"], old["parameters"])
    assert new["returns"] == old["returns"]
    assert set(old["extra_info"]) <= set(new["extra_info"])
