"""`iobench doctor`: on this machine, and on made-up trees of /sys and /proc."""

import errno
import json
import os
import socket
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from support import kernel
from support.cli import contents
from support.scripted_s3 import scripted_s3

import iobench
from iobench.analysis.doctor import lacks_of
from iobench.reporting.doctor import describe
from iobench.results.diagnosis import Diagnosis
from iobench.results.hardware import Ceilings, IoUring
from iobench.results.model import TargetFacts
from iobench.system import bandwidth, network, routes
from iobench.system.facts import describe_system
from iobench.system.kernel import io_uring

GEN3, GEN4, GEN5 = ("8.0 GT/s PCIe", "16.0 GT/s PCIe", "32.0 GT/s PCIe")


class Tree:
    """/sys and /proc, laid out as the kernel lays them out."""

    def __init__(self, root):
        self.root = root

    def write(self, folder, **files):
        (folder := self.root / folder).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_text(f"{content}\n")
        return folder

    def link(self, folder, to, name=None):
        folder = self.write(folder)
        (folder / (name or to.name)).symlink_to(os.path.relpath(to, folder))

    def pci(self, address, now, most=None, under="sys/devices/pci0000:00", **files):
        most = most or now
        device = self.write(
            Path(under, address),
            current_link_speed=now[0],
            current_link_width=now[1],
            max_link_speed=most[0],
            max_link_width=most[1],
            **files,
        )
        self.link("sys/bus/pci/devices", device)
        return device

    def block(self, name, under="sys/devices/virtual/block", members=(), **files):
        block = self.write(Path(under, name), **files)
        self.link("sys/class/block", block)
        for member in members:
            self.link(block / "slaves", member)
        return block

    def nvme(self, number, now=(GEN4, 4), celsius=41, multipath=False):
        function = self.pci(f"0000:{number + 1:02x}:00.0", now, (GEN4, 4), numa_node=0)
        name = f"nvme{number}"
        device = controller = self.write(
            function / "nvme" / name, model="ACME 9000   ", firmware_rev="1.2 ", transport="pcie"
        )
        self.write(controller / "hwmon3", temp1_input=celsius * 1000, temp1_max=70000)
        if multipath:
            device = self.write(f"sys/devices/virtual/nvme-subsystem/nvme-subsys{number}")
            self.link(device, controller)
        block = self.block(f"{name}n1", device, size=2**31)
        self.link(block, device, "device")
        return block

    def gpu(self, now, uplink):
        port = self.pci("0000:10:01.0", uplink, (uplink[0], 16))
        switch = self.pci("0000:11:00.0", uplink, (GEN5, 16), port)
        outlet = self.pci("0000:12:00.0", now, (GEN5, 16), switch)
        for address, kind in (("0000:13:00.0", "0x030200"), ("0000:13:00.1", "0x040300")):
            self.pci(
                address, now, (GEN5, 16), outlet, vendor="0x10de", numa_node=1, **{"class": kind}
            )
        self.write(
            "proc/driver/nvidia/gpus/0000:13:00.0",
            information="Model: \t\t NVIDIA H100 PCIe\nIRQ: \t 42\nGPU UUID: \t GPU-????-??",
        )
        self.write(
            "proc/driver/nvidia",
            version="NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  565.57.01  Release",
        )
        self.write("sys/module/nvidia")

    def card(self, name, address, link, **files):
        function = self.pci(address, link, numa_node=-1)
        interface = self.write(function / "net" / name, **files)
        self.link(interface, function, "device")
        self.link("sys/class/net", interface)
        return interface

    def look(self, *block_devices):
        targets = [
            TargetFacts(target=str(self.root / "absent"), filesystem="xfs", block_device=name)
            for name in block_devices
        ]
        works = IoUring(works=True, refusal=None, remedy=None)
        return replace(describe_system(targets, self.root), io_uring=works)


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path)


def lacks(system):
    return {lack.code: lack.message for lack in lacks_of(system)}


