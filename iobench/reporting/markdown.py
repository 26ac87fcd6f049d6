"""report.md"""

from collections.abc import Iterable, Mapping, Sequence

from iobench import units
from iobench.analysis import ceilings
from iobench.analysis.measurements import Measurement, measurements
from iobench.reporting import chapters, content, equipment, findings, remarks
from iobench.reporting.charts.model import RESULTS, Chart
from iobench.reporting.content import Section
from iobench.reporting.markup import bullets, code_block, document, escape, folded, table
from iobench.results.model import Result, Run

__all__ = ["REPORT_NAME", "escape", "images", "listed", "report"]

REPORT_NAME = "report.md"
_MOST_OPEN_LINES = 8  # longer detail is folded away
_METHOD = (
    "Throughput is the payload that arrived, over the time from the first request to the last "
    "completion. Latency is per request, over all its attempts, and counts from when the request "
    "was due where a rate is offered. Requests in flight and threads are per client node. CPU time "
    "is the clients'. A GiB is 1,073,741,824 bytes, and a GB is 1,000,000,000."
)


def listed(found: Iterable[remarks.Remark]) -> str:
    return bullets(
        f"**{escape(remark.code)}** ({remark.runs}): {escape(f'{remark.text}. {remark.remedy}')}"
        for remark in found
    )


def images(charts: Mapping[str, Chart], heading: str) -> list[str]:
    return [
        f"![{escape(chart.title)}]({file_name})"
        for file_name, chart in charts.items()
        if chart.heading == heading
    ]


def _subsections(sections: Iterable[Section]) -> list[str]:
    return [
        part
        for section in sections
        for part in (
            f"### {escape(section.title)}",
            table(section.table),
            escape(section.conclusion),
            escape(section.small_print),
        )
    ]


def _findings(result: Result, analyses: Sequence[str]) -> str:
    return bullets(
        [
            *(
                f"**{what}**. Such a run's figures cover only what was done until then."
                for what in findings.unfinished(result.runs)
            ),
            *map(escape, [*findings.speeds(result.runs), *analyses]),
            *(
                f"{'Met' if verdict.met else '**Not met**'}: {escape(verdict.requirement)} "
                f"({escape(verdict.detail)})"
                for verdict in result.requirements
            ),
            escape(findings.caveat(result.runs)),
            "" if result.runs else "Nothing was measured.",
        ]
    )


def _method(result: Result) -> list[str]:
    runs = result.runs
    plan, settings = bullets(map(escape, result.plan)), table(content.settings_table(runs))
    return [
        f"The first run started at {escape(runs[0].started)}. {_METHOD}" if runs else "",
        plan if len(result.plan) <= _MOST_OPEN_LINES else folded("The plan", plan),
        settings if len(runs) <= _MOST_OPEN_LINES else folded("Settings of every run", settings),
    ]


def _spread(measured: Measurement) -> str:
    speeds = [run.bytes_per_second / units.GIB for run in measured.runs]
    return f"{units.number(min(speeds))} to {units.number(max(speeds))}" if speeds[1:] else "-"


def _medians_table(runs: Sequence[Run]) -> content.Table:
    """A row for each setting, without the runs that only served others."""
    measured = measurements(runs)
    settings = content.varying_settings([m.example for m in measured])
    if all(m.example.size == m.example.request_size for m in measured):
        settings = [column for column in settings if column[0] != "request"]
    repeated = any(m.runs[1:] for m in measured)
    headers = ["#", "run", *(title for title, _ in settings), "GiB/s", *["range"] * repeated]
    return [*headers, "req/s", "p50", "p99", "CPU s/GiB", "warnings"], [
        [
            content.numbered(m.numbers).partition(" ")[2],
            content.run_name(m.example),
            *(cell(m.example) for _, cell in settings),
            units.number(m.bytes_per_second / units.GIB),
            *[_spread(m)] * repeated,
            units.number(m.requests_per_second),
            *(units.duration(ns) if ns else "-" for ns in map(m.latency_ns, ("p50", "p99"))),
            "-" if m.cpu_seconds_per_gib is None else units.number(m.cpu_seconds_per_gib),
            ", ".join(m.warning_codes) or "-",
        ]
        for m in sorted(measured, key=lambda m: m.example.op)
    ]


def _results(runs: Sequence[Run], charts: Sequence[str]) -> list[str]:
    every_run = table(content.results_table(runs))
    lines = [f"{note.runs.capitalize()}: {escape(note.text)}." for note in remarks.notes(runs)]
    notes = bullets(lines)
    if len(runs) <= _MOST_OPEN_LINES or not (medians := table(_medians_table(runs))):
        parts = [every_run, notes, *charts]
    else:
        repeated = any(run.repeat > 1 for run in runs)
        parts = [
            *charts,
            "Figures are medians over the runs in each row." if repeated else "",
            medians,
            notes,
            folded("Every run, with those that wrote datasets", every_run),
        ]
    details = {
        "Latency per request": content.latency_table(runs),
        "Per client node": content.nodes_table(runs),
        "Per target": content.targets_table(runs),
        "Per endpoint": content.endpoints_table(runs),
        "Per GPU": content.gpus_table(runs),
    }
    for title, detail in details.items():
        if len(detail[1]) > _MOST_OPEN_LINES or len(runs) > _MOST_OPEN_LINES:
            parts.append(folded(title, table(detail)))
        elif detail[1]:
            parts += [f"### {title}", table(detail)]
    return parts


def report(result: Result, charts: Mapping[str, Chart] | None = None) -> str:
    """`charts` are those that lie beside it, by the names of their files."""
    charts, runs = charts or {}, result.runs
    analysed, reaches = chapters.of(result), ceilings.reaches(result)
    return document(
        result.label or "Storage benchmark",
        {
            "Findings": [_findings(result, findings.analyses(result, analysed, reaches))],
            "Clients": [table(equipment.clients_table(result))],
            "System under test": [table(equipment.system_table(result))],
            "Ceilings": [
                table(equipment.ceilings_table(reaches)),
                equipment.about_ceilings(reaches),
            ],
            "Method": _method(result),
            "Results": _results(runs, images(charts, RESULTS)),
            **{
                heading: [*images(charts, heading), *_subsections(sections)]
                for heading, sections in analysed.items()
            },
            "Errors": [listed(remarks.failures(runs))],
            "Warnings": [listed(remarks.warnings(runs))],
            "To reproduce": [code_block(result.command)],
        },
    )
