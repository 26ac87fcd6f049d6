"""The report on several results, each of which is a system."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from string import ascii_uppercase

import msgspec

from iobench import units
from iobench.analysis.measurements import Measurement, fastest, measurements
from iobench.analysis.settings import setting_text
from iobench.errors import IobenchError
from iobench.reporting import chapters, content, equipment, findings, markdown, remarks
from iobench.reporting.charts import choose, sweeps
from iobench.reporting.charts.model import RESULTS, Bar, Bars, Chart
from iobench.reporting.markup import bullets, code_block, document, escape, folded, table
from iobench.results.model import Result, Run

_LONGEST_CHART_LABEL = 24
_MOST_PANELS = 4
_Row = dict[str, Measurement]  # by the system's letter


def _workload(run: Run) -> str:
    """Its settings but for the amount of work, which is fitted to each system."""
    amounts = replace(run.requested, objects=None, duration=None, warmup=0, working_set=None)
    return f"{run.op} {replace(amounts, memory_path=run.memory_path)}"


def _example(row: _Row) -> Run:
    return next(iter(row.values())).example


def _marked(text: str, measured: Measurement) -> str:
    return f"{text} ({measured.doubt})" if measured.doubt else text


def _p99(measured: Measurement) -> str:
    return units.duration(ns) if (ns := measured.latency_ns("p99")) else "-"


def _cpu(measured: Measurement) -> str:
    return "-" if (cost := measured.cpu_seconds_per_gib) is None else units.number(cost)


class SideBySide:
    def __init__(self, results: Sequence[Result]) -> None:
        if len(results) > len(ascii_uppercase):
            raise IobenchError(
                f"{len(results)} results are too many to set side by side",
                f"Give at most {len(ascii_uppercase)}, or use --format csv.",
            )
        self._results = dict(zip(ascii_uppercase, results, strict=False))
        found: dict[str, dict[str, list[Measurement]]] = defaultdict(lambda: defaultdict(list))
        for letter, result in self._results.items():
            for measured in measurements(result.runs, _workload):
                found[_workload(measured.example)][letter].append(measured)
        rows = [{key: fastest(each) for key, each in row.items()} for row in found.values()]
        self._rows = sorted(rows, key=lambda row: _example(row).op)

    def _name(self, letter: str) -> str:
        result = self._results[letter]
        label = result.label or ", ".join(target.target for target in result.system.targets)
        return f"{letter}: {label}"

    def _short_name(self, letter: str) -> str:
        name = self._name(letter)
        return name if len(name) <= _LONGEST_CHART_LABEL else name[:_LONGEST_CHART_LABEL] + "..."

    def _titles(self) -> list[str]:
        """From what was asked for, since each system may have chosen its own concurrency."""
        titles = []
        for row in self._rows:
            run = _example(row)
            text = findings.conditions(run)
            if run.requested.concurrency == "auto":
                text = text.replace(f"{run.concurrency:,} in flight", "auto in flight")
            if run.requested.gpus == "auto":
                text = text.replace(f"{run.gpus:,} x emulated", "auto x emulated")
            titles.append(", ".join(filter(None, [run.title, run.requested.workload, text])))
        # Rows that would read alike get the settings in which they differ.
        for title in {title for title in titles if titles.count(title) > 1}:
            alike = {
                i: msgspec.to_builtins(_example(self._rows[i]).requested)
                for i, other in enumerate(titles)
                if other == title
            }
            keys = [
                key
                for key in next(iter(alike.values()))
                if len({str(settings[key]) for settings in alike.values()}) > 1
            ]
            for index, settings in alike.items():
                titles[index] += "".join(
                    f", {key.replace('_', ' ')} {setting_text(key, settings[key])}" for key in keys
                )
        return titles

    def _table(self, figure: Callable[[Measurement], str], *, ratios: bool = False) -> str:
        def cell(row: _Row, letter: str) -> str:
            if not (measured := row.get(letter)):
                return "-"
            text, base = _marked(figure(measured), measured), row.get("A")
            if not ratios or letter == "A" or not base or base.doubt or measured.doubt:
                return text
            speed = base.bytes_per_second
            return f"{text} ({measured.bytes_per_second / speed:.2f} x A)" if speed else text

        rows = [
            [title, *(cell(row, letter) for letter in self._results)]
            for title, row in zip(self._titles(), self._rows, strict=True)
        ]
        return table((["workload", *self._results], rows))

    def _findings(self) -> Iterator[str]:
        for letter, result in self._results.items():
            lines = [
                *(f"{what}." for what in findings.unfinished(result.runs)),
                *findings.speeds(result.runs),
                *findings.analyses(result, chapters.of(result), reaches=[]),
                *(
                    f"{'Met' if v.met else 'Not met'}: {v.requirement} ({v.detail})"
                    for v in result.requirements
                ),
                findings.caveat(result.runs),
            ]
            yield f"### {escape(self._name(letter))}"
            yield bullets(map(escape, lines)) or "Nothing was measured."

    def _fairness(self) -> str:
        shared = [row for row in self._rows if len(row) > 1]
        clients = set(map(equipment.clients_in_brief, self._results.values()))
        amounts = (
            {(m.example.working_set, m.example.requested.duration) for m in row.values()}
            for row in shared
        )
        sentences = {
            "No workload was measured on more than one of these systems.": not shared,
            "The clients differ, which may account for some of the differences.": len(clients) > 1,
            "Some workloads ran for different times, or on different amounts of data.": any(
                len(each) > 1 for each in amounts
            ),
            "Figures are medians over repeats. `iobench compare` tells whether a difference is "
            "more than noise.": bool(shared),
        }
        return " ".join(sentence for sentence, applies in sentences.items() if applies)

    def _systems(self) -> content.Table:
        return ["system", "target", "notes", "clients"], [
            [
                self._name(letter),
                "; ".join(map(equipment.target_in_brief, result.system.targets)),
                "; ".join(f"{key}: {text}" for key, text in equipment.notes(result)) or "-",
                equipment.clients_in_brief(result),
            ]
            for letter, result in self._results.items()
        ]

    def _bars(self) -> Iterator[Chart]:
        """Every shared workload where they are few, else each operation's extremes."""
        pairs = zip(self._titles(), self._rows, strict=True)
        shown = [(title, row) for title, row in pairs if len(row) > 1]
        if len(shown) > _MOST_PANELS:
            extremes: dict[str, _Row] = {}
            for op in sorted({_example(row).op for _, row in shown}):
                own = [pair for pair in shown if _example(pair[1]).op == op]
                top = fastest(measured for _, row in own for measured in row.values())
                best = next(pair for pair in own if top in pair[1].values())
                extremes |= dict([best, min(own, key=lambda p: _example(p[1]).request_size)])
            shown = list(extremes.items())[:_MOST_PANELS]
        panels = []
        for title, row in shown:
            small = _example(row).request_size < units.MIB
            bars = [
                Bar(
                    self._short_name(letter),
                    ascii_uppercase.index(letter),
                    m.requests_per_second if small else m.bytes_per_second / units.GIB,
                    m.doubt,
                )
                for letter, m in row.items()
            ]
            panels.append(Bars(title, "requests/s" if small else "GiB/s", bars))
        if panels:
            yield Chart("systems", "Systems side by side", RESULTS, panels)

    def charts(self) -> list[Chart]:
        systems = {self._short_name(key): result.runs for key, result in self._results.items()}
        return [*self._bars(), *sweeps.charts(systems), *choose.scaling(systems)]

    def _each(self, text: Callable[[Result], str]) -> list[str]:
        return [
            part
            for letter, result in self._results.items()
            if (body := text(result))
            for part in (f"### {escape(self._name(letter))}", body)
        ]

    def _conclusions(self, heading: str) -> list[str]:
        return self._each(
            lambda result: bullets(
                escape(f"{section.title}: {section.conclusion}")
                for section in chapters.of(result)[heading]
            )
        )

    def report(self, charts: Mapping[str, Chart] | None = None) -> str:
        charts = charts or {}
        speeds = self._table(lambda m: units.number(m.bytes_per_second / units.GIB), ratios=True)
        rates = self._table(lambda m: units.number(m.requests_per_second))
        return document(
            "Storage systems side by side",
            {
                "Findings": [self._fairness(), *self._findings()],
                "Systems": [table(self._systems())],
                "Results": [
                    *markdown.images(charts, RESULTS),
                    speeds and f"### Throughput in GiB/s\n\n{speeds}",
                    speeds and f"### p99 latency\n\n{self._table(_p99)}",
                    folded("Requests per second", rates),
                    folded("CPU-seconds per GiB", self._table(_cpu)),
                ],
                **{
                    heading: [*markdown.images(charts, heading), *self._conclusions(heading)]
                    for heading in chapters.of(self._results["A"])
                },
                "Errors": self._each(lambda r: markdown.listed(remarks.failures(r.runs))),
                "Warnings": self._each(lambda r: markdown.listed(remarks.warnings(r.runs))),
                "To reproduce": self._each(lambda result: code_block(result.command)),
            },
        )
