import os

import pytest
from support import servers
from support.hosts import hosts_on_a_hub
from support.tiers import connection, stage

import iobench
from iobench.units import MIB

SIZES = {"empty": 0, "one": 1, "a b/é+%&": 4097, "a b/c/parts": 5 * MIB + 1}


def test_copies_are_exact_and_a_second_run_copies_only_what_is_missing(lake, hot, engine):
    originals = lake.fill(SIZES).contents()
    options = {"engine": engine, "request_size": "5MiB"}
    [run] = stage(lake, hot, **options).runs
    assert hot.contents() == lake.contents() == originals
    assert (run.op, run.status, run.engine, run.objects) == ("stage", "ok", engine, 4)
    assert run.bytes == run.staging.total_bytes == sum(SIZES.values())
    assert run.bytes_per_second == run.bytes / run.seconds
    assert run.targets == [lake.name, hot.name] and run.staging.fill_seconds > run.seconds
    hot.remove("one")
    [run] = stage(lake.fill({"a b/new": 7}), hot, **options).runs
    assert (run.objects, run.bytes, run.staging.present_objects) == (2, 8, 3)
    assert hot.contents() == lake.contents()
    if lake.s3:
        assert {request.method for request in lake.s3.requests} == {"GET", "HEAD"}


def test_with_nothing_to_copy_there_is_an_empty_run_and_no_write(crossed):
    lake, hot = crossed
    stage(lake.fill({"x": 5}), hot)
    before = len(hot.s3.requests) if hot.s3 else hot.path.stat().st_mtime_ns
    [run] = stage(lake, hot).runs
    assert (run.status, run.objects, run.bytes, run.warnings) == ("ok", 0, 0, [])
    assert (run.staging.present_objects, run.staging.present_bytes) == (1, 5)
    if hot.s3:
        assert {request.method for request in hot.s3.requests[before:]} == {"GET", "HEAD"}
    else:
        assert hot.path.stat().st_mtime_ns == before


def test_a_dry_run_gives_the_plan_and_writes_nothing(crossed):
    lake, hot = crossed
    result = stage(lake.fill({"x": 5, "y/z": 6}), hot, dry_run=True)
    assert result.plan[0].startswith(f"stage 2 objects (11 B) from {lake.name} to {hot.name}:")
    assert not result.runs and not hot.path.exists()
    assert not hot.s3 or {request.method for request in hot.s3.requests} == {"GET"}


def test_one_object_is_copied_under_its_own_name(crossed):
    lake, hot = crossed
    lake.fill({"sub/x": 5, "sub/xy": 6})
    iobench.stage(f"{lake.name}/sub/x", hot.name, **connection(lake, hot))
    assert hot.contents() == {"x": lake.contents()["sub/x"]}


def test_links_and_special_files_are_passed_over_and_counted(folders):
    lake, hot = folders
    (lake.path / "link").symlink_to(lake.path / "sub")
    os.mkfifo(lake.path / "pipe")
    result = stage(lake, hot)
    assert sorted(os.listdir(hot.path)) == ["a", "sub"] and result.runs[0].staging.skipped == 2
    assert result.plan[1].endswith("are not copied: 2 of them.")


def test_a_destination_without_direct_io_gets_an_exact_copy(folders, mount):
    lake, hot = folders
    hot.name = str(path := mount("ramfs") / "hot")
    hot.path, [run] = path, stage(lake, hot).runs
    assert hot.contents() == lake.contents() and run.memory_path == "pageable"


def test_rate_limits_the_fill(folders):
    lake, hot = folders
    [run] = stage(lake.fill({str(n): 1 for n in range(9)}), hot, rate="50/s").runs
    assert run.requests == 11 and run.seconds >= 10 / 50


