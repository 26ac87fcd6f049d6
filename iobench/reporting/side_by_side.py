"""The report on several results, each of which is a system, as a document."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from string import ascii_uppercase as letters

from iobench.analysis.contrast import against_first
from iobench.analysis.matching import Match, match_workloads, why_not_ignored
from iobench.errors import IobenchError
from iobench.reporting import contrast, findings, report, sections, systems, tables
from iobench.reporting.charts.choose import charts_of_systems
from iobench.reporting.charts.model import RESULTS, charts_under
from iobench.reporting.document import Block, Bullets, Paragraph, Section, Styled, Table
from iobench.reporting.phrases import number, unit_of, with_doubt
from iobench.results.model import Result

_FIGURES = tables.MEDIANS | {"objects/s": lambda measured: number(measured.speed)}


def _caveats(results: Sequence[Result], shared: Sequence[Match]) -> Iterator[str]:
    if not shared:
        yield "No workload was measured on more than one of these systems."
        yield "If their settings differ on purpose, name those in --ignore."
    if len(set(map(systems.clients_in_brief, results))) > 1:
        yield "The clients differ, which may account for some of the differences."
    if any(match.amounts_differ for match in shared):
        yield "Some workloads ran for different times, or on different amounts of data."
    if shared:
        yield "Figures are medians over repeats, and changes are those of geometric means."


def _unmatched(matches: Sequence[Match]) -> Iterator[str]:
    for match in matches:
        if match.swept and len(match.by_result) == 1:
            yield f"{match.title}: {why_not_ignored(match)}."


def _findings(
    named: Mapping[str, Result], shared: Sequence[Match], remarks: Sequence[str]
) -> Iterator[Block]:
    yield Bullets(remarks)
    caveats: list[str | Styled] = [" ".join(_caveats(list(named.values()), shared))]
    if shared:
        command = Styled("iobench compare", "code")
        caveats += [
            " ",
            command,
            " also allows for noise from day to day, given several baselines.",
        ]
    yield Paragraph(caveats)
    for name, result in named.items():
        lines = findings.in_brief(result)
        yield Section(name, Bullets(lines) if lines else Paragraph(findings.NOTHING))


def _systems(named: Mapping[str, Result]) -> Table:
    rows = [
        [
            name,
            "; ".join(map(systems.target_in_brief, result.system.targets)),
            systems.notes_in_brief(result) or "-",
            systems.clients_in_brief(result),
        ]
        for name, result in named.items()
    ]
    return Table(["system", "target", "notes", "clients"], rows)


def _figures(matches: Sequence[Match], count: int) -> Iterator[Section]:
    def cell(match: Match, index: int, figure: str) -> str:
        if not (measured := match.by_result.get(index)):
            return "-"
        text = with_doubt(_FIGURES[figure](measured), measured.doubt)
        ratio = match.ratio_to_first(index) if figure == unit_of(match.example)[0] else None
        return text if ratio is None else f"{text} ({ratio:.2f} x A)"

    def table(figure: str, among: Sequence[Match] = matches) -> Table:
        rows = [[m.title, *(cell(m, index, figure) for index in range(count))] for m in among]
        return Table(["workload", *letters[:count]], rows)

    transfers = [match for match in matches if not match.example.is_metadata]
    metadata = [match for match in matches if match.example.is_metadata]
    yield Section("Throughput in GiB/s", table("GiB/s", transfers))
    yield Section("Metadata in objects/s", table("objects/s", metadata))
    yield Section("p99 latency", table("p99"))
    yield Section("Requests per second", table("req/s"), folded=True)
    yield Section("CPU-seconds per GiB", table("CPU s/GiB", transfers), folded=True)


def _details(result: Result) -> dict[str, Block]:
    analyses = sections.of(result).items()
    conclusions = {heading: Bullets([s.in_brief() for s in found]) for heading, found in analyses}
    return conclusions | report.appendices(result)


def _name(letter: str, result: Result) -> str:
    targets = ", ".join(target.target for target in result.system.targets)
    return f"{letter}: {result.label or targets}"


def document(
    results: Sequence[Result], ignored: Collection[str] = (), remarks: Sequence[str] = ()
) -> Section:
    if len(results) > len(letters):
        raise IobenchError(
            f"{len(results)} results are too many to set side by side",
            f"Give at most {len(letters)}, or use --trend or --format csv.",
        )
    named = {_name(letters[index], result): result for index, result in enumerate(results)}
    matches = match_workloads(results, ignored)
    shared = [match for match in matches if len(match.by_result) > 1]
    contrasts = against_first(shared)
    remarks = [
        *remarks,
        *contrast.settings_in_words(shared, ignored),
        *_unmatched(matches),
        *contrast.changes_in_words(contrasts),
    ]
    charts = charts_of_systems(named, shared)
    details: dict[str, list[Section]] = {}
    for name, result in named.items():
        for heading, block in _details(result).items():
            details.setdefault(heading, []).append(Section(name, block))
    return Section(
        "Storage systems side by side",
        Section("Findings", *_findings(named, shared, remarks)),
        Section("Systems", _systems(named), *contrast.differences(results, shared)),
        Section("Changes from A", *contrast.changes(contrasts, len(results))),
        Section(RESULTS, *charts_under(RESULTS, charts), *_figures(matches, len(results))),
        *(Section(h, *charts_under(h, charts), *of_each) for h, of_each in details.items()),
    )
