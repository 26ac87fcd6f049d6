"""The storage bandwidth that NVIDIA recommends for a DGX SuperPOD of H100 nodes."""

from dataclasses import dataclass

from iobench.catalogue.tables import read_table

SOURCE = "RA-11333-001 V11, table 6"  # the reference architecture of September 2023


@dataclass(frozen=True)
class Tier:
    name: str
    read_gb_per_second: float
    write_gb_per_second: float


@dataclass(frozen=True)
class Scope:
    """One node of eight GPUs, or a cluster. NVIDIA calls 32 nodes a scalable unit."""

    name: str
    nodes: int
    tiers: tuple[Tier, ...]  # the lowest first


def all_scopes() -> tuple[Scope, ...]:
    return read_table("superpod.json", Scope)
