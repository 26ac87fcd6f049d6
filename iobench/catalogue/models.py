"""Large language models: the checkpoints that training saves, and what serving reads."""

import re
from dataclasses import dataclass
from typing import TypeVar

from iobench.catalogue.tables import find_row, read_table

_DECORATION = re.compile(
    r"^.*/|(meta[-_ ])?llama[-_ ]?(3(\.\d)?(?!\d))?|[-_ ]instruct$", re.IGNORECASE
)
_ALIASES = {"DeepSeek": "deepseek-v3", "DeepSeek-R1": "deepseek-v3"}


@dataclass(frozen=True)
class Checkpoint:
    name: str
    ranks: int
    total_bytes: int
    source: str


@dataclass(frozen=True)
class KvGeometry:
    """What a model keeps in its KV cache for each token."""

    layers: int
    values_per_layer: int  # its keys and values together, or its latent
    value_bytes: int = 2

    @property
    def bytes_per_token(self) -> int:
        return self.layers * self.values_per_layer * self.value_bytes


@dataclass(frozen=True)
class ServedModel:
    name: str
    kv: KvGeometry
    shard_bytes: tuple[int, ...]  # of its safetensors files
    source: str


_Model = TypeVar("_Model", Checkpoint, ServedModel)


def all_checkpoints() -> tuple[Checkpoint, ...]:
    return read_table("checkpoints.json", Checkpoint)


def all_served_models() -> tuple[ServedModel, ...]:
    return read_table("models.json", ServedModel)


def model_name(text: str) -> str:
    """Return the catalogue's name for a model, as in "70b" for Llama-3.1-70B-Instruct."""
    table: list[Checkpoint | ServedModel] = [*all_checkpoints(), *all_served_models()]
    return find_row(_DECORATION.sub("", text.strip()), table, _ALIASES).name


def model_named(name: str | None, table: tuple[_Model, ...]) -> _Model | None:
    return next((model for model in table if model.name == name), None)
