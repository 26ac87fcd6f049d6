"""An object that the source cannot give is named and counted, and the rest is copied."""

import pytest
from support import kernel
from support.scripted_s3 import error
from support.tiers import failed_stage, stage

MIB = 2**20
SIZES = dict.fromkeys("abcdefgh", 5000)


def test_unreadable_files_are_named_and_the_next_run_copies_only_them(cli, tier):
    lake, hot = tier("file", "lake").fill(SIZES), tier("file", "hot")
    whole = lake.contents()
    for name in "ae":  # the first is also the one that iobench tries direct I/O on
        (lake.path / name).chmod(0)
    done = cli("stage", lake.name, hot.name, status=1, preexec_fn=kernel.ordinary_user())
    assert all(f"{lake.path}/{name}: Permission denied" in done.err for name in "ae")
    assert done.run["errors_by_cause"] == {"open EACCES": 2}
    assert (done.run["staging"]["unreadable"], done.run["staging"]["copied_objects"]) == (2, 6)
    assert hot.contents() == {name: whole[name] for name in "bcdfgh"}
    for name in "ae":
        (lake.path / name).chmod(0o644)
    assert stage(lake, hot).runs[0].objects == 2 and hot.contents() == whole


@pytest.mark.parametrize("reply", [error(404, "NoSuchKey"), error(500, "InternalError")])
def test_an_object_that_breaks_off_gets_no_name_and_leaves_nothing(tier, hot, reply):
    lake = tier("s3", "lake").fill({"big": 16 * MIB} | SIZES)
    lake.s3.on("get", lambda r: reply if r.headers.get("range", "bytes=0")[6] != "0" else None)
    run = failed_stage(lake, hot, request_size="5MiB", retries=0)
    assert [failure.object for failure in run.failures] == [f"{lake.name}/big"]
    assert (run.errors, run.staging.unreadable, run.staging.copied_bytes) == (1, 1, 40_000)
    assert hot.contents().keys() == SIZES.keys() and not (hot.s3 and hot.s3.uploads)


def test_a_source_that_fails_as_a_whole_stops_the_copy(tier):
    lake, hot = tier("s3", "lake").fill({str(n): 1 for n in range(100)}), tier("file", "hot")
    lake.s3.on("get", error(500, "InternalError"))
    assert failed_stage(lake, hot, retries=0, concurrency=1).errors == 9


def test_within_max_errors_failed_requests_are_made_again_and_the_copy_is_whole(tier):
    lake, hot = tier("s3", "lake").fill(SIZES), tier("s3", "hot")
    lake.s3.on("get", error(500, "InternalError"), times=2)
    hot.s3.on("put", error(500, "InternalError"), times=3)
    [run] = stage(lake, hot, retries=0, max_errors=5).runs
    assert (run.status, run.errors, sum(run.timeline.errors)) == ("ok", 5, 5)
    assert hot.contents() == lake.contents()
