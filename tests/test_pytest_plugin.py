"""The `storage_benchmark` fixture, in a user's project."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from support.native import ROOT

import iobench
from iobench.analysis.rounds import rounds_of
from iobench.results.model import Pace, RunWarning

SAVED = ROOT / "tests/data/result-format-1.json"
CACHED = [RunWarning(code="cached", message="from memory", remedy="Use a drive.")]
# The saved run stands in for storage, so that the times are known.
USERS_TEST = """
import dataclasses, os, iobench

def replay(path, repeat):
    result = iobench.load(path)
    run, seconds = result.runs[-1], float(os.environ["TOOK"])
    asked = dataclasses.replace(run.requested, rate=None, duration=None)
    run = dataclasses.replace(run, requested=asked)
    result.runs[-1:] = [
        dataclasses.replace(run, repeat=n, seconds=seconds + n, warnings=[]) for n in range(repeat)
    ]
    return result

def test_storage(storage_benchmark):
    storage_benchmark(replay, os.environ["SAVED"])
"""


def users_pytest(folder, *words, **environment):
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-Werror", "-p", "iobench.pytest_plugin", *words],
        cwd=folder,
        env=os.environ
        | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_XDIST_WORKER": ""}
        | environment,
        capture_output=True,
        text=True,
    )


def result_of(*changes, **requested):
    result = iobench.load(SAVED)
    run = result.runs[-1]
    requested = {"rate": None, "duration": None} | requested
    run = replace(run, requested=replace(run.requested, **requested), warnings=[])
    return replace(result, runs=[replace(run, **change) for change in changes])


def test_saving_and_comparing_use_the_engines_seconds(tmp_path):
    (tmp_path / "test_storage.py").write_text(USERS_TEST)
    words = ["-p", "pytest_benchmark.plugin", "--benchmark-min-rounds=3"]
    done = users_pytest(tmp_path, *words, "--benchmark-save=old", TOOK="100", SAVED=str(SAVED))
    assert done.returncode == 0, done.stdout
    (saved,) = json.loads(next(tmp_path.rglob("0001_old.json")).read_text())["benchmarks"]
    assert [saved["stats"][key] for key in ("min", "max", "rounds")] == [100, 102, 3]
    assert {"gib_per_second", "cpu_seconds_per_gib", "warnings"} <= saved["extra_info"].keys()

    words += ["--benchmark-compare", "--benchmark-compare-fail=median:5%"]
    done = users_pytest(tmp_path, *words, TOOK="110", SAVED=str(SAVED))
    assert done.returncode and "Performance has regressed" in done.stderr


def test_unused_it_loads_nothing_and_needs_no_pytest_benchmark(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\ndef test_other():\n"
        "    assert not {'iobench.api', 'numpy', 'msgspec', 'pytest_benchmark'} & set(sys.modules)"
    )
    assert "1 passed" in users_pytest(tmp_path).stdout


def test_writing_the_dataset_and_warming_up_are_not_timed():
    result = result_of({"phase": "dataset"}, {"phase": "warm-up"}, {"seconds": 7})
    assert rounds_of(result, timed=True).seconds == [7]


def test_a_slowdown_shows_though_a_duration_or_a_rate_fixes_the_seconds():
    fast, slow = ({"repeat": n, "seconds": 10, "bytes": 2**32 // n} for n in (1, 2))
    assert rounds_of(result_of(fast, slow, duration=10), timed=True).seconds == [2.5, 5]
    paced = result_of({}, rate=Pace(requests_per_second=1))
    assert rounds_of(paced, timed=True).seconds == [paced.runs[0].latency_ns.mean / 1e9]


def test_operations_of_one_repeat_add_up_and_keep_their_own_figures():
    both = ({"op": op, "seconds": 2, "bytes_per_second": 2**30} for op in ("get", "put"))
    rounds = rounds_of(result_of(*both), timed=True)
    assert rounds.seconds == [4] and rounds.extra_info["put_gib_per_second"] == 1


def test_a_cached_round_does_not_count():
    cached = {"repeat": 2, "warnings": CACHED}
    rounds = rounds_of(result_of({"repeat": 1, "seconds": 3}, cached), timed=True)
    assert rounds.seconds == [3] and rounds.extra_info["warnings"] == {"cached": "from memory"}
    with pytest.raises(iobench.IobenchError, match="every round was cached: from memory"):
        rounds_of(result_of(cached), timed=True)


def test_a_sweep_is_refused(storage_benchmark, target):
    with pytest.raises(iobench.IobenchError, match="parametrize"):
        storage_benchmark(iobench.put, target, objects=1, size=[1, 2])
