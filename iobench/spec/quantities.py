"""Reads sizes, times, rates and the like as people type them. A ValueError says what is wrong."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from fractions import Fraction

from iobench import units

_NUMBER = r"(?:\d[\d_]{0,29}(?:\.\d{0,30})?|\.\d{1,30})(?:e[+-]?\d{1,2})?"
_AMOUNT = re.compile(rf"({_NUMBER})\s*([a-zµμ]*)", re.IGNORECASE)
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[,\s]\d{3})+")
_SIZE_UNITS = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgtp", start=1)
    for suffix, base in [("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000)]
}
_COUNT_UNITS = {"": 1, "k": 1000, "m": 1_000_000}
_TOKENS, _TOKEN_UNITS = "tok(en)?s?", {"": 1, "k": 2**10, "m": 2**20}
_SECONDS = {
    name: scale
    for names, scale in [
        ("ns", 1e-9),
        ("us µs μs", 1e-6),
        ("ms", 1e-3),
        ("s sec secs second seconds", 1.0),
        ("m min mins minute minutes", 60.0),
        ("h hr hour hours", 3600.0),
        ("d day days", 86400.0),
    ]
    for name in names.split()
}


@dataclass(frozen=True)
class Rate:
    per_second: float
    of_bytes: bool

    def requests(self, seconds: float, request_bytes: float) -> float:
        return self.per_second * seconds / (request_bytes if self.of_bytes else 1)

    def __str__(self) -> str:
        if self.of_bytes:
            return f"{units.size(self.per_second)}/s"
        return f"{self.per_second:,.10g} requests/s"


@dataclass(frozen=True)
class Price:
    amount: float
    currency: str  # as it was typed, if at all


def _ungrouped(value: object) -> str:
    """Return the text without its thousands separators. Refuse a point that may be one."""
    text = str(value).strip()
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
        raise ValueError(
            f"is ambiguous: write {text.replace('.', '')} if the point marks thousands"
        )
    return re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else text


def _amount(text: str, expected: str) -> tuple[Fraction, str]:
    if not (match := _AMOUNT.fullmatch(text)):
        raise ValueError(f"is not {expected}")
    return Fraction(match[1].replace("_", "")), match[2]


def _refuse_bits(unit: str) -> None:
    if re.fullmatch(r"[KMGTP]i?b", unit) or re.search("bit|bps", unit, re.IGNORECASE):
        raise ValueError("may mean bits, and iobench counts bytes: 8 Gbit are 1GB")


def size(value: object) -> int:
    amount, unit = _amount(_ungrouped(value), "a size such as 4096, 64MiB or 1.5GB")
    _refuse_bits(unit)
    if not (scale := _SIZE_UNITS.get(unit.lower())):
        raise ValueError("has an unknown unit: sizes take KiB, MiB, GiB, TiB, or KB, MB, GB, TB")
    if scale == 1 and amount.denominator != 1:
        raise ValueError("is not a whole number of bytes")
    return round(amount * scale)


def _whole_number(value: object, scales: Mapping[str, int], expected: str) -> int:
    amount, unit = _amount(_ungrouped(value), expected)
    if not (scale := scales.get(unit.lower())) or (amount * scale).denominator != 1:
        raise ValueError(f"is not {expected}")
    return int(amount * scale)


def count(value: object) -> int:
    return _whole_number(value, _COUNT_UNITS, "a whole number such as 32, 10000 or 10k")


def tokens(value: object) -> int:
    text = re.sub(rf"(?i)\s*{_TOKENS}$", "", str(value).strip())
    return _whole_number(text, _TOKEN_UNITS, "a number of tokens such as 4096 or 32k")


def tokens_per_second(value: object) -> float:
    expected = "a rate such as 12000 or 12k/s"
    text = re.sub(rf"(?i)\s*(({_TOKENS}|t)?\s*/\s*s(ec)?|{_TOKENS}|tps)$", "", str(value).strip())
    amount, unit = _amount(text if isinstance(value, float) else _ungrouped(text), expected)
    if unit.lower() not in _COUNT_UNITS:
        raise ValueError(f"is not {expected}")
    return float(amount * _COUNT_UNITS[unit.lower()])


def seconds(value: object) -> float:
    text = str(value.total_seconds() if isinstance(value, timedelta) else value).strip()
    terms = _AMOUNT.findall(text)
    if len(terms) == 1 and not terms[0][1]:
        terms = [(terms[0][0], "s")]
    unknown = any(unit.lower() not in _SECONDS for _, unit in terms)
    if not terms or unknown or _AMOUNT.sub("", text).strip():
        raise ValueError("is not a time such as 500ms, 30s, 2m or 1m30s")
    return sum(float(amount.replace("_", "")) * _SECONDS[unit.lower()] for amount, unit in terms)


def rate(value: object) -> Rate:
    text, per_second = re.subn(
        r"(?i)\s*((req(uests)?)?\s*/\s*s(ec)?|iops)$", "", str(value).strip()
    )
    amount, unit = _amount(_ungrouped(text), "a rate such as 2GiB/s, or 50k/s for requests")
    _refuse_bits(unit)
    if unit.lower().endswith("b"):
        return Rate(float(amount * size(f"1{unit}")), of_bytes=True)
    if per_second and unit.lower() in ("", "k"):
        return Rate(float(amount * _COUNT_UNITS[unit.lower()]), of_bytes=False)
    raise ValueError("could be bytes or requests: write 2GiB/s for bytes, 50k/s for requests")


def share(value: object) -> float:
    """Return a fraction, such as 0.7 for 70%, 70 or 0.7."""
    text, marked = re.subn(r"\s*%$", "", str(value).strip())
    amount, unit = _amount(text, "a share such as 70%")
    if unit:
        raise ValueError("is not a share such as 70%")
    if amount == 1 and not marked:
        raise ValueError("is ambiguous: write 1% or 100%")
    return float(amount / 100 if marked or amount > 1 else amount)


def ratio(value: object) -> float:
    """Return N, given as 2.5, 2.5:1 or 2.5x."""
    expected = "a ratio such as 2 or 2.5:1"
    amount, unit = _amount(re.sub(r"\s*:\s*1$", "", str(value).strip()), expected)
    if unit.lower() not in ("", "x"):
        raise ValueError(f"is not {expected}")
    return float(amount)


def price(value: object, per: str) -> Price:
    """Parse a price. `per` is a pattern for its unit, which the user may leave out."""
    text = re.sub(rf"(?i)\s*(/|per )\s*({per})$", "", str(value).strip())
    currency = r"[$€£¥₹₩]|[A-Za-z]{3}"
    if "," in text:
        raise ValueError("is ambiguous: write a price with a point and no commas, as in 2.50")
    match = re.fullmatch(rf"({currency})?\s*({_NUMBER})\s*({currency})?", text)
    if not match or (match[1] and match[3]):
        raise ValueError("is not a price such as 2.50, $2.50 or 2.50 EUR")
    return Price(float(match[2].replace("_", "")), (match[1] or match[3] or "").upper())


def items(value: object) -> list[str]:
    """Return the items of a comma list, or of a Python sequence."""
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        found = [item for part in value for item in items(part)]
    else:
        found = [item.strip() for item in str(value).split(",") if item.strip()]
        if len(found) > 1 and any(re.match(r"0\d", item) for item in found):
            raise ValueError("is a list with a leading zero: leave out commas within a number")
    if not found:
        raise ValueError("is empty")
    return found


def size_items(value: object) -> list[str]:
    """Return the items of a list of quantities, refusing a comma that may be a decimal one."""
    if not isinstance(value, str):
        parts = value if isinstance(value, Iterable) else []
        return [item for part in parts for item in size_items(part)] or items(value)
    found = items(value)
    if len({item[-1].isdigit() for item in found}) > 1:
        raise ValueError(
            "mixes bare numbers with units: write 1.5GiB for a fraction, 512B,4KiB for a list"
        )
    return found
