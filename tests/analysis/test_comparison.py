"""`iobench compare` on saved results whose figures are known."""

import copy
import json
from dataclasses import dataclass, replace

import pytest
from support.native import ROOT
from typer.testing import CliRunner

import iobench
from iobench.analysis.comparison import compare
from iobench.cli.main import app
from iobench.results.model import Requested

SAVED = ROOT / "tests/data/result-format-1.json"
TEMPLATE = json.loads(SAVED.read_text())
WOBBLE = (0.99, 1.0, 1.01, 0.995, 1.005)
CACHED = [{"code": "cached", "message": "", "remedy": ""}]


def runs(speed=1.0, *, p99=1.0, cpu=1.0, size=4096, wobble=WOBBLE, **keys):
    made = []
    for factor in wobble:
        run = copy.deepcopy(TEMPLATE["runs"][-1])
        run |= {"op": "get", "phase": "measure", "status": "ok", "warnings": [], "bytes": 2**30}
        run |= {"bytes_per_second": 2**30 * speed * factor, "cpu_seconds": cpu * factor, **keys}
        run["requested"]["size"], run["latency_ns"]["p99"] = size, round(1e6 * p99 * factor)
        made.append(run)
    return made


@pytest.fixture
def run(tmp_path):
    """Compares results, each a list of runs or a whole document."""

    def invoke(*results, options=(), status):
        paths = [tmp_path / f"{number}.json" for number, _ in enumerate(results)]
        for path, result in zip(paths, results, strict=True):
            document = result if isinstance(result, dict) else TEMPLATE | {"runs": result}
            path.write_text(json.dumps(document))
        done = CliRunner().invoke(
            app, ["compare", *map(str, paths), *options], catch_exceptions=False
        )
        assert done.exit_code == status, done.output
        return json.loads(done.stdout) if "--json" in options else " ".join(done.output.split())

    return invoke


@pytest.mark.parametrize(
    ("new", "metric", "change", "verdict", "status"),
    [
        (runs(0.9), "throughput", -0.1, "regression", 1),
        (runs(0.95), "throughput", -0.05, "slightly worse", 0),
        (runs(0.995), "throughput", -0.005, "within noise", 0),
        (runs(1.2), "throughput", 0.2, "better", 0),
        (runs(0.9, wobble=(0.8, 1, 1.25)), "throughput", -0.1, "cannot tell", 3),
        (runs(p99=1.3), "p99", 0.3, "regression", 1),
        (runs(p99=1.15), "p99", 0.15, "slightly worse", 0),
        (runs(cpu=1.15), "cpu", 0.15, "regression", 1),
        (runs(cpu=0.5), "cpu", -0.5, "better", 0),
    ],
)
def test_each_figure_gets_its_verdict(run, new, metric, change, verdict, status):
    found = run(runs(), new, options=["--json"], status=status)["settings"][0]["changes"][metric]
    assert found["verdict"] == verdict and found["change"] == pytest.approx(change, abs=1e-4)
    assert found["interval"][0] < change < found["interval"][1]


def test_runs_are_matched_by_settings_in_any_order(run):
    new = [*runs(1.8, size=2**20), *runs(targets=["elsewhere"]), *runs(0.1, phase="warm-up")]
    text = run(runs() + runs(2, size=2**20), new, status=1)
    assert "GET (size 1 MiB) 5, 5 2.00 GiB/s 1.80 GiB/s -10.0% -11.6% to -8.4% REGRESSION" in text
    assert text.endswith("FAIL. Regression: throughput of GET (size 1 MiB) -10.0%.")


def test_a_setting_that_is_added_later_takes_part_in_matching():
    @dataclass(frozen=True, kw_only=True)
    class Later(Requested):
        batch: int

    def with_batch(batch):
        result = iobench.load(SAVED)
        last = result.runs[-1]
        requested = Later(**vars(last.requested), batch=batch)
        return replace(result, runs=[replace(last, requested=requested)])

    assert "batch 8" in compare([with_batch(8)], with_batch(16)).failures[0].title


@pytest.mark.parametrize(("speed", "status"), [(0.5, 3), (0.99, 0)])
def test_a_single_repeat_has_no_spread(run, speed, status):
    text = run(runs(wobble=[1]), runs(speed, wobble=[1]), status=status)
    assert "no spread cannot tell" in text.lower() and "within noise" not in text


