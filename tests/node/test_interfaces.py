"""--interfaces, between two network namespaces. The server sees which card each request came by."""

import os
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest
from support.cards import BOTH, CARDS, run, two_cards
from support.cli import codes, wait_until
from support.scripted_s3 import HANG_UP, scripted_s3

import iobench
from iobench.analysis import ceilings, differences, notes
from iobench.analysis.warnings import warnings_for
from iobench.coordinator.merge import merge_nodes
from iobench.memory.cuda import Device
from iobench.node.placement import Topology
from iobench.reporting import terminal
from iobench.results.hardware import Interface
from iobench.results.model import InterfaceShare
from iobench.spec.parse import make_spec
from iobench.system import pci

BUCKET = "s3://bucket/x"
SMALL = {"objects": 32, "size": "64KiB", "concurrency": 8, "interfaces": BOTH}


@pytest.fixture
def cards():
    with two_cards() as made:
        yield made


@pytest.fixture
def serve(cards, stack):
    """Start one store on these addresses, which counts the engine's requests by their ends.

    One thread can finish a small run before another starts, and so leave a card idle. With
    `awaits_both_cards`, the store answers no transfer until each card has sent one.
    """

    def start(addresses, awaits_both_cards=False):
        servers, ends = [], Counter()
        with cards.on_server():
            for address in addresses:
                made = scripted_s3(address=(address, 0), sharing=servers and servers[0])
                servers.append(stack.enter_context(made))

        def count(request):
            if request.from_engine:
                ends[request.kind, request.connection.getpeername()[0], request.address] += 1
                if awaits_both_cards and request.kind in ("get", "put"):
                    wait_until(lambda: len({e[1] for e in list(ends) if e[0] == request.kind}) == 2)

        for server in servers:
            server.script = count
        endpoint = [server.endpoint for server in servers]
        return SimpleNamespace(first=servers[0], ends=ends, endpoint=endpoint)

    return start


def refusal(**options):
    with pytest.raises(iobench.IobenchError) as caught:
        iobench.get(BUCKET, **(SMALL | options))
    return f"{caught.value.cause}\n{caught.value.remedy}"


@pytest.mark.alone
def test_the_total_is_the_sum_of_unequal_links_and_the_slow_one_is_named(cards, serve):
    store, links = serve(cards.on_one_subnet()), cards.limit(24, 48)
    store.first.objects |= {f"x/{n}": bytes(65536) for n in range(8)}
    options = {"existing": True, "duration": 2, "concurrency": 6, "threads": 1}
    [got] = iobench.get(BUCKET, endpoint=store.endpoint, interfaces=BOTH, **options).runs
    rates = [share.bytes_per_second for share in got.per_interface]
    assert rates == pytest.approx(links, rel=0.03)
    assert got.bytes_per_second == pytest.approx(sum(links), rel=0.03)
    assert got.bottleneck.kind == "network" and f"--interfaces {BOTH}" in got.bottleneck.next
    assert any(warning.message.startswith("card0 took") for warning in got.warnings)


@pytest.mark.parametrize("threads", [1, 3])
def test_each_card_is_credited_with_what_the_server_saw_by_it(cards, serve, engine, threads):
    store = serve(cards.on_one_subnet(), awaits_both_cards=True)
    options = {"endpoint": store.endpoint, "threads": threads, "engine": engine}
    result = iobench.get(BUCKET, **SMALL | options)
    for each in result.runs:
        seen = [store.ends[each.op, f"198.18.0.{n}", "198.18.0.1"] for n in (2, 3)]
        assert [share.requests for share in each.per_interface] == seen and all(seen)
        assert [share.confirmed_bytes for share in each.per_interface] == [n << 16 for n in seen]
        assert [part.requests for part in each.per_endpoint[0].per_address] == [32]
        assert "other-interface" not in codes(each)
    assert result.system.targets[0].interfaces == list(CARDS)
    assert "card1" in terminal.summary(result, 100) and not store.first.objects


def test_each_card_meets_each_server_that_it_reaches(cards, serve):
    addresses = cards.on_one_subnet()
    with cards.on_server():
        run("ip address add 198.18.0.9/24 dev switch")
    store = serve([*addresses, "198.18.0.9"])
    iobench.put(BUCKET, endpoint=store.endpoint, **SMALL | {"concurrency": 4, "threads": 1})
    assert len(store.ends) == 4