def text_of(system):
    ceilings = Ceilings(memory_copy=[])
    diagnosis = Diagnosis(iobench="1", system=system, ceilings=ceilings, lacks=lacks_of(system))
    return describe(diagnosis, 200)


def test_drives_are_found_through_lvm_raid_and_partitions(tree):
    drives = [tree.nvme(2), tree.nvme(10, multipath=True)]
    parts = [tree.block(f"{drive.name}p1", drive, partition=1) for drive in drives]
    raid = tree.block("md0", members=parts)
    tree.write(raid / "md", level="raid5", degraded=1)
    tree.write(tree.block("dm-0", members=[raid]) / "dm", name="vg-data", uuid="LVM-abc")
    system = tree.look("dm-0")
    (target,) = system.targets
    assert [volume.kind for volume in target.volumes] == ["lvm", "raid5", "partition", "partition"]
    assert [drive.name for drive in target.drives] == ["nvme2n1", "nvme10n1"]
    for drive in target.drives:
        assert (drive.model, drive.firmware, drive.celsius) == ("ACME 9000", "1.2", 41)
        assert drive.pci.slowest_link.bytes_per_second == pytest.approx(31.5e9 / 4, rel=0.001)
    assert lacks(system).keys() == {"degraded-raid", "no-gpu"}
    text = text_of(system)
    assert "lvm vg-data on md0" in text
    assert "ACME 9000, firmware 1.2, 1 TiB, 41 C, PCIe 16 GT/s x4 (7.88 GB/s), NUMA node 0" in text


def test_a_drive_under_several_volumes_or_targets_is_named_once(tree):
    drive = tree.nvme(0, now=(GEN3, 2), celsius=75)
    parts = [tree.block(f"nvme0n1p{number}", drive, partition=number) for number in (1, 2)]
    tree.block("dm-0", members=parts)
    system = tree.look("dm-0", "nvme0n1p1")
    assert [len(target.drives) for target in system.targets] == [1, 1]
    assert [lack.code for lack in lacks_of(system)] == ["hot-drive", "slow-link", "no-gpu"]
    assert "runs at 8 GT/s x2" in lacks(system)["slow-link"]


def test_a_sata_drive_is_not_blamed_for_its_controllers_link(tree):
    controller = tree.pci("0000:03:00.0", (GEN3, 4), (GEN4, 8))
    disk = tree.write(controller / "host0/target0:0:0/0:0:0:0", model="DISK\x1b[2J", rev="A1")
    tree.write(disk / "hwmon/hwmon1", temp1_input=33000)
    tree.link(tree.block("sda", disk / "block"), disk, "device")
    (drive,) = (system := tree.look("sda")).targets[0].drives
    assert (drive.model, drive.firmware, drive.celsius) == ("DISK\\x1b[2J", "A1", 33)
    assert drive.pci.address == "0000:03:00.0" and "slow-link" not in lacks(system)


def test_btrfs_leads_to_all_of_its_drives(tree):
    for number in (0, 1):
        tree.link("sys/fs/btrfs/some-uuid/devices", tree.nvme(number))
    tree.write("proc/self", mountinfo=r"30 1 0:40 / /my\040data rw - btrfs /dev/nvme1n1 rw")
    facts = TargetFacts(target="/my data/folder", filesystem="btrfs")
    (target,) = describe_system([facts], tree.root).targets
    assert [drive.name for drive in target.drives] == ["nvme0n1", "nvme1n1"]


def test_a_gpu_behind_a_switch_has_the_slowest_link_to_the_root(tree):
    tree.gpu(now=(GEN5, 16), uplink=(GEN4, 8))
    (gpu,) = (system := tree.look()).gpus
    assert (gpu.model, gpu.uuid, gpu.pci.numa_node) == ("NVIDIA H100 PCIe", None, 1)
    assert (gpu.pci.slowest_link.lanes, gpu.pci.slowest_link_at) == (8, "0000:11:00.0")
    assert system.nvidia_driver == "565.57.01"
    assert "allows 16 GT/s x8" in lacks(system)["slow-link"]


