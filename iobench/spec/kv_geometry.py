"""Finds the size of a model's KV cache in its Hugging Face config.json."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from iobench import units
from iobench.catalogue.models import KvGeometry
from iobench.spec import parsers

_MOST_BYTES = 16 * units.MIB
_NESTED = ("text_config", "llm_config", "language_config")
# Each key, followed by the names that other families of models have for it.
_LAYERS = ("num_hidden_layers", "n_layer", "n_layers")
_HEADS = ("num_attention_heads", "n_head", "n_heads")
_KV_HEADS = ("num_key_value_heads", "num_kv_heads", "n_head_kv", "kv_n_heads")
_HEAD_SIZE = ("head_dim", "attention_head_dim", "kv_channels")
_HIDDEN_SIZE = ("hidden_size", "n_embd", "d_model")
_DEFAULT_VALUE_BYTES = 2
_GEMMA_HEAD_SIZE = 256  # Transformers' default, which Gemma's files leave out
_KINDS_WITHOUT_CACHE = ("linear_attention", "mamba", "conv")

Config = Mapping[str, Any]


def value_bytes(dtype: object) -> int:
    """Return the size of one value of a type such as bf16, float8_e4m3fn or torch.float32."""
    name = str(dtype).strip().lower().removeprefix("torch.")
    bits = {"half": "16", "float": "32"}.get(name) or re.sub(
        r"^(b?float|bf|fp|f|u?int)?(8|16|32)(_?e\dm\d\w*|[- ]?bits?)?$", r"\2", name
    )
    if bits not in ("8", "16", "32"):
        raise ValueError("is not one of: fp8, int8, fp16, bf16, fp32")
    return int(bits) // 8


def _optional(config: Config, *names: str) -> int | None:
    name = next((name for name in names if config.get(name) is not None), None)
    if name and (type(config[name]) is not int or config[name] < 1):
        raise ValueError(f"has a {name} that is not a positive whole number: correct it")
    return int(config[name]) if name else None


def _required(config: Config, *names: str) -> int:
    if not (value := _optional(config, *names)):
        raise ValueError(f"lacks the key {names[0]}: add it, from the model's documentation")
    return value


def _table(config: Config, name: str) -> Config:
    return found if isinstance(found := config.get(name), dict) else {}


def _attention_layers(config: Config) -> int:
    """Leave out the layers of a hybrid model that keep no keys and values for each token."""
    layers = _required(config, *_LAYERS)
    if isinstance(kinds := config.get("layer_types") or config.get("layers_block_type"), list):
        layers -= sum(kind in _KINDS_WITHOUT_CACHE for kind in kinds)
    elif isinstance(pattern := config.get("hybrid_override_pattern"), str):
        layers = pattern.count("*")
    elif isinstance(some := config.get("attn_layer_indices") or config.get("full_attn_idxs"), list):
        layers = len(some)
    elif period := _optional(config, "attn_layer_period", "full_attention_interval"):
        layers //= period
    if layers < 1:
        raise ValueError("has no attention layers, and so no KV cache")
    return layers


def _head_size(config: Config) -> int:
    if given := _optional(config, *_HEAD_SIZE):
        return given
    if str(config.get("model_type")).startswith("gemma"):
        return _GEMMA_HEAD_SIZE
    return _required(config, *_HIDDEN_SIZE) // _required(config, *_HEADS) or 1


def _kv_heads(config: Config) -> int:
    if config.get("multi_query") and not config.get("new_decoder_architecture"):
        return 1
    if config.get("multi_query_attention"):
        return _required(config, "multi_query_group_num")
    grouped = _optional({**_table(config, "attn_config"), **config}, *_KV_HEADS)
    return grouped or _required(config, *_HEADS)


def _values_per_layer(config: Config) -> int:
    if latent := _optional(config, "kv_lora_rank"):
        return latent + _required(config, "qk_rope_head_dim")
    return 2 * _head_size(config) * _kv_heads(config)


def _cache_types(config: Config) -> Iterator[tuple[str, object]]:
    quantised = _table(config, "quantization_config")
    by_algorithm = _table(quantised, "quantization") or quantised
    yield "kv_cache_dtype", config.get("kv_cache_dtype")
    yield "kv_cache_scheme", _table(quantised, "kv_cache_scheme").get("num_bits")
    yield "kv_cache_quant_algo", by_algorithm.get("kv_cache_quant_algo")


def _value_bytes(*configs: Config) -> int:
    """Go by the cache's own type, or else by the model's. Quantised weights set neither."""
    named = [pair for config in configs for pair in _cache_types(config)]
    named += [(key, config.get(key)) for config in configs for key in ("dtype", "torch_dtype")]
    for key, dtype in named:
        try:
            if dtype not in (None, "auto"):
                return value_bytes(dtype)
        except ValueError:
            raise ValueError(
                f"has a {key} that is not of 8, 16 or 32 bits: leave that key out of a copy"
            ) from None
    return _DEFAULT_VALUE_BYTES


def _read(path: Path) -> Config:
    try:
        path = path / "config.json" if path.is_dir() else path
        with path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise ValueError(
            f"cannot be read ({error.strerror}): name a model's config.json, or its folder"
        ) from None
    if len(content) > _MOST_BYTES:
        raise ValueError(f"is larger than {units.size(_MOST_BYTES)}: name the model's config.json")
    try:
        config = json.loads(content)
    except (ValueError, RecursionError) as error:
        where = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise ValueError(f"is not valid JSON{where}: name the model's config.json") from None
    if not isinstance(config, dict):
        raise ValueError("is not a JSON object: name the model's config.json")
    return config


def parse(value: object) -> KvGeometry:
    whole = _read(Path(parsers.path(value)))
    # The outer keys of a multimodal model may be those of its vision tower.
    text = next(filter(None, (_table(whole, name) for name in _NESTED)), whole)
    return KvGeometry(_attention_layers(text), _values_per_layer(text), _value_bytes(text, whole))
