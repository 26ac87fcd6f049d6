"""Existing data that is zeros. They are really written here, so that the drive serves them."""

import os
import random

import pytest
from support.cli import codes

import iobench

MIB = 2**20
ANY_SPEED = "throughput>=1B/s"


def written(path, data):
    with path.open("wb") as file:
        file.write(data)
        os.fsync(file.fileno())
    return path


def test_blank_data_meets_no_requirement(cli, target):
    blank = written(target / "blank", bytes(4 * MIB))
    done = cli("get", blank, "--require", ANY_SPEED, "--require=errors<=0", status=1)
    assert f"100% of what was read from {blank} is zeros" in done.warnings["blank"]
    assert "cached" not in done.warnings and "get (blank)" in done.out
    assert [verdict["met"] for verdict in done.result["requirements"]] == [False, False]


def test_blank_data_gives_no_cost_of_the_bounce(cli, target):
    done = cli("get", written(target / "blank", bytes(MIB)), "--memory-path", "direct,bounce")
    assert "was blank, so the cost of the bounce is unknown" in " ".join(done.out.split())


def test_a_blank_target_is_named_beside_a_larger_real_one(target, engine):
    real = written(target / "real", os.urandom(8 * MIB))
    blank = written(target / "blank", bytes(MIB))
    (run,) = iobench.get(real, blank, engine=engine).runs
    assert [share.zero_bytes for share in run.per_target] == [0, MIB]
    (message,) = (warning.message for warning in run.warnings if warning.code == "blank")
    assert str(blank) in message and str(real) not in message


@pytest.mark.parametrize("share", [0.0, 0.25, 0.9])
def test_the_share_of_zeros_is_estimated_from_samples(target, share):
    chance = random.Random(share)
    blocks = (bytes(4096) if chance.random() < share else b"x" * 4096 for _ in range(4096))
    (run,) = iobench.get(written(target / "file", b"".join(blocks)), request_size="4KiB").runs
    assert run.per_target[0].zero_bytes / run.bytes == pytest.approx(share, abs=0.07)
    assert ("blank" in codes(run)) == (share == 0.9)


@pytest.mark.parametrize("request_size", ["4KiB", "20KiB", "1MiB"])
def test_the_share_of_zeros_does_not_depend_on_the_request_size(target, request_size):
    file = written(target / "file", b"x" * (MIB // 8) + bytes(MIB * 7 // 8))
    (run,) = iobench.get(file, request_size=request_size).runs
    assert run.per_target[0].zero_bytes / run.bytes == pytest.approx(7 / 8, abs=0.05)
    assert "blank" in codes(run)


def test_data_with_few_bytes_set_is_not_blank(target):
    (run,) = iobench.get(written(target / "mask", (bytes(4095) + b"\1") * 1024)).runs
    assert run.per_target[0].zero_bytes == 0


def test_our_own_data_is_not_sampled(target):
    runs = iobench.get(target, objects=2, size="64KiB").runs
    assert [run.per_target[0].zero_bytes for run in runs] == [None, None]


def test_the_source_of_a_copy_can_be_blank(target, disk):
    written(target / "blank", bytes(MIB))
    assert "blank" in codes(iobench.stage(target, disk / "copy").runs[0])
