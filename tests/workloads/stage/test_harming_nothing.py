import os
import shutil
import signal
import threading
import time
from types import SimpleNamespace

import pytest
from support import kernel
from support.cli import contents, wait_until
from support.scripted_s3 import error, scripted_s3
from support.tiers import Tier, conflicts, connection, failed_stage, stage

import iobench
from iobench.spec.names import TEMPORARY_PREFIX
from iobench.targets import copies
from iobench.targets.files.destination import _has_mark
from iobench.units import MIB

MS_BIND = 4096


def test_what_is_in_the_way_is_named_and_kept_and_the_rest_is_copied(lake, hot):
    stage(lake.fill({"edited": 5, "changed": 5, "grown": 5, "same": 5}), hot)
    lake.fill({"foreign": 5, "twin": 5, "blocked/x": 5, "folder": 5, "free": 5})
    for name in ("edited", "foreign", "blocked", "folder/theirs"):
        hot.store(name, b"yours")
    hot.store("twin", lake.contents()["twin"])
    lake.store("changed", b"newer")
    lake.store("grown", b"longer")
    before, run = hot.contents(), failed_stage(lake, hot)
    names = "edited", "changed", "grown", "foreign", "twin", "blocked/x", "folder"
    assert conflicts(run) == {f"{hot.name}/{name}" for name in names}
    assert hot.contents() == before | {"free": lake.contents()["free"]}
    assert (run.errors, run.staging.conflicts, run.staging.present_objects) == (7, 7, 1)


def test_the_copy_of_another_source_is_a_conflict(tier, hot):
    first, second = tier("file", "first"), tier("file", "second")
    for lake in (second, first):
        lake.store("x", lake.name[-5:].encode())
        os.utime(lake.path / "x", (0, 0))
    stage(first, hot)
    assert conflicts(failed_stage(second, hot)) == {f"{hot.name}/x"}


def test_no_key_leads_out_of_the_destination(tier, hot, disk):
    bad = ["../x", "/abs", "a//b", "a/./b", "a/../../y", "slash/", "..", "n" * 1100]
    lake = tier("s3", "lake").fill(dict.fromkeys([*bad, "good"], 5))
    assert conflicts(failed_stage(lake, hot)) == {f"{lake.name}/{name}" for name in bad}
    assert list(hot.contents()) == ["good"] and set(contents(disk)) <= {"hot", "hot/good"}


def test_a_key_that_is_also_a_folder_gives_way_to_what_is_under_it(tier):
    lake, hot = tier("s3", "lake").fill({"a": 1, "a/b": 2}), tier("file", "hot")
    for _ in range(2):
        assert conflicts(failed_stage(lake, hot)) == {f"{lake.name}/a"}
        assert list(hot.contents()) == ["a/b"]


def test_a_name_that_is_not_text_goes_to_a_folder_but_not_to_s3(folders, tier):
    lake, hot = folders
    stage(lake, hot)
    lake.store("\udcff\n", b"x")
    assert stage(lake, hot).runs[0].objects == 1 and hot.contents() == lake.contents()
    assert conflicts(failed_stage(lake, tier("s3", "hot"))) == {f"{lake.name}/\\xff\\n"}


def test_links_in_the_destination_are_not_followed(folders, disk):
    lake, hot = folders
    (outside := disk / "outside").mkdir()
    hot.path.mkdir()
    (hot.path / "sub").symlink_to(outside)
    (hot.path / "a").symlink_to(outside / "a")
    (hot.path / f"{copies.PARTIAL_PREFIX}{'0' * 16}").symlink_to(outside)
    run = failed_stage(lake.fill({"sub/deep/c": 1}), hot)
    assert len(conflicts(run)) == 3 and not os.listdir(outside)


@pytest.mark.parametrize("dest", ["lake", "lake/sub", "lake/new", ".", "link/new"])
def test_folders_inside_each_other_are_refused(folders, disk, dest):
    (disk / "link").symlink_to(disk / "lake/sub")
    before = contents(disk)
    with pytest.raises(iobench.IobenchError, match="one is inside the other"):
        iobench.stage(folders[0].name, disk / dest)
    assert contents(disk) == before


def test_a_second_mount_does_not_lead_into_the_source(folders, stack):
    lake, hot = folders
    before = contents(lake.path)
    hot.path.mkdir()
    inner = hot.path / "sub"
    stack.enter_context(kernel.mounted(inner, "", source=str(lake.path / "sub"), flags=MS_BIND))
    with pytest.raises(iobench.IobenchError, match="one is inside the other"):
        iobench.stage(lake.name, inner / "new")
    assert conflicts(failed_stage(lake, hot)) == {f"{inner}/b"}
    assert contents(lake.path) == before


