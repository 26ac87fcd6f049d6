import json
import os

import pytest
from support import models
from support.cli import codes, contents
from support.results import report_of
from support.scripted_s3 import error

import iobench
from iobench import IobenchError
from iobench.catalogue.models import all_served_models
from iobench.workloads import coldstart

MODEL = models.sharded_model()
SECOND = "model-00002-of-00003.safetensors"


def starts(result):
    return [run for run in result.runs if run.op == "coldstart"]


def test_the_catalogue_has_the_published_models():
    found = {m.name: (len(m.shard_bytes), m.kv.bytes_per_token) for m in all_served_models()}
    assert found == {
        "8b": (4, 131_072),
        "70b": (30, 327_680),
        "405b": (191, 516_096),
        "deepseek-v3": (163, 70_272),
    }
    tensors = [16_060_522_496, 141_107_412_992, 811_706_777_600, 689e9]
    for model, total, slack in zip(all_served_models(), tensors, [1e-5] * 3 + [1e-3], strict=True):
        assert sum(model.shard_bytes) == pytest.approx(total, rel=slack)


def test_a_catalogue_model_is_read_in_its_real_shards():
    (run,) = starts(iobench.coldstart("null:", model="Llama-3.1-8B", tensor_parallel=2))
    assert (run.bytes, run.objects) == (4976698672 + 4999802720 + 4915916176 + 1168138808, 4)
    assert (run.coldstart.model, run.coldstart.shards, run.threads) == ("8b", 4, 2)


def test_the_ranks_read_every_byte_once_between_them(place, monkeypatch):
    monkeypatch.setattr(coldstart, "_SHARD_BYTES", 400_000)
    where, options = place
    options |= {"size": 1_000_003, "request_size": "64KiB", "verify": True, "gpu_price": "$3600"}
    runs = starts(iobench.coldstart(where, tensor_parallel=[1, 3], **options))
    for ranks, run in zip([1, 3], runs, strict=True):
        assert (run.bytes, run.objects, run.requests, run.passes) == (1_000_003, 3, 18, 1)
        assert run.threads % ranks == 0 and run.concurrency == max(32, 16 * ranks)
        assert run.coldstart.cost_per_start == pytest.approx(ranks * run.seconds)
        assert (run.requested.size, run.requested.tensor_parallel) == (1_000_003, ranks)


def test_a_start_from_files_is_compared_with_one_from_s3(target, s3):
    on_files = iobench.coldstart(target, size="1MiB")
    comparison = iobench.compare(on_files, iobench.coldstart("s3://b/x", size="1MiB", **s3.options))
    assert [(each.old_runs, each.new_runs) for each in comparison.settings] == [(1, 1)]


def test_several_targets_each_hold_a_part(disk):
    targets = [models.save_in(disk / name, {}) for name in "ab"]
    (run,) = starts(iobench.coldstart(targets, size="1MiB", tensor_parallel=2))
    assert [share.bytes for share in run.per_target] == [2**19] * 2


@pytest.mark.parametrize("layout", ["folder", "snapshot", "repository", "s3"])
def test_only_the_files_that_the_index_names_are_read(layout, target, s3):
    options, where = {}, target
    if layout == "s3":
        s3.objects |= {f"m/{name}": content for name, content in MODEL.items()}
        options, where = s3.options, "s3://b/m"
    elif layout == "folder":
        models.save_in(target, MODEL)
    elif (snapshot := models.save_in_hub_cache(target, MODEL)) and layout == "snapshot":
        where = snapshot
    before = contents(target)
    (run,) = iobench.coldstart(where, existing=True, request_size="64KiB", **options).runs
    assert (run.bytes, run.objects) == (models.weight_bytes(MODEL), 3)
    assert contents(target) == before and not {"just-written", "cached"} & set(codes(run))
    assert all("-of-" in request.key for request in s3.seen("get"))
    assert not s3.seen("put")


@pytest.mark.parametrize("named", ["", "weights.safetensors"])
def test_a_model_of_one_file_needs_no_index(target, s3, named):
    files = {"weights.safetensors": models.weights("w", 5000), "config.json": b"{}"}
    models.save_in(target, files)
    s3.objects |= {f"m/{name}": content for name, content in files.items()}
    for where, options in (target / named, {}), (f"s3://b/m/{named}", s3.options):
        (run,) = iobench.coldstart(where, existing=True, **options).runs
        assert run.bytes == len(files["weights.safetensors"])


def test_an_index_given_as_the_target_is_not_called_damaged(target):
    with pytest.raises(IobenchError, match="Name the model's folder"):
        iobench.coldstart(
            models.save_in(target, MODEL) / "model.safetensors.index.json", existing=True
        )


