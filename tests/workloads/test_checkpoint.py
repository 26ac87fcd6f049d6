from dataclasses import replace

import pytest

import iobench
from iobench.analysis.warnings import warnings_for
from iobench.reporting.sections import checkpoints, scaling


def test_each_repeat_saves_every_shard_and_restores_it(place, engine):
    where, options = place
    result = iobench.checkpoint(
        where, size=300_001, ranks=3, repeat=2, every="2m", verify=True, engine=engine, **options
    )
    assert [(run.op, run.repeat, run.phase) for run in result.runs] == [
        (op, repeat, "measure") for repeat in (1, 2) for op in ("save", "restore")
    ]
    assert {(r.objects, r.bytes, r.checkpoint.total_bytes) for r in result.runs} == {
        (3, 300_003, 300_003)
    }
    save, restore = result.runs[:2]
    assert save.fsync is (None if options else True) and restore.verify == "all"
    assert save.checkpoint.training_lost == save.seconds / (120 + save.seconds)
    assert restore.checkpoint.training_lost is None
    assert "after every 2 min of training" in checkpoints.sections(result.runs)[0].conclusion


def test_a_model_brings_its_size_and_ranks(s3):
    result = iobench.checkpoint("s3://bucket", model="70B", dry_run=True, **s3.options)
    assert result.plan[0].startswith("save 64 x 14.2 GiB (912 GiB)")


def test_a_working_set_still_moves_the_whole_checkpoint(target):
    runs = iobench.checkpoint(target, size="64KiB", working_set="16KiB", verify=True).runs
    assert [(run.bytes, run.working_set) for run in runs] == [(65536, 16384)] * 2
    assert "Only 16 KiB was stored" in checkpoints.sections(runs)[0].conclusion
    of_one_node = replace(runs[0], checkpoint=None)
    assert not any("--objects" in warning.remedy for warning in warnings_for(of_one_node))


def test_conclusions_name_their_runs_and_claim_no_more_than_those_show(target):
    save, _ = iobench.checkpoint(target, size="64KiB").runs
    idle = [w for w in save.warnings if w.code == "underfilled"]

    def on_two_nodes(gain):
        two = replace(save.requested, nodes=2)
        speed = gain * save.bytes_per_second
        return [save, replace(save, nodes=2, requested=two, bytes_per_second=speed, warnings=idle)]

    assert "(client nodes 2)" in checkpoints.sections(on_two_nodes(2))[0].conclusion
    assert "more nodes alone cannot explain" in scaling.sections(on_two_nodes(3))[0].conclusion
    assert "too few requests in flight" in scaling.sections(on_two_nodes(1))[0].conclusion


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, r"Give --model \(8b, 70b, 405b, 1t\)"),
        ({"model": "7b"}, "8b, 70b, 405b, 1t"),
        ({"model": "8b", "size": "1G"}, "only one of"),
        ({"model": "1t"}, "(?s)17.6 TiB of objects do not fit.*or choose a smaller --model"),
        ({"model": "8b", "working_set": "1G"}, "or raise --ranks"),
        ({"size": 4}, "among 8 ranks"),
        ({"size": "1M", "no_fsync": True}, "only once it is durable"),
        ({"size": "1M", "duration": 5}, "use --repeat"),
    ],
)
def test_bad_input_is_refused(target, options, words):
    with pytest.raises(iobench.IobenchError, match=words):
        iobench.checkpoint(target, **options, dry_run=True)