def test_baselines_of_one_repeat_each_give_a_spread(run):
    run(*(runs(wobble=[factor]) for factor in WOBBLE), runs(0.8, wobble=[1]), status=1)


def test_baselines_that_disagree_widen_the_interval(run):
    run(runs(1.001), runs(), runs(0.999), runs(0.9), status=1)
    run(runs(1.08), runs(), runs(0.92), runs(0.9), status=3)


def test_a_result_that_is_given_twice_counts_once(run):
    assert "counts once" in run(runs(), runs(0.9), runs(0.9), status=1)
    assert "counts once" in run(runs(wobble=[1]), runs(wobble=[1]), runs(0.9, wobble=[1]), status=3)
    run(runs(), runs(), status=0)


def test_cached_runs_are_out_of_every_verdict(run):
    assert "5 cached old runs" in run(runs() + runs(9, warnings=CACHED), runs(), status=0)
    run(runs(), runs(0.9) + runs(9, warnings=CACHED), status=1)
    assert "No setting has runs that count" in run(runs(), runs(warnings=CACHED), status=3)


def test_latency_is_not_judged_where_requests_were_never_sent(run):
    found = run(runs(), runs(p99=0.1, unsent_requests=10**6), options=["--json"], status=0)
    assert "p99" not in found["settings"][0]["changes"] and found["left_out"]


def test_empty_objects_are_compared_by_requests(run):
    def empty(rate):
        return runs(0, size=0, bytes=0, requests_per_second=rate)

    assert "1,000 req/s 500 req/s -50.0%" in run(empty(1000), empty(500), status=1)


@pytest.mark.parametrize(
    ("new", "said"),
    [
        (runs() + runs(status="failed", wobble=[1]), "GET: failed"),
        (runs() + runs(status="interrupted", wobble=[1]), "GET: interrupted"),
        (runs() + runs(status="failed", phase="read-back"), "GET (read-back): failed"),
        (runs(size=1), "GET (size 4 KiB): missing"),
        (runs(op="put"), "GET: missing"),
        ([], "GET: missing"),
    ],
)
def test_a_failed_or_missing_run_fails(run, new, said):
    assert said in run(runs(), new, status=1)


def test_a_failed_baseline_run_and_a_new_setting_are_only_listed(run):
    text = run(runs() + runs(9, status="failed"), runs() + runs(size=1), status=0)
    assert "5 failed old runs" in text and "no baseline has this setting" in text


def test_what_differs_between_the_systems_is_listed(run):
    def system(firmware, celsius, kernel, engine):
        drive = dict.fromkeys(["model", "size_bytes", "transport", "warning_celsius", "pci"])
        drive |= {"firmware": firmware, "celsius": celsius}
        drives = [drive | {"name": f"nvme{number}n1"} for number in range(3)]
        facts = {"kernel": kernel, "targets": [{"target": "/mnt", "drives": drives}]}
        return TEMPLATE | {"system": TEMPLATE["system"] | facts, "runs": runs(engine=engine)}

    text = run(system("1.0", 30, "6.8", "io_uring"), system("2.0", 41, "6\x1b[2J", "aio"), status=0)
    assert "nvme0n1 firmware (and 2 more): 1.0 -> 2.0" in text and "celsius" not in text
    assert "kernel: 6.8 -> 6\\x1b[2J" in text and "GET: engine: io_uring -> aio" in text


@pytest.mark.parametrize("typed", ["12.5%", "12.5", " 12.5 % ", "12,5%", "12.5 percent"])
def test_thresholds_are_read_as_people_type_them(run, typed):
    options = [f"--{name}threshold={typed}" for name in ("", "latency-", "cpu-")]
    found = run(runs(), runs(0.9, cpu=1.12), options=[*options, "--json"], status=0)
    assert set(found["thresholds"].values()) == {0.125}


@pytest.mark.parametrize(
    ("typed", "said"),
    [("0.05", "Write 5% or 0.05%"), ("-5%", "as in 5%"), ("nan", "as in 5%"), ("100", "any loss")],
)
def test_a_bad_threshold_is_refused(run, typed, said):
    assert said in run(runs(), runs(), options=[f"--threshold={typed}"], status=2)


def test_bad_results_are_refused_by_name(run):
    assert "OLD... NEW" in run(runs(), status=2)
    assert "1.json is not an iobench result" in run(runs(), {"jobs": []}, status=2)
    assert "0.json has no measured run" in run([], runs(), status=2)
