"""Each kind of bottleneck is named on its evidence, and `unknown` stands in for a guess."""

import shlex
from dataclasses import replace

import pytest
from support.results import GIB, KIB, MIB, client, report_of, result, run
from typer.testing import CliRunner

import iobench
from iobench.analysis import next_command
from iobench.analysis.bottleneck import with_bottlenecks
from iobench.cli.main import app
from iobench.reporting import bottlenecks
from iobench.results.files import to_json
from iobench.results.hardware import Ceilings, GpuCopyRate
from iobench.results.redaction import redact


def at(depth, gib, busy=0.1, *, evidence=None, **changes):
    made = run(size=MIB, gib=gib, concurrency=depth, cpu_seconds=0.1, **changes)
    fields = {"mean_in_flight": depth, "worker_busy": [busy], "cpus": 8} | (evidence or {})
    uneven = replace(made.latency_ns, min=1, mean=made.latency_ns.p50)
    return replace(made, evidence=replace(made.evidence, **fields), latency_ns=uneven)


def kinds(*runs, **changes):
    return [each.bottleneck.kind for each in with_bottlenecks(result(list(runs), **changes))]


def test_the_runs_of_a_sweep_are_evidence_for_one_another():
    assert kinds(at(32, 1)) == ["unknown"]
    assert kinds(at(2, 0.25), at(8, 1), at(32, 1)) == ["concurrency", "storage", "storage"]
    assert kinds(at(8, 1), at(32, 4)) == ["concurrency", "concurrency"]
    assert kinds(at(8, 1), at(32, 2)) == ["concurrency", "unknown"]


@pytest.mark.parametrize("warning", ["cached", "unsteady", "slow-tail", "client-stall", "errors"])
def test_a_disturbed_run_is_no_evidence(warning):
    assert kinds(at(8, 1), at(32, 1, warns=[warning])) == ["unknown", "unknown"]


def test_one_odd_repeat_moves_nothing():
    assert set(kinds(at(8, 1), at(8, 0.3), at(8, 1), at(32, 1), at(32, 2), at(32, 1))) == {
        "storage"
    }


def test_repeats_that_disagree_are_no_evidence():
    assert set(kinds(at(8, 0.7), at(8, 1.4), at(32, 1))) == {"unknown"}


def test_a_run_that_failed_has_no_line_and_a_shared_limit_has_one():
    failed = with_bottlenecks(result([at(8, 1, status="failed")]))
    assert not bottlenecks.sentences(failed)
    pair = with_bottlenecks(result([at(8, 1, op="put"), at(8, 1)], command="iobench mixed /a"))
    (line,) = bottlenecks.sentences(pair)
    assert line.startswith("Bottleneck of runs 1-2: unknown.")


@pytest.mark.parametrize(
    ("warning", "advice"),
    [("errors", "--repeat 3"), ("unsteady", "--duration auto"), ("cached", "iobench doctor")],
)
def test_a_run_in_doubt_gets_the_command_for_that_doubt(warning, advice):
    (doubted,) = with_bottlenecks(result([at(8, 1, warns=[warning])]))
    assert advice in doubted.bottleneck.next


def test_a_timed_run_with_too_few_objects_is_not_told_to_run_longer():
    idle = at(32, 1, evidence={"mean_in_flight": 3.9}, asked={"duration": 30.0})
    (found,) = with_bottlenecks(result([idle]))
    assert "--concurrency 2,4 " in found.bottleneck.next


def test_loads_on_several_nodes_are_said_to_be_totals():
    low, _ = with_bottlenecks(result([at(8, 1, nodes=2), at(32, 1, nodes=2)]))
    assert "From 16 to 64 requests in flight over all nodes" in low.bottleneck.reason


def test_a_mix_is_one_load_with_the_limit_and_the_latency_of_both_sides():
    def mix(depth):
        reads, writes = (
            at(depth, gib, op=op, asked={"reads": 0.75})
            for op, gib in (("get", 0.75), ("put", 0.25))
        )
        return reads, replace(writes, latency_ns=replace(writes.latency_ns, min=999, mean=1000))

    *_, reads, writes = with_bottlenecks(result([*mix(8), *mix(32)], command="iobench mixed /a"))
    assert reads.bottleneck == writes.bottleneck and writes.bottleneck.kind == "storage"
    assert "latency went from 7.81 ms to 31.2 ms" in writes.bottleneck.reason


