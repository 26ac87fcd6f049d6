import json
import os
import subprocess
import sys

import pytest
from support.cli import contents, object_files, wait_until
from support.hosts import MPIEXEC
from support.scripted_s3 import scripted_s3

import iobench

SMALL = {"size": "8KiB", "concurrency": 2, "threads": 1}


def objects_by_node(run):
    return [share.objects for share in run.per_node]


@pytest.mark.alone  # beside other tests, so many may not answer in time
def test_32_local_ranks_add_up_exactly(target, job):
    result = iobench.get(target, nodes=[5, 32], objects=101, verify=True, **SMALL)
    assert [(run.op, run.nodes) for run in result.runs] == [("put", 32), ("get", 5), ("get", 32)]
    for run in result.runs:
        assert (run.objects, run.requests, run.bytes) == (101, 101, 101 * 8192)
        assert sum(run.timeline.bytes) == sum(share.bytes for share in run.per_node) == run.bytes
        assert sum(run.latency_ns.histogram.counts) == 101
        assert run.seconds == max(share.seconds for share in run.per_node)
        assert max(objects_by_node(run)) - min(objects_by_node(run)) == 1
        assert run.warns("shared-host")
        assert run.sharing == "shared"
    assert contents(target) == {}
    job.require_ended()


def test_a_dataset_that_several_nodes_wrote_is_an_ordinary_one(cli, disk):
    targets = [disk / "a", disk / "b"]
    for folder in targets:
        folder.mkdir()
    words = ["--size", "8KiB", "--dataset", "kept", "--verify", "--no-fsync"]
    done = cli("put", *targets, "--nodes", 3, "--objects", 11, *words)
    assert [run["phase"] for run in done.result["runs"]] == ["measure", "read-back"]
    assert [len(object_files(folder)) for folder in targets] == [6, 5]
    (run,) = iobench.get(targets, dataset="kept", verify=True).runs
    assert run.objects == 11


def test_existing_data_is_dealt_out_once_and_left_alone(target):
    for index in range(7):
        (target / f"{index}").write_bytes(bytes(1000 * index))
    before = contents(target)
    runs = iobench.get(target, existing=True, nodes=[1, 3]).runs
    assert [(run.bytes, objects_by_node(run)) for run in runs] == [(21000, [7]), (21000, [3, 2, 2])]
    assert contents(target) == before


def test_the_nodes_share_out_metadata_and_each_object_counts_once():
    with scripted_s3() as s3:
        result = iobench.metadata("s3://bucket/x", nodes=[1, 3], objects=40, **s3.options)
        runs = [run for run in result.runs if run.asked_for]
        assert [(run.op, run.nodes, run.objects) for run in runs] == [
            (op, nodes, 40) for nodes in (1, 3) for op in ("stat", "list", "delete")
        ]
        assert all(min(objects_by_node(run)) for run in runs) and runs[-1].scaling_efficiency
        assert len(s3.seen("head")) == len(s3.seen("delete")) == 80 and not s3.objects


def test_the_nodes_of_a_mix_add_up_to_its_shares(target):
    mix = {"get": 45, "stat": 30, "put": 15, "delete": 10}
    result = iobench.mixed(target, mix=mix, nodes=3, objects=100, verify=True, **SMALL)
    assert {run.op: run.objects for run in result.runs if run.asked_for} == mix
    assert contents(target) == {}


def test_on_s3_the_nodes_uploads_add_up_and_are_removed():
    with scripted_s3() as s3:
        run = iobench.put(
            "s3://bucket/x", nodes=2, objects=4, size="6MiB", request_size="5MiB", **s3.options
        ).runs[0]
        assert (run.objects, run.requests, run.per_endpoint[0].requests) == (4, 8, 8)
        assert not s3.objects and not s3.uploads


@pytest.fixture
def own_folders(hosts, target, disk):
    """Each host has a folder of its own at the target's path."""
    folders = [disk / name for name in hosts.names]
    for index, folder in enumerate(folders):
        folder.mkdir()
        hosts.run_on(index, f"mount --bind {folder} {target}")
    return folders


def test_local_folders_are_found_and_written_for_each_count(hosts, own_folders, target):
    result = iobench.get(target, hosts=str(hosts), nodes=[1, 3], objects=10, verify=True, **SMALL)
    assert [(run.op, objects_by_node(run)) for run in result.runs] == [
        *(("put", [10]), ("get", [10])),
        *(("put", [4, 3, 3]), ("get", [4, 3, 3])),
    ]
    assert {run.sharing for run in result.runs} == {"local"}
    assert [contents(folder) for folder in own_folders] == [{}, {}, {}]


def test_each_node_lists_and_deletes_its_own_local_folder(hosts, own_folders, target):
    runs = iobench.metadata(target, hosts=hosts.addresses[:2], objects=5, **SMALL).runs
    assert [objects_by_node(run) for run in runs] == [[3, 2]] * 4
    assert [contents(folder) for folder in own_folders] == [{}, {}, {}]


def test_local_folders_keep_datasets_and_existing_data_of_their_own(hosts, own_folders, target):
    options = {"hosts": hosts.addresses[:2], "dataset": "kept", **SMALL}
    iobench.put(target, objects=5, **options)
    assert [len(object_files(folder)) for folder in own_folders] == [3, 2, 0]
    assert [objects_by_node(run) for run in iobench.get(target, **options).runs] == [[3, 2]]
    (run,) = iobench.get(target, hosts=hosts.addresses[:2], existing=True).runs
    assert objects_by_node(run) == [4, 3]  # with the manifests


