"""The time to restore a context from a KV cache, against the time to compute it again."""

from collections.abc import Callable, Iterator, Sequence

from iobench import units
from iobench.analysis import inference, labels
from iobench.analysis.inference import Restores
from iobench.analysis.measurements import grouped, trusted
from iobench.reporting.phrases import were_in_doubt
from iobench.reporting.sections.model import AnalysisSection, measurements_table
from iobench.results.model import Run
from iobench.spec.names import AUTO

_WINNERS = {
    "restore": "restore",
    "restore, mostly": "restore, not at p99",
    "neither": "about equal",
    "recompute": "recompute",
}
_NOTABLE_LOOKUP_SHARE = 0.1  # of a restore


def _time(seconds: float | None) -> str:
    return units.seconds(seconds) if seconds else ""


def _count(value: float | None) -> str:
    return units.number(value) if value else ""


def _rate_beaten(each: Restores) -> str:
    return "" if each.doubt or each.recompute_seconds else _count(each.prefill_rate_beaten("p50"))


_FIGURES: dict[str, Callable[[Restores], str]] = {
    "context": lambda each: labels.tokens(each.cache.context_tokens),
    "sessions": lambda each: f"{each.cache.sessions:,}",
    "restore p50": lambda each: _time(each.seconds_to("restore", "p50")),
    "p99": lambda each: _time(each.seconds_to("restore", "p99")),
    "tokens/s": lambda each: _count(each.tokens_per_second),
    "store p50": lambda each: _time(each.seconds_to("store", "p50")),
    "recompute": lambda each: _time(each.recompute_seconds),
    "verdict": lambda each: _WINNERS[each.winner] if each.winner else "",
    "beats prefill of": _rate_beaten,
}


def _lengths(series: Sequence[Restores]) -> str:
    *others, last = (labels.tokens(each.cache.context_tokens) for each in series)
    return f"{', '.join(others)} and {last} tokens" if others else f"{last} tokens"


def _rates_beaten(series: Sequence[Restores]) -> str:
    rates = sorted(each.prefill_rate_beaten("p50") or 0 for each in series)
    span = " to ".join(dict.fromkeys(map(units.number, (rates[0], rates[-1]))))
    return f"{span} tokens/s" + (", by length" if series[1:] else "")


def _against_prefill(series: Sequence[Restores]) -> str:
    if not (rate := series[0].cache.prefill_rate):
        return (
            "At the median, restoring beats any prefill that is slower than "
            f"{_rates_beaten(series)}"
        )
    words = {
        "restore": "restoring is quicker at {}",
        "restore, mostly": "restoring is quicker at {}, but not at p99",
        "neither": "the two are about equal at {}",
        "recompute": "recomputing is quicker at {}",
    }
    by_winner = grouped(series, lambda each: each.winner or "")
    verdicts = "; ".join(words[winner].format(_lengths(won)) for winner, won in by_winner.items())
    text = f"Against a prefill of {units.number(rate)} tokens/s, {verdicts}"
    if lengths := inference.break_even_tokens(series):
        about = " and ".join(f"{float(f'{tokens:.2g}'):,.0f}" for tokens in lengths)
        return f"{text}. They break even at about {about} tokens"
    return f"{text}. They would break even at a prefill of {_rates_beaten(series)}"


def _about_search(each: Restores) -> str:
    run, cache = each.example, each.cache
    context = f"At {labels.tokens(cache.context_tokens)} tokens"
    if not each.kept_to_the_limit:
        return (
            f"{context}, restores missed the limit with {units.counted(cache.sessions, 'session')}"
        )
    text = f"{context}, {units.counted(cache.sessions, 'session')}"
    text += f" on each of {run.nodes:,} nodes" if run.nodes > 1 else ""
    missed = each.fewest_sessions_that_missed
    return f"{text} kept to the limit, and " + (
        f"{missed:,} did not" if missed else "no count that was tried missed it"
    )


def _sentences(series: Sequence[Restores], which: str) -> Iterator[str]:
    longest = series[-1]
    sessions = units.counted(longest.cache.sessions, "session")
    sessions += " on each node" * (longest.example.nodes > 1)
    if not longest.cache.hits:
        took = _time(longest.seconds_to("store", "p50"))
        yield f"With {sessions}{which}, storing {_lengths([longest])} takes {took} at the median"
        return
    p50, p99 = (_time(longest.seconds_to("restore", each)) for each in ("p50", "p99"))
    yield (
        f"With {sessions}{which}, restoring {_lengths([longest])} takes {p50} at the median and "
        f"{p99} at p99, and {_count(longest.tokens_per_second)} tokens/s are restored in all"
    )
    yield _against_prefill(series)
    if (count := longest.cache.sessions) > 1:
        shared = units.number(count * (longest.prefill_rate_beaten("p50") or 0))
        yield (
            f"That assumes idle GPUs for each session. If the {count:,} sessions share their GPUs, "
            f"restoring {_lengths([longest])} beats a prefill that is slower than {shared} tokens/s"
        )
    if longest.example.requested.sessions == AUTO:
        yield from map(_about_search, series)


def _conclusion(group: Sequence[Restores]) -> str:
    if not (every := inference.restores_by_context(trusted(group))):
        doubt = were_in_doubt(group[0].doubt)
        return f"These runs {doubt}, so they do not show what the storage can do."
    # The heaviest load is the one that a verdict must hold for.
    series = max(every, key=lambda s: (s[-1].cache.sessions * s[-1].example.nodes, s[-1].speed))
    others = [each[0].example for each in every]
    settings = labels.varying_settings(others, ["threads", "context", "sessions"])
    text = ". ".join(_sentences(series, labels.in_brackets(series[0].example, settings))) + "."
    if any(inference.may_be_warm(each.example) for each in series):
        text += " The storage's cache may have held the popular contexts."
    return text + (" The speed was limited by --rate." if series[0].example.rate else "")


def _footnote(group: Sequence[Restores]) -> str:
    text = (
        "Times are for whole contexts, and a restore includes its lookups. Sessions are per node, "
        "and tokens/s is the total that was restored."
    )
    if any(each.recompute_seconds for each in group):
        text += (
            " Recomputing is arithmetic, for GPUs that have nothing else to do and the same "
            "prefill rate at every length."
        )
    elif any(each.cache.hits for each in group):
        text += " For a verdict against your own GPUs, run kvcache with their --prefill-rate."
    longest = max(group, key=lambda each: each.cache.context_tokens)
    cache, restore = longest.cache, longest.seconds_to("restore", "p50") or 0
    in_turn = cache.chunks * (cache.chunk_lookup_ns.p50 or 0) / 1e9
    if cache.chunks > 1 and in_turn > _NOTABLE_LOOKUP_SHARE * restore:
        text += (
            f" Chunks were looked up together. One at a time, as LMCache does on S3, the lookups "
            f"for {_lengths([longest])} would take about {units.seconds(in_turn)}."
        )
    return text


def title_of(each: Restores) -> str:
    cache = each.cache
    name = f"The {cache.model} model" if cache.model else "A model"
    hit_rate = f"{100 * (each.example.requested.hit_rate or 0):.4g}%"
    return f"{name} with {units.size(cache.bytes_per_token)} per token, and {hit_rate} hits"


def sections(runs: Sequence[Run]) -> list[AnalysisSection]:
    return [
        AnalysisSection(
            title,
            measurements_table(group, _FIGURES, ["threads"]),
            _conclusion(group),
            _footnote(group),
        )
        for title, group in grouped(inference.restores(runs), title_of).items()
    ]