def index_naming(name):
    return {"model.safetensors.index.json": json.dumps({"weight_map": {"w": name}}).encode()}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({SECOND: MODEL[SECOND][:-1]}, f"{SECOND} is cut off: it has 200,1.* describes 200,1"),
        ({SECOND: MODEL[SECOND][:40]}, f"{SECOND} is cut off within its header"),
        ({SECOND: b""}, f"{SECOND} is cut off: it has 0 bytes"),
        ({SECOND: MODEL[SECOND] + b"x"}, f"{SECOND} is too long"),
        ({SECOND: b"PK\3\4" * 100}, f"{SECOND} is not a safetensors file"),
        ({SECOND: MODEL[SECOND].replace(b'":', b"..", 1)}, "its header is damaged"),
        ({SECOND: b"version https://git-lfs.github.com/spec/v1\n"}, "is a Git LFS pointer"),
        ({SECOND: models.weights("other", 9)}, f"{SECOND} is of another model: it lacks layers.1"),
        ({SECOND: None}, f"the index names .*{SECOND}, which cannot be found"),
        ({"model.safetensors.index.json": b'{"weight_map": {'}, "index.json is cut off, or is not"),
        ({"model.safetensors.index.json": None}, "4 files that end in .safetensors"),
        (index_naming("../secret.safetensors"), "not a plain path inside its folder"),
        (index_naming("/etc/passwd"), "not a plain path inside its folder"),
        (dict.fromkeys(set(MODEL) - {SECOND}), "is one of several shards"),
        (dict.fromkeys(set(MODEL) - {"pytorch_model.bin"}), "has no safetensors file"),
    ],
)
def test_a_model_that_is_not_whole_is_refused_by_name(target, changes, words):
    files = {name: content for name, content in (MODEL | changes).items() if content is not None}
    with pytest.raises(IobenchError, match=words) as caught:
        iobench.coldstart(models.save_in_hub_cache(target, files), existing=True)
    assert not caught.value.result


def test_a_link_to_another_filesystem_or_to_a_pipe_is_not_followed(target):
    models.save_in(target, MODEL)
    (target / SECOND).unlink()
    os.mkfifo(target / "pipe")
    for leads_to, words in ("/proc/version", "another filesystem"), ("pipe", "cannot be found"):
        (target / SECOND).symlink_to(leads_to)
        with pytest.raises(IobenchError, match=words):
            iobench.coldstart(target, existing=True)
        (target / SECOND).unlink()


def test_the_page_cache_does_not_pass_for_a_cold_start(target):
    models.save_in(target, models.sharded_model(values=2_000_000))
    with pytest.raises(IobenchError, match="not met: time<=60s") as caught:
        iobench.coldstart(target, existing=True, memory_path="pageable", require="time<=60s")
    assert "were cached, so they do not show how long" in report_of(caught.value.result)


def test_a_start_that_the_storages_cache_may_have_served_says_so(s3):
    options = {"size": "1MiB", "repeat": 2, "require": "time<=60s", **s3.options}
    result = iobench.coldstart("s3://b/x", **options)
    assert [set(codes(run)) & {"just-written", "reread"} for run in starts(result)] == [
        {"just-written"},
        {"reread"},
    ]
    assert "cache may have been warm" in result.requirements[0].detail
    assert "a real loader also builds tensors" in report_of(result)
    for run in starts(iobench.coldstart("s3://b/x", cache_size=0, **options)):
        assert not {"just-written", "reread"} & set(codes(run))


def test_a_drives_counters_do_not_show_that_a_start_was_cold(target):
    (run,) = starts(iobench.coldstart(target, size="1MiB"))
    assert "just-written" in codes(run)


def test_a_resumed_start_knows_what_the_command_had_written_and_read(s3, tmp_path):
    options = {"size": "1MiB", "dataset": "m", "output": tmp_path / "out", **s3.options}
    s3.on("get", error(403, "AccessDenied"), times=1)
    with pytest.raises(IobenchError, match="AccessDenied"):
        iobench.coldstart("s3://b/x", **options)
    (run,) = starts(iobench.coldstart("s3://b/x", resume=True, **options))
    assert run.coldstart.just_written and "reread" in codes(run)


def test_a_kept_model_is_reused_and_a_failed_request_is_made_again(s3):
    options = {"size": "1MiB", "dataset": "m", "retries": 0, "max_errors": 5, **s3.options}
    iobench.coldstart("s3://b/x", **options)
    s3.on("get", error(500, "InternalError"), times=1)
    (run,) = iobench.coldstart("s3://b/x", require="time<=60s", **options).runs
    assert (run.errors, run.bytes, run.coldstart.just_written) == (1, 2**20, False)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "needs one of --model, --size and --existing"),
        ({"model": "8b", "existing": True}, "takes only one of"),
        ({"model": "1t"}, "choose from: 8b, 70b, 405b, deepseek-v3"),
        ({"size": "4KiB..1MiB"}, "a model has one size"),
        ({"size": "16TiB"}, "(?s)do not fit.*choose a smaller --model or --size"),
        ({"size": 1, "duration": 1}, "use --repeat"),
        ({"size": 1, "concurrency": "auto"}, "warm the caches"),
        (
            {"size": 1, "tensor_parallel": 8, "concurrency": 4},
            "8 ranks need a thread and a request",
        ),
        ({"size": 1, "require": "restore-p99<=1s"}, "only kvcache restores"),
    ],
)
def test_what_cannot_work_is_refused(target, options, words):
    with pytest.raises(IobenchError, match=words):
        iobench.coldstart(target, **options)
    assert not any(target.iterdir())