def test_cards_on_separate_subnets_keep_to_their_own_servers(cards, serve, monkeypatch):
    monkeypatch.setattr("iobench.targets.s3.addresses._PROBE_SECONDS", 0.3)
    store = serve(cards.on_separate_subnets(), awaits_both_cards=True)
    result = iobench.put(BUCKET, endpoint=store.endpoint, **SMALL)
    assert set(store.ends) == {("put", f"198.18.{n}.2", f"198.18.{n}.1") for n in (1, 2)}
    assert "198.18.1.1 by card1, 198.18.2.1 by card0" in "\n".join(result.plan)
    cause = f"cannot connect to {store.endpoint[0]} by card1: no answer\nCheck `ip route get"
    assert cause in refusal(endpoint=store.endpoint[0], dry_run=True)


def test_traffic_that_went_another_way_is_not_silently_credited(cards, stack):
    cards.on_one_subnet()
    own = stack.enter_context(scripted_s3(address=("198.18.0.2", 0)))  # it is reached by loopback
    result = iobench.get(BUCKET, endpoint=own.endpoint, **SMALL | {"interfaces": "card0"})
    for each in result.runs:
        [warning] = [warning for warning in each.warnings if warning.code == "other-interface"]
        assert "of the 2 MiB credited to card0" in warning.message


def test_a_failed_connection_names_its_card(cards, serve):
    store = serve(cards.on_one_subnet())
    store.first.on("put", lambda r: r.connection.getpeername()[0] == "198.18.0.3" and HANG_UP)
    assert "by card1 failed" in refusal(endpoint=store.endpoint, retries=0, threads=1)
    assert not store.first.objects


def test_a_card_that_cannot_be_used_is_refused_but_does_not_stop_clean(cards, serve):
    store = serve(cards.on_one_subnet())
    where = {"endpoint": store.endpoint, "dry_run": True}
    assert "named card2\nChoose --interfaces from: lo," in refusal(interfaces="card2", **where)
    with cards.on_server():
        run("ip link set port1 down")
    run("ip link show card1")  # which makes the kernel take note at once
    assert "card1 has no link" in refusal(**where)
    run("ip link set card1 down")
    assert "card1 is down" in refusal(**where)
    assert iobench.clean(BUCKET, interfaces=BOTH, **where) == []


@pytest.mark.parametrize("name", ["10.0.0.1", "eth0:1", "a/b", "a" * 16, ""])
def test_what_is_no_name_of_an_interface_is_refused(name):
    with pytest.raises(iobench.IobenchError, match=r"^--interfaces "):
        make_spec("get", [BUCKET], {"interfaces": name})


def test_a_card_may_have_a_routing_table_of_its_own(cards, serve):
    store = serve(cards.behind_gateways(), awaits_both_cards=True)
    [put] = iobench.put(BUCKET, endpoint=store.endpoint, **SMALL).runs
    assert len(store.ends) == 2
    assert all(0 < share.confirmed_bytes == share.bytes for share in put.per_interface)


def test_nodes_are_merged_by_card_and_one_slow_card_among_them_is_named():
    run = iobench.get("null:", size="4KiB", objects=4).runs[-1]

    def node(*latencies):
        counts = {"requests": 100, "bytes": 1000, "seconds": 2, "bytes_per_second": 500}
        shares = [
            InterfaceShare(
                interface=name, mean_latency_ns=ns, retries=0, confirmed_bytes=1000, **counts
            )
            for name, ns in zip(CARDS, latencies, strict=True)
        ]
        return replace(run, requests=200, per_interface=shares)

    nodes = {"a": node(1e6, 1e6), "b": node(1e6, 2e6), "c": node(1e6, 1e6), "d": node(1e6, 1e6)}
    whole = merge_nodes(nodes, "abcd")
    assert [(s.interface, s.bytes_per_second, s.mean_latency_ns) for s in whole.per_interface] == [
        ("card0", 2000, 1e6),
        ("card1", 2000, 1.25e6),
    ]
    [message] = [each.message for each in warnings_for(whole, nodes) if each.code == "straggler"]
    assert message.startswith("on b: card1 took")


def test_files_are_refused_with_what_applies_to_them(target):
    with pytest.raises(iobench.IobenchError, match="mount chooses its own network interfaces"):
        iobench.get(target, interfaces="lo")


