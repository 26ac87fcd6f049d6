"""`metadata`: exact counts, what it may delete, and what it makes of storage that misbehaves."""

import base64
import errno
import hashlib
import os
import time
from dataclasses import replace

import pytest
from support.cli import codes, contents, object_files
from support.scripted_s3 import HANG_UP, Reply, error, xml

import iobench
from iobench.analysis import acceptance
from iobench.analysis.comparison import compare
from iobench.analysis.next_command import again
from iobench.analysis.rounds import rounds_of
from iobench.reporting import markdown, report, side_by_side, terminal
from iobench.reporting.tables import per_target
from iobench.spec.parsers import requirement_list
from iobench.targets.files.tree import LEASE_PREFIX

SMALL = {"objects": 12, "concurrency": 3}
URL = "s3://bucket/a&b <c>"


def measured(result):
    return {run.op: run for run in result.runs if run.asked_for}


def counts(result):
    return [(run.op, run.objects, run.requests) for run in result.runs if run.asked_for]


def in_pages(s3, size, change=lambda fields, keys: None):
    """Answer the engine's listings in pages, with tokens that need escaping twice over."""

    def answer(request):
        after = request.query.get("continuation-token", "&/+").removeprefix("&/+")
        keys = sorted(key for key in s3.objects if key.startswith(request.query["prefix"]))
        page = keys[int(after or 0) :][:size]
        end = int(after or 0) + len(page)
        fields = {"IsTruncated": str(end < len(keys)).lower()}
        fields |= {"NextContinuationToken": f"&amp;/+{end}"} if end < len(keys) else {}
        change(fields, page)
        body = xml("ListBucketResult", **fields).replace(
            "</List", "<Contents><Key>k</Key></Contents>" * len(page) + "</List"
        )
        request.read_body()
        assert s3.signature_is_right(request)
        return Reply(body=body.encode()).chunked(7)

    s3.on("get", answer)


def test_each_object_is_examined_listed_and_deleted_once(place, engine):
    target, options = place
    result = iobench.metadata(target, **SMALL, engine=engine, order="random", **options)
    assert [(run.op, run.phase) for run in result.runs[:2]] == [
        *(("put", "dataset"), ("stat", "measure"))
    ]
    assert counts(result) == [("stat", 12, 12), ("list", 12, 1), ("delete", 12, 12)]
    for run in result.runs[1:]:
        assert (run.bytes, run.size, run.passes, run.verify) == (0, 4096, 1, None)
        assert sum(run.latency_ns.histogram.counts) == sum(run.timeline.requests) == run.requests


def test_a_local_filesystem_is_named_as_cached_and_stays_comparable(target):
    result = iobench.metadata(target, **SMALL, repeat=2, require="stat:objects>=1/s")
    assert [run.op for run in result.runs] == ["put", "stat", "list", "delete"] * 2
    caches = {op: run.evidence.client_cache for op, run in measured(result).items()}
    assert caches == {"stat": "answered", "list": "answered", "delete": None}
    assert not any("cached" in codes(run) for run in result.runs)
    assert "objects/s, from the kernel's cache" in " ".join(terminal.summary(result, 200).split())
    assert "## Metadata" in markdown.render(report.document(result))
    assert "Metadata in objects/s" in markdown.render(side_by_side.document([result, result]))
    comparison = compare([result], result)
    assert [(s.op, s.unit) for s in comparison.settings] == [(op, "object") for op in caches]
    assert comparison.outcome == "pass" and result.requirements[0].met
    rounds = rounds_of(result, timed=True)
    assert len(rounds.seconds) == 2 and rounds.extra_info["list_objects_per_second"] > 0


def test_objects_of_mixed_sizes_are_each_held_to_their_own(s3):
    options = {"size": "1KiB..16KiB", "order": "random", "delete_batch": 5, **SMALL}
    result = iobench.metadata(URL, **options, **s3.options)
    assert counts(result) == [("stat", 12, 12), ("list", 12, 1), ("delete", 12, 3)]
    assert "Metadata of 1 KiB" in terminal.summary(result, 200) and not s3.objects


def test_a_kept_dataset_is_never_deleted(target):
    iobench.put(target, dataset="d", size=100, **SMALL)
    before = contents(target)
    result = iobench.metadata(target, dataset="d")
    assert counts(result) == [("stat", 12, 12), ("list", 12, 1), ("delete", 12, 12)]
    assert counts(iobench.metadata(target, dataset="d", ops="delete", **SMALL))[0][1] == 12
    assert contents(target) == before


def test_the_plan_and_the_next_commands_know_the_kept_dataset(target):
    iobench.put(target, dataset="d", size="8KiB", compress_ratio=2, **SMALL)
    result = iobench.metadata(target, dataset="d", objects=5)
    plan = "\n".join(result.plan)
    assert "stat 5 x 8 KiB" in plan and "list 12 x 8 KiB" in plan
    assert "40 KiB of temporary objects" in plan and "data that compresses 2 to 1" in plan
    for run in result.runs[2:]:  # the deletes, and the run that wrote their objects
        command = again(result, run, {})
        assert "--size 8KiB" in command and "--compress-ratio 2" in command
        assert "--dataset" not in command


