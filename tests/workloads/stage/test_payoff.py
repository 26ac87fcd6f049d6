from dataclasses import replace

import pytest
from support.results import report_of
from support.servers import SECRET_KEY
from support.tiers import Tier, stage

import iobench
from iobench.analysis import staging
from iobench.reporting.sections.staging import sections
from iobench.results import files
from iobench.results.redaction import redact
from iobench.spec.parse import make_spec

PRICES = staging.Prices(currency="$", source=20, destination=80, gpu=3)
FILL = staging.Staging(
    source="a", destination="b", total_bytes=10**13, copied_bytes=10**13, fill_seconds=5000
)


def test_both_tiers_are_read_whole_and_the_payoff_follows_from_them(crossed):
    lake, hot = crossed
    prices = {"source_price": 20, "dest_price": "80 USD", "gpu_price": "$3", "gpus": 8}
    runs = stage(lake.fill({"x": 5000, "y/z": 1}), hot, compare_tiers=True, **prices).runs
    assert [(run.op, run.requested.tier, run.targets, run.bytes) for run in runs[1:]] == [
        ("get", "source", [lake.name], 5001),
        ("get", "destination", [hot.name], 5001),
    ]
    assert runs[1].evidence.times_read == 2 and runs[1].warns("reread")
    payoff = runs[2].staging.payoff
    assert payoff.saved_seconds_per_epoch == runs[1].seconds - runs[2].seconds
    assert payoff.destination_cost_per_month == pytest.approx(80 * 5001e-12)
    assert (payoff.gpus, payoff.currency) == (8, "$")


def test_a_tier_in_memory_gets_no_verdict(folders, mount):
    runs = stage(folders[0], Tier(mount("tmpfs") / "hot"), compare_tiers=True).runs
    assert runs[2].warns("cached") and runs[2].staging.payoff.break_even_epochs is None
    assert sections(runs)[1].conclusion.startswith("A cache served one of the reads")


@pytest.mark.parametrize(
    ("changes", "epochs", "words"),
    [
        (
            {},
            (4000, 1600),
            "The copy saves 40 min in each epoch, and has paid for itself after 3 epochs. Keeping "
            "it costs $800 a month. That is on top of the source, which costs $200. On 8 GPUs, an "
            "epoch saves up to 5.33 h of GPU time, worth $16.00. That covers the storage from 50 "
            "epochs a month.",
        ),
        ({"copied_bytes": 10**12, "present_objects": 9}, (4000, 1600), "21 epochs. That"),
        (
            {"copied_bytes": 10**11, "present_objects": 9},
            (4000, 1600),
            "the time that it has to repay is unknown",
        ),
        (
            {"copies": 2, "copied_bytes": 2 * 10**13},
            (4000, 1600),
            "3 epochs. Keeping it costs $1,6",
        ),
        ({}, (1600, 4000), "the copy never pays for itself"),
        ({}, (4000, 3990), "so close that another run may say otherwise"),
        ({}, (4000, 3990), "No month has room"),
    ],
)
def test_the_verdict(folders, changes, epochs, words):
    *runs, last = stage(*folders, compare_tiers=True).runs
    fill = replace(FILL, **changes)
    payoff = staging.payoff(fill, epochs, 8, PRICES)
    last = replace(last, staging=replace(fill, payoff=payoff))
    assert words in sections([*runs, last])[1].conclusion


def test_the_command_shows_the_chapter_and_fails_on_a_conflict(folders, cli):
    lake, hot = folders
    hot.store("a", b"yours")
    finished = cli("stage", "../lake", "../hot/", "--compare-tiers", status=1)
    assert "hot/a is in the way" in finished.err and len(finished.result["runs"]) == 1
    [report] = cli.folder.glob("reports/*/report.md")
    for text in (" ".join(finished.out.split()), report.read_text()):
        assert "Copying 1 object (4.88 KiB) took" in text and "1 conflict left the copy" in text
    assert hot.contents() == lake.contents() | {"a": b"yours"}