def test_a_client_without_room_clears_the_storage():
    assert kinds(at(8, 1, 0.92), at(32, 1, 0.92)) == ["client-cpu"] * 2
    assert kinds(at(8, 1, 0.85), at(32, 1, 0.85)) == ["unknown"] * 2


def test_a_full_link_or_a_queue_on_one_clears_the_storage():
    assert kinds(at(8, 1.1), at(32, 1.1), system=client(gbit=10)) == ["network"] * 2
    queued = {"idle_round_trip_ns": 50_000, "loaded_round_trip_ns": 9_000_000}
    assert kinds(at(8, 1, evidence=queued), at(32, 1, evidence=queued)) == ["network"] * 2
    assert kinds(at(1, 1), at(32, 1, evidence=queued)) == ["network"] * 2
    far = {"idle_round_trip_ns": 30_000_000, "loaded_round_trip_ns": 34_000_000}
    assert kinds(at(8, 1, evidence=far), at(32, 1, evidence=far)) == ["storage"] * 2


def test_a_drive_at_the_speed_of_its_link_is_limited_by_pcie(monkeypatch):
    monkeypatch.setattr("iobench.analysis.ceilings._drive_links", lambda _: [4.0 * GIB])
    assert kinds(at(32, 3.6), at(32, 2, request_size=4 * KIB)) == ["pcie", "unknown"]


def test_a_copy_is_the_limit_only_if_the_load_is_faster_without_it():
    direct = at(32, 9, memory_path="direct")
    assert kinds(direct, at(32, 5, 0.99, memory_path="bounce"))[1] == "client-memory"
    assert kinds(direct, at(32, 9, 0.99, memory_path="bounce"))[1] == "client-cpu"
    to_gpu = at(32, 5, memory_path="bounce", device="cuda:0")
    assert kinds(direct, to_gpu)[1] == "gpu-copy" and kinds(to_gpu) == ["unknown"]
    copy = GpuCopyRate(
        device="cuda:0", pinned_bytes_per_second=5.1 * GIB, pageable_bytes_per_second=1
    )
    assert kinds(to_gpu, ceilings=Ceilings(memory_copy=[], gpu_copy=[copy])) == ["gpu-copy"]


def test_the_report_names_the_limit_and_redaction_covers_its_command():
    measured = result([at(8, 1), at(32, 1.01)])
    measured.command += " --profile secret-team --dataset secret-set"
    measured.runs = with_bottlenecks(measured)
    text = report_of(measured)
    assert "Bottleneck of run 2: storage. From 8 to 32 requests in flight" in text
    assert "iobench get s3://acme-secret/team/llm --size 1MiB " in text
    (redacted,) = redact([measured])
    assert b"secret" not in to_json(redacted) and b"corp" not in to_json(redacted)
    assert "--concurrency 32,128" in redacted.runs[1].bottleneck.next


def test_every_command_to_try_next_is_accepted(target, disk, s3):
    brief = {"size": "8KiB", "objects": 8}
    s3.objects["lake/a"] = b"x" * 8192
    results = [
        iobench.get(target, **brief, dataset="kept", rate="9k/s,1GiB/s", concurrency="1,2"),
        iobench.mixed(target, **brief, label="x", note="a=--size", require="p99<=1h"),
        iobench.put("s3://b", **brief, verify=True, header="x-amz-meta-a:b", **s3.options),
        iobench.train(target, **brief, step_time="1ms", gpus="1,2"),
        iobench.checkpoint(target, size="1MiB", ranks=2),
        iobench.stage("s3://b/lake", disk / "hot", compare_tiers=True, **s3.options),
        iobench.suite(
            target,
            quick=True,
            size="8KiB",
            duration=0.01,
            working_set="8MiB",
            concurrency=2,
            gpus=1,
        ),
    ]
    commands = set()
    for made in results:
        for each in made.runs:
            changes = {"duration": "auto", "concurrency": "2,8"}
            commands |= {each.bottleneck.next, next_command.again(made, each, changes)}
            commands.add(next_command.without_storage(each))
    for command in commands:
        done = CliRunner().invoke(app, [*shlex.split(command)[1:], "--dry-run"])
        assert done.exit_code == 0, f"{command}\n{done.output}"
    assert not any("--require" in command or "stage" in command.split() for command in commands)
