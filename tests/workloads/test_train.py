import time
from dataclasses import replace

import pytest
from support.cli import codes, contents
from support.results import report_of

import iobench
from iobench.analysis.acceptance import judge
from iobench.analysis.labels import pace
from iobench.analysis.rounds import rounds_of
from iobench.analysis.training import training_groups, utilization_by_gpus
from iobench.analysis.warnings import warnings_for
from iobench.reporting import sections
from iobench.reporting.sections import projections, scaling, training
from iobench.results.workloads import GpuProbe
from iobench.spec.requirements import Requirement

KIB, MIB, GIB = 2**10, 2**20, 2**30
OWN = {"size": "16KiB", "batch": 2, "step_time": "1ms"}


def refusal(*targets, **options):
    with pytest.raises(iobench.IobenchError) as caught:
        iobench.train(*targets, **options)
    return str(caught.value)


def in_flight(run, requests):
    return replace(run, evidence=replace(run.evidence, mean_in_flight=requests))


def remedy(run, code):
    return next(warning.remedy for warning in warnings_for(run) if warning.code == code)


def conclusion(runs):
    (section,) = training.sections(runs)
    return section.conclusion


def test_one_epoch_reads_whole_steps_and_nothing_more(place, engine):
    where, options = place
    run = iobench.train(where, **OWN, objects=27, gpus=3, engine=engine, **options).runs[-1]
    assert (run.op, run.gpus, run.order, run.training.steps) == ("train", 3, "random", 4)
    assert run.bytes == 4 * 3 * 2 * 16 * KIB == run.training.samples_read * 16 * KIB
    assert run.training.compute_seconds == pytest.approx(0.003)
    by_the_clock, by_supply = 0.003 / (0.003 + run.training.stall_seconds), 0.004 / run.seconds
    assert run.gpu_utilization == pytest.approx(min(by_the_clock, by_supply))
    assert run.samples_per_second == pytest.approx(6000 * run.gpu_utilization)
    assert run.training.needed_bytes_per_second == pytest.approx(6000 * 16 * KIB)
    assert (run.requested.gpus, run.requested.batch, run.requested.prefetch) == (3, 2, 2)


def test_a_timed_run_reads_its_steps_and_what_was_prefetched(target):
    result = iobench.train(target, **OWN, duration=0.1, prefetch=[0, 5])
    assert "prefetch 0 " in report_of(result, result)
    for run in result.runs[1:]:
        ahead = run.training.samples_read - 2 * run.training.steps
        assert 0 <= ahead <= 2 * run.training.prefetch
        assert run.bytes == run.training.samples_read * 16 * KIB


@pytest.mark.alone
def test_utilisation_is_supply_over_demand(target):
    options = {"size": "64KiB", "step_time": "3.5ms", "gpus": 2, "prefetch": 64, "duration": 1}
    demand = 2 * 64 * KIB / 0.0035
    rates = [f"{round(share * demand)}B/s" for share in (0.4, 100)]
    result = iobench.train(target, **options, objects=64, rate=rates, gpu_price="$2")
    starved, fed = result.runs[1:]
    assert starved.gpu_utilization == pytest.approx(0.4, abs=0.03)
    assert starved.training.delivered_bytes_per_second == pytest.approx(0.4 * demand, rel=0.08)
    assert starved.training.idle_cost_per_month == pytest.approx(
        2 * 2 * 730 * (1 - starved.gpu_utilization)
    )
    assert "per node starves 2 GPUs" in (text := conclusion([starved]))
    assert "storage starves" not in text and "With 2 GPUs, idle time costs $" in text
    assert fed.gpu_utilization > 0.98
    assert f"(offered {pace(fed.rate)})" in conclusion([starved, fed])
    assert not {"underfilled", "unsteady"} & codes(fed) and fed.unsent_requests is None


def test_auto_finds_the_most_gpus_that_the_supply_feeds(target):
    # 4.05 times one GPU's demand keeps four fully busy, and five 81% busy.
    options = {"size": "4KiB", "step_time": "10ms", "prefetch": 20, "rate": "405/s"}
    result = iobench.train(target, **options, gpus="auto", duration=0.5, repeat=2)
    first, again = result.runs[1:]
    assert first.requested.gpus == "auto" and first.gpus == again.gpus
    tried = {probe.gpus: probe.utilization for probe in first.training.gpu_search}
    assert 1 < first.gpus <= 4 and tried[max(tried)] < 0.9 and max(tried) > first.gpus
    trials = [
        GpuProbe(gpus=first.gpus + more, utilization=busy, delivered_bytes_per_second=0)
        for more, busy in [(1, 0.99), (3, 0.5)]
    ]
    noisy = replace(first, training=replace(first.training, gpu_search=trials, threshold=0.51))
    assert f". In a trial, {first.gpus + 3} fell to 50.0%" in conclusion([noisy])
    two = replace(first, nodes=2, bytes_per_second=2 * first.bytes_per_second)
    assert "demand is the limit" not in scaling.sections([first, two])[0].conclusion
    both = report_of(result, result)
    assert "auto x emulated GPU" in both and "The storage feeds" in both.partition("## Systems")[0]