def test_each_side_has_its_own_keys_and_only_the_destination_gets_headers(tier, disk, monkeypatch):
    lake, hot = tier("s3", "lake").fill({"x": 5}), tier("s3", "hot")
    hot.s3.secrets = {"hot-key": "hot-secret"}
    (disk / "keys").write_text("[hot]\naws_access_key_id=hot-key\naws_secret_access_key=hot-secret")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(disk / "keys"))
    options = {"dest_profile": "hot", "dest_region": "eu-west-1", "header": "x-amz-meta-a:b"}
    stage(lake, hot, anonymous=True, output=disk / "out", **options)
    [put] = hot.s3.seen("put")
    assert "/eu-west-1/" in put.headers["authorization"] and put.metadata["x-amz-meta-a"] == "b"
    assert not any(request.access_key or request.metadata for request in lake.s3.requests)
    assert "hot-secret" not in (disk / "out/result.json").read_text()


def test_minio_holds_what_boto3_reads_back(folders, disk):
    lake, back = folders
    (disk / "minio").mkdir()
    with servers.minio(disk / "minio") as server:
        options = server.options | {"request_size": "5MiB", "concurrency": 4}
        iobench.stage(lake.fill(SIZES).name, "s3://new/a", create_bucket=True, **options)
        for objects in (6, 0):
            assert iobench.stage("s3://new/a", "s3://new/b", **options).runs[0].objects == objects
        stored = {
            key: server.client.get_object(Bucket="new", Key=key)["Body"].read()
            for key in server.keys("new")
        }
        assert stored == {f"{p}/{n}": data for p in "ab" for n, data in lake.contents().items()}
        iobench.stage("s3://new/b", back.name, **options)
        assert back.contents() == lake.contents()


def test_nodes_deal_out_the_objects_of_a_shared_destination(crossed):
    lake, hot = crossed
    lake.fill({"large": MIB} | {str(n): 100 for n in range(4)})
    [fill, *reads] = stage(lake, hot, nodes=2, compare_tiers=True, gpus=4).runs
    assert hot.contents() == lake.contents() and fill.sharing == "shared"
    dealt = [[node.objects for node in run.per_node] for run in (fill, *reads)]
    assert dealt == [[1, 4], [3, 2], [3, 2]]
    assert reads[1].staging.payoff.gpus == 8


def test_each_node_with_a_folder_of_its_own_gets_a_whole_copy(folders, stack, disk, monkeypatch):
    lake, hot = folders
    hosts = stack.enter_context(hosts_on_a_hub(disk / "hosts", 2))
    for name, value in hosts.environment.items():
        monkeypatch.setenv(name, value)
    hot.path.mkdir()
    (own := disk / "own").mkdir()
    hosts.run_on(1, f"mount --bind {own} {hot.path}")
    stage(lake, hot)  # so the first node has nothing to do
    [run] = stage(lake, hot, hosts=str(hosts)).runs
    assert [node.objects for node in run.per_node] == [0, 2] and run.sharing == "local"
    assert (run.staging.copies, run.staging.present_objects) == (2, 2)
    with pytest.raises(iobench.IobenchError, match="a different folder on each client node"):
        iobench.stage(hot.name, disk / "elsewhere", hosts=str(hosts))
    hot.path = own
    assert hot.contents() == lake.contents()


@pytest.mark.parametrize(
    ("under", "words", "copied"),
    [
        ({"x": 1}, "takes the objects under the prefix", "x"),
        ({"": 0}, "takes the object,", "lake"),
    ],
)
def test_the_plan_says_which_it_took_of_a_key_and_a_prefix(tier, cli, under, words, copied):
    lake, hot = tier("s3", "lake").fill(under), tier("file", "hot")
    lake.s3.objects["lake"] = b"object"
    for command in ("stage", lake.name, hot.name), ("get", lake.name, "--existing", "--dry-run"):
        done = cli(*command, "--endpoint", lake.s3.endpoint)
        said = " ".join((done.out + done.err).split())
        assert f"{lake.name} is both an object and a prefix. iobench {words}" in said
    assert list(hot.contents()) == [copied]
