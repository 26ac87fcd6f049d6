"""The orders in which requests are made."""

import re

SEQUENTIAL, RANDOM, ZIPF = "sequential", "random", "zipf"
_DEFAULT_EXPONENT, _LEAST_EXPONENT, _GREATEST_EXPONENT = 1.2, 0.01, 5


def zipf(text: str) -> str:
    """Return a Zipf order with its exponent spelled out, as in "zipf:1.2"."""
    match = re.fullmatch(rf"{ZIPF}(?:\s*:\s*(\d{{1,3}}(?:\.\d{{0,4}})?|\.\d{{1,4}}))?", text)
    exponent = float(match[1] or _DEFAULT_EXPONENT) if match else 0
    if not _LEAST_EXPONENT <= exponent <= _GREATEST_EXPONENT:
        raise ValueError(
            f"has no exponent from {_LEAST_EXPONENT} to {_GREATEST_EXPONENT}: "
            f"write {ZIPF}, or as in {ZIPF}:0.99"
        )
    return f"{ZIPF}:{exponent:g}"


def zipf_exponent(order: str) -> float:
    """Return the exponent of a Zipf order, or 0 for any other."""
    return float(order.partition(":")[2] or 0)
