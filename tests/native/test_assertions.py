"""The C core's assertions are on where tests run, off for users, and catch a broken protocol."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.native import FLAGS, ROOT, sources_in

from iobench.engine import _core


def test_the_engine_under_test_has_its_assertions():
    found = b"op->in_flight != in_flight" in Path(_core.__file__).read_bytes()
    assert found, "build the engine for tests with `make .venv/built-strictly`"


@pytest.mark.parametrize(
    ("setting", "flag"),
    [
        ({}, "-DNDEBUG"),
        ({"IOBENCH_WERROR": "1"}, "-UNDEBUG"),
        ({"IOBENCH_SANITIZE": "thread"}, "-UNDEBUG"),
    ],
    ids=["installed", "strict", "sanitized"],
)
def test_only_the_build_for_users_leaves_them_out(tmp_path, setting, flag):
    plain = {name: value for name, value in os.environ.items() if not name.startswith("IOBENCH_")}
    commands = subprocess.check_output(
        [sys.executable, "setup.py", "build_ext", "-b", tmp_path, "-t", tmp_path],
        cwd=ROOT,
        env=plain | setting | {"CC": "echo", "LDSHARED": "true"},
        text=True,
    )
    command = next(line for line in commands.splitlines() if "-c csrc/core/request.c" in line)
    assert [word for word in command.split() if word.endswith("NDEBUG")][-1] == flag


@pytest.fixture(scope="module")
def run_protocol(tmp_path_factory):
    program = tmp_path_factory.mktemp("broken") / "protocol"
    sources = [Path(__file__).parent / "broken/protocol.c", *sources_in("core", "data", "stats")]
    compiler = os.environ.get("CC", "cc").split()
    subprocess.run([*compiler, "-pthread", *FLAGS, *sources, "-lm", "-o", program], check=True)
    return lambda mistake: subprocess.run(
        [program, mistake],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
        capture_output=True,
        text=True,
        timeout=30,
    )


def test_a_protocol_that_keeps_the_rules_runs(run_protocol):
    assert run_protocol("none").returncode == 0


@pytest.mark.parametrize(
    ("mistake", "caught_in"),
    [
        ("ends-twice", "request_step_done"),
        ("ends-while-backing-off", "payload_deliver"),
        ("ends-while-on-the-device", "request_step_done"),
        ("submits-twice", "io_set_in_flight"),
        ("completes-twice", "io_set_in_flight"),
        ("frees-a-slot-in-use", "payload_release"),
        ("returns-a-slot-twice", "slots_return"),
    ],
)
def test_a_mistake_is_caught_where_it_is_made(run_protocol, mistake, caught_in):
    done = run_protocol(mistake)
    assert done.returncode == -signal.SIGABRT
    assert caught_in in done.stderr
