"""Runs and `clean` that meet on one target do not disturb each other."""

import fcntl
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.cli import contents

import iobench

SMALL = {"objects": 3, "size": 5000, "verify": True, "concurrency": 2}


@pytest.mark.parametrize(
    ("module", "name", "action"), [(os, "open", "removed"), (fcntl, "flock", "left")]
)
def test_a_run_outlives_a_clean_that_comes_before_its_lock(
    target, monkeypatch, module, name, action
):
    real, cleaned = getattr(module, name), []

    def clean_first(*arguments, **options):
        if any(target.iterdir()):
            monkeypatch.setattr(module, name, real)
            cleaned.extend(iobench.clean(target))
        return real(*arguments, **options)

    monkeypatch.setattr(module, name, clean_first)
    assert iobench.get(target, **SMALL).runs[-1].bytes == 15_000
    assert [each.action for each in cleaned] == [action] and not contents(target)


def test_runs_beside_a_busy_clean_all_get_their_bytes(target):
    with ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(iobench.get, target, **SMALL) for _ in range(8)]
        while not all(run.done() for run in runs):
            assert not any(
                each.objects or each.action == "failed" for each in iobench.clean(target)
            )
    assert [run.result().runs[-1].bytes for run in runs] == [15_000] * 8 and not contents(target)


def interject(s3, is_moment, action):
    """Keeps the first such request waiting while the action runs. Returns what came of that."""
    outcomes = []

    def script(request):
        if not outcomes and is_moment(request):
            outcomes.append(None)
            try:
                outcomes[0] = action()
            except iobench.IobenchError as error:
                outcomes[0] = error

    s3.script = script
    return outcomes


def test_a_dataset_in_a_bucket_is_held_for_as_long_as_it_has_a_manifest(s3):
    unheld = []

    def script(_):
        keys = list(s3.objects)
        unheld.extend(keys if not any("/holds/" in key for key in keys) else [])

    s3.script = script
    iobench.get("s3://bucket", **SMALL, **s3.options)
    assert not unheld and not s3.objects


def test_a_whole_run_and_a_clean_pass_in_the_middle_of_a_run_on_a_bucket(s3):
    def other():
        read = iobench.get("s3://bucket", **SMALL, **s3.options).runs[-1].bytes
        return read, [each.reason for each in iobench.clean("s3://bucket", **s3.options)]

    outcomes = interject(s3, lambda request: request.from_engine and request.kind == "get", other)
    assert iobench.get("s3://bucket", **SMALL, **s3.options).runs[-1].bytes == 15_000
    assert outcomes == [(15_000, ["a run is using it"])] and not s3.objects


def test_the_later_of_two_that_create_one_dataset_leaves_the_others_whole(s3):
    def put():
        return iobench.put("s3://bucket", dataset="d", **SMALL, **s3.options)

    interject(s3, lambda request: request.method == "PUT", put)
    with pytest.raises(iobench.IobenchError, match="in use"):
        put()
    (run,) = iobench.get("s3://bucket", dataset="d", verify=True, **s3.options).runs
    assert run.bytes == 15_000
