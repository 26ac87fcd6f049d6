"""The GPUs that can be emulated."""

import re
from dataclasses import dataclass

from iobench.catalogue.tables import find_row, read_table

_ALIASES = {"3090": "RTX 3090", "4090": "RTX 4090", "Spark": "DGX Spark", "GB10": "DGX Spark"}
# Brand, form factor and memory are ignored. Any other word (Ti, Laptop, MIG) means another GPU.
_DESCRIPTION = re.compile(
    r"\b(nvidia|tesla|geforce|hgx|sxm\d?|pcie|nvl|dgxs|hbm\de?|\d{2,3} ?g(i?b)?)\b", re.IGNORECASE
)


@dataclass(frozen=True)
class GpuModel:
    name: str
    fp16_flops: float  # Dense, on tensor cores, accumulating in FP32 as training does.
    memory_bytes: int  # Memory sold as 80 GB is 80 GiB.
    memory_bytes_per_second: float
    unified: bool  # Memory is shared or coherent with the CPU's.
    source: str


def all_gpus() -> tuple[GpuModel, ...]:
    """Return the GPUs in the order of their generations."""
    return read_table("gpus.json", GpuModel)


def find_gpu(text: str) -> GpuModel:
    """Find a GPU by its name, or the driver's name for it. A model's variants share a row."""
    return find_row(_DESCRIPTION.sub("", text.replace("_", " ")), all_gpus(), _ALIASES)
