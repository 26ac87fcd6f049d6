"""A real model, as Hugging Face's own client leaves it in its cache."""

import math
from pathlib import Path

import pytest
from safetensors import safe_open

import iobench

pytestmark = pytest.mark.lab("model")


@pytest.fixture(scope="module")
def snapshot(module_disk):
    from huggingface_hub import snapshot_download

    name, wanted = "HuggingFaceTB/SmolLM2-135M-Instruct", ["config.json", "model.safetensors"]
    return Path(snapshot_download(name, cache_dir=module_disk, allow_patterns=wanted))


def test_its_weights_are_read_through_the_caches_links(snapshot):
    weights = snapshot / "model.safetensors"
    assert weights.is_symlink()
    for where in snapshot, snapshot.parents[1], weights:
        (run,) = iobench.coldstart(where, existing=True, tensor_parallel=2).runs
        assert run.bytes == weights.stat().st_size and not run.warns("cached")


def test_its_config_gives_the_size_that_its_projections_have(snapshot, target):
    with safe_open(snapshot / "model.safetensors", "numpy") as file:
        names = [
            name for name in file.offset_keys() if name.endswith(("k_proj.weight", "v_proj.weight"))
        ]
        values = math.fsum(file.get_slice(name).get_shape()[0] for name in names)
    result = iobench.kvcache(target, model_config=snapshot, context="1k", duration=0.2)
    assert result.runs[-1].kvcache.bytes_per_token == 2 * values
