"""How a stage knows its copies on S3."""

import os

import pytest
from support.scripted_s3 import HANG_UP, Reply
from support.tiers import conflicts, failed_stage, stage

import iobench
from iobench.analysis.notes import notes
from iobench.targets import copies
from iobench.targets.s3 import heads


def test_the_etag_decides_whether_an_original_has_changed(tier, hot):
    lake = tier("s3", "lake").fill({"swapped": 5, "same": 5})
    stage(lake, hot)
    lake.s3.objects["lake/swapped"] = b"other"
    if hot.s3:
        lake.s3.written_at["lake/same"] += 50
    run = failed_stage(lake, hot)
    assert conflicts(run) == {f"{hot.name}/swapped"} and run.staging.present_objects == 1


def test_a_folder_that_is_swapped_for_an_older_one_is_noticed(tier, disk):
    older = tier("file", "older")
    older.store("x", b"older")
    lake, hot = tier("file", "lake").fill({"x": 5}), tier("s3", "hot")
    os.utime(older.path / "x", (1, 1))
    stage(lake, hot)
    lake.path.rename(disk / "away")
    older.path.rename(lake.path)
    assert conflicts(failed_stage(lake, hot)) == {f"{hot.name}/x"}


def test_marks_of_format_1_still_open_and_the_plan_says_what_they_miss(tier, cli):
    lake, hot = tier("s3", "lake").fill({"old": 5, "new": 5}), tier("s3", "hot")
    lake.s3.written_at["lake/old"] = 1_700_000_000
    stage(lake, hot)
    hot.s3.metadata["hot/old"] = {copies.MARK: "1-b40c1e16102c382e-1700000000000000000"}
    ends = "--endpoint", lake.s3.endpoint, "--dest-endpoint", hot.s3.endpoint
    done = cli("stage", lake.name, hot.name, *ends)
    assert done.run["staging"]["present_objects"] == 2
    assert "An earlier iobench made 1 of those" in " ".join((done.out + done.err).split())
    lake.s3.written_at["lake/old"] += 1
    assert conflicts(failed_stage(lake, hot)) == {f"{hot.name}/old"}


def test_a_copy_whose_answer_was_lost_is_known_by_its_own_mark(tier):
    lake, hot = tier("file", "lake").fill({"a": 5, "b": 5}), tier("s3", "hot")
    hot.s3.on("put", lambda request: hot.s3.answer(request) and HANG_UP, times=2)
    assert stage(lake, hot).runs[0].objects == 2 and hot.contents() == lake.contents()


def test_the_engine_checks_each_copy_with_one_head(tier, monkeypatch):
    monkeypatch.setattr(heads, "_BATCH", 3)
    lake, hot = tier("file", "lake").fill(dict.fromkeys("abcdefg", 5)), tier("s3", "hot")
    stage(lake, hot)
    hot.s3.requests.clear()
    hot.s3.metadata["hot/e"] = hot.s3.metadata["hot/a"]
    assert conflicts(failed_stage(lake, hot)) == {f"{hot.name}/e"}
    sent = [request for request in hot.s3.requests if request.kind == "head"]
    assert sorted(r.key for r in sent) == [f"hot/{name}" for name in "abcdefg"]
    assert all(request.from_engine for request in sent)


def test_a_check_that_is_refused_is_an_error_and_not_a_conflict(tier):
    lake, hot = tier("file", "lake").fill({"x": 5}), tier("s3", "hot")
    stage(lake, hot)
    hot.s3.on("head", Reply(403))
    with pytest.raises(iobench.IobenchError, match=f"cannot look at {hot.name}/x: .* 403"):
        stage(lake, hot)


def test_a_stage_with_nothing_to_copy_advises_no_more_concurrency(tier):
    lake, hot = tier("file", "lake").fill({"x": 5}), tier("s3", "hot")
    stage(lake, hot)
    assert not notes(stage(lake, hot).runs)
