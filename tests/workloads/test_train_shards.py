"""`train` on shards, as the webdataset and PyArrow packages write them."""

import gzip
import io
import random
import sys
import tarfile
from collections import Counter
from functools import cache

import pyarrow
import pytest
import webdataset
from pyarrow import parquet
from support.cli import codes, contents
from support.hosts import Job
from support.scripted_s3 import error

import iobench
from iobench.reporting.sections import training
from iobench.targets.shard_formats import Survey, format_of
from iobench.workloads.training_shards import about_stray_shards, format_among

KIB, MIB = 2**10, 2**20
JOB = {"batch": 10, "step_time": "1ms"}


@cache
def tar(samples, seed=0, mean=10_000):
    chance, file = random.Random(seed), io.BytesIO()
    with webdataset.TarWriter(file) as writer:
        for index in range(samples):
            image = chance.randbytes(chance.randint(mean // 2, 3 * mean // 2))
            writer.write({"__key__": f"a.b/{index}", "seg.bin": image, "cls": index, "txt": "x"})
    return file.getvalue()


@cache
def table(samples, seed=0):
    chance, file = random.Random(seed), io.BytesIO()
    columns = {"image": [chance.randbytes(10_000) for _ in range(samples)], "n": range(samples)}
    parquet.write_table(pyarrow.table(columns), file, row_group_size=32)
    return file.getvalue()


@pytest.fixture(params=["file", "s3"])
def store(request, target):
    """Stores objects, and returns a function that trains on them. They must stay as they are."""
    server = request.getfixturevalue("s3") if request.param == "s3" else None

    def put(objects):
        for name, data in objects.items():
            if server:
                server.objects[f"x/{name}"] = data
            else:
                (target / name).write_bytes(data)
        where, options = ("s3://bucket/x", server.options) if server else (target, {})
        return lambda **more: iobench.train(where, existing=True, **options, **more)

    return put


def refusal(train, **options):
    with pytest.raises(iobench.IobenchError) as caught:
        train(**JOB | options)
    return str(caught.value)


@pytest.mark.parametrize(("ending", "make"), [("tar", tar), ("parquet", table)])
def test_demand_follows_the_samples_in_the_shards(store, ending, make):
    shards = {f"{n}.{ending}": make(100, n) for n in range(3)}
    total = sum(map(len, shards.values()))
    train = store(shards | {"0.json": b"{}", "_SUCCESS": b"", "1.idx": b"0 512\n"})
    (run,) = (result := train(**JOB, objects=3, request_size="64KiB")).runs
    assert run.training.sample_bytes == pytest.approx(total / 300)
    assert run.training.needed_bytes_per_second == pytest.approx(total / 300 * 10_000)
    assert run.training.steps in (29, 30) and total - total / 30 <= run.bytes <= total
    assert (run.working_set, run.order, run.training.shards.at_once) == (total, "sequential", 3)
    assert run.training.shards.format.lower() == ending and run.requested.sample_size is None
    assert "as found in 3 shards" in result.plan[0] and "0.json, is not read" in result.plan[0]
    assert "read as shards" in training.sections([run])[0].footnote


def test_a_long_tar_is_judged_by_its_beginning(s3):
    s3.objects["x/0.tar"] = data = tar(400, mean=100_000)
    plan = iobench.train("s3://b/x/0.tar", existing=True, dry_run=True, **JOB, **s3.options).plan
    assert len(data) > 34 * MIB and len(s3.seen("get")) <= 34
    found = float(plan[0].partition("samples of ")[2].split()[0]) * KIB
    assert found == pytest.approx(len(data) / 400, rel=0.03)


@pytest.mark.parametrize("store", ["file"], indirect=True)
def test_shards_that_differ_are_called_uncertain(store):
    train = store({"0.tar": tar(20), "1.tar": tar(20, mean=30_000)})
    assert "--sample-size would be more exact" in train(**JOB, dry_run=True).plan[0]


@pytest.mark.parametrize("store", ["file"], indirect=True)
def test_a_given_sample_size_opens_no_shard_and_suits_any_format(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    train = store({f"{n}.parquet": b"not Parquet" * 4000 for n in range(2)})
    assert "pip install '.[parquet]'" in refusal(train)
    (run,) = train(**JOB, sample_size=1100, objects=2).runs
    assert (run.training.steps, run.training.samples_read, run.bytes) == (8, 80, 88_000)
    assert run.requested.sample_size == run.training.sample_bytes == 1100
    assert "do not fit in shards of at most 43.0 KiB" in refusal(train, sample_size="1MiB")


def damaged_tar():
    data = bytearray(tar(20))
    with tarfile.open(fileobj=io.BytesIO(data)) as archive:
        offset = archive.getmembers()[30].offset
    data[offset : offset + 8] = b"garbage!"
    return bytes(data)


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("0.tar", lambda: tar(20)[:100_352], "0.tar cannot be read as a tar shard: it is cut off"),
        ("0.tar", lambda: gzip.compress(tar(20)), "0.tar cannot be read as a tar shard"),
        ("0.tar", damaged_tar, "it is damaged at byte"),
        ("0.tar", lambda: bytes(10240), "no samples in the 1 shard"),
        ("0.parquet", lambda: table(20)[:-100], "footer is missing or damaged"),
        ("0.parquet", lambda: b"PAR1" + bytes(range(200)) + b"\x40\0\0\0PAR1", "or damaged"),
        ("0.tar.gz", lambda: gzip.compress(tar(20)), "looks like compressed tar shards"),
    ],
)
@pytest.mark.parametrize("store", ["file"], indirect=True)
def test_what_cannot_be_counted_says_what_to_give(store, name, make, words):
    message = refusal(store({name: make()}))
    assert words in message and "ive --sample-size" in message


def test_formats_are_known_by_their_names():
    for name, expected in {
        "a/0.TAR": "tar",
        "0.tar.zst": "compressed tar",
        "train-00000-of-00008.parquet": "Parquet",
        "part-0.snappy.parquet": "Parquet",
        "train.tfrecord-00003-of-01024": "TFRecord",
        "train-00003-of-01024": "numbered",
        "shard.00000.mds.zstd": "MDS",
        "data-00000-of-00002.arrow": "Arrow",
        "c4.00001-of-01024.json.gz": "JSON Lines",
        **dict.fromkeys(["a.tar/1.jpg", "0.tar.idx", "guitar", "case.nii.gz", "1.npz", "1.json"]),
    }.items():
        assert format_of(name.encode()) == expected


def test_an_archive_beside_its_own_files_is_no_dataset_of_shards():
    def survey(images):
        sizes = Counter({"tar": 110, None: 100})
        return [Survey(Counter({"tar": 1, None: images}), sizes, {"tar": "all.tar"})]

    assert (format_among(survey(3)), format_among(survey(1000))) == ("tar", None)
    assert "such as all.tar" in about_stray_shards(survey(1000))[0]


def test_a_packed_workload_keeps_its_own_format_and_measures_a_tar(target):
    options = {"workload": "resnet50", "existing": True, "dry_run": True}
    (target / "0.tfrecord").write_bytes(bytes(2 * MIB))
    assert "random requests of 112 KiB" in iobench.train(target, **options).plan[0]
    (target / "0.tfrecord").unlink()
    (target / "0.tar").write_bytes(tar(20))
    plan = iobench.train(target, **options, request_size="64KiB").plan
    assert "tar shards" in plan[0] and "sequential requests of 64 KiB" in plan[1]


def test_generated_shards_are_checked_and_read_once(place):
    where, options = place
    sizes = {"size": 200_000, "sample_size": 1000, "request_size": "32KiB"}
    run = iobench.train(where, **JOB, **sizes, objects=5, verify=True, **options).runs[-1]
    assert (run.bytes, run.objects, run.requests) == (10**6, 5, 35)
    assert (run.training.steps, run.training.samples_read) == (100, 1000)


def test_requests_are_large_unless_given(place):
    where, options = place
    line = iobench.train(where, **JOB, sample_size="100KiB", dry_run=True, **options).plan[0]
    assert "x 64 MiB" in line
    assert f"sequential requests of {8 if options else 4} MiB" in line


@pytest.mark.alone
def test_utilisation_is_supply_over_demand_whatever_was_read_ahead(target):
    options = {"size": "1MiB", "objects": 8, "sample_size": "1KiB", "request_size": "64KiB"}
    rates = [f"{round(share * 10 * KIB / 0.001)}B/s" for share in (0.5, 10)]
    starved, fed = iobench.train(target, **JOB, **options, rate=rates, duration=1).runs[1:]
    assert starved.gpu_utilization == pytest.approx(0.5, abs=0.03)
    assert fed.gpu_utilization > 0.97 and "too-few-steps" not in codes(fed)
    brief = iobench.train(target, **JOB, **options, duration=0.1).runs[-1]
    assert brief.training.steps_ahead == 2 + 205 and "too-few-steps" in codes(brief)


def test_a_failed_read_feeds_no_step(s3):
    s3.objects |= {f"x/{n}.bin": bytes(64 * KIB) for n in range(4)}
    s3.on("get", error(403, "AccessDenied"), times=3)
    options = {"sample_size": "1KiB", "request_size": "16KiB", "batch": 8, "step_time": "1ms"}
    (run,) = iobench.train(
        "s3://b/x", existing=True, objects=4, max_errors=3, **options, **s3.options
    ).runs
    assert (run.errors, run.training.steps, run.bytes) == (3, 32, 256 * KIB)


def test_nodes_share_the_shards(target, set_variables):
    for n in range(4):
        (target / f"{n}.tar").write_bytes(tar(50))
    (target / "README").write_text("Four shards.")
    before, size = contents(target), len(tar(50))
    set_variables((job := Job()).environment)
    try:
        (run,) = iobench.train(target, existing=True, nodes=2, objects=4, **JOB).runs
    finally:
        job.kill()
    assert [share.bytes for share in run.per_node] == [2 * size] * 2
    assert (run.training.steps, run.training.sample_bytes) == (20, size / 50)
    assert contents(target) == before
