"""Each field of a run declares how it is merged across nodes."""

from dataclasses import fields, is_dataclass, make_dataclass, replace
from typing import get_args

import pytest

import iobench
from iobench.coordinator import merge
from iobench.results import merge_rules
from iobench.results.model import DirectProof, Run


def rule_of(annotation):
    return getattr(annotation, "__metadata__", [None])[0]


RULES = set(map(rule_of, vars(merge_rules).values())) - {None}
BY_FIELD = set(map(rule_of, [merge_rules.Nested, merge_rules.ByPosition, merge_rules.ByName]))


def declarations(annotation):
    """Yield the name and rule of each field that is merged, in the classes that a type holds."""
    for argument in get_args(annotation):
        yield from declarations(argument)
    for field in (
        fields(annotation) if isinstance(annotation, type) and is_dataclass(annotation) else ()
    ):
        yield field.name, rule_of(field.type)
        if rule_of(field.type) in BY_FIELD:
            yield from declarations(field.type)


def test_every_field_declares_a_rule():
    declared = list(declarations(Run))
    assert [name for name, rule in declared if rule not in RULES] == []
    assert {"per_address", "address", "stall_seconds", "counts"} <= dict(declared).keys()
    assert sorted(name for name, rule in declared if rule == "custom") == sorted(merge._CUSTOM)


@pytest.fixture
def run(target):
    return iobench.get(target, size="4KiB", objects=4).runs[-1]


def merged(first, second, machines="ab"):
    return merge.merge_nodes({"one": first, "two": second}, machines)


def test_a_field_without_a_rule_is_not_merged(run):
    run = replace(run, training=make_dataclass("Added", [("count", int)])(1))
    with pytest.raises(TypeError, match=r"Added\.count declares no rule"):
        merged(run, run)


@pytest.mark.parametrize(("machines", "count"), [("aa", 1), ("ab", 2)])
def test_what_belongs_to_a_machine_counts_once(machines, count, run):
    whole = merged(run, run, machines)
    assert (whole.nodes, whole.machines) == (2, count)
    assert whole.evidence.cache_size == count * run.evidence.cache_size
    assert whole.evidence.buffer_bytes == 2 * run.evidence.buffer_bytes


def test_the_weakest_proof_stands_for_all(run):
    def proved(path, **counts):
        proof = DirectProof(path=path, counts=counts)
        return replace(run, evidence=replace(run.evidence, cufile=proof))

    whole = merged(proved("direct", reads=2), proved("compat", reads=1, posix=1))
    assert whole.evidence.cufile == DirectProof(path="compat", counts={"reads": 3, "posix": 1})


def test_a_later_node_that_went_through_the_page_cache_is_not_hidden(run):
    whole = merged(run, replace(run, memory_path="pageable", copies_per_byte=1))
    assert (run.memory_path, run.copies_per_byte) == ("direct", 0)
    assert (whole.memory_path, whole.copies_per_byte) == ("pageable", 1)
