"""The truth from outside: links that are shaped to a known rate."""

import pytest
from support import servers
from support.hosts import HUB, hosts_on_a_hub
from support.models import tiny_config
from support.results import report_of
from support.scripted_s3 import scripted_s3

import iobench
from iobench.reporting.sections import scaling


@pytest.fixture(scope="module")
def hub(module_disk):
    with hosts_on_a_hub(module_disk / "hosts", 3) as made:
        yield made


@pytest.fixture(scope="module")
def minio(hub, module_disk):
    with servers.minio(module_disk, address=HUB) as server:
        yield server


@pytest.fixture
def hosts(hub, set_variables):
    set_variables(hub.environment)
    yield hub
    hub.lift_hub_limit()


def get(minio, hosts, **options):
    settings = {"size": "128KiB", "objects": 24, "concurrency": 4, "duration": 1.5} | options
    return iobench.get("s3://ready/x", endpoint=minio.endpoint, hosts=str(hosts), **settings)


@pytest.mark.alone
def test_nodes_report_the_rate_of_their_links(minio, hosts):
    (link,) = {hosts.limit(index, 40) for index in range(3)}
    result = get(minio, hosts, nodes="1,2,3")
    dataset, *runs = result.runs
    assert [share.objects for share in dataset.per_node] == [8, 8, 8]
    assert [client.host for client in result.clients] == hosts.names
    for nodes, run in enumerate(runs, start=1):
        assert [share.host for share in run.per_node] == hosts.names[:nodes]
        for share in run.per_node:
            assert share.bytes / share.seconds == pytest.approx(link, rel=0.03)
        assert run.bytes_per_second == pytest.approx(nodes * link, rel=0.03)
        assert not run.warns("straggler")
    assert runs[2].scaling_efficiency == pytest.approx(1, abs=0.04)
    assert "still grows at 3 client nodes" in scaling.sections(runs)[0].conclusion
    assert minio.keys("ready") == []


@pytest.mark.alone
@pytest.mark.parametrize(("mode", "busy"), [("sync", 1 / 3), ("async", 1 / 2)])
def test_saves_cost_what_their_links_imply(hosts, stack, target, mode, busy):
    """A save takes two seconds for each of compute. The server has no drive to add to that."""
    server = stack.enter_context(scripted_s3(address=(HUB, 0)))
    (link,) = {hosts.limit_sending(index, 8) for index in range(2)}
    for index in range(2):
        stack.callback(hosts.lift_sending_limit, index)
    job = {"size": "16KiB", "objects": 8, "step_time": "50ms", "duration": 2}
    saves = {"checkpoint_size": round(4 * link), "checkpoint_every": 1, "checkpoint_mode": mode}
    nodes = {"hosts": str(hosts), "nodes": 2, "endpoint": server.endpoint}
    train, save = iobench.train(target, **job, **saves, **nodes, checkpoint_to="s3://b").runs[1:]
    assert train.gpu_utilization == pytest.approx(busy, abs=0.03)
    assert train.training.saving.training_lost == pytest.approx(1 - busy, abs=0.03)
    assert save.bytes == 2 * save.checkpoint.total_bytes and save.objects == 32
    assert not server.objects


def test_the_plateau_of_a_capped_server_is_found(minio, hosts):
    for index in range(3):
        hosts.limit(index, 40)
    cap = hosts.limit("hub", 80)
    runs = get(minio, hosts, nodes="1,2,3", duration=0.7).runs[1:]
    assert runs[2].bytes_per_second == pytest.approx(cap, rel=0.1)
    assert "Scaling stops at 2 client nodes" in scaling.sections(runs)[0].conclusion


@pytest.mark.alone
def test_a_slow_link_is_named_and_the_steady_rate_is_that_of_all(minio, hosts):
    links = [hosts.limit(index, megabits) for index, megabits in enumerate([48, 24, 48])]
    run = get(
        minio, hosts, size="1MiB", request_size="64KiB", objects=15, concurrency=6, duration=None
    ).runs[-1]
    (message,) = (warning.message for warning in run.warnings if warning.code == "straggler")
    assert "client1 ran at" in message
    assert run.bytes_per_second == pytest.approx(3 * links[1], rel=0.05)
    assert run.steady_bytes_per_second == pytest.approx(sum(links), rel=0.05)


def test_a_shaped_link_is_not_taken_for_slow_storage(minio, hosts):
    for index in range(3):
        hosts.limit(index, 40)
    runs = get(minio, hosts, nodes=1, concurrency="4,16", duration=1).runs[1:]
    assert [run.bottleneck.kind for run in runs] == ["network", "network"]


@pytest.mark.alone
def test_a_cold_start_takes_what_the_links_imply_on_one_node_and_on_three(minio, hosts):
    (link,) = {hosts.limit(index, 40) for index in range(3)}
    cap, size = hosts.limit("hub", 80), 5 * 2**20
    options = {"endpoint": minio.endpoint, "hosts": str(hosts), "request_size": "256KiB"}
    result = iobench.coldstart("s3://ready/x", size=size, nodes="1,3", concurrency=4, **options)
    one, three = result.runs[1:]
    assert one.seconds == pytest.approx(size / link, rel=0.05)
    assert three.seconds == pytest.approx(3 * size / cap, rel=0.05)
    assert [node.bytes for node in three.per_node] == [size] * 3 and three.working_set == size
    assert three.seconds == max(node.seconds for node in three.per_node)
    assert "When 3 start at once, the last is ready in" in report_of(result)
    assert minio.keys("ready") == []


@pytest.mark.alone
def test_restores_take_what_the_links_imply_on_one_node_and_on_three(minio, hosts, disk):
    (link,) = {hosts.limit(index, 40) for index in range(3)}
    options = {"endpoint": minio.endpoint, "hosts": str(hosts), "working_set": "6MiB"}
    options |= {"model_config": tiny_config(disk), "context": "4k", "hit_rate": 1, "duration": 3}
    result = iobench.kvcache("s3://ready/x", nodes="1,3", sessions="1,2", concurrency=4, **options)
    runs = {(len(run.per_node), run.kvcache.sessions): run for run in result.runs[1:]}
    assert set(runs) == {(1, 1), (1, 2), (3, 1), (3, 2)}
    for (nodes, sessions), run in runs.items():
        restores, implied_ns = run.kvcache.restore_ns, 1e9 * sessions * 2**20 / link
        assert restores.mean == pytest.approx(implied_ns, rel=0.05)
        assert run.kvcache.tokens_per_second == pytest.approx(run.bytes_per_second / 256)
        for share in run.per_node:
            assert share.bytes / share.seconds == pytest.approx(link, rel=0.05)
        # TCP divides a link unevenly among sessions, which moves their median and each node's end.
        if sessions == 1:
            assert restores.p50 == pytest.approx(implied_ns, rel=0.05)
            assert run.kvcache.tokens_per_second == pytest.approx(nodes * link / 256, rel=0.05)