def test_latency_that_starves_the_gpus_points_to_prefetch(s3):
    s3.on("get", lambda _: time.sleep(0.02))
    with pytest.raises(iobench.IobenchError, match=r"not met: utilization>=90%") as caught:
        iobench.train("s3://b", **OWN, objects=16, require="utilization>=90%", **s3.options)
    run = caught.value.result.runs[-1]
    assert run.gpu_utilization < 0.5
    assert any("--prefetch" in w.remedy for w in run.warnings if w.code == "underfilled")
    assert "for latency, not for bandwidth" in conclusion([run])
    assert conclusion([replace(run, status="failed")]).startswith("These runs failed,")
    nearly = replace(run, per_node=[replace(run.per_node[0], gpu_utilization=0.8996)])
    (verdict,) = judge([nearly], [Requirement("", "utilization", ">=", 0.9)], [])
    assert (verdict.met, verdict.detail) == (False, "measured 89.9%")


def test_existing_data_is_only_read(target):
    for index in range(8):
        (target / f"{index}.jpg").write_bytes(bytes([index]) * 1000 * (index + 1))
    before = contents(target)
    options = {"workload": "unet3d", "objects": 8, "batch": 4, "step_time": "1ms"}
    (run,) = (result := iobench.train(target, existing=True, **options)).runs
    assert (
        "departs from unet3d, with samples of 4.39 KiB in place of 140 MiB and a step time of "
        "1.00 ms that was given and batches of 4 in place of 7"
    ) in conclusion([run])
    assert "of existing data" in remedy(run, "small-dataset")
    assert rounds_of(result, timed=True).extra_info["gpu_utilization"] == run.gpu_utilization
    assert (run.bytes, run.training.steps, run.training.sample_bytes) == (36_000, 2, 4500)
    assert contents(target) == before


def test_a_packed_workload_reads_a_sample_in_each_request(target):
    result = iobench.train(target, workload="ResNet-50", objects=1, step_time="1ms")
    run = result.runs[-1]
    assert (run.request_size, run.requests, run.training.steps) == (114_688, 1200, 3)
    assert (run.training.gpu_model, run.training.batch) == ("H100", 400)
    assert "small-dataset" in codes(run)


def test_a_workload_sizes_its_dataset_to_the_cache_or_to_the_space(small_ext4, target):
    options = {"workload": "retinanet", "duration": 0.1}
    run = iobench.train(target, **options, cache_size="1MiB").runs[-1]
    assert 5 * MIB <= run.working_set < 5 * MIB + 322_957 and "small-dataset" not in codes(run)
    assert run.requested.objects is run.requested.working_set is None  # so that it compares
    run = iobench.train(small_ext4(), **options).runs[-1]
    assert 16 * MIB < run.working_set < 32 * MIB and "small-dataset" in codes(run)


def test_a_stated_working_set_is_filled_or_the_plan_says_why_not(target):
    plan = iobench.train(target, **OWN, working_set="16MiB", dry_run=True).plan
    assert plan[0].startswith("train on 1,024 x 16 KiB (16 MiB)")
    iobench.put(target, size="16KiB", objects=8, dataset="kept")
    for working_set, is_short in ("16MiB", True), ("128KiB", False):
        options = {"dataset": "kept", "working_set": working_set, "dry_run": True}
        plan = iobench.train(target, **OWN, **options).plan
        assert any("does not fill --working-set" in line for line in plan) == is_short


@pytest.mark.parametrize(
    ("gpus", "words"),
    [("auto", "as many H100 GPUs per node as stay busy"), ("1,2", "H100 GPUs (1 / 2 per node)")],
)
def test_the_plan_names_the_gpus(target, gpus, words):
    plan = iobench.train(target, **OWN, gpus=gpus, gpu_model="H100", dry_run=True).plan
    assert f"Emulating your workload on {words}: batches of 2," in "\n".join(plan)


def test_the_remedy_for_a_small_dataset_ends_the_warning(target):
    options = {"workload": "retinanet", "duration": 0.01, "dataset": "kept"}
    run = iobench.train(target, **options, working_set="1MiB", cache_size="1GiB").runs[-1]
    assert remedy(run, "small-dataset").startswith("Give --working-set 6GiB,")  # whole objects
    assert remedy(run, "short-run").endswith("with a longer --duration.")
    counted = replace(run, requested=replace(run.requested, objects=3, working_set=None))
    assert remedy(counted, "small-dataset").startswith("Raise --objects to 16,624,")
    grown = iobench.train(target, **options, working_set="2MiB", dry_run=True)
    assert grown.plan[0].startswith("train on 6 x")


@pytest.fixture
def spark(target):
    options = {"workload": "cosmoflow", "size": "64KiB", "gpu_model": "spark", "objects": 16}
    return iobench.train(target, **options, memory_path="all", gpus=2, compare_gpus=True)


