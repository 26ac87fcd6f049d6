"""A comparison as JUnit XML, with a test case for each figure of each setting."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from iobench.analysis.comparison import Change, Comparison
from iobench.errors import printable
from iobench.reporting import comparison as text

_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


@dataclass(frozen=True)
class _Case:
    group: str
    name: str
    message: str
    outcome: str | None = None  # the element that marks it, unless it passed


def _outcome(change: Change) -> str | None:
    """A case fails or has an error exactly where it makes the exit status 1 or 3."""
    if change.past_threshold:
        return "failure" if change.verdict == "regression" else "error"
    return None if change.interval else "skipped"


def _cases(comparison: Comparison) -> Iterator[_Case]:
    for setting in comparison.settings:
        for metric, change in setting.changes.items():
            old, new, size, interval = text.cells(metric, setting.unit, change)
            message = (
                f"{change.verdict}: {old} -> {new}, {size} ({interval}); "
                f"threshold {comparison.thresholds[metric] * 100:g}%"
            )
            name = f"{text.METRIC_NAMES[metric]} of {setting.title}"
            yield _Case(setting.op, name, message, _outcome(change))
    for each in comparison.failures:
        yield _Case("completion", each.title, each.text, "failure")
    for each in comparison.left_out:
        yield _Case("left_out", each.title, each.text, "skipped")


def to_junit(comparison: Comparison) -> str:
    cases = list(_cases(comparison))
    if comparison.outcome == "cannot tell" and not any(each.outcome == "error" for each in cases):
        cases.append(_Case("completion", "The comparison", text.conclusion(comparison), "error"))
    outcomes = Counter(case.outcome for case in cases)
    totals = {"tests": str(len(cases))} | {key: str(outcomes[tag]) for key, tag in _COUNTED.items()}
    root = Element("testsuites", totals, name="iobench")
    suite = SubElement(root, "testsuite", totals, name="iobench compare", time="0")
    seen: Counter[tuple[str, str]] = Counter()
    for case in cases:
        seen[case.group, case.name] += 1  # a CI shows only one of the cases that share a name
        name = case.name + (f" ({n})" if (n := seen[case.group, case.name]) > 1 else "")
        names = {"classname": printable(f"iobench.{case.group}"), "name": printable(name)}
        element, message = SubElement(suite, "testcase", names, time="0"), printable(case.message)
        if case.outcome:
            SubElement(element, case.outcome, message=message).text = message
        else:
            SubElement(element, "system-out").text = message
    SubElement(suite, "system-out").text = text.describe(comparison)
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, "unicode")