def test_resuming_removes_what_a_killed_job_left_on_each_host(cli, hosts, own_folders, target, job):
    words = ["get", target, "--hosts", hosts, "--size", "8KiB", "--objects", 6, "--threads", 1]
    words += ["--duration", "1s", "--output", cli.folder, "--resume"]
    process = cli.start(*words)
    wait_until((cli.folder / "result.json").exists)
    job.kill()
    process.communicate()
    job.require_ended()
    assert all(map(object_files, own_folders))
    assert cli(*words).err.count("which was left behind") == 3
    assert iobench.load(cli.folder).complete
    assert [contents(folder) for folder in own_folders] == [{}, {}, {}]


def test_a_mount_that_one_host_lacks_is_refused(hosts, target, disk):
    hosts.run_on(2, f"mount --bind {disk / 'hosts'} {target}")
    with pytest.raises(iobench.IobenchError, match=r"neither shared.*client2"):
        iobench.get(target, hosts=str(hosts), **SMALL)


def test_a_network_filesystem_is_found_to_be_shared_by_trying(fs, hosts, disk):
    folder = disk / "scripted"
    for index, address in enumerate(hosts.addresses):  # as if each had a kernel of its own
        hosts.run_on(
            index, f"mount --bind {hosts.folder / address} /proc/sys/kernel/random/boot_id"
        )
    result = iobench.get(folder, hosts=str(hosts), objects=6, **SMALL)
    assert f"{folder} is shared by all the client nodes." in result.plan
    assert result.runs[-1].machines == 3 and not result.runs[-1].warns("shared-host")
    assert os.listdir(folder) == []


def test_under_the_users_mpiexec_rank_0_alone_speaks(target, cli):
    words = [MPIEXEC, "-n", "3", sys.executable, "-m", "iobench", "put", target, "--size", "4KiB"]
    done = subprocess.run(
        [*words, "--objects", "9", "--json", "--require", "throughput>=1PiB/s"],
        cwd=cli.folder,
        capture_output=True,
        text=True,
        timeout=60,
    )
    (run,) = json.loads(done.stdout)["runs"]
    assert (done.returncode, run["nodes"], run["objects"]) == (1, 3, 9)
    assert done.stderr.count("error: not met") == 1
    assert len(list(cli.folder.glob("reports/*"))) == 1


def test_under_the_users_mpiexec_every_rank_gets_the_result_of_each_call(target):
    program = (
        "import iobench, os, sys\n"
        "calls = [iobench.get(sys.argv[1], size=4096, objects=6, nodes=n) for n in (1, None)]\n"
        "os.write(1, b'%r\\n' % [(c.runs[-1].nodes, c.runs[-1].objects) for c in calls])"
    )
    words = [MPIEXEC, "-n", "2", sys.executable, "-c", program, target]
    lines = subprocess.check_output(words, text=True, timeout=60).splitlines()
    assert lines == ["[(1, 6), (2, 6)]"] * 2


def test_open_mpi_launches_on_hosts_in_their_order(open_mpi, hosts, target, job):
    result = iobench.get(target, hosts=hosts.addresses[::-1], objects=6, **SMALL)
    assert [share.host for share in result.runs[-1].per_node] == hosts.names[::-1]
    assert result.mpi.startswith("Open MPI")
    job.require_ended()


def test_one_node_never_imports_mpi(target):
    program = (
        "import iobench, sys; iobench.get(sys.argv[1], size=4096, objects=2, nodes=1);"
        "assert not any(name.startswith('mpi4py') for name in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program, target], check=True)


def test_secrets_and_hosts_stay_off_the_shell(open_mpi, monkeypatch):
    from iobench.cluster import mpiexec

    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "authority.pem")
    words = mpiexec.command(2, ["a", "b", "c"])
    assert {"AWS_SECRET_ACCESS_KEY", "REQUESTS_CA_BUNDLE"} <= set(words) and "a,b" in words
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in " ".join(words)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hosts": "a,b", "nodes": "1,3"}, "3 client nodes, and --hosts names only 2"),
        ({"hosts": "a;touch x"}, "not a list of client hosts"),
        ({"hosts": "-oProxyCommand=x"}, "not a list of client hosts"),
        ({"hosts": "http://minio:9000"}, "S3 servers go in --endpoint"),
        ({"hosts": "c[1-999999]"}, "more than the limit of 1,024 hosts"),
        ({"nodes": 0}, "must be from 1 to 1,024"),
    ],
)
def test_bad_nodes_are_refused_before_anything_starts(options, message, target):
    with pytest.raises(iobench.IobenchError, match=message):
        iobench.get(target, **options)


def test_each_node_starts_from_a_whole_model_in_its_own_folder(hosts, own_folders, target):
    options = {"hosts": hosts.addresses[:2], "nodes": [1, 2], "size": "64KiB", "verify": True}
    runs = [run for run in iobench.coldstart(target, **options).runs if run.asked_for]
    assert [[node.bytes for node in run.per_node] for run in runs] == [[2**16], [2**16] * 2]
    assert [contents(folder) for folder in own_folders] == [{}, {}, {}]
