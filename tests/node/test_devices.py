"""The bytes and the depth at the drives, from counts like those that the lab's guest gave."""

import os
from dataclasses import replace
from types import SimpleNamespace

import pytest
from support import results
from support.cli import codes

import iobench
from iobench.analysis.warnings import warnings_for
from iobench.node.devices import device_mean_in_flight, device_shares
from iobench.results.model import DeviceShare
from iobench.system import block_counters
from iobench.system.filesystems import Filesystem

MIB = 2**20


class Machine:
    """A made-up /sys, and runs of one second that read 64 MiB from each target."""

    def __init__(self, root, monkeypatch):
        self.root, self.stats, self.blocks = root, {}, {}
        paths = property(lambda filesystem: self.blocks.get(filesystem.device_number))
        monkeypatch.setattr(Filesystem, "sysfs_path", paths)

    def drive(self, path, read_mib, depth=0, iostats=1):
        (block := self.root / path).joinpath("queue").mkdir(parents=True)
        (block / "queue/iostats").write_text(f"{iostats}\n")
        (block / "stat").write_text("1 " + "0 " * 16)
        self.stats[block] = f"9 0 {read_mib * 2048} 0 0 0 0 0 0 0 {depth * 1000} 0 0 0 0 0 0"
        return block

    def target(self, kind, block=None, **more):
        number = len(self.blocks)
        self.blocks[number] = block and str(block)
        return SimpleNamespace(name=f"/{kind}", filesystem=Filesystem(kind, number, 512, **more))

    def run(self, targets, process_mib):
        filesystems = [target.filesystem for target in targets]
        before = block_counters.read(filesystems)
        for block, row in self.stats.items():
            (block / "stat").write_text(row)
        counts = {key: n - before[key] for key, n in block_counters.read(filesystems).items()}
        totals = [SimpleNamespace(bytes=64 * MIB, block_bytes=64 * MIB)] * len(targets)
        outcome = SimpleNamespace(
            plan=SimpleNamespace(write=False, buffered=False, gpu_path=None),
            counts=SimpleNamespace(target_totals=totals),
            kernel=counts | {"read_bytes": process_mib * MIB},
            seconds=1.0,
        )
        moved, shares = device_shares(outcome, targets)
        by_device = [share.bytes / MIB for share in shares]
        return moved / MIB, by_device, device_mean_in_flight(outcome, targets)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)


@pytest.mark.parametrize("others_mib", [0, 500])
def test_nfs_does_not_count_for_a_local_target_even_on_a_busy_drive(machine, others_mib):
    targets = [machine.target("ext4", machine.drive("sda", others_mib)), machine.target("nfs4")]
    assert machine.run(targets, process_mib=64) == (0, [0], None)


def test_no_other_network_filesystem_counts_for_a_local_target(machine):
    targets = [machine.target("ext4", machine.drive("sda", 0)), machine.target("lustre")]
    assert machine.run(targets, process_mib=64) == (0, [0], None)


def test_requests_that_were_submitted_twice_count_once(machine):
    target = machine.target("block device", machine.drive("nvme0n1", 64, depth=7))
    assert machine.run([target], process_mib=128) == (64, [64], 7)


@pytest.mark.parametrize("partition", [False, True])
def test_multipath_is_counted_on_the_paths_of_its_own_namespace(machine, partition):
    block = machine.drive("nvme3n1", 0)
    machine.drive("nvme3n1/device/nvme3/nvme3c3n1", 40, depth=5)
    unused_so_far = machine.drive("nvme3n1/device/nvme4/nvme3c4n1", 24, depth=2)
    (unused_so_far / "stat").write_text("0 " * 17)
    machine.drive("nvme3n1/device/nvme4/nvme3c4n11", 1000, depth=100)
    if partition:
        (block := machine.drive("nvme3n1/nvme3n1p2", 0)).joinpath("partition").touch()
    assert machine.run([machine.target("xfs", block)], process_mib=128) == (64, [64], 7)


@pytest.mark.parametrize(("iostats", "on_one_device"), [(0, True), (1, False)])
def test_a_device_that_would_miss_the_bytes_is_not_asked(machine, iostats, on_one_device):
    block = machine.drive("sda", 0, iostats=iostats)
    target = machine.target("xfs", block, on_one_device=on_one_device)
    assert machine.run([target], process_mib=64) == (64, [64], None)


def test_a_small_cached_target_is_not_hidden_by_a_large_one(target, small_ext4):
    (target / "real").write_bytes(os.urandom(16 * MIB))
    (holes := small_ext4() / "holes").touch()
    os.truncate(holes, MIB)
    (run,) = iobench.get(target / "real", holes).runs
    (message,) = (warning.message for warning in run.warnings if warning.code == "cached")
    assert message.startswith(f"the device of {holes} served 0 B of the 1 MiB read")
    assert "cached" not in codes(iobench.get(target / "real").runs[0])


def test_buffered_reads_of_a_network_target_are_in_doubt_beside_a_local_one():
    run = results.run(targets=["/local", "/nfs"], memory_path="pageable", tls=None)
    local = DeviceShare(targets=["/local"], bytes=MIB, bytes_expected=MIB)
    evidence = replace(
        run.evidence, device_bytes=MIB, device_bytes_expected=MIB, per_device=[local]
    )
    run = replace(run, evidence=evidence, requested=replace(run.requested, existing=True))
    assert "these buffered reads of /nfs this" in warnings_for(run)[0].message