def test_ceilings_and_comparisons_count_only_the_cards_that_were_used(cards, serve):
    store = serve(cards.on_one_subnet())
    options = SMALL | {"endpoint": store.endpoint, "objects": 8, "threads": 1}
    result = iobench.put(BUCKET, **options | {"concurrency": [1, 8]})
    links = [
        replace(link, bits_per_second=bits)
        for link, bits in zip(result.system.network, (8000, 16000), strict=True)
    ]
    result.system = replace(result.system, network=links)
    for each, speed in zip(result.runs, (1000, 3000), strict=True):
        assert ceilings.reached(result, replace(each, bytes_per_second=speed)).kind == "network"
    assert "1 interface got no request" in notes.notes(result.runs)[0].text
    routed = iobench.put(BUCKET, **options | {"interfaces": None})
    assert routed.runs[0].per_interface == []
    assert BOTH.replace(",", ", ") in [d.new for d in differences.between_systems([routed], result)]


def test_mixed_stage_and_reader_use_every_card(cards, serve, target):
    store = serve(cards.on_one_subnet(), awaits_both_cards=True)
    where = {"endpoint": store.endpoint, "interfaces": BOTH}
    runs = iobench.mixed(BUCKET, reads="50%", **SMALL | where).runs
    store.first.objects |= {f"x/{n}": bytes([n]) * 65536 for n in range(32)}
    runs += iobench.stage(BUCKET, target, concurrency=4, threads=1, **where).runs
    runs += iobench.stage(target, "s3://bucket/y", concurrency=4, threads=1, **where).runs
    for each in runs:
        assert sum(share.confirmed_bytes for share in each.per_interface) == each.bytes
        assert all(share.bytes for share in each.per_interface)
    store.ends.clear()
    arrays = [bytearray(65536) for _ in range(32)]
    with iobench.Reader(**where) as reader:
        reader.read_many([(array, f"{BUCKET}/{n}") for n, array in enumerate(arrays)])
    assert arrays[7] == b"\7" * 65536
    assert {source for _, source, _ in store.ends} == {"198.18.0.2", "198.18.0.3"}


def test_threads_sit_near_their_cards_and_gpus_get_the_nearest(tmp_path, monkeypatch):
    places = {"a": "0/s1", "b": "1/s3", "c": "0/s2", "d": "1/s4"}
    (devices := tmp_path / "sys/bus/pci/devices").mkdir(parents=True)
    for name, place in places.items():
        for device in (name, f"gpu-{name}"):
            (folder := tmp_path / "sys/devices" / place / device).mkdir(parents=True)
            (folder / "numa_node").write_text(place[0])
            (devices / device).symlink_to(folder)
    for node, cpus in enumerate(["0-3", "4-7"]):
        (folder := tmp_path / f"sys/devices/system/node/node{node}").mkdir(parents=True)
        (folder / "cpulist").write_text(cpus)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    plain = Interface(
        name="", state=None, loopback=False, bits_per_second=None, mtu=None, driver=None,
        members=[], pci=None,
    )  # fmt: skip
    links = [replace(plain, name=name, pci=pci.describe(devices / name)) for name in places]
    links.append(replace(plain, name="bond", members=["b", "d"]))
    system = SimpleNamespace(network=links, targets=[SimpleNamespace(drives=[], interfaces=[])])

    def placed(names, threads, concurrency):
        resources = SimpleNamespace(
            threads=threads,
            concurrency=concurrency,
            buffers=SimpleNamespace(destination_slots=0),
            path=SimpleNamespace(gpus=[]),
        )
        placements = Topology.of(system, names, tmp_path).place(resources)
        return [("".join(each.interfaces), each.cpus[:1]) for each in placements]

    assert placed("abcd", 4, 8) == [("aa", (0,)), ("cc", (0,)), ("bb", (4,)), ("dd", (4,))]
    assert placed("abcd", 2, 8) == [("acac", (0,)), ("bdbd", (4,))]
    assert placed("ab", 3, 6) == [("aa", (0,)), ("ab", ()), ("bb", (4,))]
    assert placed(["bond"], 1, 1) == [("bond", (4,))]
    gpus = [Device(n, "", f"gpu-{name}", False, False) for n, name in enumerate("dabc")]
    assert Topology.of(system, "abcd", tmp_path).interfaces(gpus, 4) == list(map(tuple, "dabc"))
