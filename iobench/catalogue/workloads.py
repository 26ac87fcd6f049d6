"""What well-known training jobs read, and what large models save."""

import re
from dataclasses import dataclass, field

from iobench.catalogue.tables import find_row, read_table

_WORKLOAD_ALIASES = {"3D-UNet": "unet3d", "UNet": "unet3d", "ResNet": "resnet50"}
_MODEL_FAMILY = re.compile(r"llama[-_ ]?(3(\.\d)?)?", re.IGNORECASE)


@dataclass(frozen=True)
class TrainingWorkload:
    name: str
    sample_bytes: int
    sample_deviation_bytes: int
    samples_per_file: int
    batch: int
    step_seconds: dict[str, float] = field(hash=False)  # As published, by GPU name.
    threshold: float  # The utilisation that passes, from 0 to 1.
    source: str


@dataclass(frozen=True)
class Checkpoint:
    name: str
    ranks: int
    total_bytes: int
    source: str


def all_workloads() -> tuple[TrainingWorkload, ...]:
    return read_table("workloads.json", TrainingWorkload)


def all_checkpoints() -> tuple[Checkpoint, ...]:
    return read_table("checkpoints.json", Checkpoint)


def find_workload(text: str) -> TrainingWorkload:
    return find_row(text, all_workloads(), _WORKLOAD_ALIASES)


def find_checkpoint(text: str) -> Checkpoint:
    return find_row(_MODEL_FAMILY.sub("", text), all_checkpoints(), {})