def test_unified_memory_and_estimates_are_marked(spark):
    for run, passes in zip(spark.runs[1:], (1, 3, 5), strict=True):
        per_gpu = run.training.delivered_bytes_per_second / 2
        assert run.training.memory_bandwidth_share == pytest.approx(passes * per_gpu / 273e9)
        low, high = run.training.estimated_step_range
        assert low < run.training.step_seconds < high
    text = report_of(spark)
    assert "of memory bandwidth" in text and "Compute was emulated" in text
    assert "The step time is an estimate" in text


def test_projections_are_marked_and_come_only_on_request(spark):
    run = spark.runs[1]
    half = replace(run.training, delivered_bytes_per_second=64 * KIB / 0.0035)
    starved = replace(run, gpu_utilization=0.5, training=half, warnings=[])
    (section,) = projections.sections([in_flight(starved, 2)])
    assert "raise --prefetch" in section.conclusion
    assert all(row[-1].startswith("at least") for row in section.table.rows)
    (section,) = projections.sections([in_flight(starved, 30)])
    rows = {row[0]: row[1:] for row in section.table.rows}
    assert [name for name, row in rows.items() if "projected" not in row[0]] == ["DGX Spark"]
    assert rows["H100"] == ["projected", "3.50 ms", "0.0349", "50%", "1"]
    assert "step estimated" in rows["B200"][0] and " to " in rows["B200"][1]
    (section,) = projections.sections([replace(run, gpu_utilization=1.0)])
    assert all(row[-1].startswith("at least") for row in section.table.rows)
    assert "rojected" not in report_of(spark).partition("## Results")[0]
    assert not sections.of(replace(spark, compare_gpus=False))[sections.PROJECTIONS]


def test_a_count_that_only_some_repeats_sustain_is_called_the_limit(spark):
    run = replace(spark.runs[1], requested=replace(spark.runs[1].requested, gpus="auto"))
    repeats = [
        replace(
            run, gpu_utilization=busy, per_node=[replace(run.per_node[0], gpu_utilization=busy)]
        )
        for busy in (0.75, 0.68, 0.6)
    ]
    conclusion = training.sections(repeats)[0].conclusion
    assert "2 GPUs: 68.0%" in conclusion and "limit: 1 of 3 runs met the target" in conclusion


def test_the_chart_leaves_out_a_trial_that_the_search_overturned(spark):
    trials = [
        GpuProbe(gpus=gpus, utilization=busy, delivered_bytes_per_second=0)
        for gpus, busy in [(1, 0.3), (1, 1.0), (4, 0.5)]
    ]
    run = spark.runs[1]
    run = replace(
        run,
        gpu_utilization=1.0,
        per_node=[replace(run.per_node[0], gpu_utilization=1.0)],
        training=replace(run.training, gpu_search=trials),
    )
    (group,) = training_groups([run]).values()
    assert utilization_by_gpus(group) == [(1, 1.0), (2, 1.0), (4, 0.5)]


def test_cached_runs_give_no_verdict(mount):
    result = iobench.train(mount("tmpfs"), **OWN, objects=8, gpu_model="h100", compare_gpus=True)
    (section,) = training.sections(result.runs)
    assert "were cached" in section.conclusion and section.table.rows[0][-1] == "-"
    assert not projections.sections(result.runs)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Give --workload (unet3d, resnet50, cosmoflow, retinanet)"),
        ({"workload": "bert"}, "unet3d, resnet50, cosmoflow, retinanet"),
        ({"workload": "unet3d", "gpu_model": "H20"}, "V100, A100, RTX 3090"),
        (
            {"workload": "unet3d", "gpu_model": "rtx-4090", "batch": 200},
            "200 samples of 140 MiB takes 27.3 GiB, and one RTX 4090 has 24 GiB",
        ),
        ({"workload": "unet3d", "concurrency": 16384}, "64 GiB of buffers do not fit"),
        ({"workload": "resnet50", "size": "1M"}, "packs 1,251 samples"),
        (OWN | {"objects": 7, "gpus": 2}, "Raise --objects to 8"),
        ({"step_time": "1ms", "dataset": "typo"}, "Check its name, or give --size"),
        ({"workload": "unet3d", "working_set": "1M"}, "or choose another --workload"),
        (OWN | {"order": "seq"}, "always shuffled"),
        (OWN | {"concurrency": "auto"}, "--concurrency 8,32,128"),
        (OWN | {"gpus": "1,auto"}, "not both"),
        (OWN | {"compare_gpus": True}, "Give --gpu-model"),
        (OWN | {"gpu_price": "2,50"}, "ambiguous"),
        (OWN | {"reads": "70%"}, "It is an option of mixed"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(target, options, words, monkeypatch):
    monkeypatch.setattr("iobench.system.machine.available_memory_bytes", lambda: 8 * GIB)
    assert words in refusal(target, **options)
    assert not any(target.iterdir())
