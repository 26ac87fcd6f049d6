"""The first page of a report: its headline figures, caveats and SuperPOD tiers."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from support.results import GIB, KIB, MIB, report_of, result, run, suite

import iobench
from iobench import units
from iobench.analysis import superpod, warnings
from iobench.analysis.caveats import CAVEATS
from iobench.analysis.headlines import headlines
from iobench.reporting import first_page, markdown
from iobench.results.model import Bottleneck, Pace, Verdict
from iobench.results.workloads import Checkpointing, GpuProbe, Training

GB = 1e9 / GIB
SAMPLES = sorted(Path(__file__).parents[2].glob("reports/*/result.json"))


def page(runs, **changes):
    return markdown.render(first_page.section(result(runs, **changes)))


def rows(text):
    lines = (line for line in text.splitlines() if line.startswith("| "))
    cells = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    return {name: rest for name, *rest in cells}


def limited_by(kind):
    return Bottleneck(kind=kind, reason="Why.", next="iobench get")


def trained(gpus, busy, trials=(), **changes):
    base = run(
        "train", seconds=10, gpus=gpus, gpu_utilization=busy, asked={"gpus": gpus}, **changes
    )
    training = Training(
        workload=None,
        gpu_model="H100",
        batch=1,
        prefetch=2,
        step_seconds=0.01,
        estimated_step_range=None,
        threshold=0.9,
        sample_bytes=MIB,
        steps=1000,
        samples_read=1000,
        compute_seconds=10 * busy,
        stall_seconds=10 * (1 - busy),
        gpu_price=2.0,
        currency="EUR",
        idle_cost_per_month=1460 * gpus * (1 - busy),
        gpu_search=[
            GpuProbe(gpus=n, utilization=0.5, delivered_bytes_per_second=1) for n in trials
        ],
    )
    nodes = [replace(node, gpu_utilization=busy) for node in base.per_node]
    return replace(base, training=training, per_node=nodes)


def test_the_headlines_are_the_best_trusted_medians_with_their_spread():
    table = rows(page(suite().runs))
    assert table["Read bandwidth"][:3] == [
        "20.0 GiB/s (21.5 GB/s)",  # and not the 90 that a cache served
        "1 run",
        "64 MiB objects, 32 requests in flight x 4 nodes",
    ]
    assert table["Write bandwidth"][:2] == [
        "5.25 GiB/s (5.64 GB/s)",
        "5.14 to 5.36 GiB/s in 3 runs",
    ]
    assert table["Read IOPS"][0] == "65,536 requests/s"
    assert table["Read latency"][:2] == ["p50 488 us, p99 1.46 ms", "p50 479 to 498 us in 3 runs"]


def test_files_are_described_in_iops_queue_depth_and_block_size():
    on_files = {"targets": ["/mnt"], "request_size": 4 * KIB, "order": "random"}
    runs = [
        run(size=4 * KIB, gib=depth / 2**10, concurrency=depth, **on_files) for depth in (1, 32)
    ]
    table = rows(page(runs))
    assert table["Read IOPS"][0] == "8,192 IOPS"
    assert table["Read bandwidth"][0] == "32.0 MiB/s (33.6 MB/s)"
    assert table["Read latency"][2] == "4 KiB files, queue depth 1, random"
    assert re.search(r"block size +\| +queue depth", report_of(result(runs)))


def test_a_single_run_has_its_margin_and_unfinished_runs_give_no_figure():
    single = run(gib=2, bytes_per_second_interval=(1.9 * GIB, 2.1 * GIB))
    text = page([single, run("put", status="failed"), run(gib=9, status="interrupted")])
    assert rows(text)["Read bandwidth"][:2] == ["2.00 GiB/s (2.15 GB/s)", "+/-5% within 1 run"]
    assert "Write" not in text and text.index("Run 2 failed") < text.index("Read bandwidth")


@pytest.mark.parametrize(
    ("own", "other_gib", "limit"),
    [
        ("network", 9.5, "the network"),
        ("unknown", 9.5, "probably the storage, as in run 2"),
        ("unknown", 5, "unknown (client 25% busy)"),
    ],
)
def test_a_limit_is_named_only_on_evidence(own, other_gib, limit):
    other = run(size=16 * MIB, gib=other_gib, bottleneck=limited_by("storage"))
    best = run(gib=10, bottleneck=limited_by(own))
    best = replace(best, evidence=replace(best.evidence, worker_busy=[]))
    assert headlines([best, other])[0].limit == limit


@pytest.mark.parametrize(
    ("runs", "figure", "limit"),
    [
        ([trained(8, 0.99)], "at least 8, at 99.0% utilisation", "the count of GPUs tried"),
        ([trained(8, 0.95, trials=[9], nodes=2)], "16, at 95.0% utilisation", "18 GPUs starved"),
        (
            [trained(8, 0.99), trained(16, 0.6, bottleneck=limited_by("storage"))],
            "8, at 99.0% utilisation",
            "the storage",
        ),
        ([trained(8, 0.5)], "fewer than 8, which ran at 50.0% utilisation", "unknown"),
    ],
)
def test_gpus_fed_says_whether_the_count_is_a_bound(runs, figure, limit):
    row = rows(page(runs))["GPUs fed"]
    assert row[0] == figure and limit in row[3] and "target: at least 90%" in row[2]


def test_too_few_steps_give_no_count_of_gpus():
    brief = trained(8, 1.0)
    brief = replace(brief, training=replace(brief.training, steps=2))
    assert rows(page([brief]))["GPUs fed"][:2] == ["not judged: too few steps", "1 run"]


def test_idle_time_is_priced_only_if_there_is_any_and_money_has_its_currency():
    assert "idle time costs" not in report_of(result([trained(8, 1.0)]))
    assert "idle time costs 5,840 EUR a month" in report_of(result([trained(8, 0.5)]))
    assert units.money(5840, "") == "5,840 (currency not given)"


def test_the_largest_checkpoint_is_the_headline():
    def save(gib, seconds):
        total = Checkpointing(
            model=None, ranks=8, total_bytes=gib * GIB, every_seconds=None, training_lost=None
        )
        size = gib * GIB // 8
        return run("save", size, seconds=seconds, checkpoint=total, working_set=gib * GIB)

    row = rows(page([save(1, 0.5), save(64, 40)]))["Checkpoint save"]
    assert (row[0], row[2]) == ("40.0 s", "64 GiB in 8 shards")


def test_caveats_name_the_figures_that_they_bear_on_and_no_others():
    runs = [
        run(gib=9, warns=["reread", "of-a-later-release"]),
        run(gib=1, size=MIB, warns=["client-bound"]),
        run("put", fsync=False),
        run("put", size=16 * MIB, gib=0.5, warns=["unsteady"]),
        run("put", size=MIB, gib=0.1),
    ]
    assert re.findall(r"(?m)^- (.*)", page(runs)) == [
        "**May overstate the storage:** writes were not flushed, so they may not be durable (write "
        "bandwidth); a cache on the storage side may have served reads (read bandwidth).",
        "**Uncertain:** the warning of-a-later-release was raised (read bandwidth).",
        "**May understate the storage:** the clients were at their limit (read latency).",
    ]


def test_every_warning_has_a_caveat():
    assert warnings._CHECKS.keys() <= CAVEATS.keys()


def test_requirements_are_on_the_first_page():
    verdict = Verdict(requirement="p99<=1ms", met=False, detail="measured 2 ms")
    assert r"**Not met**: p99\<=1ms (measured 2 ms)" in page([run()], requirements=[verdict])


def both(read, write, **changes):
    return [run(gib=read * GB, **changes), run("put", gib=write * GB, **changes)]


@pytest.mark.parametrize(
    ("runs", "tiers"),
    [
        (both(8.01, 4.01), ["Better", "one machine", "one machine"]),
        (both(7.9, 30), ["Good", "one machine", "one machine"]),  # 7.9 GiB/s would be Better
        (both(50, 1.9), ["none: writes fall short of Good", "one machine", "one machine"]),
        (both(170, 90, nodes=4), ["Best", "Best", "Better"]),
        (both(20, 10, nodes=4), ["Good", "Good", "none from 4 machines: reads and writes"]),
        (both(170, 90, nodes=4, sharing="local"), ["Best", "own drives", "own drives"]),
        (both(20, 10, nodes=4, machines=1), ["Better", "one machine", "one machine"]),
        ([run(gib=50)], ["not judged: no large writes", "one machine", "one machine"]),
        (
            [*both(8.5, 5), *both(8.1, 5), *both(7, 5)],
            [r"Better \(not in every repeat\)", "one machine", "one machine"],
        ),
    ],
)
def test_tiers_are_judged_per_node_and_in_total(runs, tiers):
    text = page(runs)
    table = rows(text)
    found = [table[scope][1] for scope in ("One node", "Total for 32 nodes", "Total for 128 nodes")]
    assert all(map(re.search, tiers, found)), found
    assert "This is no certification." in text


@pytest.mark.parametrize(
    "doubt",
    [
        *({"warns": [code]} for code in ("cached", "blank", "reread", "short-run", "errors")),
        {"fsync": False},
        {"targets": ["null:"]},
        {"asked": {"compress_ratio": 4.0}},
        {"status": "failed"},
        {"phase": "dataset"},
        {"size": 4 * KIB},
        {"rate": Pace(bytes_per_second=1e12)},
    ],
    ids=str,
)
def test_no_tier_rests_on_a_run_that_may_flatter_the_storage(doubt):
    runs = both(900, 900, nodes=4, **doubt)
    assert not any(each.tier or each.read or each.write for each in superpod.standings(runs))
    slower = both(20, 10, nodes=4, size=16 * MIB)
    assert [each.tier.name for each in superpod.standings(runs + slower)[:2]] == ["Good", "Good"]


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.parent.name)
def test_a_real_suite_has_every_headline(path):
    names = " ".join(each.name for each in headlines(iobench.load(path).runs))
    assert re.fullmatch(
        "Read bandwidth Write bandwidth Read IOPS Write IOPS Read latency Write latency "
        "(GPUs fed for \\w+ )+Checkpoint save Checkpoint restore.*",
        names,
    )
