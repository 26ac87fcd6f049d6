"""`iobench report --trend`, on nightly results that are made up."""

import csv
import io
import random
import re
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.results import FORMAT_1, KIB, client, result, run
from typer.testing import CliRunner

import iobench
from iobench.analysis.trend import trend_of
from iobench.cli.main import app
from iobench.results import files

FIRST = date(2026, 1, 1)


def night(number, gib=10.0, *, firmware="1.0", op="get", size=2**26, runs=None, **changes):
    noise, started = random.Random(number), f"{FIRST + timedelta(number)}T02:00:00Z"
    made = [
        run(op, size, gib * noise.gauss(1, 0.01), seconds=0.5, started=started, **runs or {})
        for _ in range(2)
    ]
    return result(made, **{"notes": {"firmware": firmware}} | changes)


def upgraded(count=30, at=20):
    return [night(n) if n < at else night(n, 9.1, firmware="2.0") for n in range(count)]


def text_of(results, **options):
    return " ".join(iobench.report(results, trend=True, **options).replace("\\", "").split())


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(results, *words, status=0):
        for number, each in enumerate(results):
            (folder := Path("nightly", str(number))).mkdir(parents=True)
            (folder / "result.json").write_bytes(files.to_json(each))
        done = CliRunner().invoke(app, ["report", "--trend", *words], catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done

    return invoke


def test_a_level_change_has_its_date_its_size_and_what_else_changed():
    results = upgraded()
    results[5] = night(5, 3, system=replace(client(), kernel="only that night"))
    text = text_of(random.Random(0).sample(results, len(results)))
    assert re.search(r"\*\*2026-01-21\*\*: throughput -[89]\.\d% .*?for GET, 64 MiB objects", text)
    assert "At that time, note firmware: 1.0 -> 2.0." in text
    assert "2026-01-06" not in text and "only that night" not in text
    (change,) = trend_of(results).changes
    assert (change.first, change.possible) == (20, (20, 20))


def test_one_bad_night_is_no_change_but_is_mentioned_while_it_is_the_last():
    results = [*map(night, range(20)), night(20, 5)]
    assert "No change of level" in text_of(results) and "**Too recent to judge**" in text_of(
        results
    )
    assert "Too recent" not in text_of([*results, night(21)])


def test_runs_in_doubt_make_no_level():
    results = [night(n, 90, runs={"warns": ["cached"]}) if n > 12 else night(n) for n in range(20)]
    text = text_of(results)
    assert "No change of level" in text and "Left out: 14 cached runs" in text


def test_too_few_results_give_no_verdict():
    text = text_of(upgraded(6, 3))
    assert "No workload has the 8" in text and "No change of level" not in text


@pytest.mark.parametrize(
    ("runs", "ignore", "stated"),
    [
        ({"asked": {"headers": ["x-amz-acl:private"]}}, (), "headers: none -> x-amz-acl:private"),
        ({"asked": {"objects": 7}}, (), "objects: .* -> 7"),
        ({"engine": "aio"}, (), "engine: io_uring -> aio"),
        ({"concurrency": 8}, "concurrency", "concurrency: 32 -> 8"),
    ],
)
def test_a_changed_setting_is_named_beside_the_change(runs, ignore, stated):
    results = [night(n) if n < 10 else night(n, 7, runs=runs) for n in range(20)]
    assert re.search(f"At that time, .*{stated}", text_of(results, ignore=ignore))
    assert ("ends on 2026-01-10" in text_of(results)) == bool(ignore)


def test_commands_that_take_turns_are_each_held_to_their_own_past():
    def of(n):
        changed = {"gib": 7, "firmware": "2.0"} if n >= 20 else {}
        return (
            night(n, op="put", command="iobench put", **changed) if n % 2 else night(n, **changed)
        )

    (change,) = trend_of(list(map(of, range(40)))).changes
    assert {series.match.example.op for series, _ in change.steps} == {"get", "put"}
    assert [str(each) for _, each in change.coinciding] == ["note firmware: 1.0 -> 2.0"]


def test_the_csv_has_dates_notes_and_changes():
    results = upgraded()
    results[0].notes["=a;b"] = "=1+1"
    text = iobench.report(results[::-1], trend=True, format="csv")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["date"] for row in rows[::2]] == [str(FIRST + timedelta(n)) for n in range(30)]
    assert (rows[-1]["notes"], rows[-1]["note_firmware"]) == ("firmware=2.0", "2.0")
    assert rows[0]["notes"].startswith("'=") and rows[0]["note__a_b"] == "'=1+1"
    assert {row["date"] for row in rows if "throughput -" in row["level_change"]} == {"2026-01-21"}
    (plain, _) = csv.DictReader(io.StringIO(iobench.report(results[1], format="csv")))
    assert (plain["date"], plain["notes"]) == ("2026-01-02", "firmware=1.0")
    assert not {"level_change", "note_firmware"} & plain.keys()


def test_a_folder_of_results_gives_redacted_charts_that_mark_the_change(report):
    results = [replace(each, label="<b>$x$ on gpu01") for each in upgraded(12, 6)]
    Path("empty").mkdir()
    done = report(results, "nightly", "nightly/3", "empty", "--redact", "--output=out")
    assert "counts once" in done.output and "empty holds no result" in done.output
    assert {path.name for path in Path("out").iterdir()} == {"report.md", "trend-1.svg"}
    drawn = " ".join(ElementTree.parse("out/trend-1.svg").getroot().itertext())
    assert "<b>$x$ on client-1" in drawn and re.search(r"-[89]\.\d%", drawn)
    assert all(word in drawn for word in ("64 MiB", "GiB/s", "p99", "CPU", "Jan", "1.0 -> 2.0"))
    text = Path("out/report.md").read_text()
    assert "12 results" in text and not re.search("gpu0|secret|corp", text + drawn)


def test_small_requests_are_followed_by_their_rate():
    (series, *_) = trend_of([night(n, 0.5, size=4 * KIB) for n in range(2)]).series
    assert series.points[0].value == pytest.approx(2**17, rel=0.03)


def test_a_result_without_a_date_is_refused_by_name(report):
    undated = result([run(started="last Tuesday")])
    assert re.search(
        r"1/result.json has no date", report([night(0), undated], "nightly", status=2).output
    )


def test_reading_without_detail_drops_only_histograms_and_timelines(tmp_path):
    original = replace(iobench.load(FORMAT_1), label='"values": [1, 2]')
    (tmp_path / "result.json").write_bytes(files.to_json(original))
    brief = files.read_result(tmp_path, in_detail=False)
    assert not brief.runs[0].timeline.bytes and not brief.runs[0].latency_ns.histogram.counts
    assert iobench.report(brief, format="csv") == iobench.report(original, format="csv")
