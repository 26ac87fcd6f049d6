"""The GPUs that can be emulated."""

import re
from dataclasses import dataclass

from iobench.catalogue.tables import find_row, read_table

_ALIASES = {"3090": "RTX 3090", "4090": "RTX 4090", "Spark": "DGX Spark", "GB10": "DGX Spark"}
# Brand, form factor and memory. Any other word (Ti, Laptop, MIG) makes it a different GPU.
_DESCRIPTION = re.compile(
    r"\b(nvidia|tesla|geforce|hgx|sxm\d?|pcie|nvl|dgxs|hbm\de?|\d{2,3} ?g(i?b)?)\b", re.IGNORECASE
)


@dataclass(frozen=True)
class GpuModel:
    name: str
    fp16_flops: float  # Dense, on tensor cores, accumulating in FP32 as training does.
    memory_bytes: int  # Memory sold as 80 GB is 80 GiB.
    memory_bytes_per_second: float
    host_link: str
    unified: bool  # Memory is shared or coherent with the CPU's.
    source: str


def all_gpus() -> list[GpuModel]:
    """Return the GPUs in the order of their generations."""
    return list(read_table("gpus.json", GpuModel).values())


def find_gpu(text: str) -> GpuModel:
    """Find a GPU by its name, or the driver's name for it. A model's variants share a row."""
    model = _DESCRIPTION.sub("", text.replace("_", " "))
    rows: dict[str, GpuModel] = read_table("gpus.json", GpuModel)
    return find_row(model, rows, _ALIASES)
