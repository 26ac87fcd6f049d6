"""Conclusions on cold starts and restores, from runs whose figures are made up."""

import random
from dataclasses import replace

import pytest
from support import results
from support.results import report_of

from iobench.analysis import comparison, inference, latency, session_search
from iobench.analysis.acceptance import verdicts_on
from iobench.analysis.headlines import headlines
from iobench.analysis.rounds import rounds_of
from iobench.reporting import spreadsheet
from iobench.reporting.charts.choose import charts_of
from iobench.reporting.sections import cold_starts
from iobench.results.inference import ColdStart, KvCache, SessionProbe
from iobench.results.model import Bottleneck
from iobench.spec import requirements

MS = 10**6


def restores(tokens, p50_ms, p99_ms=None, prefill_rate=10_240, **changes):
    counts = {p50_ms * MS: 150, (p99_ms or p50_ms + 1) * MS: 50}
    whole = latency.summarise(counts, min(counts), max(counts), 200 * p50_ms * MS)
    cache = KvCache(
        model="8b",
        bytes_per_token=2**17,
        context_tokens=tokens,
        chunk_tokens=256,
        sessions=1,
        stored_contexts=8,
        contexts=200,
        hits=200,
        misses=0,
        lookups=0,
        prefill_rate=prefill_rate,
        **dict.fromkeys(["restore_ns", "lookup_ns"], whole),
        **dict.fromkeys(["store_ns", "chunk_lookup_ns"], latency.summarise({}, 0, 0, 0)),
    )
    return results.run(
        "kvcache", asked={"context": tokens, "hit_rate": 1}, kvcache=cache, **changes
    )


def start(seconds, **changes):
    facts = ColdStart(
        model="8b", model_bytes=2**34, shards=4, tensor_parallel=1, just_written=False
    )
    return results.run("coldstart", seconds=seconds, gib=16 / seconds, coldstart=facts, **changes)


def test_each_length_has_its_verdict_and_the_break_even_lies_between_them():
    runs = [restores(1024, 200), restores(2048, 170, 250), restores(8192, 300)]  # of 100, 200, 800
    found = inference.restores(runs)
    assert [each.winner for each in found] == ["recompute", "restore, mostly", "restore"]
    assert inference.break_even_tokens(found) == [pytest.approx(1024 + 1024 * 100 / 130)]
    assert "They break even at about 1,800 tokens" in report_of(results.result(runs))
    (chart,) = (chart for chart in charts_of(runs) if chart.name == "kv-cache")
    assert [y / MS for _, y in chart.panels[0].lines[2].points] == [100, 200, 800]


def test_a_difference_that_noise_could_make_is_no_verdict():
    assert inference.restores([restores(1024, 105)])[0].winner == "neither"
    repeats = [restores(1024, ms, repeat=n) for n, ms in enumerate([90, 150, 160])]
    assert "the two are about equal at 1k tokens" in report_of(results.result(repeats))


def test_no_verdict_is_given_without_a_prefill_rate_or_on_a_cached_run():
    report = report_of(results.result([restores(1024, 200, prefill_rate=None)]))
    assert "beats any prefill that is slower than 5,120 tokens/s" in report
    assert "is quicker" not in report
    report = report_of(results.result([restores(1024, 2, warns=["cached"])]))
    assert "were cached, so they do not show" in report and "is quicker" not in report


def test_a_regression_in_restores_shows_though_the_requests_are_the_same():
    old, new = (
        results.result([restores(1024, ms + n, repeat=n) for n in (1, 2, 3)]) for ms in (100, 200)
    )
    (setting,) = comparison.compare([old], new).settings
    assert setting.changes["p99"].verdict == "regression"
    rounds = rounds_of(new, timed=True)
    assert rounds.seconds == [0.201, 0.202, 0.203] and rounds.extra_info["restore_p99_ms"] == 203
    assert ",202000000,0.0\n" in spreadsheet.to_csv([new])


def test_repeats_that_a_cache_sped_up_do_not_stand_for_a_cold_start():
    runs = [start(30), *(start(3 + n, repeat=n, warns=["reread"]) for n in (2, 3))]
    report = report_of(results.result(runs))
    assert "One node is ready in 30.0 s." in report and "so the first start counts" in report
    assert "30.0 s" in next(line for line in report.splitlines() if "| Cold start" in line)
    assert inference.starts([start(7), *runs[1:]])[0].ready_seconds == 6


def test_a_requirement_says_so_where_a_setting_had_no_cold_start():
    def detail(*runs):
        result = replace(results.result([start(30), *runs]), complete=True)
        return verdicts_on(result, [requirements.parse("coldstart:time<=60s")], [])[0].detail

    assert "warm" not in detail(start(3, repeat=2, warns=["reread"]))
    assert "may have been warm" in detail(start(40, asked={"nodes": 8}, warns=["reread"]))


def test_a_start_that_was_cut_short_was_never_ready():
    (section,) = cold_starts.sections([start(7, status="interrupted")])
    assert "ready" not in section.table.headers


def test_a_result_at_the_prompt_shows_the_time_of_whole_starts_and_contexts():
    assert "30.0 s" in repr(results.result([start(30)]))
    assert "200 ms" in repr(results.result([restores(1024, 200)]))


def test_the_first_page_names_only_what_can_have_slowed_a_restore():
    def limit(kind, misses):
        found = Bottleneck(kind=kind, reason="", next="")
        run = restores(1024, 200, bottleneck=found)
        evidence = replace(run.evidence, mean_in_flight=1)
        run = replace(run, kvcache=replace(run.kvcache, misses=misses), evidence=evidence)
        reads = results.run(bottleneck=replace(found, kind="storage"))
        return headlines([reads, run])[-1].limit

    assert limit("unknown", misses=0).startswith("probably the storage")
    assert limit("unknown", misses=50).startswith("unknown")
    assert limit("concurrency", misses=0) == "-"


def test_a_suites_older_requirements_pass_over_its_new_parts():
    suite = results.result([results.run(seconds=5), start(90), restores(1024, 200, seconds=99)])
    texts = "time<=60s", "coldstart:time<=60s", "restore-p99<=300ms", "restore-p50<=100ms"
    verdicts = verdicts_on(replace(suite, complete=True), list(map(requirements.parse, texts)), [])
    assert [verdict.met for verdict in verdicts] == [True, False, True, False]


@pytest.mark.parametrize("most", [1, 3, 17, 400])
@pytest.mark.parametrize("noise", [0, 0.03])
def test_the_most_sessions_are_found_through_noise_and_a_stall(most, noise):
    for seed in range(30):
        chance, runs = random.Random(seed), []
        stalled = chance.randrange(8) if noise else None

        def measure(sessions, *_, chance=chance, runs=runs, stalled=stalled):
            share = max(0.3, sessions / (most + 0.5)) * chance.gauss(1, noise)
            runs.append(share * (5 if len(runs) == stalled else 1))
            return SessionProbe(sessions=sessions, share_of_limit=runs[-1])

        found = session_search.search(measure, measure)
        assert found == pytest.approx(most, rel=0.12 if noise else 0.03) and len(runs) < 40
        assert noise or runs[-1] <= 1
