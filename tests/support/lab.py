"""A pytest plugin for `make lab`. A test marked `lab(part)` runs there, and nowhere else."""

from collections import Counter, defaultdict

PARTS = (
    "browser",
    "ceph",
    "containers",
    "cpus",
    "kubernetes",
    "model",
    "prometheus",
    "slurm",
    "stalls",
    "stores",
    "vm",
)
WORDS = {"passed": "passed", "skipped": "skipped", "error": "FAILED", "failed": "FAILED"}


def pytest_addoption(parser):
    parser.addoption(
        "--lab",
        action="append",
        default=[],
        choices=[*PARTS, "all"],
        help="run the tests of this part of `make lab`, and no others",
    )


def pytest_collection_modifyitems(config, items):
    parts = config.getoption("lab")
    chosen = PARTS if "all" in parts else parts or [None]

    def is_chosen(item):
        mark = item.get_closest_marker("lab")
        part = mark.args[0] if mark else None
        assert part in (*PARTS, None), f"{item.nodeid} names no part of the lab"
        return part in chosen

    config.hook.pytest_deselected(items=[item for item in items if not is_chosen(item)])
    items[:] = filter(is_chosen, items)
    for item in items:
        if mark := item.get_closest_marker("lab"):
            item.user_properties.append(("lab", mark.args[0]))


def _row_of(report):
    """The cases of one test share a row."""
    name = report.nodeid.partition("[")[0].rpartition("::")[2]
    return dict(report.user_properties)["lab"], name.removeprefix("test_").replace("_", " ")


def pytest_terminal_summary(terminalreporter):
    outcomes = defaultdict(dict)
    for outcome in ("passed", "skipped", "error", "failed"):  # a case keeps its worst
        for report in terminalreporter.stats.get(outcome, ()):
            if "lab" in dict(getattr(report, "user_properties", ())):
                outcomes[_row_of(report)][report.nodeid] = WORDS[outcome]
    if not outcomes:
        return
    terminalreporter.section("the lab")
    rows = [("Part", "Outcome", "What was tried")]
    for (part, name), cases in sorted(outcomes.items(), key=lambda row: row[0][0]):
        counts = sorted(Counter(cases.values()).items())
        rows.append((part, ", ".join(f"{count} {word}" for word, count in counts), name))
    widths = [max(len(row[column]) for row in rows) for column in (0, 1)]
    for part, outcome, name in rows:
        terminalreporter.line(f"{part:{widths[0]}}  {outcome:{widths[1]}}  {name}")