def test_a_target_shows_no_throughput_for_metadata(target):
    for name in "ab":
        (target / name).mkdir()
    result = iobench.metadata(target / "a", target / "b", ops="stat", **SMALL)
    table = per_target(result.runs)
    assert [row[table.headers.index("GiB/s")] == "-" for row in table.rows] == [0, 0, 1, 1]


def test_a_kept_dataset_that_has_changed_fails_its_checks(target):
    iobench.metadata(target, dataset="d", ops="stat", **SMALL)
    first, second, *_ = object_files(target)
    os.truncate(first, 7)
    with pytest.raises(iobench.IobenchError, match=r"0000000000 7 bytes, not 4,096"):
        iobench.metadata(target, dataset="d", ops="stat")
    second.unlink()
    with pytest.raises(iobench.IobenchError, match=r"size-4096/00 has 11 objects, not 12"):
        iobench.metadata(target, dataset="d", ops="list")


def test_existing_files_are_examined_and_listed_and_left_alone(target):
    for name in ["top", "a/b/deep", *(f"wide/{number}" for number in range(2500))]:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).touch()
    (target / "link").symlink_to("a")
    (target / f"wide/{LEASE_PREFIX}read-{'0' * 12}-1-{'0' * 8}").touch()
    before = contents(target)
    stat, listed = iobench.metadata(target, existing=True).runs
    assert (stat.objects, stat.requests, listed.objects) == (2502, 2502, 2502)
    assert 4 <= listed.requests <= 5 and contents(target) == before


def test_existing_keys_are_listed_page_by_page(s3):
    s3.objects |= {f"data/{number}": b"x" * number for number in range(9)} | {"data/empty/": b""}
    s3.objects["data-beside"] = b""
    in_pages(s3, 4)
    result = iobench.metadata("s3://bucket/data", existing=True, **s3.options)
    assert counts(result) == [("stat", 9, 9), ("list", 10, 3)]
    assert {request.method for request in s3.requests} == {"GET", "HEAD"}


def test_each_page_keeps_to_the_rate_and_a_timed_listing_stops_on_time(s3):
    in_pages(s3, 1)
    options = {"ops": "list", "rate": "100/s", "duration": 0.055, "concurrency": 1}
    run = iobench.metadata(URL, objects=30, **options, **s3.options).runs[-1]
    assert 1 <= run.objects == run.requests == len(s3.seen("get")) <= 5


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda fields, keys: keys.pop(), "has 9 objects, not 12"),
        (lambda fields, keys: keys.extend(keys), "has at least 20 objects, not 12"),
        (lambda fields, keys: fields.pop("NextContinuationToken"), "there is more"),
        (lambda fields, keys: fields.update(NextContinuationToken="&amp;/+0"), "there is more"),
    ],
    ids=["short", "long", "no token", "same token"],
)
def test_a_wrong_listing_fails_whatever_errors_are_allowed(s3, change, words):
    in_pages(s3, 5, change)
    with pytest.raises(iobench.IobenchError, match=words):
        iobench.metadata(URL, ops="list", max_errors=100, **SMALL, **s3.options)
    assert not s3.objects


def test_batches_are_whole_signed_and_checksummed(s3):
    result = iobench.metadata(URL, ops="delete", delete_batch=[5, 1000], **SMALL, **s3.options)
    assert counts(result) == [("delete", 12, 3), ("delete", 12, 1)]
    assert sorted(request.body.count(b"<Key>") for request in s3.seen("post")) == [2, 5, 5, 12]
    for request in s3.seen("post"):
        assert (
            base64.b64decode(request.headers["content-md5"]) == hashlib.md5(request.body).digest()
        )
    assert not s3.objects


def key_refused(code):
    return Reply(body=xml("DeleteResult", Error=f"<Code>{code}</Code>").encode())


def test_a_batch_counts_only_when_all_of_it_is_gone(s3):
    options = {"ops": "delete", "delete_batch": 4, **SMALL, **s3.options}
    s3.on("post", key_refused("SlowDown"), times=1)
    run = iobench.metadata(URL, **options).runs[-1]
    assert (run.objects, run.retries, run.evidence.throttled) == (12, 1, 1)
    s3.on("post", key_refused("AccessDenied"), times=1)
    run = iobench.metadata(URL, max_errors=1, **options).runs[-1]
    assert (run.objects, run.requests, run.errors, run.retries) == (8, 2, 1, 0)
    assert "AccessDenied" in run.failures[0].message and not s3.objects


