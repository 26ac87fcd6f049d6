"""What users see and keep: the terminal, result.json and report.md."""

import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from support.cli import contents, wait_for_progress

import iobench
from iobench.results.files import to_json
from iobench.spec.keywords import Options

DATA = Path(__file__).parents[1] / "data"
SMALL = ("--objects=4", "--size=64KiB")


def test_a_run_opens_with_the_plan_that_dry_run_prints(cli, target):
    plan = cli("get", target, *SMALL, "--threads=2", "--dry-run").out
    assert plan == (
        f"get 4 x 64 KiB (256 KiB) in {target}: 4 sequential requests of 64 KiB, "
        "32 in flight on 2 threads, io_uring, 4 MiB of buffers\n"
    )
    assert not contents(target) and not contents(cli.folder)
    assert cli("get", target, *SMALL, "--threads=2").err.startswith(plan)


def test_a_run_prints_a_table_and_saves_a_result_and_a_report(cli, target):
    done = cli("get", target, *SMALL)
    (folder,) = (cli.folder / "reports").iterdir()
    assert re.fullmatch(r"\d{8}-\d{6}-get", folder.name) and folder.name in done.err
    headline = re.search(r"GET: ([\d.]+) GiB/s \(([\d.]+) GB/s\)", done.out)
    speed = done.run["bytes_per_second"]
    assert float(headline[1]) == pytest.approx(speed / 2**30, rel=0.01)
    assert float(headline[2]) == pytest.approx(speed / 1e9, rel=0.01)
    report = (folder / "report.md").read_text()
    assert headline[0] in report and "short-run" in report and done.result["command"] in report


def test_json_is_all_that_reaches_standard_output(cli, target):
    done = cli("put", target, *SMALL, "--json")
    assert json.loads(done.out) == done.result
    assert done.result["format"] == 1 and done.result["iobench"] == iobench.__version__


def test_a_run_with_no_requests_has_defined_output(cli, target):
    process = cli.start("get", target, *SMALL, "--rate=0.001/s")
    wait_for_progress(process, "get")
    process.terminate()
    done = cli.finish(process, status=130)
    assert (done.run["requests"], done.run["seconds"], done.run["bytes_per_second"]) == (0, 0, 0)
    assert done.run["latency_ns"]["mean"] is None and "nan" not in done.out.lower()


def test_progress_is_plain_lines_in_a_pipe_and_a_bar_on_a_terminal(cli, target):
    words = ("get", target, *SMALL, "--duration=1.3s", "--rate=100/s")
    err = cli(*words).err
    assert re.search(r"^get 64 KiB: +\d+% .* MiB/s .* IOPS +0:0\d left$", err, re.MULTILINE)
    assert "\x1b" not in err and "\r" not in err

    ours, theirs = pty.openpty()
    process = cli.start(*words, stderr=theirs, env=os.environ | {"TERM": "xterm", "COLUMNS": "100"})
    os.close(theirs)
    screen = b""
    with pytest.raises(OSError), open(ours, "rb", buffering=0) as terminal:
        while True:
            screen += terminal.read(4096)
    cli.finish(process)
    assert len(re.findall(rb"\r\x1b\[2Kget 64 KiB [^\r]* left", screen)) > 3


def test_the_library_prints_nothing_and_saves_nothing_unasked(target, capfd, monkeypatch):
    monkeypatch.chdir(target)
    assert iobench.get(objects=2, size=1).runs[-1].bytes == 2
    assert capfd.readouterr() == ("", "") and not contents(target)


def test_output_replaces_only_what_iobench_wrote(cli, target):
    for label in ("first", "second"):
        cli("put", target, *SMALL, "--output=out", "--label", label)
    assert iobench.load(cli.folder / "out").label == "second"
    report = cli.folder / "out" / "report.md"
    report.write_text("My notes\n" + report.read_text())
    cli("put", target, *SMALL, "--output=out", status=2)
    assert report.read_text().startswith("My notes")
    for name in ("report.md", "result.json"):
        (cli.folder / name).write_text("{}")
        assert "not as iobench wrote it" in cli("put", target, "--output=.", status=2).err
        assert (cli.folder / name).read_text() == "{}"
        assert "not a folder" in cli("put", target, "--output", f"{name}/x", status=2).err
        (cli.folder / name).unlink()


