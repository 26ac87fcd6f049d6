"""Options as people type them."""

import shlex
import typing
from datetime import timedelta

import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from typing_extensions import Unpack

import iobench
from iobench import units
from iobench.cli.main import app
from iobench.spec.commands import COMMANDS
from iobench.spec.keywords import Options
from iobench.spec.options import OPTIONS
from iobench.spec.parse import make_spec, parse_option
from iobench.spec.quantities import Rate


@pytest.mark.parametrize(
    ("name", "spellings", "expected"),
    [
        ("size", ["64MiB", "64M", "64m", "64 mib", " 64\xa0MiB", "64Mi", 2**26, "64M,"], (2**26,)),
        ("size", ["64MB", "64mb", "64_000_000", "6.4e7"], (64_000_000,)),
        ("size", ["1.5GiB", "1536M"], (3 * 2**29,)),
        ("size", ["4K,1M", "4K, 1M", [4096, "1M"], ["4K,1M", "4K"], "4096,1048576"], (4096, 2**20)),
        ("objects", ["10000", "10_000", "10k", "10K", "10,000", "10 000", 1e4], 10_000),
        ("working_set", ["1,048,576", "1MiB"], 2**20),
        ("duration", ["90", "90s", "1m30s", "1m 30s", "1.5min", 90, timedelta(seconds=90)], 90),
        ("timeout", ["500ms", ".5", 0.5], 0.5),
        ("rate", ["2GiB/s", "2 GiB/sec", "2gib"], (Rate(2**31, True),)),
        ("rate", ["50k/s", "50000/s", "50k IOPS", "50000 req/s"], (Rate(50_000, False),)),
        ("concurrency", ["1,AUTO", [1, "auto"]], (1, "auto")),
        ("concurrency", [range(1, 3)], (1, 2)),
        ("engine", ["io_uring", "io-uring", "IO_URING"], ("io_uring",)),
        ("note", ["a = b=c", ["a=b=c"], {"a": "b=c"}], (("a", "b=c"),)),
    ],
)
def test_spellings_give_the_same_value(name, spellings, expected):
    assert [parse_option(name, text) for text in spellings] == [expected] * len(spellings)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("size", "10Gbit", "bits"),
        ("size", "10Gb", "bits"),
        ("rate", "10Gbps", "bits"),
        ("size", "1,5GiB", "mixes bare numbers with units"),
        ("size", "1,024", "leading zero"),
        ("concurrency", "1,024", "leading zero"),
        ("size", "-1", "is not a size"),
        ("size", "1.5", "whole number"),
        ("size", "64XB", "unknown unit"),
        ("size", "", "empty"),
        ("objects", "10.000", "ambiguous"),
        ("objects", "1,2", "whole number"),
        ("objects", "0", "from 1 to"),
        ("objects", "1e99", "out of range"),
        ("concurrency", "1m", "from 1 to 16,384"),
        ("duration", "1m30", "is not a time"),
        ("duration", "nan", "is not a time"),
        ("duration", "0", "out of range"),
        ("rate", "500M/s", "bytes or requests"),
        ("rate", "1000", "bytes or requests"),
        ("rate", "0/s", "zero"),
        ("device", "/dev/nvme0n1", "get /dev/nvme0n1"),
        ("engine", "spdk", "auto, io_uring, aio"),
        ("dataset", "../x", "is not a name"),
        ("dataset", "tmp-1", "temporary"),
        ("note", "drives", "KEY=VALUE"),
        ("require", "throughput", "quote it"),
        ("require", "p99<10", "unit of time"),
        ("fail_on", "cahced", "cached, blank, reread"),
        ("verify", "no", "True or False"),
        ("object", 3, "Did you mean objects"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused_by_name(name, text, cause):
    with pytest.raises(iobench.IobenchError, match=cause) as refusal:
        parse_option(name, text)
    assert name.replace("_", "-") in str(refusal.value)


@given(
    st.sampled_from(sorted(Options.__annotations__)),
    st.text("0123456789.,_-+e kKmMGiBs/=<>p\n\0é", max_size=12) | st.floats() | st.integers(),
)
def test_any_value_is_read_or_refused_in_printable_words(name, value):
    try:
        spec = make_spec("get", ["s3://b"], {name: value})
    except iobench.IobenchError as refusal:
        assert refusal.cause.isprintable() and refusal.remedy.isprintable()
    else:
        assert spec.command_line.isprintable()


@given(st.integers(0, 2**50))
def test_a_size_that_iobench_suggests_can_be_typed_back(size):
    assert parse_option("size", units.exact_size(size)) == (size,)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"request_size": "1MB"}, "Use --request-size 1MiB"),
        ({"working_set": "1MiB"}, "--working-set 64MiB or more"),
        ({"rate": "1MiB/s", "duration": 3}, "not one request falls due"),
        ({"size": 0, "rate": "1MiB/s"}, "no bytes to pace"),
        ({"concurrency": "auto", "rate": "1k/s"}, "would cap"),
        ({"concurrency": range(1, 50), "repeat": 50}, "2,450 runs"),
        ({"objects": "1000m", "size": "1PiB", "working_set": "1PiB"}, "one run can count"),
        ({"existing": True}, "no files to read"),
        ({"existing": True, "size": "1M"}, "use --request-size"),
    ],
)
def test_options_that_cannot_work_are_refused_before_anything_is_written(target, options, cause):
    with pytest.raises(iobench.IobenchError, match=cause) as refusal:
        iobench.get(target, **options)
    assert refusal.value.result is None and target.stat().st_nlink <= 2


