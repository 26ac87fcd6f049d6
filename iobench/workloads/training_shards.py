"""Decides whether existing objects are shards of many samples, and how large those samples are."""

from collections import Counter
from collections.abc import Sequence

from iobench import units
from iobench.errors import IobenchError
from iobench.targets.shard_formats import GIVE_SAMPLE_SIZE, PARQUET, TAR, CountedShard, Survey

_OTHERS_PER_SHARD, _OTHERS_PER_DATASET = 4, 16  # indexes, statistics, a README
_UNEVEN = 1.25


def _heaviest(surveys: Sequence[Survey]) -> str | None:
    """Return the format that holds most of the bytes, if one does."""
    size_bytes = sum((each.size_bytes for each in surveys), Counter())
    return next((name for name, own in size_bytes.items() if 2 * own > size_bytes.total()), None)


def _example(surveys: Sequence[Survey], shard_format: str) -> str:
    return next(each.examples[shard_format] for each in surveys if shard_format in each.examples)


def format_among(surveys: Sequence[Survey]) -> str | None:
    """Return the data's format. An archive beside the many files that it held does not count."""
    objects, name = sum((each.objects for each in surveys), Counter()), _heaviest(surveys)
    others = objects.total() - objects[name]
    return name if others <= _OTHERS_PER_SHARD * objects[name] + _OTHERS_PER_DATASET else None


def about_stray_shards(surveys: Sequence[Survey]) -> list[str]:
    """Return a line for the plan if what is taken for single samples may not be."""
    size_bytes = sum((each.size_bytes for each in surveys), Counter())
    if 2 * size_bytes.pop(None, 0) >= sum(each.size_bytes.total() for each in surveys):
        return []
    example = _example(surveys, size_bytes.most_common(1)[0][0] or "")
    return [
        f"Each object is taken as one sample, though most of the bytes are in what look like "
        f"shards, such as {example}. If they are, name a folder that holds one kind of them, or "
        "give --sample-size."
    ]


def other_than(surveys: Sequence[Survey], shard_format: str) -> str | None:
    """Return an object that does not have this format, if there is one."""
    examples = (item for each in surveys for item in each.examples.items())
    return next((example for name, example in examples if name != shard_format), None)


def require_countable(surveys: Sequence[Survey], shard_format: str) -> None:
    if shard_format not in (TAR, PARQUET):
        raise IobenchError(
            f"the data looks like {shard_format} shards, such as "
            f"{_example(surveys, shard_format)}, and iobench cannot count their samples",
            f"{GIVE_SAMPLE_SIZE}\n  If each holds one sample, give their mean size.",
        )


def sample_bytes_of(counted: Sequence[CountedShard]) -> float:
    if not (samples := sum(shard.samples for shard in counted)):
        raise IobenchError(
            f"iobench finds no samples in the {units.counted(len(counted), 'shard')} that it read",
            f"Check the data. Or g{GIVE_SAMPLE_SIZE[1:]}",
        )
    return sum(shard.size_bytes for shard in counted) / samples


def about_counting(counted: Sequence[CountedShard]) -> str:
    text = f"as found in {units.counted(len(counted), 'shard')}"
    means = [shard.size_bytes / shard.samples for shard in counted if shard.samples]
    if max(means) > _UNEVEN * min(means):
        low, high = units.size(round(min(means))), units.size(round(max(means)))
        text += f", whose means range from {low} to {high}, so --sample-size would be more exact"
    return text


def describe(shard_format: str | None, sample_bytes: float, source: str) -> str:
    kind = f"{shard_format} shards" if shard_format else "shards"
    return (
        f"The objects are {kind}, with samples of {units.size(round(sample_bytes))} on average "
        f"({source}). They are taken in a shuffled order, and each is read from start to end, "
        "with up to one open for each request in flight."
    )
