"""A Result at Python's prompt: as a small table, and as a data frame."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from iobench import units
from iobench.analysis import completion, labels
from iobench.analysis.figures import warning_counts
from iobench.analysis.measurements import Measurement, measurements
from iobench.errors import IobenchError, printable
from iobench.reporting import notebook, plain_text, spreadsheet
from iobench.reporting.document import Bullets, Paragraph, Section, Table
from iobench.reporting.phrases import bandwidth, latency, number, with_doubt
from iobench.reporting.sections import cold_starts, kv_caches
from iobench.results.model import Result

if TYPE_CHECKING:
    import pandas

_MOST_ROWS, _MOST_TITLE_LETTERS, _WIDTH = 10, 200, 100
_MOST_VERDICTS = 3


def _speed(measured: Measurement) -> str:
    if measured.example.is_metadata:
        return f"{number(measured.speed)} objects/s"
    return bandwidth(measured.bytes_per_second)


def _table(shown: list[Measurement]) -> Table:
    examples = [measured.example for measured in shown]
    implied = ["size"]  # it has a column in any case, and the others often just follow from it
    implied += ["request"] * all(
        run.request_size == run.size or run.is_metadata for run in examples
    )
    implied += ["threads"] * (not any(run.requested.threads for run in examples))
    varying = labels.varying_settings(examples, without=implied)
    return Table.of(
        shown,
        {
            "run": lambda m: with_doubt(m.example.title, m.doubt),
            "size": lambda m: labels.size_name(m.example),
            **{name: lambda m, cell=cell: cell(m.example) or "-" for name, cell in varying.items()},
            "runs": lambda m: str(len(m.runs)),
            "throughput": _speed,
            labels.rate_unit(*examples): lambda m: number(m.requests_per_second),
            "p50": lambda m: latency(m.latency_ns("p50")),
            "p99": lambda m: latency(m.latency_ns("p99")),
        },
    )


def _of_inference(result: Result) -> list[Table]:
    """Return the times of whole starts and contexts, which those of requests do not show."""
    found = [*cold_starts.sections(result.runs), *kv_caches.sections(result.runs)]
    return [replace(each.table, rows=each.table.rows[:_MOST_ROWS]) for each in found]


def _remarks(result: Result, hidden: int) -> Iterator[str]:
    if hidden > 0:
        yield f"{units.counted(hidden, 'more setting')}: see to_dataframe(), or iobench.report()."
    if not result.runs:
        yield "Nothing was measured. `plan` has what would be."
    elif not result.complete:
        yield f"{completion.INCOMPLETE}."
    for verdict in sorted(result.requirements, key=lambda each: each.met)[:_MOST_VERDICTS]:
        yield f"{'Met' if verdict.met else 'Not met'}: {verdict.requirement} ({verdict.detail})."
    if codes := warning_counts([run for run in result.runs if run.asked_for]):
        yield f"Warnings: {', '.join(codes)}."


def _document(result: Result) -> Section:
    measured = measurements(result.runs)
    is_inference = all(m.example.coldstart or m.example.kvcache for m in measured)
    title = f"Result of {result.command}"
    title = title[:_MOST_TITLE_LETTERS] + "..." * (len(title) > _MOST_TITLE_LETTERS)
    return Section(
        result.label or "Result",
        Paragraph(title),
        _table(measured[:_MOST_ROWS]),
        *(_of_inference(result) if is_inference else ()),
        Bullets(list(_remarks(result, len(measured) - _MOST_ROWS))),
    )


def as_text(result: Result) -> str:
    return plain_text.render(_document(result), _WIDTH, escape=printable)


def as_html(result: Result) -> str:
    return notebook.render(_document(result))


def to_dataframe(result: Result) -> "pandas.DataFrame":
    try:
        import pandas
    except ImportError:
        raise IobenchError(
            "to_dataframe needs pandas, which is not installed",
            "Run: pip install 'iobench[pandas]'",
        ) from None
    headers, rows = spreadsheet.table([result], with_each_note=True)
    frame = pandas.DataFrame(rows, columns=headers).drop(columns="result")
    for name in ("started", "date"):
        frame[name] = pandas.to_datetime(frame[name], utc=True, format="ISO8601", errors="coerce")
    # A column that no run fills would have no type, and would spoil that of a frame joined to it.
    empty = [name for name in frame if frame[name].dtype == object and frame[name].isna().all()]
    return frame.astype(dict.fromkeys(empty, float))