def test_an_idle_gpu_is_not_taken_for_a_badly_seated_one(tree):
    tree.gpu(now=("2.5 GT/s PCIe", 16), uplink=(GEN5, 16))
    assert "slow-link" not in lacks(system := tree.look())
    assert "2.5 GT/s x16 (4.00 GB/s), at top speed 32 GT/s x16 (63.0 GB/s)" in text_of(system)


def test_a_missing_nvidia_fs_does_not_rule_out_direct_reads(tree):
    tree.gpu(now=(GEN5, 16), uplink=(GEN5, 16))
    assert "P2PDMA" in lacks(tree.look())["nvidia-fs"]
    tree.write("proc/driver/nvidia-fs")
    assert (system := tree.look()).nvidia_fs_loaded and "nvidia-fs" not in lacks(system)


def test_a_gpu_with_no_driver_and_an_unknown_link_is_still_listed(tree):
    port = tree.pci("0000:00:01.0", (GEN4, 16))
    files = {"vendor": "0x10de", "class": "0x030000", "numa_node": -1}
    tree.pci("0000:01:00.0", ("Unknown", 255), under=port, **files)
    (gpu,) = (system := tree.look()).gpus
    assert (gpu.model, gpu.pci.slowest_link, gpu.pci.max_link, gpu.pci.numa_node) == (None,) * 4
    assert "no driver" in lacks(system)["gpu-driver"] and "link unknown" in text_of(system)


def test_a_bond_brings_its_cards_and_what_is_wrong_with_them(tree):
    cards = [
        tree.card("eth0", "0000:20:00.0", (GEN3, 8), operstate="up", speed=100_000, mtu=9000),
        tree.card("eth1", "0000:21:00.0", (GEN4, 16), operstate="down", speed=-1),
    ]
    bond = tree.write("sys/devices/virtual/net/bond0", operstate="up", speed=100_000)
    tree.link("sys/class/net", bond)
    for card in cards:
        tree.link(bond, card, f"lower_{card.name}")
    system = tree.look()
    assert [(i.name, i.bits_per_second) for i in system.network] == [("eth0", 1e11), ("eth1", None)]
    assert "100 Gbit/s" in lacks(system)["slow-link"] and "link-down" not in lacks(system)

    bucket = TargetFacts(target="s3://b", endpoints=["http://server"], interfaces=["bond0"])
    system = replace(system, targets=[bucket], network=network.interfaces(tree.root, ["bond0"]))
    assert "eth1" in lacks(system)["link-down"] and "on eth0, eth1" in text_of(system)


def test_rdma_ports_have_their_state_and_rate(tree):
    device = tree.write("sys/class/infiniband/mlx5_0", fw_ver="28.39")
    port = tree.write(device / "ports/1", state="1: DOWN", link_layer="InfiniBand")
    assert "no RDMA port" in lacks(tree.look())["rdma"]
    tree.write(port, state="4: ACTIVE", rate="400 Gb/sec (4X NDR)")
    assert "rdma" not in lacks(system := tree.look())
    assert "RDMA over InfiniBand, active, 400 Gbit/s" in text_of(system)


@pytest.mark.parametrize(
    ("limit", "capabilities", "users", "lacking"),
    [
        ("8388608", "0", "0 0 4294967295", True),
        ("8388608", "4000", "0 0 4294967295", False),
        ("8388608", "4000", "0 1000 1", True),
        ("unlimited", "0", "0 0 4294967295", False),
    ],
)
def test_memlock_is_a_lack_only_where_it_binds(tree, limit, capabilities, users, lacking):
    limits = f"Max locked memory         65536                {limit}              bytes"
    tree.write("proc/self", limits=limits, status=f"CapEff:\t{capabilities}", uid_map=users)
    assert ("memlock" in lacks(tree.look())) == lacking


def test_settings_that_are_off_come_with_the_command_that_turns_them_on(tree):
    tree.write("sys/kernel/mm/transparent_hugepage", enabled="always madvise [never]")
    tree.write("proc/sys/kernel", io_uring_disabled=2)
    text = text_of(replace(tree.look(), io_uring=io_uring(tree.root, errno.EPERM)))
    assert "echo madvise >" in text and "sysctl kernel.io_uring_disabled=0" in text


