"""What a report says, and its charts."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib
import pytest
from support.results import GIB, KIB, MIB, client, report_of, result, run, suite

from iobench.analysis.ceilings import ceiling_uses
from iobench.reporting import sections, side_by_side, terminal
from iobench.reporting.charts import drawing
from iobench.reporting.charts.choose import charts_of
from iobench.reporting.document import Table
from iobench.reporting.output import Output
from iobench.reporting.sections.model import AnalysisSection
from iobench.results.hardware import Ceilings, Drive, GpuCopyRate, PciDevice, PcieLink
from iobench.results.model import TargetFacts


def section(report, heading):
    return report.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def shares(of):
    return [(use.ceiling.name, round(use.share, 2)) for use in ceiling_uses(of)]


def chart(runs, name):
    return next(found for found in charts_of(runs) if found.name == name)


def test_a_suite_is_reported_in_order_with_a_few_findings():
    report = report_of(suite())
    assert re.findall(r"^## (.*)", report, re.M) == [
        *("Summary", "Findings", "Results", "Scaling", "Memory paths", "Ceilings", "Warnings"),
        *("System under test", "Clients", "Every run", "Method", "To reproduce"),
    ]
    findings = section(report, "Findings")
    assert findings.count("\n- ") < 10 and "90.0" not in findings + section(report, "Summary")
    for claim in (
        "GET in 1 MiB requests needs only 16 in flight to reach 6.90 GiB/s. Up to 64 gave no more.",
        "Scaling stops at 2 client nodes",
        "the bounce costs about 0.100 CPU-seconds per GiB",
        "cached (1 of 41 runs",
    ):
        assert claim in findings
    unfolded = re.sub(r"<details>.*?</details>", "", report, flags=re.S)
    assert "put (dataset)" in report and "put (dataset)" not in unfolded


def test_sections_with_no_data_are_left_out():
    report = report_of(result([run()], system=client(gbit=None)))
    headings = ["Summary", "Findings", "Results", "System under test", "Clients", "Method"]
    assert re.findall(r"^## (.*)", report, re.M) == [*headings, "To reproduce"]


def test_a_suite_that_memory_served_says_so_beside_its_best_figures():
    runs = [run(size=MIB << n, warns=["cached"]) for n in range(8)]
    assert re.search("Read bandwidth.*in doubt: cached", report_of(result(runs)))


def test_identical_clients_are_described_once():
    clients = [*map(client, range(1, 8)), client(8, gbit=25)]
    text = section(report_of(result([run()], clients=clients)), "Clients")
    assert re.search(r"7 client nodes, each +\| gpu01, gpu02, gpu03 and 4 more", text)
    assert text.count("Gbit/s") == 2 and re.search(r"Client +\| gpu08", text)
    assert "2 client nodes sharing 1 host" in report_of(result([], clients=[client()] * 2))


def test_network_ceilings_count_each_machine_once_and_only_when_all_are_known():
    clients, two = [client(1), client(2, gbit=25)], run(gib=10, nodes=2)
    assert shares(result([two], clients=clients)) == [
        ("2 network links on 2 machines, 125 Gbit/s", 0.69)
    ]
    on_one = replace(two, machines=1)
    assert shares(result([on_one], clients=clients)) == [("1 network link, 100 Gbit/s", 0.86)]
    assert not shares(result([two], clients=[client(1), client(2, gbit=None)]))
    assert not shares(result([two]))
    assert not shares(result([run(warns=["cached"]), run(status="failed"), run(phase="dataset")]))


def test_drives_behind_one_link_share_it_and_shared_storage_is_not_multiplied():
    def with_drives(number, *places):
        link = PcieLink(gigatransfers_per_second=16, lanes=4, bytes_per_second=8.0 * GIB)
        links = {"max_link": link, "slowest_link": link, "slowest_link_at_top_speed": link}
        unknown = dict.fromkeys(("model", "firmware", "size_bytes", "celsius", "warning_celsius"))
        drives = [
            Drive(
                name=f"nvme{n}",
                transport="pcie",
                pci=at and PciDevice(address=str(n), numa_node=0, slowest_link_at=at, **links),
                **unknown,
            )
            for n, at in enumerate(places)
        ]
        return replace(client(number), targets=[TargetFacts(target="/mnt", drives=drives)])

    one = [run(gib=4)]
    assert shares(result(one, system=with_drives(1, "a", "b")))[0][1] == 0.25
    assert shares(result(one, system=with_drives(1, "a", "a")))[0][1] == 0.5
    assert not shares(result(one, system=with_drives(1, "a", None)))
    nodes = {"system": with_drives(1, "a"), "clients": [with_drives(n, "a") for n in (1, 2)]}
    assert shares(result([run(gib=4, nodes=2, sharing="local")], **nodes))[0][1] == 0.25
    assert not shares(result([run(gib=4, nodes=2, sharing="shared")], **nodes))


def test_a_copy_rate_is_set_only_against_runs_that_make_that_copy():
    rate = GpuCopyRate(
        device="cuda:0", pinned_bytes_per_second=50.0 * GIB, pageable_bytes_per_second=10.0 * GIB
    )
    runs = [
        run(op, gib=5, device="cuda:0", memory_path=path)
        for op in ("get", "put")
        for path in ("direct", "bounce", "pageable")
    ]
    ceilings = Ceilings(memory_copy=[], gpu_copy=[rate])
    assert shares(result(runs, system=client(gbit=None), ceilings=ceilings)) == [
        ("pinned copy to cuda:0", 0.1),
        ("pageable copy to cuda:0", 0.5),
    ]


def test_an_unknown_operation_and_a_new_section_reach_report_and_terminal(monkeypatch):
    known = sections.of
    added = AnalysisSection("Training", Table(["GPUs"], [["8"]]), "It feeds 8 GPUs.")
    monkeypatch.setattr(sections, "of", lambda of: known(of) | {"Training": [added]})
    odd = replace(suite(), runs=[*suite().runs, run("train"), run("train", nodes=2)])
    report = report_of(odd)
    for text in (section(report, "Findings"), section(report, "Training")):
        assert added.conclusion in text
    assert added.conclusion in terminal.summary(odd, 100)
    assert len(chart(odd.runs, "scaling").panels) == 2
    assert "TRAIN, 64 MiB" in report_of(odd, odd)


def test_charts_hold_the_measured_figures():
    runs = suite().runs
    get, put = chart(runs, "throughput-by-object-size").panels[0].lines
    assert (get.label, put.label) == ("GET", "PUT")
    assert [gib for _, gib in get.points] == [0.25, 2, 7, 9.5, 10, 10.5]
    assert put.points[0] == (4 * KIB, 0.125)
    measured, ideal = chart(runs, "scaling").panels[0].lines
    assert measured.points == [(1, 10), (2, 19), (4, 20)] and ideal.points[-1] == (4, 40)
    bars = chart(runs, "memory-paths").panels[0].bars
    assert [(bar.value, bar.doubt) for bar in bars] == [(10, None), (8, None), (90, "cached")]
    trace, mean = chart(runs, "throughput-over-time").panels[0].lines
    assert all(19 <= gib <= 21 for _, gib in trace.points) and mean.points[0] == (0, 20)
    assert get.y_ranges[4] == pytest.approx((9.8, 10.2))
    assert bars[0].range == pytest.approx((9.8, 10.2)) and bars[1].range is None


def test_a_chart_names_its_sizes_its_units_and_what_it_totals():
    runs = [
        run(size=4 * KIB, gib=depth / 2**10, concurrency=depth, nodes=4, targets=["/mnt"])
        for depth in (1, 8, 64)
    ]
    latency = chart(runs, "latency-against-throughput")
    (panel,) = latency.panels
    assert (panel.title, panel.x.label) == ("GET of 4 KiB files", "IOPS, total of 4 nodes")
    assert [iops for iops, _ in panel.lines[0].points] == [256, 2048, 16384]
    assert "queue depth per node" in latency.note and "ran once" in latency.note
    trace = chart(runs, "throughput-over-time").panels[0]
    assert trace.y.label == panel.x.label
    assert trace.lines[0].points[0][1] == pytest.approx(16384, rel=0.1)


def test_runs_in_doubt_are_not_on_the_line_of_the_trusted():
    changes = [{}, {}, {"status": "failed"}, {"warns": ["unverified-direct"]}]
    runs = [run(concurrency=2**n, gib=n + 1, **change) for n, change in enumerate(changes)]
    lines = chart(runs, "latency-against-throughput").panels[0].lines
    assert [(line.doubt, line.tags) for line in lines] == [
        (None, ["1", "2"]),
        ("failed", ["4"]),
        ("unverified", ["8"]),
    ]


def test_every_chart_draws_with_labels_as_text_whatever_the_users_style():
    label = "_$\\x^$ <b>&東京\x01"
    both = side_by_side.document([suite(label=label), suite(0.5)])
    own = [chart(suite().runs, name) for name in ("memory-paths", "throughput-over-time")]
    with matplotlib.rc_context({"text.usetex": True}):
        drawn = [ElementTree.fromstring(drawing.svg(each)) for each in (*both.charts(), *own)]
        assert matplotlib.rcParams["text.usetex"]
    texts = ["".join(svg.itertext()) for svg in drawn]
    assert [label[:-1] in text for text in texts] == [True] * 4 + [False] * 2
    assert "90.0" not in texts[0] and "90.0 (cached)" in texts[4]
    assert "matplotlib.pyplot" not in sys.modules


def test_charts_wait_for_the_final_save_and_replace_only_their_own(tmp_path, monkeypatch):
    def linked():
        return re.findall(r"!\[.*\]\((.*)\)", (tmp_path / "report.md").read_text())

    def present():
        return {path.name for path in tmp_path.glob("*.svg")}

    monkeypatch.setattr(drawing, "svg", lambda chart: f"<svg>{chart.name}</svg>\n")
    (tmp_path / "scaling.svg").write_text("mine")
    output = Output(str(tmp_path), "suite")
    output.save(suite())
    assert not linked() and present() == {"scaling.svg"}
    output.save(suite(), final=True)
    assert len(linked()) == 6 and present() == {"scaling.svg", *linked()}
    assert "scaling-2.svg" in linked()

    (tmp_path / "copy.svg").write_bytes((tmp_path / "scaling-2.svg").read_bytes())
    edited = tmp_path / "memory-paths.svg"
    edited.write_text(edited.read_text().replace("memory", "my"))
    Output(str(tmp_path), "get").save(result([run(seconds=1)]), final=True)
    assert not linked() and present() == {"scaling.svg", "copy.svg", "memory-paths.svg"}
    assert (tmp_path / "scaling.svg").read_text() == "mine"


def test_a_short_run_needs_no_matplotlib_and_prints_in_any_locale(tmp_path):
    Output(str(tmp_path), "get").save(result([run(seconds=3)], label="Größe"))
    command = [sys.executable, "-X", "importtime", "-m", "iobench", "report", "."]
    ascii_locale = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, cwd=tmp_path, env=ascii_locale, capture_output=True, check=True)
    assert done.stdout.startswith("# Größe".encode()) and b"matplotlib" not in done.stderr


@pytest.mark.parametrize(
    ("other", "cell", "remark"),
    [
        (run(gib=1, asked={"objects": 9}), r"1.00 \(0.50 x A\)", "iobench compare"),
        (run(gib=9, warns=["cached"]), r"9.00 \(cached\)", "iobench compare"),
        (run(gib=1, working_set=1), r"1.00 \(0.50 x A\)", "different amounts of data"),
        (run(size=MIB), "-", "No workload was measured on more than one"),
    ],
)
def test_systems_are_matched_by_workload(other, cell, remark):
    report = report_of(result([run(gib=2)]), result([other]))
    assert re.search(rf"GET, 64 MiB objects, 32 in flight +\| +2.00 \| +{cell} \|", report)
    assert remark in report
