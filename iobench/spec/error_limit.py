"""The value of --max-errors."""

from dataclasses import dataclass

from iobench.spec import quantities

_MOST_ERRORS = 10**15


@dataclass(frozen=True)
class ErrorLimit:
    """How many requests of a run may fail, over all its nodes. At most one field is not 0."""

    count: int = 0
    share: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.count or self.share)

    def __str__(self) -> str:
        return f"{self.share * 100:g}%" if self.share else str(self.count)


def parse(value: object) -> ErrorLimit:
    try:
        if str(value).strip().endswith("%"):
            limit = ErrorLimit(share=quantities.share(value))
        else:
            limit = ErrorLimit(count=quantities.count(value))
    except ValueError:
        raise ValueError("is not a count such as 100, or a share such as 0.5%") from None
    if limit.share >= 1 or limit.count > _MOST_ERRORS:
        raise ValueError("is no limit: give a count such as 100, or a share below 100%")
    return limit
