"""The program in an unkind setting."""

import json
import os
import subprocess
import sys

import pytest
from support import kernel, needs

ONE = ("--objects=1", "--size=1")
INTERRUPTING = """
import os, signal, sys
signal.signal(signal.SIGINT, signal.{handler})
class Finder:
    def find_spec(name, *_):
        if name == {module!r}:
            os.kill(os.getpid(), signal.SIGINT)
sys.meta_path.insert(0, Finder)
from iobench.__main__ import main
main()
"""


@pytest.mark.parametrize(
    ("module", "handler", "status"),
    [
        ("typer", "default_int_handler", 130),
        ("iobench.measuring", "default_int_handler", 130),
        ("typer", "SIG_IGN", 0),
    ],
)
def test_ctrl_c_during_imports_ends_quietly_unless_it_is_ignored(target, module, handler, status):
    program = INTERRUPTING.format(module=module, handler=handler)
    done = subprocess.run([sys.executable, "-c", program, "clean", target], capture_output=True)
    assert (done.returncode, done.stderr.strip()) == (status, b"")


def test_the_first_process_of_a_container_heeds_sigterm_from_its_start(target):
    needs.require(kernel.has_own_mounts, needs.NAMESPACES)
    needs.require_programs("unshare", package="util-linux")
    program = INTERRUPTING.format(module="typer", handler="SIG_DFL").replace("SIGINT", "SIGTERM")
    words = ["unshare", "--pid", "--fork", sys.executable, "-c", program, "clean", target]
    done = subprocess.run(words, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (143, b"", b"")


def test_charts_are_drawn_quietly_with_no_home_folder(cli, target):
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("XDG_", "MPL"))}
    done = cli("get", target, *ONE, "--concurrency=1,2,4", env=kept | {"HOME": "/proc/none"})
    (report,) = cli.folder.glob("reports/*")
    assert {path.suffix for path in report.iterdir()} == {".json", ".md", ".svg"}
    assert "atplotlib" not in done.err


def test_json_is_utf_8_in_an_ascii_locale(cli, target):
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    (folder := target / "Größe").mkdir()
    out = cli("put", folder, *ONE, "--label=存储", "--json", env=environment, encoding="utf-8").out
    assert json.loads(out)["label"] == "存储" and "Größe" in out


def test_output_that_finds_no_room_is_an_error_and_the_result_is_saved(cli, target):
    with open("/dev/full", "w") as full:
        done = cli("put", target, *ONE, "--json", stdout=full, status=1)
    assert "cannot write to standard output" in done.err and done.run["bytes"] == 1
