import math
from collections import Counter

import pytest
from support import models
from support.known_store import serve_at_most
from support.results import report_of
from support.scripted_s3 import error

import iobench
from iobench import IobenchError

CHUNK = 256 * models.TINY_TOKEN_BYTES


@pytest.fixture
def tiny(disk):
    config = models.tiny_config(disk)
    return {"model_config": config, "context": "1k", "working_set": "2MiB", "duration": 0.15}


def measured(*targets, **options):
    return [run for run in iobench.kvcache(*targets, **options).runs if run.asked_for]


@pytest.mark.parametrize("hit_rate", [0, 0.7, 1])
def test_contexts_are_whole_and_keep_to_the_hit_rate(place, tiny, hit_rate):
    where, options = place
    options |= tiny | {"sessions": 3, "verify": bool(hit_rate), "hit_rate": hit_rate}
    (run,) = measured(where, **options)
    cache = run.kvcache
    assert (run.op, cache.bytes_per_token, cache.context_tokens) == ("kvcache", 256, 1024)
    assert cache.hits == math.ceil(round(hit_rate * cache.contexts, 6))
    assert (run.bytes, run.objects) == (cache.contexts * 4 * CHUNK, cache.contexts * 4)
    assert run.bytes == sum(run.timeline.bytes) == run.per_node[0].bytes == run.per_target[0].bytes
    assert sum(cache.restore_ns.histogram.counts) == cache.hits == cache.lookups / 4
    assert sum(cache.store_ns.histogram.counts) == cache.misses == cache.contexts - cache.hits
    assert cache.tokens_per_second == pytest.approx(cache.hits * 1024 / run.seconds)
    assert cache.stored_contexts == {0: 0, 0.7: 6, 1: 8}[hit_rate]
    # Each session was always in some context, so their times fill the run.
    busy_ns = cache.hits * (cache.restore_ns.mean or 0) + cache.misses * (cache.store_ns.mean or 0)
    assert 3 * 0.15 <= busy_ns / 1e9 <= 3 * run.seconds + 0.1


def test_the_server_sees_lookups_then_reads_and_never_more_than_the_working_set(s3, tiny):
    most = []
    s3.on("put", lambda _: most.append(sum(len(data) for data in list(s3.objects.values()))))
    (run,) = measured("s3://b/x", **tiny | {"duration": 0.6}, **s3.options, hit_rate="50%")
    kinds = [request.kind for request in s3.seen("head", "get", "put")][24:]  # after the dataset
    assert kinds == ((["head"] * 4 + ["get"] * 4 + ["put"] * 4) * run.kvcache.hits)[: len(kinds)]
    assert kinds.count("get") + kinds.count("put") == run.requests
    assert 2 * 2**20 - CHUNK <= max(most) < 2 * 2**20 + 4096  # with the manifests
    read, written = (
        {request.key for request in s3.seen(kind)[at:]} for kind, at in [("get", 0), ("put", 24)]
    )
    assert not read & written and len(written) == 8


def test_popular_contexts_are_reused_more(tiny):
    options = tiny | {"working_set": "64MiB", "hit_rate": 1, "sessions": 4}
    (zipf,), (even,) = (measured("null:", **options, order=order) for order in (None, "random"))
    assert zipf.order == "zipf:1.2" and zipf.hot_set.bytes_50 <= 8 * 4 * CHUNK
    assert not even.hot_set and zipf.kvcache.stored_contexts == 256


def test_chunks_are_spread_over_targets_and_threads_and_cut_into_requests(disk, tiny, engine):
    targets = [models.save_in(disk / name, {}) for name in "ab"]
    options = {"context": 800, "request_size": "16KiB", "threads": 2, "engine": engine}
    result = iobench.kvcache(targets, **tiny | options, verify=True, hit_rate=0.5)
    run = result.runs[-1]
    assert run.kvcache.context_tokens == 768 and run.requests == run.kvcache.contexts * 3 * 4
    assert "a context of 800 tokens has 768 restored." in " ".join(result.plan)
    assert all(share.objects > run.objects / 4 for share in run.per_target)


def test_a_failed_request_is_made_again_within_its_restore(s3, tiny):
    s3.on("head", error(500, "InternalError"), times=2)
    options = tiny | s3.options | {"retries": 0, "hit_rate": 1}
    (run,) = measured("s3://b/x", **options, max_errors=2, require="restore-max<=30s")
    assert run.errors == 2 and run.kvcache.restore_ns.max >= 25e6  # the least wait before a retry
    s3.on("get", error(403, "AccessDenied"))
    with pytest.raises(IobenchError, match="AccessDenied") as caught:
        measured("s3://b/x", **options)
    assert caught.value.result.runs[-1].kvcache.hits == 0 and not s3.objects
    assert "These runs failed" in report_of(caught.value.result)


def test_a_chunk_that_keeps_failing_ends_the_run_after_one_timeout(s3, tiny):
    s3.on("head", error(404, "NoSuchKey"))
    options = tiny | s3.options | {"hit_rate": 1, "max_errors": 1_000_000, "timeout": 0.5}
    with pytest.raises(IobenchError, match="404") as caught:
        measured("s3://b/x", **options)
    assert 0 < caught.value.result.runs[-1].errors < 100


@pytest.mark.alone
def test_the_most_sessions_are_found_on_a_store_of_known_capacity(s3, tiny):
    serve_at_most(s3, slots=1, seconds=0.01, objects=0)  # a context of four chunks takes 40 ms
    options = tiny | s3.options | {"hit_rate": 1, "duration": 0.4, "prefill_rate": 1024 / 0.5}
    result = iobench.kvcache("s3://b/x", **options, sessions="auto", require="restore-p90<=238ms")
    cache = result.runs[-1].kvcache
    assert cache.sessions == 5 and result.runs[-1].warns("few-contexts")
    assert Counter(run.phase for run in result.runs) == {"dataset": 1, "measure": 1}
    report = report_of(result)
    assert "5 sessions kept to the limit, and 6 did not" in report
    assert "restoring is quicker at 1k tokens" in report


def test_one_session_that_misses_the_limit_fails_the_command(tiny, target):
    with pytest.raises(IobenchError, match="not met: restore-p99<=1us") as caught:
        iobench.kvcache(
            target, **tiny | {"duration": 0.02}, sessions="auto", require="restore-p99<=1us"
        )
    assert "restores missed the limit with 1 session" in report_of(caught.value.result)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model_config": None}, "needs one of --model and --model-config"),
        ({"model": "8b"}, "takes only one of"),
        ({"context": "16,384"}, "16 tokens does not fill one chunk of 256"),
        ({"context": "8k"}, "(?s)too small for contexts of 8,192.*--working-set 4MiB or more"),
        ({"sessions": "auto"}, "needs the longest time that a restore may take"),
        ({"sessions": "auto", "require": "restore-p99>=1s"}, "needs the longest time"),
        ({"hit_rate": "0%", "require": "restore-p99<=1s"}, "nothing is restored"),
        ({"hit_rate": "120%"}, "not between 0% and 100%"),
        ({"hit_rate": "1"}, "Write 1% or 100%"),
        ({"order": "seq"}, "no sequential order"),
        ({"existing": True}, "give --dataset"),
        ({"working_set": "900TiB", "context": "1m"}, "limit is 1,000,000,000"),
        ({"working_set": "10TiB"}, "(?s)do not fit.*lower --working-set or --context"),
    ],
)
def test_what_cannot_work_is_refused(target, tiny, options, words):
    with pytest.raises(IobenchError, match=words):
        iobench.kvcache(target, **tiny | options)
    assert not any(target.iterdir())
