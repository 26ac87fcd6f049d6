"""Requirements and their scopes, and what is made of an incomplete result."""

import csv
import json
from dataclasses import replace

import pytest
from support.results import GIB, report_of, result, run

import iobench
from iobench.analysis.acceptance import judge, verdicts_on
from iobench.analysis.comparison import compare
from iobench.analysis.rounds import rounds_of
from iobench.analysis.steadiness import interval
from iobench.reporting import comparison, spreadsheet, terminal
from iobench.results import files
from iobench.results.model import NodeShare
from iobench.results.staging import Staging
from iobench.results.workloads import Checkpointing, Training
from iobench.spec.requirements import parse


def met(text, *runs):
    return judge(runs, [parse(text)], [])[0].met


def trained(gpus, busy, workload="unet3d", **changes):
    training = Training(
        workload=workload,
        gpu_model=None,
        batch=1,
        prefetch=2,
        step_seconds=0.01,
        estimated_step_range=None,
        threshold=0.9,
        sample_bytes=1.0,
        steps=1000,
        samples_read=1000 * gpus,
        compute_seconds=5 * busy,
        stall_seconds=5 * (1 - busy),
    )
    share = NodeShare(host="a", bytes=GIB, seconds=5.0, cpu_seconds=1.0, gpu_utilization=busy)
    figures = {"gpus": gpus, "gpu_utilization": busy, "training": training, "per_node": [share] * 2}
    return run("train", nodes=2, asked={"gpus": gpus, "workload": workload}, **figures | changes)


def test_gpus_are_the_most_that_were_fed_over_all_nodes():
    runs = trained(8, 1.0), trained(32, 0.95), trained(64, 0.5), run("put")
    assert met("gpus>=64", *runs) and met("train:gpus>63", *runs)
    assert not met("gpus>=65", *runs)
    assert not met("gpus>=64", *runs, trained(8, 1.0, "resnet50"))
    assert not met("gpus>=1", trained(1, 0.5)) and not met("gpus>=1", run())


@pytest.mark.parametrize(
    "doubt", [{"warns": ["cached"]}, {"warns": ["unverified-direct"]}, {"targets": ["null:"]}]
)
def test_gpus_of_a_run_in_doubt_do_not_count(doubt):
    assert not met("gpus>=1", trained(32, 1.0, **doubt))
    assert not met("gpus>=64", trained(8, 1.0), trained(32, 1.0, **doubt))
    assert not met("gpus>=1", trained(8, 1.0), trained(32, 1.0, "resnet50", **doubt))


def test_reads_that_pause_for_the_gpus_have_no_margin():
    starved, fed = (trained(8, busy, requests=10_000) for busy in (0.5, 1.0))
    assert interval(starved) == pytest.approx((GIB, GIB), rel=0.1)
    assert interval(fed) is None
    assert interval(replace(starved, training=replace(starved.training, prefetch=0))) is None
    saving = replace(starved.requested, checkpoint_size=GIB)
    assert interval(replace(starved, requested=saving)) is None


def test_a_scope_chooses_the_runs():
    saved = Checkpointing(model=None, ranks=1, total_bytes=1, every_seconds=1, training_lost=None)
    runs = [run("get", gib=50), run("put", gib=10), run("put", gib=5, asked={"reads": 0.5})]
    runs += [run(op, seconds=s, checkpoint=saved) for op, s in (("save", 70), ("restore", 30))]
    assert met("get:throughput>=45GiB/s", *runs) and not met("throughput>=45GiB/s", *runs)
    assert met("MIXED: throughput<=5GiB/s", *runs) and not met("put:throughput>=6GiB/s", *runs)
    assert met("restore:time<=60s", *runs) and met("suite:time<=1m10s", *runs)
    assert not met("checkpoint:time<=60s", *runs) and not met("train:time<=1h", *runs)


def test_the_time_of_a_stage_is_that_of_a_whole_copy():
    def staged(copied):
        counts = {"total_bytes": 100, "copied_bytes": copied, "present_objects": 100 - copied}
        return run("stage", staging=Staging(source="a", destination="b", fill_seconds=40, **counts))

    assert met("time<=40s", staged(100)) and not met("time<=39s", staged(100))
    assert not met("time<=79s", staged(50)) and not met("time<=1h", staged(1))


