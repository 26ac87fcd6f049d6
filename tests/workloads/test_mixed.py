import pytest
from support.cli import contents
from support.scripted_s3 import error

import iobench
from iobench.analysis.acceptance import judge
from iobench.analysis.matching import match_settings
from iobench.analysis.measurements import measurements
from iobench.analysis.notes import notes
from iobench.analysis.rounds import rounds_of
from iobench.reporting.sections import mixes
from iobench.spec.requirements import Requirement

KIB = 2**10


def test_the_objects_are_divided_in_the_share_of_reads(place, engine):
    where, options = place
    result = iobench.mixed(where, objects=20, size=70_001, engine=engine, verify=True, **options)
    dataset, reads, writes = result.runs
    assert [(run.op, run.objects, run.bytes) for run in (reads, writes)] == [
        ("get", 14, 14 * 70_001),
        ("put", 6, 6 * 70_001),
    ]
    for run in reads, writes:
        assert sum(run.latency_ns.histogram.counts) == run.requests
        assert run.requested.reads == 0.7 and not run.is_plain
    assert reads.seconds == writes.seconds and dataset.requested.reads is None
    assert "while writes reach" in mixes.sections(result.runs)[0].conclusion


def test_a_timed_run_keeps_the_share_and_the_rate(target):
    options = {"size": "4KiB", "objects": 16, "duration": 0.2, "rate": "1000/s", "reads": "25%"}
    _, reads, writes = iobench.mixed(target, **options).runs
    assert abs(3 * reads.requests - writes.requests) <= 8
    due = sum(run.requests + run.unsent_requests for run in (reads, writes))
    assert due == pytest.approx(200, abs=4)
    assert "set by --rate" in mixes.sections([reads, writes])[0].conclusion
    assert "reads and writes together" in notes([reads, writes])[0].text


def test_time_and_cpu_that_both_runs_hold_count_once(target):
    result = iobench.mixed(target, size="4KiB", objects=3, reads="95%")
    _, reads, writes = result.runs
    assert rounds_of(result, timed=True).seconds == [reads.seconds]
    cost = reads.cpu_seconds / (reads.bytes + writes.bytes) * 2**30
    assert [m.cpu_seconds_per_gib for m in measurements(result.runs)] == pytest.approx([cost] * 2)
    assert [setting.title for setting in match_settings([result])] == ["mixed GET", "mixed PUT"]
    (verdict,) = judge(result.runs, [Requirement("", "throughput", ">", 0)], [])
    assert "in a mixed PUT, the worst of 2" in verdict.detail
    # Three objects cannot be divided as asked.
    assert "reads are 66.7%" in " ".join(result.plan)
    assert "reads were 67%" in mixes.sections(result.runs)[0].conclusion


@pytest.mark.parametrize("options", [{"duration": 1}, {"reads": "70%"}, {"reads": "30%"}])
def test_the_working_set_that_a_refusal_names_is_enough(target, options):
    options = options | {"size": "1MiB", "dry_run": True}
    with pytest.raises(iobench.IobenchError, match="of 1 MiB is too small") as caught:
        iobench.mixed(target, **options, working_set="1MiB")
    assert iobench.mixed(target, **options, working_set=caught.value.remedy.split()[2]).plan


def test_no_read_meets_a_write(s3):
    iobench.mixed("s3://bucket", size=100, objects=8, duration=0.1, **s3.options)
    requests = s3.seen("get", "put")
    first_read = next(i for i, request in enumerate(requests) if request.kind == "get")
    read, written = ({r.key for r in requests[first_read:] if r.kind == k} for k in ("get", "put"))
    assert read and written and not read & written


def test_a_kept_dataset_is_read_and_never_written(target):
    iobench.put(target, objects=6, size="8KiB", dataset="kept")
    before = contents(target)
    reads, writes = iobench.mixed(target, dataset="kept", reads="75%").runs
    assert (reads.objects, writes.objects, writes.size) == (6, 2, 8 * KIB)
    assert contents(target) == before


def test_a_failed_write_fails_both_runs_and_is_tidied(s3):
    def refuse_writes(request):
        if request.kind == "put" and request.from_engine and s3.seen("get"):
            return error(403, "AccessDenied")

    s3.script = refuse_writes
    with pytest.raises(iobench.IobenchError, match=r"cannot put .*AccessDenied") as caught:
        iobench.mixed("s3://bucket", size=100, objects=8, duration=5, **s3.options)
    assert [run.status for run in caught.value.result.runs] == ["ok", "failed", "failed"]
    assert not s3.objects


def test_both_datasets_must_fit(small_ext4):
    with pytest.raises(iobench.IobenchError, match="do not fit"):
        iobench.mixed(folder := small_ext4(), size="1MiB", objects=70, reads="50%")
    assert not list(folder.glob("iobench-*"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"reads": "100%"}, "use get or put"),
        ({"reads": "1"}, "1% or 100%"),
        ({"reads": "most"}, "such as 70%"),
        ({"objects": 1}, "Raise --objects to 2"),
        ({"existing": True}, "only to files that it has made"),
    ],
)
def test_bad_input_is_refused(target, options, words):
    with pytest.raises(iobench.IobenchError, match=words):
        iobench.mixed(target, **options)
