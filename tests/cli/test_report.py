"""`iobench report`, and the files that it reads."""

import csv
import io
import json
import re
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
from support.cli import contents
from support.results import BUCKET, ENDPOINT, FORMAT_1, client, report_of, result, run
from typer.testing import CliRunner

import iobench
from iobench.cli.main import app
from iobench.reporting import spreadsheet
from iobench.reporting.charts.choose import charts_of
from iobench.reporting.output import Output
from iobench.results import schema
from iobench.results.files import to_json
from iobench.results.hardware import Volume
from iobench.results.model import Failure, RunWarning, TargetFacts
from iobench.results.redaction import redact

ROOT = Path(__file__).parents[2]


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Output("saved", "get").save(result([run(seconds=1)]))

    def invoke(*words, status=0):
        done = CliRunner().invoke(app, ["report", *map(str, words)], catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.output

    return invoke


def test_one_result_gives_its_report_again(report):
    before = contents(Path("saved"))
    assert report("saved").startswith("# Acme X1")
    (again,) = Path("reports").glob("*-report/report.md")
    assert again.read_bytes() == before["report.md"]
    report("saved/result.json", "--output", "saved")
    assert contents(Path("saved")) == before


def test_several_results_are_set_side_by_side(report):
    text = report("saved", FORMAT_1)
    assert "### A: Acme X1" in text and "### B: Example" in text and "The clients differ" in text


def test_nothing_is_replaced_that_the_report_did_not_write(report):
    Path("out").mkdir()
    for name in ("report.md", "runs.csv"):
        Path("out", name).write_text("mine")
    before = contents(Path())
    for words in (
        ("saved", "--output=out"),
        ("saved", "--output=out", "--format=csv"),
        ("saved", "--output=saved", "--redact"),
        ("saved", "--output=saved", "--redact", "--format=csv"),
        ("saved", FORMAT_1, "--output=saved"),
        (FORMAT_1, "--output=saved"),
    ):
        assert "Choose another folder" in report(*words, status=2)
    assert "markdown or csv" in report("saved", "--format=pdf", status=2)
    assert "cannot read missing" in report("saved", "missing", status=2)
    assert contents(Path()) == before


def test_csv_has_a_row_per_run_with_exact_figures(report):
    text = report("saved", FORMAT_1, "--format", "csv")
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["result"] + row["op"] for row in rows] == ["1get", "2put", "2get"]
    last = iobench.load(FORMAT_1).runs[-1]
    assert float(rows[-1]["bytes_per_second"]) == last.bytes_per_second
    assert rows[-1]["warnings"] == "short-run" and rows[-1]["ttfb_p50_ns"] == ""
    report("saved", FORMAT_1, "--format=csv", "--output=out")
    assert Path("out/runs.csv").read_text() == text


