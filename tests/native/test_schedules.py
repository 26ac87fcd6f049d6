"""The real loop and protocols in a simulated world. IOBENCH_SCHEDULES=FIRST:COUNT chooses which."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from support.native import build_sanitized, sources_in

FIRST, COUNT = map(int, os.environ.get("IOBENCH_SCHEDULES", "0:600").split(":"))


@pytest.fixture(scope="module")
def schedules(tmp_path_factory):
    world = sorted(Path(__file__).parent.glob("*.c"))
    wrapped = {name for path in world for name in re.findall(r"__wrap_(\w+)", path.read_text())}
    program = build_sanitized(
        tmp_path_factory.mktemp("world") / "schedules",
        [*world, *sources_in("core", "data", "file", "http", "net", "s3", "stats")],
        "address,undefined",
        *(f"-Wl,--wrap={name}" for name in wrapped),
    )

    def run(first, count):
        done = subprocess.run([program, str(first), str(count)], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-5000:]
        return json.loads(done.stdout)

    return run


def test_no_fault_makes_the_engine_miscount_or_lose_anything(schedules):
    ends = schedules(FIRST, COUNT)
    print(f"\n{ends}")
    assert ends["finished"] + ends["went_on"] + ends["failed"] + ends["halted"] == COUNT
    assert min(ends.values()) >= COUNT // 20  # each way to end is common


def test_a_schedule_repeats_exactly(schedules):
    assert schedules(FIRST, 10) == schedules(FIRST, 10)
