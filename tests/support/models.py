"""Small models, saved by the safetensors library as Transformers lays them out."""

import json

import numpy as np
from safetensors.numpy import save

# 2 layers x 2 heads x 16 values x 2 x 2 bytes, so that a chunk of 256 tokens takes 64 KiB.
TINY_CONFIG = {
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "hidden_size": 64,
    "torch_dtype": "bfloat16",
}
TINY_TOKEN_BYTES = 256


def tiny_config(folder):
    (path := folder / "config.json").write_text(json.dumps(TINY_CONFIG))
    return path


def weights(name, values):
    return save({name: np.random.default_rng(values).random(values, np.float32)}, {"format": "pt"})


def sharded_model(shards=3, values=50_000):
    """Return the content of each file. Those that a loader does not read are beside the others."""
    names = [f"model-{n:05}-of-{shards:05}.safetensors" for n in range(1, shards + 1)]
    files = {name: weights(f"layers.{n}.weight", values + n) for n, name in enumerate(names)}
    index = {"weight_map": {f"layers.{n}.weight": name for n, name in enumerate(names)}}
    return files | {
        "model.safetensors.index.json": json.dumps(index).encode(),
        "consolidated.safetensors": weights("all", 1000),
        "pytorch_model.bin": b"pickle" * 1000,
    }


def weight_bytes(files):
    return sum(len(content) for name, content in files.items() if "-of-" in name)


def save_in(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def save_in_hub_cache(repository, files):
    """Return the snapshot, whose files are links to blobs."""
    snapshot = save_in(repository / "snapshots/0a1b2c", {})
    save_in(repository / "refs", {"main": b"0a1b2c"})
    for number, (name, content) in enumerate(files.items()):
        save_in(repository / "blobs", {f"{number:064x}": content})
        (snapshot / name).symlink_to(f"../../blobs/{number:064x}")
    return snapshot