def test_buffers_that_cannot_fit_in_memory_are_refused(target, monkeypatch):
    monkeypatch.setattr("iobench.system.machine.available_memory_bytes", lambda: 2**30)
    with pytest.raises(iobench.IobenchError, match=r"4 GiB of buffers do not fit in memory \(819"):
        iobench.get(target, concurrency=[8, 1024], objects=4)


def test_targets_that_cannot_go_together_are_refused(target):
    (target / "file").write_text("x")
    (target / "link").symlink_to(target)
    for targets, options, cause in [
        ([target, target / "link"], {}, "the same target"),
        ([target, target / "file"], {}, "can only be read"),
        ([target, target / "file"], {"existing": True}, "read twice"),
        ([target], {"existing": True, "objects": 2}, "has 1 object, not 2"),
        (["/dev/null"], {}, "not a folder, a file or a block device"),
        ([""], {}, "empty"),
    ]:
        with pytest.raises(iobench.IobenchError, match=cause):
            iobench.get(*targets, **options)


def test_the_target_comes_from_the_environment_when_none_is_named(target, monkeypatch):
    monkeypatch.setenv("IOBENCH_TARGET", str(target))
    assert iobench.put(objects=1, size=1).runs[0].targets == [str(target)]


@pytest.mark.parametrize(("concurrency", "objects"), [(None, 64), ("8,100", 200)])
def test_objects_default_to_twice_the_concurrency(target, concurrency, objects):
    assert iobench.put(target, size=0, concurrency=concurrency).runs[0].objects == objects


def test_the_recorded_command_reproduces_a_call(cli, target):
    result = iobench.put(
        target, objects=2, size=[512, "4K"], timeout=2.5, verify=True, note={"a": "it's $x"}
    )
    again = cli(*shlex.split(result.command)[1:]).result
    assert (again["command"], again["notes"]) == (result.command, {"a": "it's $x"})
    assert [run["size"] for run in again["runs"]] == [run.size for run in result.runs]


@pytest.mark.parametrize("command", COMMANDS)
def test_the_typed_keywords_of_a_function_are_the_options_of_its_command(command):
    keywords = typing.get_type_hints(getattr(iobench, command), localns={"Unpack": Unpack})
    (typed,) = typing.get_args(keywords["options"])
    declared = {name for name, option in OPTIONS.items() if option.is_for(command)}
    assert set(typed.__annotations__) == declared


@pytest.mark.parametrize("command", COMMANDS)
def test_the_examples_in_the_help_are_accepted(command):
    for example in COMMANDS[command].examples:
        parsed = (
            typer.main.get_command(app).commands[command].make_context("", shlex.split(example))
        )
        given = {name: value for name, value in parsed.params.items() if name in OPTIONS}
        assert make_spec(command, parsed.params["targets"], given).targets
