"""The target `null:` has no storage, and is never taken for some."""

import json
import re

import pytest
from support.cli import contents
from support.kernel import process_io

import iobench
from iobench.reporting.sections import paths

MIB = 2**20


@pytest.mark.parametrize("op", ["get", "put"])
def test_it_counts_exactly_and_touches_no_storage(op, engine, disk, monkeypatch):
    monkeypatch.chdir(disk)
    options = {"objects": 9, "size": 9 * MIB + 1, "request_size": "6MiB", "engine": engine}
    before = process_io()["write_bytes"]
    result = getattr(iobench, op)("null:", memory_path="all", **options)
    assert [
        (run.memory_path, run.copies_per_byte, run.objects, run.requests, run.bytes)
        for run in result.runs
    ] == [
        (path, copies, 9, 18, 9 * (9 * MIB + 1))
        for path, copies in [("direct", 0), ("bounce", 1), ("pageable", 1)]
    ]
    assert not contents(disk) and process_io()["write_bytes"] - before < MIB


@pytest.mark.parametrize(
    "words",
    [
        ("get", "--size=4KiB", "--duration=0.3s", "--nodes=1,2"),
        ("mixed", "--size=1MiB"),
        ("train", "--size=1MiB", "--step-time=1ms", "--duration=0.1s"),
        ("checkpoint", "--size=64MiB"),
    ],
    ids=lambda words: words[0],
)
def test_every_command_labels_it_and_says_nothing_of_storage(cli, words):
    done = cli(words[0], "null:", *words[1:])
    (report,) = cli.folder.glob("reports/*/report.md")
    for text in (done.out, report.read_text()):
        assert "(no storage)" in text or ", no storage)" in text
        assert not re.search("storage may|in the storage|Reads were real", text)
    assert done.run["targets"] == ["null:"] and "storage" not in str(done.warnings)


def test_it_meets_no_requirement(cli):
    done = cli("get", "NULL:", "--size=4KiB", "--require=throughput>=1MiB/s", status=1)
    assert "has no storage, so it meets no requirement" in done.err


def test_it_stays_labelled_when_redacted_and_is_not_compared_with_storage(cli, target):
    for name, place in [("null", "null:"), ("disk", target)]:
        cli("get", place, "--size=4KiB", "--repeat=3", "--output", name)
    assert "missing from the new result" in cli("compare", "disk", "null", status=1).out
    cli("report", "null", "--redact", "--output=public")
    assert "GET without storage" in (cli.folder / "public" / "report.md").read_text()
    assert "no storage" in cli("report", "null", "--format=csv").out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("get", "null:", "--verify"), "--verify does not apply"),
        (("put", "null:", "--dataset=d"), "--dataset does not apply"),
        (("get", "null:", "--existing"), "holds no data"),
        (("get", "null:", "."), "cannot share a load"),
        (("stage", ".", "null:"), "stage can copy neither"),
    ],
)
def test_what_needs_stored_data_is_refused(cli, words, cause):
    assert cause in cli(*words, status=2).err
    assert not contents(cli.folder)


def test_a_folder_of_that_name_can_still_be_measured(cli):
    (cli.folder / "null:").mkdir()
    assert cli("put", "./null:", "--size=4KiB").run["targets"] == [str(cli.folder / "null:")]


def test_doctor_gives_the_clients_ceiling(cli):
    rates = json.loads(cli("doctor", "null:", "--json").out)["ceilings"]["requests"]
    assert rates[0]["threads"] == 1 and all(rate["requests_per_second"] > 0 for rate in rates)


def test_the_path_that_moves_nothing_is_not_the_best():
    result = iobench.get("null:", size="1MiB", objects=8, memory_path="direct,bounce")
    (section,) = paths.sections(result.runs, [])
    assert [(row[0], row[-1]) for row in section.table.rows] == [
        ("direct", "-"),
        ("bounce", "1.00"),
    ]