def test_prefixes_inside_each_other_are_refused_by_any_address(tier):
    lake = tier("s3", "lake").fill({"x": 1})
    with scripted_s3(sharing=lake.s3) as alias:
        alias.written_at = lake.s3.written_at
        for dest, server in ("/lake/in", lake.s3), ("", lake.s3), ("/lake/in", alias):
            with pytest.raises(iobench.IobenchError, match="one is inside the other"):
                ends = {"endpoint": lake.s3.endpoint, "dest_endpoint": server.endpoint}
                iobench.stage(lake.name, f"s3://bucket{dest}", **ends)
    assert list(lake.contents()) == ["x"]
    elsewhere = tier("s3", "lake")
    assert [stage(lake, elsewhere).runs[0].objects for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(
    ("sizes", "words"),
    [
        ({"x": 70 * MIB}, "MiB to copy do not fit"),
        (dict.fromkeys(range(2100), 0), "2,100 files"),
    ],
)
def test_what_does_not_fit_is_refused_before_a_byte_is_written(tier, small_ext4, sizes, words):
    lake, hot = tier("file", "lake"), Tier(small_ext4() / "hot")
    for name, size in sizes.items():
        lake.store(str(name), b"")
        os.truncate(lake.path / str(name), size)
    with pytest.raises(iobench.IobenchError, match=words) as caught:
        stage(lake, hot)
    assert not caught.value.result and not hot.path.exists()


def test_a_name_that_is_taken_during_the_copy_is_kept(tier, hot):
    lake = tier("s3", "lake").fill({"x": 5})
    lake.s3.on("get", lambda _: hot.store("x", b"yours"))
    assert conflicts(failed_stage(lake, hot)) == {f"{hot.name}/x"}
    assert hot.contents() == {"x": b"yours"}


def test_a_failure_names_the_source_and_leaves_nothing_unfinished(tier, hot):
    lake = tier("s3", "lake").fill({"x": 6 * MIB})
    lake.s3.on("get", lambda r: None if "=0-" in r.headers["range"] else error(403, "AccessDenied"))
    run = failed_stage(lake, hot, request_size="5MiB")
    assert run.failures[0].message.startswith(f"cannot get {lake.name}/x: ")
    assert not hot.contents() and not (hot.s3.uploads if hot.s3 else os.listdir(hot.path))


def test_an_upload_whose_id_never_arrived_is_aborted(tier):
    lake, hot = tier("file", "lake").fill({"x": 6 * MIB}), tier("s3", "hot")
    hot.s3.on("create", lambda request: hot.s3.answer(request) and error(403, "AccessDenied"))
    failed_stage(lake, hot, request_size="5MiB")
    assert hot.s3.seen("create") and not hot.s3.uploads and not hot.contents()


def test_a_destination_that_fills_up_says_so_and_keeps_no_part(tier, small_ext4):
    lake, hot = tier("s3", "lake").fill({"x": 2 * MIB}), Tier((root := small_ext4()) / "hot")

    def take_the_room(_):
        with (root / "theirs").open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(root).free - MIB)

    lake.s3.on("get", take_the_room)
    [failure] = failed_stage(lake, hot).failures
    assert failure.message == f"cannot write {hot.name}/x: No space left on device"
    assert not os.listdir(hot.path)


def test_a_change_right_after_the_copy_is_not_hidden_by_the_servers_clock(tier):
    lake, hot = tier("s3", "lake"), tier("s3", "hot")
    lake.s3.objects["lake/x"], lake.s3.written_at["lake/x"] = b"older", time.time()
    stage(lake, hot)
    lake.s3.objects["lake/x"], lake.s3.written_at["lake/x"] = b"newer", time.time()
    assert conflicts(failed_stage(lake, hot)) == {f"{hot.name}/x"}


def test_what_clean_would_remove_is_not_staged(crossed):
    lake, hot = crossed
    lake.fill({f"iobench-{TEMPORARY_PREFIX}0123abcd/manifest.json": 1})
    stage(lake.fill({"x": 1, f"in/{copies.PARTIAL_PREFIX}{'0' * 16}/uploads": 1}), hot)
    assert list(hot.contents()) == ["x"]


def leftovers(hot, *, remove):
    found = iobench.clean(hot.name, endpoint=hot.s3 and hot.s3.endpoint, dry_run=not remove)
    return [(cleaned.action, cleaned.objects) for cleaned in found]


