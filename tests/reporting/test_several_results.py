"""A against B, one system measured by several commands, and what `compare` gives a pipeline."""

import json
import os
import re
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from support.cli import COMMAND
from support.results import BUCKET, FORMAT_1, KIB, MIB, client, result, run
from typer.testing import CliRunner

import iobench
from iobench.analysis.ceilings import ceiling_uses
from iobench.analysis.combining import by_label
from iobench.cli.main import app
from iobench.reporting.charts import drawing
from iobench.results.files import to_json
from iobench.results.model import Failure, TargetFacts, Verdict

SSE = "x-amz-server-side-encryption:AES256"
MARKUP = '<img src=x> ]]> | **b** [a](http://h) &amp; "Größe"\n# 東京\x1b'


def repeats(op="put", gib=1.0, *, wobble=(0.99, 1, 1.01, 0.995, 1.005), **changes):
    return [run(op, gib=gib * each, seconds=1, **changes) for each in wobble]


def system(runs, label=None, **changes):
    return result(runs, label=label, **changes)


def words(text):
    return " ".join(text.replace("|", " ").replace("\\", "").split())


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(name, *given, status=0):
        typed = [each if isinstance(each, str) else f"{n}.json" for n, each in enumerate(given)]
        for path, each in zip(typed, given, strict=True):
            if not isinstance(each, str):
                (tmp_path / path).write_bytes(to_json(each))
        done = CliRunner().invoke(app, [name, *typed], catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.stdout if status != 2 else done.output

    return invoke


@pytest.mark.parametrize(
    ("change", "in_report", "in_comparison"),
    [
        ({"asked": {"headers": [SSE]}}, f"none in A, {SSE} in B", f"headers: none -> {SSE}"),
        ({"tls": True}, "TLS differs: no in A, yes in B", "tls: no -> yes"),
        ({"checksum": "crc32c"}, "none in A, crc32c in B", "checksum: none -> crc32c"),
    ],
)
@pytest.mark.parametrize("label", [None, "One label"])
def test_a_and_b_are_matched_and_each_change_has_its_interval(
    change, in_report, in_comparison, label
):
    a, b = (
        system(repeats(tls=False), label),
        system(repeats(gib=0.9, **{"tls": False} | change), label),
    )
    report, compared = words(iobench.report(a, b)), iobench.compare(a, b)
    assert in_report in report and in_comparison in words(repr(compared))
    assert re.search(r"1.00 GiB/s 0.900 GiB/s -10.0% -11.\d% to -8.\d% worse", report)
    assert ("are not joined" in report) == bool(label)
    assert compared.outcome == "fail" and not compared.failures and not compared.left_out
    assert compared.settings[0].changes["throughput"].change == pytest.approx(-0.1)


def test_a_change_within_noise_or_from_single_runs_is_not_called_one():
    noisy = system(repeats(gib=0.9, wobble=(0.7, 1, 1.4)))
    assert "so within noise" in iobench.report(system(repeats()), noisy)
    single = iobench.report(*(system(repeats(gib=gib, wobble=[1])) for gib in (1, 0.5)))
    assert "-50.0% no spread cannot tell" in words(single) and "worse" not in single
    cached = iobench.report(system(repeats()), system(repeats(gib=9, warns=["cached"])))
    assert "Changes from A" not in cached


def test_a_secret_header_is_named_and_its_value_is_in_no_format(s3, command, monkeypatch):
    monkeypatch.setenv("OWNER", "hush")
    options = {"objects": 2, "size": "1KiB", **s3.options}
    a, b = (iobench.put("s3://b", header=h, **options) for h in (None, "x-amz-meta-o:env:OWNER"))
    texts = [iobench.report(a, b), repr(iobench.compare(a, b, threshold=99))]
    assert all("x-amz-meta-o:REDACTED" in words(text) and "hush" not in text for text in texts)


@pytest.mark.parametrize(
    "typed", ["concurrency", " Concurrency, request_size,", "--concurrency;tls"]
)
def test_ignored_settings_match_and_are_stated(command, typed):
    a, b = system(repeats()), system(repeats(gib=2, concurrency=64))
    assert "missing from the new result" in command("compare", a, b, status=1)
    assert "name those in --ignore" in iobench.report(a, b)
    compared = words(command("compare", a, b, f"--ignore={typed}"))
    assert "+100.0%" in compared and "concurrency: 32 -> 64" in compared
    assert "The concurrency differs: 32 in A, 64 in B" in iobench.report(a, b, ignore=typed)


def test_a_file_that_lacks_newer_keys_matches_one_that_has_them_in_another_order(tmp_path):
    assert "compress_ratio" not in FORMAT_1.read_text()
    resaved = json.dumps(json.loads(to_json(iobench.load(FORMAT_1))), sort_keys=True)
    (tmp_path / "result.json").write_text(resaved)
    for ignore in ((), "compress-ratio"):
        compared = iobench.compare(FORMAT_1, tmp_path, ignore=ignore)
        assert compared.settings and not compared.failures and not compared.differences


def test_a_sweep_is_never_pooled_by_ignoring_its_setting():
    def sweep(*depths):
        return system([r for n in depths for r in repeats(gib=n, concurrency=n)])

    same = iobench.compare(sweep(1, 8), sweep(1, 8), ignore="concurrency")
    assert [(each.old_runs, each.new_runs) for each in same.settings] == [(5, 5)] * 2
    unlike = iobench.compare(sweep(1, 8), sweep(4), ignore="concurrency")
    assert not unlike.settings and "still matched by concurrency" in words(repr(unlike))
    assert "still matched by" in iobench.report(sweep(1, 8), sweep(4), ignore="concurrency")


def test_bad_options_are_refused_with_the_remedy(command):
    a = system(repeats())
    for name in ("report", "compare"):
        assert "Did you mean concurrency?" in command(name, a, a, "--ignore=concurency", status=2)
        assert "request-size" in command(name, a, a, "--ignore=colour", status=2)
        assert "a path is empty" in command(name, a, "", status=2)
    assert "junit or json" in command("compare", a, a, "--format=xml", status=2)
    assert "Give only one" in command("compare", a, a, "--format=junit", "--json", status=2)
    with pytest.raises(iobench.IobenchError, match="neither a result nor a path"):
        iobench.report(a, 5)
    with pytest.raises(iobench.IobenchError, match="no result"):
        iobench.report([])
    with pytest.raises(iobench.IobenchError, match="ambiguous"):
        iobench.compare(a, a, threshold=0.05)


def test_results_with_one_label_make_one_report():
    missed = Verdict(requirement="p99<=1ms", met=False, detail="measured 2 ms")
    reads = system(repeats("get", 4), "X1", command="iobench get a", notes={"drives": "24"})
    writes = system(repeats("put", 2), "X1", command="iobench put a", requirements=[missed])
    wide = system(repeats("get", 7, nodes=2), "X1", clients=[client(1), client(2)], complete=False)
    report = words(iobench.report(reads, writes, wide, reads))
    assert report.startswith("# X1 ") and "side by side" not in report and "A: " not in report
    assert "7.00 GiB/s" in report and "2.00 GiB/s" in report and "Scaling" in report
    assert "iobench get a iobench put a" in report and "results of 3 commands" in report
    assert "command 2: measured 2 ms" in report and "incomplete" in report
    (joined,) = by_label([reads, writes, wide])
    assert [each.host for each in joined.result.clients] == ["gpu01", "gpu02"]
    assert joined.result.notes == {"drives": "24", "code": "8+3"} and len(reads.runs) == 5
    rivals = iobench.report(reads, system(repeats("get"), "Z9"), writes)
    assert "A: X1" in rivals and "B: Z9" in rivals and "C: " not in rivals


FOLDER = replace(client(), targets=[TargetFacts(target="/mnt", filesystem="xfs")])


@pytest.mark.parametrize(
    ("other", "reason"),
    [
        (system(repeats(gib=1.1), "X1"), ""),
        (system(repeats("get"), "X1", system=FOLDER), ""),
        (system(repeats(size=KIB), "X1", notes={"drives": "12"}), ""),
        (system(repeats(), "X1", notes={"drives": "12"}), "note drives"),
        (system(repeats(size=MIB), "X1", system=FOLDER), "storage"),
        (system(repeats(targets=[f"{BUCKET}2"]), "X1"), "targets"),
        (system(repeats(), "X1", system=replace(client(), kernel="7.0")), "clients"),
    ],
)
def test_one_label_never_puts_two_different_things_in_one_median(other, reason):
    found = by_label([system(repeats(), "X1"), other])
    assert [each.kept_apart for each in found] == ([reason] * 2 if reason else [""])


def test_a_joined_run_is_set_against_the_links_of_its_own_target():
    other = system(repeats("get", targets=["/mnt"]), "X1", system=FOLDER)
    (joined,) = by_label([system(repeats(), "X1"), other])
    assert [(use.ceiling.kind, use.best.example.op) for use in ceiling_uses(joined.result)] == [
        ("network", "put")
    ]


def test_a_year_of_results_is_not_taken_for_repeats():
    with pytest.raises(iobench.IobenchError, match="--trend"):
        iobench.report([system([], "X1")] * 365)


def test_results_without_a_label_are_never_joined():
    assert len(by_label([system(repeats("get")), system(repeats("put"))])) == 2


@pytest.mark.parametrize(
    ("new", "status", "counts"),
    [
        (repeats(), 0, (0, 0, 0)),
        (repeats(gib=0.9), 1, (1, 0, 0)),
        (repeats(gib=0.9, wobble=(0.8, 1, 1.25)), 3, (0, 1, 0)),
        (repeats(warns=["cached"]), 3, (0, 1, 1)),
        (repeats("get"), 1, (1, 0, 1)),
    ],
)
def test_junit_agrees_with_the_exit_status(command, new, status, counts):
    text = command("compare", system(repeats()), system(new), "--format=junit", status=status)
    suite = ElementTree.fromstring(text.encode()).find("testsuite")
    tags = ("failure", "error", "skipped")
    assert tuple(len(suite.findall(f"testcase/{tag}")) for tag in tags) == counts
    assert tuple(int(suite.get(key)) for key in ("failures", "errors", "skipped")) == counts
    names = [case.get("name") for case in suite.iter("testcase")]
    assert int(suite.get("tests")) == len(names) == len(set(names)) > 0


def _with_markup():
    failure = Failure(cause="refused", object=None, offset=None, message=MARKUP, remedy="")
    runs = [*repeats(gib=0.5), run("put", seconds=1, status="failed", failures=[failure])]
    return system(repeats()), system(runs, MARKUP, notes={MARKUP: MARKUP}, system=client(2))


def test_labels_notes_and_messages_stay_text_in_each_format(command, monkeypatch):
    monkeypatch.setattr(drawing, "svg", lambda chart: "<svg></svg>")
    a, b = _with_markup()
    markdown = command("compare", a, b, "--format=markdown", status=1)
    assert markdown.startswith("## iobench compare\n\nFAIL. Regression: throughput of PUT -50.0%")
    reader = MarkdownIt("commonmark").enable("table")
    pages = [reader.render(markdown), reader.render(iobench.report(a, b))]
    pages += [iobench.compare(a, b)._repr_html_(), b._repr_html_()]
    pages += [iobench.report(a, b, format="html")]
    pages += [iobench.report(a, replace(b, runs=b.runs[::-1]), format="html", trend=True)]
    for page in pages:
        assert "&lt;img src=x&gt;" in page and "**b**" in page and "\x1b" not in page
        assert not re.search(r"<img|href=.http|<h1>東京", page)
    junit = ElementTree.fromstring(command("compare", a, b, "--format=junit", status=1).encode())
    messages = [each.get("message") for each in junit.iter("failure")]
    assert any(message.startswith("failed: <img src=x> ]]> |") for message in messages)


@pytest.mark.parametrize("form", ["text", "markdown", "junit", "json"])
def test_a_comparison_can_be_redacted(command, form):
    private = command("compare", *_with_markup(), "--format", form, status=1)
    public = command("compare", *_with_markup(), "--format", form, "--redact", status=1)
    assert "gpu02" in private and "client-2" in public and not re.search("gpu0|secret|corp", public)
    assert form != "json" or json.loads(public)["outcome"] == "fail"


def test_html_is_one_file_that_can_be_redacted_and_replaces_no_other(
    command, tmp_path, monkeypatch
):
    monkeypatch.setattr(drawing, "svg", lambda chart: '<svg width="1"></svg>')
    a, b = system(repeats()), system(repeats(gib=2), system=client(2))
    for name, given in ("one", [a]), ("two", [a, b]):
        assert not command("report", *given, "--format=html", "--redact", f"--output={name}")
        page = (tmp_path / name / "report.html").read_text()
        assert page.lstrip().startswith("<!DOCTYPE html>") and not re.search(
            "gpu0|secret|corp", page
        )
    assert "<svg " in page and "+100.0%" in page and not list(tmp_path.glob("*/*.[ms]*"))
    (tmp_path / "one" / "report.html").write_text("mine")
    options = ("--format=html", "--redact", "--output=one")
    assert "Choose another folder" in command("report", a, *options, status=2)


def test_text_of_any_language_is_printed_in_an_ascii_locale(tmp_path, s3):
    for name, each in zip("ab", _with_markup(), strict=True):
        (tmp_path / name).write_bytes(to_json(each))
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    options = {"cwd": tmp_path, "env": os.environ | ascii_only, "capture_output": True}
    done = subprocess.run([*COMMAND, "compare", "a", "b"], **options)
    assert done.returncode == 1 and "Größe".encode() in done.stdout and not done.stderr
    typed = ("put", "s3://bucket/größe", "--require", "p99≤1s", "--endpoint", s3.endpoint)
    done = subprocess.run([*COMMAND, *typed, "--objects=1", "--size=1"], **options)
    assert done.returncode == 0 and "s3://bucket/größe".encode() in done.stderr