def test_users_text_stays_text_in_the_report(target, disk):
    text = "a|b <img src=x> *c* _d_ [e](f) `g` ``` &amp; ~~h~~ \\"
    (folder := target / "x|<b>\n# y\udcff").mkdir()
    iobench.put(folder, objects=1, size=1, label=text, note={text[:9]: text}, output=disk / "out")
    report = (disk / "out" / "report.md").read_text()
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(report)
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for parts in inline for part in parts} <= {
        "text",
        "strong_open",
        "strong_close",
    }
    texts = ["".join(part.content for part in parts) for parts in inline]
    assert texts.count(text) == 2 and any("x|<b>\\n# y\\xff" in line for line in texts)


def test_requirements_decide_the_exit_status(cli, target, mount):
    words = ("get", target, *SMALL)
    assert "met: p99<=10s" in cli(*words, "--require=throughput>=1KiB/s", "--require=p99<=10s").out
    done = cli(*words, "--require=throughput>=45TiB/s", "--repeat=2", status=1)
    assert "NOT MET" in done.out and "worst of 2 runs" in done.result["requirements"][0]["detail"]
    cli(*words, "--fail-on=cached,reread")
    assert "no short-run warning" in cli(*words, "--fail-on=short-run", status=1).err
    cached = cli("get", mount("tmpfs"), *SMALL, "--require=throughput>=1KiB/s", status=1)
    assert "cached" in cached.result["requirements"][0]["detail"]


def test_a_saved_result_loads_as_it_was(target, disk):
    result = iobench.get(target, objects=2, size="4K", rate="1k/s", output=disk / "out")
    assert iobench.load(disk / "out" / "result.json") == result


def _as_far_as(saved, loaded):
    """What was loaded, without the keys that have been added since it was saved."""
    if isinstance(saved, dict):
        return {key: _as_far_as(value, loaded[key]) for key, value in saved.items()}
    if isinstance(saved, list):
        return [_as_far_as(*pair) for pair in zip(saved, loaded, strict=True)]
    return loaded


def test_a_result_of_format_1_still_opens_whole(tmp_path):
    text = (DATA / "result-format-1.json").read_text()
    result = iobench.load(DATA / "result-format-1.json")
    assert _as_far_as(json.loads(text), json.loads(to_json(result))) == json.loads(text)
    resaved = json.dumps(json.loads(text), sort_keys=True, indent=4).replace("\n", "\r\n")
    (tmp_path / "result.json").write_text(resaved, encoding="utf-8-sig")
    assert iobench.load(tmp_path) == result


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:500], "cut off"),
        (lambda text: '{"jobs": []}', "not an iobench result"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "format 2"),
        (lambda text: text.replace('"status": "ok"', '"status": 3'), r"runs\[0\].status"),
    ],
)
def test_a_file_that_is_no_result_is_refused_with_its_name(tmp_path, change, cause):
    (tmp_path / "old.json").write_text(change((DATA / "result-format-1.json").read_text()))
    with pytest.raises(iobench.IobenchError, match=f"old.json .*{cause}"):
        iobench.load(tmp_path / "old.json")


def test_help_lists_every_option_and_loads_nothing_heavy(cli):
    text = cli("get", "--help").out
    assert all(f"--{name.replace('_', '-')} " in text for name in Options.__annotations__)
    assert "Connection options:" in text and "iobench get /mnt/nvme" in text
    assert "list[" not in text + cli("compare", "--help").out
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "iobench", "--help"],
        capture_output=True,
        text=True,
    ).stderr
    assert not re.search(r"\| +(rich|msgspec|tabulate|numpy|boto3|iobench\.api)$", imports, re.M)
