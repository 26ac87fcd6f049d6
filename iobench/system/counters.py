"""The kernel's own counts, read before and after a run as evidence for it."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from iobench import units
from iobench.system import block_counters
from iobench.system.cgroups import throttling
from iobench.system.filesystems import Filesystem
from iobench.system.machine import read_or_empty


@dataclass(frozen=True)
class Counters:
    """A count is missing from `values` where this kernel or storage does not keep it."""

    values: dict[str, float]

    def since(self, earlier: "Counters") -> dict[str, float]:
        shared = self.values.keys() & earlier.values.keys()
        return {name: self.values[name] - earlier.values[name] for name in shared}


def _process_io() -> dict[str, float]:
    found = re.findall(
        r"^((?:read|write)_bytes): (\d+)", read_or_empty("/proc/self/io"), re.MULTILINE
    )
    return {name: int(count) for name, count in found}


def _machine_cpu() -> dict[str, float]:
    ticks = read_or_empty("/proc/stat").partition("\n")[0].split()[1:9]
    if len(ticks) < 8:
        return {}
    # Waiting on a ring shows as iowait, which is idle time.
    user, nice, system, _idle, _iowait, irq, softirq, steal = (
        int(count) / os.sysconf("SC_CLK_TCK") for count in ticks
    )
    return {"busy": user + nice + system + irq + softirq, "softirq": softirq, "steal": steal}


def read_counters(filesystems: Iterable[Filesystem]) -> Counters:
    devices = block_counters.read(filesystems)
    return Counters(_machine_cpu() | devices | _process_io() | throttling())


def huge_page_bytes(addresses: Sequence[int]) -> int:
    """Return the bytes in huge pages, over the mappings that hold these addresses."""
    text = "\n" + read_or_empty("/proc/self/smaps")
    ranges = re.findall(r"\n([0-9a-f]+)-([0-9a-f]+) ", text)
    kibibytes = re.findall(r"\nAnonHugePages:\s+(\d+)", text)
    return units.KIB * sum(
        int(huge)
        for (start, end), huge in zip(ranges, kibibytes, strict=False)
        if huge != "0" and any(int(start, 16) <= at < int(end, 16) for at in addresses)
    )