def test_a_deletion_whose_answer_was_lost_is_not_an_error(s3):
    def as_gcs(request):
        if s3.objects.pop(request.key, None) is None:
            return error(404, "NoSuchKey")
        return HANG_UP if request.key.endswith("3") else Reply(204)

    s3.on("delete", as_gcs)
    assert counts(iobench.metadata(URL, ops="delete", **SMALL, **s3.options))[0][1] == 12


def test_a_store_that_only_says_it_has_deleted_fails_the_run(s3):
    s3.on("delete", Reply(204), times=2)
    with pytest.raises(iobench.IobenchError, match="deleted 12 objects, but it still lists 2"):
        iobench.metadata(URL, ops="delete", **SMALL, **s3.options)
    assert not s3.objects


def test_on_a_network_filesystem_every_stat_reaches_the_server_and_several_at_once(fs, cli):
    fs.on_objects("getattr", lambda _: time.sleep(0.002))
    words = ["--objects", 8, "--concurrency", 4, "--dataset", "d", "--ops", "stat,list"]
    cli("metadata", fs.path, *words)
    fs.calls.clear()
    stat, listed = cli("metadata", fs.path, *words, "--duration", "0.1s").result["runs"]
    assert len(fs.object_calls("getattr")) >= stat["requests"] > 8 and fs.peak["getattr"] > 1
    assert [run["evidence"]["client_cache"] for run in (stat, listed)] == ["bypassed", "possible"]


def test_files_that_cannot_be_deleted_are_counted_by_cause(fs, cli):
    refusals = iter([errno.EACCES] * 2)

    def script(call):
        if call.name == "unlink" and (number := next(refusals, None)):
            raise OSError(number, "")

    fs.script = script
    run = cli("metadata", fs.path, "--ops", "delete", "--objects", 6, "--max-errors", 2).run
    assert (run["objects"], run["errors_by_cause"]) == (4, {"delete EACCES": 2})
    assert not fs.nodes[1].children


def test_a_link_in_place_of_a_folder_is_not_followed_to_delete(target, disk, monkeypatch):
    from iobench.coordinator.dataset import ClusterDataset

    mark_complete = ClusterDataset.mark_complete

    def swap(*arguments, **options):
        mark_complete(*arguments, **options)
        folder = object_files(target)[0].parent
        folder.symlink_to(folder.rename(disk / "theirs"))

    monkeypatch.setattr(ClusterDataset, "mark_complete", swap)
    with pytest.raises(iobench.IobenchError, match="cannot delete"):
        iobench.metadata(target, ops="delete", **SMALL)
    assert len(list((disk / "theirs").iterdir())) == 12


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"existing": True, "ops": "delete"}, "delete cannot go with --existing"),
        ({"existing": True, "objects": 5}, "a listing has all of them"),
        ({"existing": True, "require": "delete:p99<=1s"}, "makes no delete runs"),
        ({"ops": "rename"}, "is not known"),
        ({"ops": "stat", "delete_batch": 5}, "--ops leaves out"),
        ({"delete_batch": 5}, "is for S3"),
        ({"delete_batch": 1001}, "out of range"),
        ({"rate": "1GiB/s"}, "no bytes to pace"),
        ({"order": "zipf"}, "is for reads"),
        ({"verify": True}, "move no bytes"),
        ({"require": "throughput>=1GiB/s"}, "moves no bytes"),
    ],
)
def test_what_has_no_meaning_is_refused(target, options, words):
    with pytest.raises(iobench.IobenchError, match=words):
        iobench.metadata(target, **options)
    assert not any(target.iterdir())


def test_a_resumed_command_measures_only_the_operations_that_are_missing(s3, disk):
    options = {"output": disk / "out", "resume": True, **SMALL, **s3.options}
    s3.on("delete", error(403, "AccessDenied"))
    with pytest.raises(iobench.IobenchError, match="cannot delete"):
        iobench.metadata(URL, **options)
    s3.script = lambda request: None
    result = iobench.metadata(URL, **options)
    assert result.complete and [op for op, *_ in counts(result)] == ["stat", "list", "delete"]
    assert len(s3.seen("head")) == 12 and not s3.objects


def test_a_dry_run_writes_nothing(target):
    plan = iobench.metadata(target, dry_run=True).plan
    assert [line.partition(":")[0] for line in plan[1:4]] == [
        f"{op} 10,000 x 4 KiB" for op in ("stat", "list", "delete")
    ]
    assert not any(target.iterdir())


def test_a_suite_judges_its_metadata_only_by_a_scope(target):
    result = iobench.metadata(target, **SMALL)
    asked = requirement_list(["errors<=0", "metadata:errors<=0", "list:requests>=1"])
    of_suite = replace(result, command="iobench suite")
    verdicts = acceptance.verdicts_on(of_suite, asked, ["short-run"])
    assert [verdict.met for verdict in verdicts] == [False, True, True, True]
    assert "no run can show it" in verdicts[0].detail and "0 of 0" in verdicts[3].detail
