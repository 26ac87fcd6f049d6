"""Sizes, times and counts, written for people."""

import math

KIB, MIB, GIB, TIB = 2**10, 2**20, 2**30, 2**40
SECTOR_BYTES, PAGE_BYTES = 512, 4096
SMALLEST_S3_PART_BYTES = 5 * MIB
_BINARY_UNITS = [("PiB", 2**50), ("TiB", TIB), ("GiB", GIB), ("MiB", MIB), ("KiB", KIB), ("B", 1)]
_TIME_UNITS = [("s", 1e9), ("ms", 1e6), ("us", 1e3), ("ns", 1.0)]


def number(value: float) -> str:
    """Format with three significant digits, or with all the digits before the point."""
    if not value:
        return "0"
    decimals = max(0, 2 - math.floor(math.log10(abs(float(f"{value:.3g}")))))
    return f"{value:,.{decimals}f}"


def size(size_bytes: float) -> str:
    unit, scale = next((pair for pair in _BINARY_UNITS if size_bytes >= pair[1]), ("B", 1))
    amount = size_bytes / scale
    return f"{int(amount):,} {unit}" if amount == int(amount) else f"{number(amount)} {unit}"


def exact_size(size_bytes: int) -> str:
    """Format a size as an option takes it, without rounding."""
    unit, scale = next(pair for pair in _BINARY_UNITS if size_bytes % pair[1] == 0)
    return f"{size_bytes // scale}{unit}" if size_bytes else "0B"


def time_unit(ns: float) -> tuple[str, float]:
    """Return the unit that suits this time, and its length in nanoseconds."""
    return next((pair for pair in _TIME_UNITS if ns >= pair[1] * 0.9995), ("ns", 1.0))


def duration(ns: float) -> str:
    unit, scale = time_unit(ns)
    return f"{number(ns / scale)} {unit}"


def seconds(value: float) -> str:
    return duration(value * 1e9) if value else "0 s"


def long_time(value: float) -> str:
    """Format a number of seconds in seconds, minutes or hours."""
    unit, scale = ("h", 3600) if value >= 7200 else ("min", 60) if value >= 120 else ("s", 1)
    return f"{value / scale:.3g} {unit}"


def throughput(bytes_per_second: float) -> str:
    return f"{number(bytes_per_second / GIB)} GiB/s"


def money(amount: float, currency: str) -> str:
    text = f"{amount:,.0f}" if abs(amount) >= 100 else f"{amount:,.2f}"
    if 0 < amount < 0.1:  # which cents would round away
        text = f"{amount:.{1 - math.floor(math.log10(amount))}f}"
    if not currency:
        return f"{text} (currency not given)"
    return f"{text} {currency}" if currency.isalpha() else currency + text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def per(amount: float, divisor: float) -> float:
    """Return the quotient, or 0 where there is nothing to divide by."""
    return amount / divisor if divisor else 0.0