def test_the_buffered_runs_that_a_suite_asks_for_may_be_cached():
    def passes(*runs, code="cached", **changes):
        return verdicts_on(result([run(), *runs], **changes), [], [code])[0].met

    buffered = run(memory_path="pageable", warns=["cached", "retries"])
    assert passes(buffered) and not passes(buffered, code="retries")
    assert not passes(buffered, command="iobench get /a --memory-path pageable")
    assert not passes(buffered, run(warns=["cached"]))
    assert not passes(replace(buffered, requested=replace(buffered.requested, memory_path=None)))
    in_memory = replace(buffered.evidence, memory_targets=["/dev/shm"])
    assert not passes(replace(buffered, evidence=in_memory))


def test_time_to_first_byte():
    plain = run("put", ttfb_ns=None)
    get = run(ttfb_ns=replace(plain.latency_ns, p99=20_000_000))
    assert met("get:ttfb-p99<=20ms", get, plain) and not met("p99<=20ms", get)
    assert not met("ttfb-p99<20ms", get) and not met("ttfb-p99<=1h", plain)
    assert not met("ttfb-p99<=20ms", replace(get, unsent_requests=10**6))


@pytest.mark.parametrize(
    ("command", "requirement", "cause"),
    [
        ("get", "put:p99<=1s", "makes no put runs"),
        ("suite", "gets:p99<=1s", "choose from: suite, get"),
        ("get", "gpus>=1", "feeds no GPUs"),
        ("suite", "get:gpus>=1", "get feeds no GPUs"),
        ("train", "gpus<=4", "fewest GPUs"),
        ("get", "time<=60", "unit of time"),
        ("get", "ttfb-p99<=1s", "only reads from S3"),
        ("get", "ttfb-throughput>=1GiB/s", "after ttfb-"),
        ("get", "get:", "is not a requirement"),
    ],
)
def test_what_no_run_could_meet_is_refused_first(target, command, requirement, cause):
    with pytest.raises(iobench.IobenchError, match=cause):
        getattr(iobench, command)(target, require=requirement, dry_run=True)


WHOLE = result([run(gib=1 + repeat / 1000, repeat=repeat) for repeat in (1, 2, 3)])
KILLED = replace(WHOLE, runs=WHOLE.runs[:2], complete=False)


def test_an_incomplete_result_says_so_everywhere():
    for judged, expected in (WHOLE, True), (KILLED, False):
        verdicts = verdicts_on(judged, [parse("throughput>=1GiB/s")], ["cached"])
        assert [verdict.met for verdict in verdicts] == [expected] * 2
        for text in report_of(judged), report_of(WHOLE, judged), terminal.summary(judged, 100):
            assert ("The result is incomplete" in text) != expected
        rows = csv.DictReader(spreadsheet.to_csv([judged]).splitlines())
        assert {row["complete"] for row in rows} == {str(expected).lower()}
    with pytest.raises(iobench.IobenchError, match="incomplete"):
        rounds_of(KILLED, timed=True)


@pytest.mark.parametrize(
    ("old", "new", "outcome"),
    [
        ([WHOLE], KILLED, "fail"),
        ([KILLED], KILLED, "fail"),
        ([KILLED], WHOLE, "cannot tell"),
        ([KILLED], result([run(gib=0.5, repeat=repeat) for repeat in (1, 2)]), "fail"),
        ([KILLED, WHOLE], WHOLE, "pass"),
        ([KILLED, WHOLE], result([*WHOLE.runs, run("put")]), "cannot tell"),
    ],
)
def test_compare_passes_nothing_that_an_incomplete_result_could_hide(old, new, outcome):
    compared = compare(old, new)
    assert compared.outcome == outcome and "incomplete" in comparison.describe(compared, 100)


@pytest.mark.parametrize(
    ("last", "complete"),
    [({}, True), ({"status": "interrupted"}, False), ({"phase": "dataset"}, False)],
)
def test_a_result_without_the_key_is_judged_by_its_runs(tmp_path, last, complete):
    document = json.loads(files.to_json(result([run(**last)])))
    del document["complete"]
    (tmp_path / "result.json").write_text(json.dumps(document))
    assert iobench.load(tmp_path).complete is complete
