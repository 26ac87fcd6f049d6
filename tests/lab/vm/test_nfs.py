"""A real NFS server that stops answering, and mounts of it that share no locks."""

import time

import pytest

pytestmark = pytest.mark.lab("vm")
LONG_GET = "--objects=4 --size=1MiB --concurrency=2 --rate=2/s --duration=1h"
# Processes and a name of its own, as another machine has.
ON_ANOTHER_NODE = "unshare --uts --pid --fork --mount-proc sh -c 'hostname other; \"$@\"' -"
LEFT = "find /mnt/export -mindepth 1 -not -name lost+found"


def wait_for(guest, condition, seconds=500):
    guest.shell(f"until {condition}; do sleep 4; done", seconds=seconds)


def start(guest, arguments):
    """Start a get in the background, and wait until it is reading."""
    guest.shell(
        "rm -rf /root/long; mkdir /root/long; cd /root/long; set -m;"
        f"(set +e; iobench get {arguments} >out 2>err & echo $! >pid; wait $!; echo $? >status) &"
    )
    wait_for(guest, "grep -qs '^get.*%' /root/long/err || test -e /root/long/status")
    guest.shell("cat /root/long/err; test ! -e /root/long/status")


def finish(guest):
    wait_for(guest, "test -s /root/long/status")
    return int(guest.shell("cat /root/long/status")), guest.shell("cat /root/long/err")


@pytest.fixture(autouse=True)
def no_leftovers(guest):
    """What a failed test leaves in the guest would fail the next ones too."""
    yield
    guest.shell("cd /root/long; test -e status || kill -KILL $(<pid); rm -rf /mnt/nfs/iobench-*")


@pytest.fixture
def server(guest):
    """Call it with False to drop all the server's packets, and with True to let them pass again."""

    def answer(answers):
        drop = "tc qdisc add dev lo root netem loss 100%"
        guest.shell("tc qdisc del dev lo root || true; stat -f /mnt/nfs" if answers else drop)

    yield answer
    answer(True)


@pytest.fixture
def two_nodes(guest):
    options = "vers=3,nosharecache,nolock,local_lock=all"  # version 4 ignores local_lock
    guest.shell(
        "for node in a b; do mkdir /mnt/$node;"
        f"mount -t nfs -o {options} 127.0.0.1:/mnt/export /mnt/$node; done"
    )
    yield
    guest.shell("umount --lazy /mnt/a /mnt/b; rmdir /mnt/a /mnt/b")


@pytest.mark.parametrize(("timeout", "interrupt"), [("10s", False), ("1h", True)])
def test_a_stall_ends_the_command_and_clean_later_removes_all(guest, server, timeout, interrupt):
    start(guest, f"/mnt/nfs {LONG_GET} --timeout={timeout}")
    server(False)
    if interrupt:
        time.sleep(3)
        guest.shell("kill -INT $(cat /root/long/pid)")
    status, err = finish(guest)
    assert status == (130 if interrupt else 1), err
    assert "iobench clean /mnt/nfs" in err and "Traceback" not in err
    assert "manifest.json" in guest.shell(LEFT)
    server(True)
    wait_for(guest, "! pgrep -x iobench")
    guest.iobench("clean", "/mnt/nfs")
    assert guest.shell(LEFT) == ""


def test_clean_leaves_a_live_run_whose_locks_it_cannot_see_and_takes_a_dead_one(guest, two_nodes):
    start(guest, f"/mnt/a {LONG_GET}")
    guest.shell("flock -n /mnt/a/iobench-*/manifest.json true", status=1)
    guest.shell("flock -n /mnt/b/iobench-*/manifest.json true")
    before = guest.shell(LEFT)
    guest.iobench("clean", "/mnt/b", prefix=ON_ANOTHER_NODE)
    assert guest.shell(LEFT) == before
    guest.shell("cd /root/long; test ! -e status; kill -KILL $(pgrep -P $(<pid)) $(<pid)")
    assert finish(guest)[0] == 137
    guest.iobench("clean", "/mnt/b", prefix=ON_ANOTHER_NODE)
    assert guest.shell(LEFT) == ""
