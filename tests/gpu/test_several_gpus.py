"""Nodes with several GPUs, of which some may be other people's."""

import json

import pytest
from gpu.programs import SMALL
from support import models

SUITE = ("--size=16K", "--working-set=12M", "--duration=0.02", "--gpus=1")


@pytest.mark.parametrize(
    "words",
    [
        ("get", *SMALL[1:], "--memory-path=all,compat"),
        ("suite", "--quick", "--concurrency=4", *SUITE),
    ],
    ids=lambda words: words[0],
)
def test_only_the_gpu_that_is_named_gets_a_context(cli, target, stand_in, words):
    stand_in("gpus=4 foreign_gpu=0")
    result = cli(*words, target, "--device=cuda:3").result
    assert {gpu["device"] for run in result["runs"] for gpu in run["per_gpu"]} == {"cuda:3"}
    if ceilings := result["ceilings"]:
        assert [rate["device"] for rate in ceilings["gpu_copy"]] == ["cuda:3"]


def test_each_gpu_takes_its_part_of_the_shards(cli, target, stand_in):
    stand_in("gpus=2")
    shards = ("--size=64KiB", "--objects=8", "--sample-size=1KiB", "--request-size=16KiB")
    run = cli("train", target, *shards, "--batch=8", "--step-time=1ms", "--device=cuda").run
    assert [gpu["bytes"] for gpu in run["per_gpu"]] == [256 * 1024] * 2
    assert (run["training"]["steps"], run["training"]["samples_read"]) == (64, 512)


def test_shards_and_saves_run_on_every_path_to_a_gpu(cli, target, stand_in):
    stand_in("gpus=1")
    shards = ("--size=64KiB", "--objects=4", "--sample-size=1000", "--request-size=16KiB")
    saves = ("--checkpoint-size=8KiB", "--checkpoint-every=10ms", "--duration=20ms")
    job = ("--batch=20", "--step-time=2ms", "--concurrency=4", "--verify", "--device=cuda:0")
    runs = cli("train", target, *shards, *saves, *job, "--memory-path=all,compat").result["runs"][
        1:
    ]
    assert {run["device"] for run in runs[::2]} == {"cuda:0"} and len(runs) >= 6
    assert {(run["op"], run["device"], run["bytes"]) for run in runs[1::2]} == {
        ("save", "cpu", 16384)
    }


def test_one_gpus_refusal_leaves_the_others_in_doctor(cli, target, stand_in):
    stand_in("gpus=3 refusing_gpu=1")
    found = json.loads(cli("doctor", target, "--json").out)
    assert [rate["device"] for rate in found["ceilings"]["gpu_copy"]] == ["cuda:0", "cuda:2"]
    assert len(found["system"]["cuda_gpus"]) == 3
    assert any("cuda:1 cannot be used" in lack["message"] for lack in found["lacks"])
    assert "cannot use cuda:1" in cli("get", target, "--device=cuda", status=2).err


def test_a_suite_gives_each_gpu_work_at_its_lightest_load(cli, target, stand_in):
    stand_in("gpus=8")
    plan = cli("suite", target, "--device=cuda", "--working-set=8GiB", "--dry-run").out
    assert "32 / 8 / 128 in flight" in plan


def test_a_suite_takes_no_more_gpus_than_its_concurrency_can_feed(cli, target, stand_in):
    stand_in("gpus=3 foreign_gpu=2")
    plan = cli("suite", target, "--quick", *SUITE, "--concurrency=2", "--dry-run").out
    assert "Using 2 of the 3 GPUs" in plan and "cuda:0-1" in plan


def test_each_gpu_gets_its_ranks_part_of_a_model_on_every_path(cli, target, stand_in):
    stand_in("gpus=2")
    snapshot = models.save_in_hub_cache(target, files := models.sharded_model(values=65_000))
    words = ("--existing", "--device=cuda", "--request-size=64KiB", "--memory-path=all,compat")
    runs = cli("coldstart", snapshot, *words).result["runs"]
    assert {run["memory_path"] for run in runs} >= {"bounce", "mapped", "compat"}
    for run in runs:
        assert (run["bytes"], run["coldstart"]["tensor_parallel"]) == (
            models.weight_bytes(files),
            2,
        )
        assert [gpu["requests"] for gpu in run["per_gpu"]] == [6, 6]
    assert "among 2 GPUs" in cli("coldstart", snapshot, *words, "--tensor-parallel=3", status=2).err


def test_every_gpu_has_its_part_of_a_context_on_every_path(cli, target, stand_in):
    stand_in("gpus=2")
    job = ("--model=8b", "--context=4", "--chunk-tokens=1", "--working-set=2MiB", "--hit-rate=50")
    words = ("--duration=20ms", "--sessions=2", "--verify", "--device=cuda", "--concurrency=4")
    runs = cli("kvcache", target, *job, *words, "--memory-path=all,compat").result["runs"][1:]
    assert {run["memory_path"] for run in runs} >= {"bounce", "mapped", "compat"}
    for run in runs:
        assert run["kvcache"]["hits"] and run["kvcache"]["misses"]
        assert [gpu["bytes"] for gpu in run["per_gpu"]] == [run["bytes"] / 2] * 2
