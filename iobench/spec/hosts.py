"""Reads lists of machines, with ranges such as s{1...32} and c[01-08,12]."""

import os
import re
from collections.abc import Iterable, Iterator

MAX_NODES = 1024
_SPAN = r"\d{1,18}(?:-\d{1,18})?"
_RANGE = re.compile(rf"\{{(\d{{1,6}})\.\.\.?(\d{{1,6}})\}}|\[({_SPAN}(?:,{_SPAN})*)\]")
_SEPARATOR = re.compile(r"[,\s]+(?![^\[]*\])")
# Launchers give other characters a meaning, and hand the name to ssh.
_HOST = re.compile(r"\w[\w.-]{0,252}", re.ASCII)


def _expand(pattern: str) -> Iterator[str]:
    if not (match := _RANGE.search(pattern)):
        yield pattern
        return
    before, after = pattern[: match.start()], pattern[match.end() :]
    for span in (match[3] or f"{match[1]}-{match[2]}").split(","):
        first, last = span.split("-")[0], span.split("-")[-1]
        if int(first) > int(last):
            raise ValueError("has a range that runs backwards")
        width = len(first) if first.startswith("0") else 0
        for number in range(int(first), int(last) + 1):
            yield from _expand(f"{before}{number:0{width}}{after}")


def expand_list(texts: Iterable[str], limit: int, noun: str) -> list[str]:
    found = []
    for pattern in (pattern for text in texts for pattern in _SEPARATOR.split(text) if pattern):
        for name in _expand(pattern):
            found.append(name)
            if len(found) > limit:
                raise ValueError(f"names more than the limit of {limit:,} {noun}")
    if not found:
        raise ValueError("is empty")
    return found


def _allocation() -> list[str]:
    if not (nodes := os.environ.get("SLURM_JOB_NODELIST")):
        raise ValueError(
            "needs a Slurm allocation, and SLURM_JOB_NODELIST is not set: run iobench under sbatch "
            "or salloc, or name the hosts"
        )
    try:
        if all(map(_HOST.fullmatch, names := expand_list([nodes], MAX_NODES, "hosts"))):
            return names
        problem = "is not a list of hosts"
    except ValueError as error:
        problem = str(error)
    raise ValueError(f"stands for SLURM_JOB_NODELIST, which {problem}: name the hosts yourself")


def hosts(texts: Iterable[str]) -> tuple[str, ...]:
    names = expand_list(texts, MAX_NODES, "hosts")
    if names == ["slurm"]:
        return tuple(_allocation())
    if not all(map(_HOST.fullmatch, names)):
        raise ValueError(
            "is not a list of client hosts: write names or IPv4 addresses with no user, port or "
            "slots, as in c1,c2 or 'c[01-32]'. S3 servers go in --endpoint"
        )
    return tuple(names)
