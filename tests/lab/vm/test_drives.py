"""NVMe, RAID, LVM and NFS under Debian's kernel. The guest is emulated, so no speed is judged."""

import pytest

pytestmark = pytest.mark.lab("vm")
MIB = 2**20
MOUNTS = ("ext4", "xfs-4kn", "multipath", "partition", "raid0", "raid1", "lvm", "nfs")
ENGINES = ("io_uring", "aio")


def warnings_of(result):
    return {warning["code"]: warning["message"] for warning in result["runs"][-1]["warnings"]}


@pytest.fixture
def files(guest):
    """Real data and holes, on two drives and on NFS."""
    guest.shell(
        "for place in ext4 multipath nfs; do truncate -s 8M /mnt/$place/holes;"
        "dd if=/dev/lab/raw of=/mnt/$place/real bs=4M count=4 conv=fsync status=none; done"
    )
    yield
    guest.shell("rm /mnt/{ext4,multipath,nfs}/{holes,real}")


def test_the_guest_has_two_numa_nodes_and_no_network_card(guest):
    assert guest.shell("cat /sys/devices/system/node/online; ls /sys/class/net") == "0-1\nlo\n"


@pytest.mark.parametrize("engine", ENGINES)
def test_every_filesystem_returns_what_was_written_and_its_drives_move_it(guest, engine):
    options = {"objects": 3, "size": 5 * MIB + 1, "verify": True, "engine": engine}
    results = guest.calls(*(("get", [f"/mnt/{name}"], options) for name in MOUNTS))
    for name, result in zip(MOUNTS, results, strict=True):
        for run in result["runs"]:
            evidence = run["evidence"]
            assert run["bytes"] == 3 * options["size"], name
            assert not {"cached", "blank"} & {warning["code"] for warning in run["warnings"]}, name
            if name == "nfs":
                assert evidence["device_bytes"] is evidence["device_mean_in_flight"] is None
            else:
                assert evidence["device_bytes"] == pytest.approx(run["bytes"], 0.03), name
                assert evidence["device_mean_in_flight"] > 0, name
    assert guest.shell("find /mnt -name 'iobench-*'") == ""


def test_raid_and_lvm_are_traced_to_their_drives_on_both_numa_nodes(guest):
    kinds = ("raid0", "raid1", "lvm")
    (diagnosis,) = guest.calls(("doctor", [f"/mnt/{kind}" for kind in kinds], {}))
    for kind, target in zip(kinds, diagnosis["system"]["targets"], strict=True):
        assert target["volumes"][0]["kind"] == kind
        assert sorted(drive["pci"]["numa_node"] for drive in target["drives"]) == [0, 1]


@pytest.mark.parametrize("engine", ENGINES)
def test_raw_nvme_and_multipath_count_each_byte_once_and_have_a_depth(guest, engine):
    options = {"request_size": "4MiB", "concurrency": 4, "engine": engine}
    drives = [f"/dev/lab/{name}" for name in ("raw", "raw-4kn", "raw-multipath")]
    for result in guest.calls(*(("get", [drive], options) for drive in drives)):
        (run,) = result["runs"]
        assert run["bytes"] == run["evidence"]["device_bytes"] == 256 * MIB
        assert run["evidence"]["device_mean_in_flight"] > 0
        assert not {"cached", "blank"} & warnings_of(result).keys()


def test_nfs_does_not_hide_that_a_local_target_is_cached(guest, files):
    holes, multipath, real, buffered = guest.calls(
        ("get", ["/mnt/ext4/holes", "/mnt/nfs/real"], {}),
        ("get", ["/mnt/nfs/real", "/mnt/ext4/real", "/mnt/multipath/holes"], {}),
        ("get", ["/mnt/ext4/real", "/mnt/nfs/real"], {}),
        ("get", ["/mnt/ext4/real", "/mnt/nfs/real"], {"memory_path": "pageable"}),
    )
    assert "device of /mnt/ext4/holes served 0 B of the 8 MiB" in warnings_of(holes)["cached"]
    assert "device of /mnt/multipath/holes served 0 B" in warnings_of(multipath)["cached"]
    assert "cached" not in warnings_of(real)
    assert real["runs"][0]["evidence"]["device_bytes"] == 16 * MIB
    assert "buffered reads of /mnt/nfs/real" in warnings_of(buffered)["cached"]


def test_writes_to_nfs_and_a_drive_at_once_are_told_apart(guest):
    (result,) = guest.calls(("put", ["/mnt/ext4", "/mnt/nfs"], {"objects": 4, "size": "4MiB"}))
    assert result["runs"][0]["evidence"]["device_bytes"] == pytest.approx(8 * MIB, 0.03)
    assert "cached" not in warnings_of(result)


def test_a_blank_drive_meets_no_requirement(guest):
    done = guest.iobench("get", "/dev/lab/blank", "--require", "throughput>=1B/s", status=1)
    assert "100% of what was read from /dev/lab/blank is zeros" in done.warnings["blank"]
    assert "cached" not in done.warnings and "it meets no requirement" in done.out + done.err


def test_a_dry_run_gives_the_answer_of_the_run_on_small_requests(guest, files):
    refused = {"ext4": False, "xfs-4kn": True, "nfs": True}
    calls = [
        (function, targets, {"request_size": 512, "dry_run": dry_run, **more})
        for name in refused
        for function, targets, more in (
            ("get", [f"/mnt/{name}"], {"objects": 2, "size": "8KiB"}),
            ("put", [f"/mnt/{name}"], {"objects": 2, "size": "8KiB"}),
        )
        for dry_run in (True, False)
    ]
    calls += [
        (function, targets, {"request_size": 512, "dry_run": dry_run})
        for function, targets in (
            ("get", ["/dev/lab/raw-4kn"]),
            ("stage", ["/mnt/ext4/real", "/mnt/xfs-4kn/copy"]),
        )
        for dry_run in (True, False)
    ]
    for call, outcome in zip(calls, guest.calls(*calls), strict=True):
        if refused.get(call[1][-1].removeprefix("/mnt/"), True):
            assert "must be a multiple of 4,096" in outcome, call
        else:
            assert isinstance(outcome, dict), outcome
    assert guest.shell("ls -A /mnt/xfs-4kn") == ""


def test_synchronous_direct_reads_reach_their_depth_on_one_thread(guest):
    assert guest.shell("modprobe fuse; python /lab/synchronous_reads.py") == "8\n"