@pytest.mark.parametrize(
    ("seccomp", "has_sysctl", "blames_filter", "blames_kernel"),
    [(2, True, True, False), (2, False, True, True), (0, False, False, True)],
)
def test_a_filter_that_hides_io_uring_is_told_from_a_kernel_without_it(
    tree, seccomp, has_sysctl, blames_filter, blames_kernel
):
    tree.write("proc/self", status=f"Name:\tpython\nSeccomp:\t{seccomp}")
    if has_sysctl:
        tree.write("proc/sys/kernel", io_uring_disabled=0)
    found = io_uring(tree.root, errno.ENOSYS)
    assert ("seccomp" in found.refusal) == ("seccomp" in found.remedy) == blames_filter
    assert ("does not have it" in found.refusal) == blames_kernel


def test_a_nearly_full_target_is_a_lack(tree):
    target = TargetFacts(target="/data", filesystem="xfs", fill=0.95)
    assert "95% full" in lacks(replace(tree.look(), targets=[target]))["nearly-full"]


def test_what_the_kernel_does_not_say_is_null_and_no_lack(tree):
    system = tree.look("sda")
    (target,) = system.targets
    assert (target.drives, target.fill, system.memlock, system.transparent_huge_pages) == (
        None,
    ) * 4
    assert (system.network, system.rdma, system.gpus, system.nvidia_fs_loaded) == (None,) * 4
    assert not lacks(system) and "None" not in text_of(system)


def test_buffers_that_would_fit_in_the_caches_give_no_rate():
    rates = bandwidth.memory_copy_rates(available_bytes=1 << 20)
    assert all(rate.bytes_per_second is None and rate.buffer_bytes < 1 << 20 for rate in rates)


def test_the_kernel_names_the_route():
    assert routes.addresses_of(["http://127.0.0.1:9", "http://[::1]:9"]) == ["127.0.0.1", "::1"]
    assert routes.interface_to("127.0.0.2") == socket.if_indextoname(1)
    assert routes.interface_to("no address") is None


def test_the_command_explains_a_refusal_and_writes_nothing(cli, target):
    done = cli("doctor", target, preexec_fn=kernel.without_io_uring())
    words = " ".join(done.out.split())
    assert "io_uring refused: a seccomp filter" in words and "Allow io_uring_setup" in words
    assert f"Target {target}" in words and "GB/s) on 1 thread" in words
    assert not done.err and not contents(target) and not contents(cli.folder)


def test_json_has_a_folder_and_a_bucket_side_by_side(cli, target):
    with scripted_s3() as server:
        done = cli("doctor", target, "s3://bucket", "--endpoint", server.endpoint, "--json")
    assert {request.method for request in server.requests} == {"GET"}
    diagnosis = json.loads(done.out)
    folder, bucket = diagnosis["system"]["targets"]
    df = subprocess.check_output(["df", "-B1", "--output=size,pcent", target], text=True).split()
    assert folder["size_bytes"] == int(df[-2])
    assert 100 * folder["fill"] == pytest.approx(int(df[-1][:-1]), abs=2)
    assert bucket["interfaces"] == ["lo"] and diagnosis["system"]["network"][0]["loopback"]
    assert all(rate["bytes_per_second"] > 0 for rate in diagnosis["ceilings"]["memory_copy"])


def test_a_bad_target_is_refused(cli, target):
    assert "does not exist" in cli("doctor", target / "absent", status=2).err
    with pytest.raises(iobench.IobenchError, match="no option named size"):
        iobench.doctor(target, size=1)


def test_a_result_carries_the_facts_that_the_library_finds_silently(target, capfd):
    found = iobench.doctor(target).system
    carried = iobench.put(target, objects=1, size=1).system
    assert capfd.readouterr() == ("", "")
    assert carried.io_uring and carried.memlock and carried.targets[0].fill is not None
    assert (carried.io_uring, carried.memlock) == (found.io_uring, found.memlock)
