"""What failed requests do to a run's status, its requirements and its comparison."""

import pytest
from support import results

from iobench.analysis import acceptance, comparison, latency
from iobench.analysis.error_limits import SoFar, is_past, must_stop
from iobench.spec import error_limit, requirements


def with_errors(errors, requests=10_000):
    return results.run(errors=errors, requests=requests, max_errors="50%")


def test_a_share_holds_exactly_at_its_limit():
    for percent in range(1, 100):
        limit = error_limit.parse(f"{percent}%")
        assert not is_past(limit, percent, 100 - percent)
        assert is_past(limit, percent + 1, 99 - percent)


@pytest.mark.parametrize(
    ("limit", "so_far", "stops"),
    [
        ("5", SoFar(5, 0, None, 99), False),
        ("5", SoFar(6, 10**6, None, 0), True),
        ("1%", SoFar(50, 0, 10_000, 1), False),
        ("1%", SoFar(200, 5000, 10_000, 0), True),
        ("1%", SoFar(50, 0, None, 1), False),
        ("1%", SoFar(50, 0, None, 31), True),
        ("1%", SoFar(2, 0, None, 31), False),
        ("1%", SoFar(50, 10_000, None, 99), False),
    ],
)
def test_a_run_is_stopped_only_when_it_is_lost_or_the_storage_is_dead(limit, so_far, stops):
    assert must_stop(error_limit.parse(limit), so_far, 30) == stops


@pytest.mark.parametrize(
    ("requirement", "run", "met"),
    [
        ("errors<=0", with_errors(0), True),
        ("errors<=0", with_errors(1), False),
        ("errors<=1%", with_errors(100), True),
        ("errors<=1%", with_errors(200), False),
        ("errors<=5", with_errors(5, requests=0), True),
        ("p99<=1h", with_errors(100), True),
        ("p99<=1h", with_errors(200), False),
        ("time<=1h", with_errors(1), False),
        ("max<=1h", with_errors(1), False),
        ("throughput>=1MiB/s", with_errors(200), True),
        ("throughput>=1MiB/s", with_errors(5, requests=0), False),
    ],
)
def test_failed_requests_cannot_help_to_meet_a_requirement(requirement, run, met):
    [verdict] = acceptance.judge([with_errors(0), run], [requirements.parse(requirement)], [])
    assert verdict.met == met


@pytest.mark.parametrize(
    ("old", "new", "fails"), [(0, 0, False), (0, 5, True), (20, 30, False), (20, 200, True)]
)
def test_clearly_more_errors_fail_a_comparison(old, new, fails):
    before, after = (results.result([with_errors(errors)] * 3) for errors in (old, new))
    assert (comparison.compare([before], after).outcome == "fail") == fails


@pytest.mark.parametrize(("errors", "met"), [(0, True), (5, False)])
def test_failed_requests_push_a_percentile_up(errors, met):
    latencies = latency.summarise({10**6: 992, 10**9: 8}, 10**6, 10**9, 0)
    run = results.run(errors=errors, requests=1000, latency_ns=latencies)
    assert acceptance.judge([run], [requirements.parse("p99<=2ms")], [])[0].met == met