@pytest.fixture
def stuck(tier, hot, cli):
    """A stage that has copied one object, and hangs in the middle of the next."""
    lake, hanging = (
        tier("s3", "lake").fill({"first": 7 * MIB, "second": 6 * MIB}),
        threading.Event(),
    )

    def hang(request):
        if request.key.endswith("second") and "=0-" not in request.headers["range"]:
            hanging.set()
            lake.s3.ending.wait()

    lake.s3.on("get", hang)
    ends = {f"--{name.replace('_', '-')}={at}" for name, at in connection(lake, hot).items() if at}
    process = cli.start("stage", lake.name, hot.name, *ends, "--concurrency=1", "--request-size=5M")
    wait_until(hanging.is_set)
    lake.s3.script = lambda _: None
    return lake, process


def test_a_live_stage_is_left_alone_and_a_killed_one_is_cleared_up(stuck, hot):
    lake, process = stuck
    with pytest.raises(iobench.IobenchError, match="another iobench is staging the same source"):
        stage(lake, hot)
    assert leftovers(hot, remove=True) == [("left", 0)]
    process.kill()
    process.communicate()
    named = {name: data for name, data in hot.contents().items() if not name.startswith(".")}
    assert named == {"first": lake.contents()["first"]}
    if hot.s3:
        theirs = {"other name": ("hot/theirs", {}), "earlier": ("hot/second", {})}
        hot.s3.uploads |= theirs
        hot.s3.written_at["other name"] = time.time()
    assert leftovers(hot, remove=False) == [("would-remove", 1)]
    assert stage(lake, hot).runs[0].objects == 1 and hot.contents() == lake.contents()
    assert hot.s3.uploads == theirs if hot.s3 else len(os.listdir(hot.path)) == 2
    iobench.clean(hot.name, endpoint=hot.s3 and hot.s3.endpoint)
    assert hot.contents() == lake.contents()


@pytest.mark.parametrize("hot", ["s3"], indirect=True)
@pytest.mark.parametrize("status", [403, 501])
def test_an_upload_that_cannot_be_dated_stays_and_the_rest_is_cleaned(stuck, hot, status):
    stuck[1].kill()
    stuck[1].communicate()
    [upload] = hot.s3.uploads
    del hot.s3.written_at[upload]
    hot.s3.script = lambda request: error(status, "No") if request.kind == "list_parts" else None
    [cleaned] = iobench.clean(hot.name, endpoint=hot.s3.endpoint)
    assert cleaned.action == "removed" and "1 unfinished upload with no date" in cleaned.reason
    assert list(hot.s3.uploads) == [upload] and list(hot.contents()) == ["first"]


def test_an_interrupted_stage_keeps_only_whole_objects(stuck, hot, cli):
    stuck[1].send_signal(signal.SIGINT)
    finished = cli.finish(stuck[1], 130)
    assert (finished.run["status"], finished.run["objects"]) == ("interrupted", 1)
    assert "The copy is incomplete" in " ".join(finished.out.split())
    assert list(hot.contents()) == ["first"] and not (hot.s3 and hot.s3.uploads)


def test_the_marks_keep_their_format(tier):
    lake, folder, bucket = tier("s3", "lake"), tier("file", "hot"), tier("s3", "hot")
    lake.store("x", b"")
    lake.s3.written_at["lake/x"] = 1_700_000_000
    stage(lake, folder), stage(lake, bucket)
    assert (folder.path / "x").stat().st_mtime_ns == 1_700_000_000_181_738_603
    assert bucket.s3.metadata["hot/x"] == {
        "x-amz-meta-iobench-stage": "2-b40c1e16102c382e-a391601ecb52166b"
    }
    assert (
        copies.file_mark(b"/lake/x", 5, 1_700_000_000_123_456_789, "") == 1_700_000_000_211_678_354
    )
    assert copies.version_digest(b"/lake/x", 5, 7, 8, "") % 2**64 == 0x6DD1792E900620C4


def test_a_mark_is_cut_only_as_the_filesystem_cuts_times():
    def bears(mtime_ns, ctime_ns):
        return _has_mark(SimpleNamespace(st_mtime_ns=mtime_ns, st_ctime_ns=ctime_ns), 7_123_456_789)

    assert bears(7_123_456_700, 9_000_000_100) and bears(7_000_000_000, 9_000_000_000)
    assert not bears(7_000_000_000, 9_000_000_001) and not bears(8_000_000_000, 9_000_000_000)