@pytest.mark.parametrize("label", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", ' =A1,"x"\n=2'])
def test_csv_text_is_never_a_formula(label):
    (row,) = csv.DictReader(io.StringIO(spreadsheet.to_csv([result([run()], label=label)])))
    assert row["label"][0] == "'" and row["label"][1:].split() == label.split()


def _private_result():
    name = f"{BUCKET}/payroll 2026/q1.parquet"
    message = f"cannot get {name}: {ENDPOINT} (10.1.2.3) answered 403 for arn:aws:iam::4711:user/jo"
    failure = Failure(cause="refused", object=name, offset=0, message=message, remedy="Ask.")
    lagged = RunWarning(code="straggler", message="gpu02 took longer", remedy="Look.")
    failed = run(
        nodes=2,
        seconds=1,
        status="failed",
        failures=[failure],
        warnings=[lagged],
        asked={"headers": ["x-amz-meta-owner:hush"]},
    )
    return result(
        [failed],
        clients=[client(1), client(2)],
        command=f"iobench get {BUCKET} --hosts 'gpu[01-02]' --endpoint 'https://store{{1...1}}"
        ".corp.example:9000' --profile tenant --ca-bundle certs/own.pem --dataset hidden "
        "--header x-amz-meta-owner:hush --size 64MiB --label 'X1 from GPU01'",
        label="X1 from GPU01",
        notes={"gpu02": "mounts nas7.lab.example:/export/vault, on 172.16.0.9 and fd00::17"},
        plan=[
            f"Bucket acme-secret is at {ENDPOINT} (1 address).",
            "Left out, for taking no connection: 10.9.9.9, 2001:db8::5.",
            "kept in /home/jo/iobench-hidden by GPU-0a1b2c3d-1111-2222-3333-444455556666",
        ],
    )


def test_redaction_leaves_no_name_in_any_file_and_no_figure_changed(report):
    private = _private_result()
    Output("private", "get").save(private)
    before = contents(Path("private"))
    for form in ("markdown", "csv"):
        report("private", "--redact", "--output=public", "--format", form)
    published = contents(Path("public"))
    assert published.keys() == {"report.md", "result.json", "runs.csv"}
    secrets = (
        r"secret|team|llm|payroll|parquet|store1|corp|gpu\[?0|10\.1\.2|10\.9\.9|172\.16|fd00|db8|"
        r"iam|hush|tenant|own\.pem|hidden|nas7|vault|/home|0a1b2c3d"
    )
    assert not re.findall(secrets, b"".join(published.values()).decode(), re.I)
    assert contents(Path("private")) == before
    public = iobench.load("public")
    assert public.command == (
        "iobench get s3://bucket-1/prefix-1 --hosts client-1,client-2 --endpoint "
        "https://server-1:9000 --profile profile-1 --ca-bundle file-1 --dataset dataset-1 "
        "--header x-amz-meta-owner:value-1 --size 64MiB --label 'X1 from client-1'"
    )
    assert public.runs[0].warnings[0].message == "client-2 took longer"
    assert public.runs[0].bytes_per_second == private.runs[0].bytes_per_second


def test_redaction_of_names_that_are_ordinary_words_keeps_the_result_whole():
    volume = Volume(name="dm-0", kind="lvm", label="read", missing_members=0, members=[])
    target = TargetFacts(target="/srv/my data", volumes=[volume])
    warning = RunWarning(code="reread", message="4 GiB of data was read", remedy="Use more data.")
    files = result(
        [run(targets=[target.target], per_node=[])],
        system=replace(client(), host="get", targets=[target]),
        command="iobench get 'my data' --rate 2GiB/s --dataset kept",
        plan=["4 KiB / 1 MiB in /srv/my data: 2 GiB/s", "Dataset kept: it is kept."],
    )
    bucket = result([run(targets=["s3://data"], warnings=[warning])])
    files, bucket = redact([files, bucket])
    assert files.command == "iobench get /path-1 --rate 2GiB/s --dataset dataset-1"
    assert files.runs[0].op == "get"
    assert files.plan == ["4 KiB / 1 MiB in /path-1: 2 GiB/s", "Dataset dataset-1: it is kept."]
    assert files.system.targets[0].volumes[0].label == "volume-1"
    assert (files.system.host, bucket.system.host) == ("client-1", "client-2")
    assert bucket.runs[0].warnings == [warning] and "data" not in bucket.runs[0].targets[0]


def _numbers_as(kind):
    def whole(text):
        return kind(float(text)) if float(text).is_integer() else float(text)

    return lambda text: json.dumps(json.loads(text, parse_int=whole, parse_float=whole)).encode()


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: json.dumps(json.loads(text), sort_keys=True).encode(),
        lambda text: text.replace('"format": 1', '"format": "1", "later": []').encode(),
        _numbers_as(float),
        _numbers_as(int),
    ],
)
def test_a_result_saved_again_gives_the_same_report(tmp_path, resave):
    original = result([run()], label="Größe 東京")
    (tmp_path / "result.json").write_bytes(resave(to_json(original).decode()))
    assert report_of(iobench.load(tmp_path)) == report_of(original)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("(?s).*", "", "is empty"),
        ("(?s).*", "[" * 100_000, "not JSON"),
        ('"format": 1', '"format": "2"', "has format 2"),
        ('"format": 1', '"format": true', "true is not a format number"),
        ('"format": 1', '"format": 1, "format": 2', "'format' is given twice"),
        ('"cpus": 2.0', '"cpus": NaN', "NaN"),
        ('"cpus": 2.0', '"cpus": -Infinity', "-Infinity"),
        ('"cpus": 2.0', '"cpus": 1e999', "1e999"),
        ('"nodes": 1', '"nodes": 1.5', "nodes"),
        ('"nodes": 1', '"nodes": 0', r"runs\[0\].nodes"),
        ('"seconds": [0-9.]+', '"seconds": 0', r"runs\[0\].seconds"),
        ('"Example"', r'"\\ud800"', "surrogate"),
    ],
    ids=lambda value: value[:20],
)
def test_a_damaged_result_is_refused_with_its_name_and_the_cause(tmp_path, old, new, cause):
    (tmp_path / "bad.json").write_text(re.sub(old, new, FORMAT_1.read_text()))
    with pytest.raises(iobench.IobenchError, match=f"bad.json .*{cause}"):
        iobench.load(tmp_path / "bad.json")


def _emptied(node):
    """Sets each value in turn to nothing, and yields while it is so."""
    for key, value in list(node.items() if isinstance(node, dict) else enumerate(node[:1])):
        if isinstance(value, dict | list):
            yield from _emptied(value)
        if value and not isinstance(value, dict):
            node[key] = type(value)()
            yield
            node[key] = value


def test_no_empty_value_breaks_a_report(tmp_path):
    runs = [run(), run(nodes=2), run(memory_path="bounce")]
    document = json.loads(to_json(result(runs, clients=[client(1), client(2)])))
    reported = 0
    for _ in _emptied(document):
        (tmp_path / "result.json").write_text(json.dumps(document))
        try:
            loaded = iobench.load(tmp_path)
        except iobench.IobenchError:
            continue
        charts_of(loaded.runs)
        reported += "## Findings" in report_of(loaded)
    assert reported > 100


def test_the_schema_is_current_and_real_results_meet_it(target):
    shipped = (ROOT / "docs" / "result.schema.json").read_text()
    assert shipped == schema.text() + "\n", (
        "run: python -m iobench.results.schema > docs/result.schema.json"
    )
    validator = jsonschema.Draft202012Validator(json.loads(shipped))
    fresh = json.loads(to_json(iobench.get(target, objects=2, size="4K")))
    validator.validate(fresh)
    for path in (FORMAT_1, *ROOT.glob("reports/*/result.json")):
        validator.validate(json.loads(path.read_text()))
    assert not validator.is_valid(fresh | {"format": 2})
    assert not validator.is_valid(fresh | {"runs": [{}]})
