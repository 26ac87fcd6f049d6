"""Reads `--ignore`, which names the settings in which runs may differ and still match."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import fields

from iobench.analysis.differences import NEVER_MATCHED
from iobench.errors import IobenchError, printable
from iobench.results.model import Requested

# Where an option is stored under other keys than its own name, or under more.
_KEYS_OF_OPTION = {
    "size": ("size", "size_mix"),
    "duration": ("duration", "auto_duration"),
    "no_fsync": ("fsync",),
    "hosts": ("nodes",),
    **dict.fromkeys((*NEVER_MATCHED, "header", "checksums"), ()),
}


def ignored_keys(given: str | Iterable[str]) -> frozenset[str]:
    """Return the keys of `requested` for names such as "request-size" or "--concurrency"."""
    known = {field.name: (field.name,) for field in fields(Requested)} | _KEYS_OF_OPTION
    keys: set[str] = set()
    for text in [given] if isinstance(given, str) else given:
        for typed in re.split("[,;]", str(text)):
            if not (name := re.sub(r"[-\s]+", "_", typed.strip().lstrip("-").lower())):
                continue
            if name not in known:
                names = sorted(each.replace("_", "-") for each in known if known[each])
                close = difflib.get_close_matches(name, names, n=1, cutoff=0.75)
                raise IobenchError(
                    f"--ignore '{printable(typed.strip())[:200]}' is not a setting that runs are "
                    "matched by",
                    f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(names)}.",
                )
            keys.update(known[name])
    return frozenset(keys)
