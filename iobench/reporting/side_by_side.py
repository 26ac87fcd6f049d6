"""The report on several results, each of which is a system, as a document."""

from collections.abc import Iterator, Mapping, Sequence
from string import ascii_uppercase as letters

from iobench.analysis.matching import Match, match_workloads
from iobench.errors import IobenchError
from iobench.reporting import findings, report, sections, systems, tables
from iobench.reporting.charts.choose import charts_of_systems
from iobench.reporting.charts.model import RESULTS, charts_under
from iobench.reporting.document import Block, Bullets, Paragraph, Section, Styled, Table
from iobench.reporting.phrases import with_doubt
from iobench.results.model import Result


def _caveats(results: Sequence[Result], shared: Sequence[Match]) -> Iterator[str]:
    if not shared:
        yield "No workload was measured on more than one of these systems."
    if len(set(map(systems.clients_in_brief, results))) > 1:
        yield "The clients differ, which may account for some of the differences."
    if any(match.amounts_differ for match in shared):
        yield "Some workloads ran for different times, or on different amounts of data."
    if unlike := [match.checksums for match in shared if len(set(match.checksums.values())) > 1]:
        each = ", ".join(f"{name or 'none'} in {letters[n]}" for n, name in unlike[0].items())
        yield f"The uploads' checksums differ: {each}."
    if shared:
        yield "Figures are medians over repeats."


def _findings(named: Mapping[str, Result], shared: Sequence[Match]) -> Iterator[Block]:
    caveats: list[str | Styled] = [" ".join(_caveats(list(named.values()), shared))]
    if shared:
        command = Styled("iobench compare", "code")
        caveats += [" ", command, " tells whether a difference is more than noise."]
    yield Paragraph(caveats)
    for name, result in named.items():
        lines = findings.in_brief(result)
        yield Section(name, Bullets(lines) if lines else Paragraph(findings.NOTHING))


def _systems(named: Mapping[str, Result]) -> Table:
    rows = [
        [
            name,
            "; ".join(map(systems.target_in_brief, result.system.targets)),
            "; ".join(f"{key}: {text}" for key, text in systems.notes(result)) or "-",
            systems.clients_in_brief(result),
        ]
        for name, result in named.items()
    ]
    return Table(["system", "target", "notes", "clients"], rows)


def _figures(matches: Sequence[Match], count: int) -> Iterator[Section]:
    def cell(match: Match, index: int, figure: str) -> str:
        if not (measured := match.by_result.get(index)):
            return "-"
        text = with_doubt(tables.MEDIANS[figure](measured), measured.doubt)
        ratio = match.ratio_to_first(index) if figure == "GiB/s" else None
        return text if ratio is None else f"{text} ({ratio:.2f} x A)"

    def table(figure: str) -> Table:
        rows = [[m.title, *(cell(m, index, figure) for index in range(count))] for m in matches]
        return Table(["workload", *letters[:count]], rows)

    yield Section("Throughput in GiB/s", table("GiB/s"))
    yield Section("p99 latency", table("p99"))
    yield Section("Requests per second", table("req/s"), folded=True)
    yield Section("CPU-seconds per GiB", table("CPU s/GiB"), folded=True)


def _details(result: Result) -> dict[str, Block]:
    analyses = sections.of(result).items()
    conclusions = {heading: Bullets([s.in_brief() for s in found]) for heading, found in analyses}
    return conclusions | report.appendices(result)


def _name(letter: str, result: Result) -> str:
    targets = ", ".join(target.target for target in result.system.targets)
    return f"{letter}: {result.label or targets}"


def document(results: Sequence[Result]) -> Section:
    if len(results) > len(letters):
        raise IobenchError(
            f"{len(results)} results are too many to set side by side",
            f"Give at most {len(letters)}, or use --format csv.",
        )
    named = {_name(letters[index], result): result for index, result in enumerate(results)}
    matches = match_workloads(results)
    shared = [match for match in matches if len(match.by_result) > 1]
    charts = charts_of_systems(named, shared)
    details: dict[str, list[Section]] = {}
    for name, result in named.items():
        for heading, block in _details(result).items():
            details.setdefault(heading, []).append(Section(name, block))
    return Section(
        "Storage systems side by side",
        Section("Findings", *_findings(named, shared)),
        Section("Systems", _systems(named)),
        Section(RESULTS, *charts_under(RESULTS, charts), *_figures(matches, len(results))),
        *(Section(h, *charts_under(h, charts), *of_each) for h, of_each in details.items()),
    )
