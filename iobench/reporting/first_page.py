"""The first page of a report, from which a buyer can decide in a minute."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from iobench import units
from iobench.analysis import headlines, labels, superpod
from iobench.analysis.caveats import Effect
from iobench.analysis.headlines import Headline
from iobench.analysis.measurements import grouped
from iobench.analysis.training import percent
from iobench.catalogue.superpod import SOURCE
from iobench.reporting import findings, systems
from iobench.reporting.document import Block, Bullets, Paragraph, Section, Styled, Table, Text
from iobench.reporting.phrases import bandwidth, listed, number, ranges, with_doubt
from iobench.results.model import Result, Run

_EFFECTS: dict[Effect, str] = {
    "overstates": "May overstate the storage",
    "uncertain": "Uncertain",
    "understates": "May understate the storage",
}
_MOST_NAMED_FIGURES = 4


def _span(ascending: list[str]) -> str:
    return " to ".join(dict.fromkeys(ascending[:1] + ascending[-1:]))


def _tested(result: Result) -> Table:
    when = _span(sorted(run.started[:10] for run in result.runs))
    runs = units.counted(sum(run.asked_for for run in result.runs), "run")
    lengths = sorted(filter(None, (run.planned_seconds for run in result.runs if run.asked_for)))
    if lengths:
        runs += f" (timed ones for {_span(list(map(units.long_time, lengths)))})"
    rows = [
        ["Storage", systems.targets_in_brief(result)],
        ["Notes", systems.notes_in_brief(result)],
        ["Clients", systems.clients_in_brief(result)],
        ["Test", listed(runs, when, f"iobench {result.iobench}")],
    ]
    return Table(["item", "value"], [row for row in rows if row[1]])


def _amount(headline: Headline, value: float) -> str:
    match headline.unit:
        case "bytes/s":
            return bandwidth(value, like=headline.spread.median)
        case "seconds":
            return units.seconds(value)
        case "utilization":
            return percent(value)
        case "requests/s":
            return f"{units.number(value)} {labels.rate_unit(headline.measured.example)}"
    return f"{units.number(value)} {headline.unit}"


def _name(headline: Headline) -> str:
    return headline.name


def _result(headline: Headline) -> str:
    median = headline.spread.median
    text = headline.wording.format(_amount(headline, median))
    if headline.unit == "bytes/s":
        text += f" ({bandwidth(median, decimal=True)})"
    doubt = headline.measured.doubt
    return f"{text}; in doubt: {doubt}" if doubt and "{}" in headline.wording else text


def _spread(headline: Headline) -> str:
    runs, spread = headline.measured.runs, headline.spread
    count = units.counted(len(runs), "run")
    if not runs[1:] or "{}" not in headline.wording:
        margin = headline.margin
        return count if margin is None else f"+/-{100 * margin:.0f}% within {count}"
    low, high = _amount(headline, spread.low), _amount(headline, spread.high)
    if low == high:
        return f"the same in {count}"
    amount, _, unit = low.partition(" ")
    low = amount if unit == high.partition(" ")[2] else low
    return f"{'p50 ' * headline.wording.startswith('p50')}{low} to {high} in {count}"


def _load(run: Run) -> str:
    load = labels.conditions(run, brief=True)
    # The order in which whole objects are named hardly matters to a bucket.
    has_order = labels.is_on_files(run) and not (run.hot_set or run.is_metadata)
    return listed(load, has_order and run.order)


def _table(shown: Sequence[Headline], **more: Callable[[Headline], str]) -> Table:
    columns = {"figure": _name, "result": _result, "spread": _spread, **more}
    table = Table.of(shown, {header.replace("_", " "): cell for header, cell in columns.items()})
    return replace(table, all_words=True)


def _about_headlines(shown: Sequence[Headline]) -> Iterator[str]:
    if any(each.measured.runs[1:] for each in shown):
        yield "Results are medians, and spreads run from the lowest repeat to the highest."
    if any(each.margin is not None and not each.measured.runs[1:] for each in shown):
        yield "A margin is at 95%, and does not cover how one run differs from the next."
    if any(each.measured.example.nodes > 1 for each in shown):
        yield "Rates are totals over the client nodes."


def _figures_named(affected: Sequence[Headline], shown: Sequence[Headline]) -> str:
    if len(affected) == len(shown):
        return " (all figures)" if shown[1:] else ""
    if len(affected) > _MOST_NAMED_FIGURES and (len(shown) - len(affected)) < len(affected):
        return f" (all but {_names([each for each in shown if each not in affected])})"
    return f" ({_names(affected)})"


def _names(shown: Sequence[Headline]) -> str:
    names = (
        each.name if each.name[1].isupper() else each.name[0].lower() + each.name[1:]
        for each in shown
    )
    return ", ".join(dict.fromkeys(names))


def _caveats(result: Result, shown: Sequence[Headline]) -> Iterator[Text]:
    clauses = [
        (caveat.effect, caveat.text + _figures_named(affected, shown))
        for caveat, affected in headlines.caveats(shown).items()
    ]
    if shown and systems.server_is_on_the_client(result):
        clauses.append(("uncertain", "the server shared the client's machine, with no network"))
    by_effect = grouped(clauses, lambda clause: clause[0])
    for effect, title in _EFFECTS.items():
        if own := by_effect.get(effect):
            yield [Styled(f"{title}:"), f" {'; '.join(text for _, text in own)}."]


def _evidence(found: superpod.Bandwidth | None) -> str:
    return number(found.gb_per_second.median if found else None)


def _tier(standing: superpod.Standing) -> str:
    if short := " and ".join(standing.below_lowest):
        machines = f" from {standing.machines:,} machines" * (standing.scope.nodes > 1)
        return f"none{machines}: {short} fall short of {standing.scope.tiers[0].name}"
    if not standing.tier:
        return f"not judged: {standing.withheld}"
    return with_doubt(
        standing.tier.name, None if standing.holds_in_every_repeat else "not in every repeat"
    )


def _about_tiers(standings: Sequence[superpod.Standing]) -> Iterator[str]:
    yield (
        f"Figures are read / write in GB/s, against NVIDIA's guidance for the shared storage of "
        f"DGX H100 nodes ({SOURCE}). This is no certification."
    )
    node, total, *_ = standings
    if means := [each for each in (node.read, node.write) if each and each.is_mean]:
        machines = max(each.measured.example.machines for each in means)
        yield f"One node's figure is a mean over {machines:,} machines, and one alone may get more."
    if total.machines:
        yield f"The totals came from {total.machines:,} client machines."
    if any(each.below_lowest or each.tier in each.scope.tiers[:-1] for each in standings):
        yield "Where the storage was not the limit, it may reach a higher tier."


def _superpod(runs: Sequence[Run]) -> Iterator[Block]:
    if not (standings := superpod.standings(runs)):
        return
    if not any(each.read or each.write for each in standings):
        yield Paragraph(f"No tier is judged: {standings[0].withheld}. This is no certification.")
        return
    rows = [
        [
            each.scope.name,
            f"{_evidence(each.read)} / {_evidence(each.write)}",
            _tier(each),
            *(f"{t.read_gb_per_second:g} / {t.write_gb_per_second:g}" for t in each.scope.tiers),
        ]
        for each in standings
    ]
    tiers = [tier.name for tier in standings[0].scope.tiers]
    yield Table(["scope", "measured", "tier reached", *tiers], rows, all_words=True)
    yield Paragraph(" ".join(_about_tiers(standings)))


def in_brief(result: Result) -> list[Block]:
    """Return the headline figures and their caveats, for a terminal that also shows the runs."""
    shown = headlines.headlines(result.runs)
    table = _table(shown, runs=lambda each: ranges(each.measured.numbers))
    return [table, Bullets([*_caveats(result, shown)])]


def section(result: Result) -> Section:
    shown = headlines.headlines(result.runs)
    table = _table(
        shown,
        measured_with=lambda each: each.conditions or _load(each.measured.example),
        limited_by=lambda each: each.limit,
    )
    return Section(
        "Summary",
        *map(Paragraph, findings.shortfalls(result)),
        _tested(result),
        Section("Headline figures", table, Paragraph(" ".join(_about_headlines(shown)))),
        Section("Requirements", Bullets([*findings.verdicts(result, Styled("Not met"))])),
        Section("Caveats", Bullets([*_caveats(result, shown)])),
        Section("Against NVIDIA's DGX SuperPOD tiers", *_superpod(result.runs)),
    )