def test_redaction_covers_both_ends_and_the_conflicts(crossed, disk):
    lake, hot = crossed
    lake.fill({"patient one/scan two": 5, "y": 1})
    hot.store("patient one/scan two", b"yours")
    with pytest.raises(iobench.IobenchError) as caught:
        stage(lake, hot)
    [result] = redact([caught.value.result])
    text = files.to_json(result).decode() + report_of(result)
    private = disk.name, "bucket/", "/lake", "/hot", "127.0.0.1", "patient", "scan two", SECRET_KEY
    assert [word for word in private if word in text] == []
    assert not hot.s3 or f"--dest-endpoint http://address-1:{hot.s3.server_address[1]}" in text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dest_price": 5}, "Add --compare-tiers"),
        ({"gpus": 8}, "Add --compare-tiers"),
        ({"compare_tiers": True, "source_price": 5}, "Give --dest-price too"),
        ({"compare_tiers": True, "dest_price": "5 EUR", "gpu_price": "$2"}, "different currencies"),
        ({"compare_tiers": True, "dest_price": "-5"}, "is not a price"),
        ({"compare_tiers": True, "gpus": "auto"}, "--gpus takes one value"),
        ({"nodes": [1, 2]}, "--nodes takes one value"),
        ({"concurrency": "auto"}, "--concurrency takes one value"),
        ({"dest_profile": "x"}, "for a destination on S3"),
        ({"request_size": 1000}, "must be a multiple"),
    ],
)
def test_options_that_cannot_be_used_are_refused(folders, options, words):
    with pytest.raises(iobench.IobenchError, match=words):
        stage(*folders, **options)
    assert not folders[1].path.exists()


def test_one_place_or_a_header_like_the_mark_is_refused():
    with pytest.raises(iobench.IobenchError, match="stage takes two places"):
        make_spec("stage", ["lake"], {})
    with pytest.raises(iobench.IobenchError, match="a header of its own"):
        make_spec("stage", ["lake", "s3://hot"], {"header": "x-amz-meta-iobench-stage:1"})


@pytest.mark.parametrize(
    ("source", "dest", "words"),
    [
        ("none", "hot", "does not exist"),
        ("lake", "none/hot", "its parent is not a folder"),
        ("lake/sub", "lake/a", "is not a folder"),
        ("empty", "hot", "no files to copy"),
    ],
)
def test_places_that_cannot_be_used_are_refused(folders, disk, source, dest, words):
    (disk / "empty").mkdir()
    with pytest.raises(iobench.IobenchError, match=words):
        iobench.stage(disk / source, disk / dest)
    assert not (disk / "hot").exists()


@pytest.mark.parametrize(("asked", "request_size"), [(None, 4 << 20), ("5M", 5 << 20)])
def test_both_tiers_are_read_alike(crossed, asked, request_size):
    lake, hot = crossed
    lake.fill({"x": 9 << 20, "y/z": 1})
    result = stage(lake, hot, compare_tiers=True, request_size=asked)
    source, destination = (
        (run.request_size, run.requests, run.concurrency, run.threads, run.order, run.memory_path)
        for run in result.runs[1:]
    )
    assert source == destination and source[0] == request_size
    payoff = result.runs[2].staging.payoff
    assert (payoff.unlike_settings, payoff.doubt) == ([], None)
    assert any(f"requests of up to {request_size >> 20} MiB" in line for line in result.plan)


def test_a_tier_without_direct_io_is_named_and_gets_no_verdict(folders, mount):
    result = stage(folders[0], Tier(mount("ramfs") / "hot"), compare_tiers=True)
    payoff = result.runs[2].staging.payoff
    assert (payoff.unlike_settings, payoff.saved_seconds_per_epoch) == (["memory_path"], None)
    assert any(line.startswith("The tiers cannot be read alike") for line in result.plan)
    assert "the same memory path (direct and pageable)" in sections(result.runs)[1].conclusion


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"memory_path": "pageable"}, "The two reads were not alike"),
        ({"threads": 99}, "could not be read with the same threads (1 and 99)"),
        ({"errors": 1}, "One of the reads missed some of the data"),
    ],
)
def test_reads_in_doubt_get_no_verdict(folders, changes, words):
    fill, source, destination = stage(*folders, compare_tiers=True).runs
    destination = replace(destination, **changes)
    payoff = staging.compare_tiers(FILL, source, destination, 8, PRICES)
    assert payoff.saved_seconds_per_epoch is payoff.saved_cost_per_epoch is None
    destination = replace(destination, staging=replace(FILL, payoff=payoff))
    assert words in sections([fill, source, destination])[1].conclusion
