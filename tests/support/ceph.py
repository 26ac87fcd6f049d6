"""Ceph's RGW on loopback, with one monitor, and one OSD whose drive is a sparse file."""

import contextlib
import functools
import shutil
import uuid

from support import needs, servers

_PROGRAMS = ("ceph", "ceph-mon", "ceph-osd", "monmaptool", "radosgw", "radosgw-admin")
_CONFIGURATION = """\
[global]
fsid = {fsid}
mon_host = v2:127.0.0.1:{monitor_port}
public_addr = 127.0.0.1
cluster_addr = 127.0.0.1
auth_cluster_required = none
auth_service_required = none
auth_client_required = none
ms_mon_client_mode = crc
keyring = {folder}/keyring
run_dir = {folder}
crash_dir = {folder}/crash
admin_socket =
log_file = {folder}/$name.log
mon_cluster_log_file = {folder}/cluster.log
mon_data = {folder}/mon
mon_data_avail_crit = 0
paxos_propose_interval = 0.05
osd_data = {folder}/osd
osd_objectstore = bluestore
bluestore_block_size = 10737418240
osd_numa_auto_affinity = false
osd_crush_chooseleaf_type = 0
osd_pool_default_size = 1
osd_pool_default_pg_num = 1
osd_pool_default_pgp_num = 1
osd_pool_default_pg_autoscale_mode = off
rgw_data = {folder}/rgw
rgw_frontends = beast endpoint=127.0.0.1:{port}
rgw_thread_pool_size = 32
rgw_override_bucket_index_max_shards = 1
# A quota then holds from the next request.
rgw_bucket_quota_ttl = 0
"""


def add_user(admin, name, environment, *more):
    key, secret = environment.values()
    words = (f"--uid={name}", f"--display-name={name}", f"--access-key={key}", f"--secret={secret}")
    admin("user", "create", *words, "--max-buckets=0", *more)


@contextlib.contextmanager
def ceph(folder):
    needs.require(all(map(shutil.which, _PROGRAMS)), needs.CEPH)
    fsid, osd_id, (port, monitor_port) = uuid.uuid4(), uuid.uuid4(), servers.free_ports(2)
    (folder / "ceph.conf").write_text(
        _CONFIGURATION.format(fsid=fsid, folder=folder, port=port, monitor_port=monitor_port)
    )
    for name in ("mon", "osd", "rgw"):
        (folder / name).mkdir()
    endpoint, configured = f"http://127.0.0.1:{port}", ("--conf", folder / "ceph.conf")

    def run(program, *words):
        return servers.output_of(folder, program, *configured, *words, seconds=300)

    with contextlib.ExitStack() as stack:

        def start(program, *words):
            command = [program, *configured, "--foreground", *words]
            return stack.enter_context(servers.started(folder, command, log=f"{program}.out"))

        address = f"[v2:127.0.0.1:{monitor_port}]"
        run("monmaptool", "--create", "--fsid", fsid, "--addv", "a", address, "monmap")
        run("ceph-mon", "--id=a", "--mkfs", "--monmap=monmap")
        start("ceph-mon", "--id=a")
        run("ceph", "osd", "new", osd_id)
        run("ceph-osd", "--id=0", "--mkfs", "--osd-uuid", osd_id)
        start("ceph-osd", "--id=0")
        admin = functools.partial(run, "radosgw-admin")
        add_user(admin, "test", servers.OUR_KEYS)
        client = stack.enter_context(contextlib.closing(servers.client_for(endpoint)))
        options = {"endpoint": endpoint}
        server = servers.RealServer(endpoint, start("radosgw"), client, options, admin=admin)
        servers.wait_for_s3(server, folder / "radosgw.out", seconds=300)
        yield server
