"""Long listings and removals say how far they are, and can be stopped."""

import os
import pickle
import signal
import time
from types import SimpleNamespace

import pytest
from support.scripted_s3 import Reply, xml
from support.tiers import Tier, connection

import iobench
from iobench.cleaning import clean_targets
from iobench.cli import counts
from iobench.cluster import job
from iobench.cluster.leader import Leader
from iobench.listener import Counted, CountEnded, Listener
from iobench.measuring import measure
from iobench.spec.parse import make_spec
from iobench.system.calls import Answer
from iobench.targets import progress


class Counts(Listener):
    stop_requested = False

    def __init__(self, stop_at=None):
        self.furthest, self.open, self._stop_at = {}, False, stop_at

    def handle(self, event):
        if isinstance(event, Counted):
            count = event.objects, event.total
            self.furthest[event.title], self.open = (
                max(count, self.furthest.get(event.title, count)),
                True,
            )
            self.stop_requested |= event.title == self._stop_at
        elif isinstance(event, CountEnded):
            self.open = False

    def run(self, command, *targets, **options):
        measure(make_spec(command, targets, options), self)
        assert not self.open
        return self.furthest


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "_POLL_SECONDS", 0)


@pytest.fixture(params=["file", "s3"])
def place(request, disk, s3):
    (disk / "place").mkdir()
    return Tier(disk / "place", s3 if request.param == "s3" else None)


def options_for(place):
    return place.s3.options if place.s3 else {}


def test_work_that_is_soon_done_is_not_reported(place, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 1000)
    place.fill({"a": 1, "b": 1})
    assert Counts().run("get", place.name, existing=True, **options_for(place)) == {}


def test_existing_data_is_counted_and_can_be_stopped(place, eager):
    name, options = place.fill(dict.fromkeys("abc", 1)).name, options_for(place)
    assert Counts().run("get", name, existing=True, **options)[f"listing {name}"] == (3, None)
    listener = Counts(stop_at=f"listing {name}")
    with pytest.raises(KeyboardInterrupt):
        listener.run("get", name, existing=True, **options)
    first = 3 if name.startswith("s3://") else 1  # a page is counted at once
    assert listener.furthest[f"listing {name}"] == (first, None) and not listener.open


def test_both_ends_of_a_stage_are_counted(place, disk, eager):
    lake = Tier(disk / "lake").fill(dict.fromkeys("abc", 1))
    for _ in range(2):
        seen = Counts().run("stage", lake.name, place.name, **connection(lake, place))
    assert (seen[f"listing {lake.name}"], seen[f"checking {place.name}"]) == ((3, None), (3, 3))
    seen = Counts().run("stage", place.name, disk / "back", **options_for(place))
    assert seen[f"listing {place.name}"] == (3, None)


def test_clean_counts_what_it_lists_and_removes(place, eager):
    options, listener = {"dataset": "d", **options_for(place)}, Counts()
    iobench.put(place.name, size=1, objects=4, **options)
    for dry_run in (True, False):
        list(clean_targets([place.name], options | {"dry_run": dry_run}, listener))
    where = f"{place.name}/iobench-d"
    assert listener.furthest == {f"listing {where}": (4, 4), f"removing {where}": (4, 4)}


def test_a_dataset_that_was_not_filled_has_no_total(place, eager):
    options = {"size": 1, "objects": 100_000, "duration": 0.2, "rate": "50/s"}
    ((removed, total),) = Counts().run("put", place.name, **options, **options_for(place)).values()
    assert 0 < removed < 100 and total is None


def test_a_stop_does_not_end_the_tidying_up(place, eager, monkeypatch):
    monkeypatch.setattr(
        Counts, "stop_requested", property(lambda s: bool(s.furthest), lambda *_: None)
    )
    seen = Counts().run("put", place.name, size=1, objects=4, **options_for(place))
    assert [removed for removed, _ in seen.values()] == [4] and not place.contents()


@pytest.mark.parametrize("nodes", [1, 2])
def test_an_endless_listing_shows_in_a_log_until_ctrl_c(cli, s3, nodes):
    def page(request):
        time.sleep(0.02)
        items = xml("Contents", Key=f"k{len(s3.requests)}", Size=1) * 100
        more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{len(s3.requests)}"
        return Reply(body=f"<R>{items}{more}</NextContinuationToken></R>".encode())

    s3.script = page
    words = ["s3://bucket", "--existing", "--endpoint", s3.endpoint, "--nodes", nodes]
    process = cli.start("get", *words)
    line = process.stderr.readline()
    assert line.startswith("listing s3://bucket: ") and " so far, " in line
    process.send_signal(signal.SIGINT)
    cli.finish(process, status=130)


def test_a_terminal_gets_one_line_that_fits_and_is_cleared(monkeypatch, capsys):
    monkeypatch.setattr(counts, "on_terminal", lambda: True)
    monkeypatch.setattr(os, "get_terminal_size", lambda _: os.terminal_size((60, 24)))
    line = counts.CountLine(pytest.fail)
    line.update(Counted(f"removing /{'long/' * 30}end", 5000, 20000, 2.0))
    line.clear()
    shown = "removing /l.../long/end: 5,000 of 20,000, 2,500 a second"
    _, drawn, cleared = capsys.readouterr().err.split("\r\x1b[K")
    assert drawn.startswith(shown[:11]) and drawn.endswith(shown[14:])
    assert len(drawn) < 60 and not cleared


def test_the_first_node_shows_the_count_of_one_other_at_a_time(monkeypatch):
    monkeypatch.setattr(job, "library_version", lambda: "")
    listener = Counts()
    leader = Leader(None, SimpleNamespace(size=3), listener)
    for rank in (1, 2):
        leader._handle(rank, b"version host")
    for rank in (1, 2, 1):
        leader._handle(rank, pickle.dumps(Counted("listing x", rank, None, 2.0)))
    assert listener.furthest == {"host (rank 1): listing x": (1, None)}
    leader._handle(1, pickle.dumps(Answer(None)))
    assert not listener.open
    leader._handle(2, pickle.dumps(Counted("listing x", 7, None, 3.0)))
    assert listener.furthest["host (rank 2): listing x"] == (7, None)
