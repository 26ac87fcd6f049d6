"""What well-known training jobs read."""

from dataclasses import dataclass, field

from iobench.catalogue.tables import find_row, read_table

_WORKLOAD_ALIASES = {"3D-UNet": "unet3d", "UNet": "unet3d", "ResNet": "resnet50"}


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


def all_workloads() -> tuple[TrainingWorkload, ...]:
    return read_table("workloads.json", TrainingWorkload)


def find_workload(text: str) -> TrainingWorkload:
    return find_row(text, all_workloads(), _WORKLOAD_ALIASES)
