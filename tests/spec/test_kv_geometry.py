import json

import pytest

from iobench import IobenchError
from iobench.spec.parse import parse_option

LLAMA = {
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "hidden_size": 4096,
    "torch_dtype": "bfloat16",
}
DEEPSEEK = LLAMA | {"num_hidden_layers": 61, "kv_lora_rank": 512, "qk_rope_head_dim": 64}


def bytes_per_token(folder, config, encoding="utf-8"):
    text = config if isinstance(config, str) else json.dumps(config, indent=1)
    (folder / "config.json").write_text(text, encoding)
    return parse_option("model_config", folder).bytes_per_token


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (LLAMA, 131_072),
        (LLAMA | {"head_dim": 256}, 262_144),
        (LLAMA | {"head_dim": None, "num_key_value_heads": None}, 524_288),
        (LLAMA | {"torch_dtype": "float32"}, 262_144),
        (LLAMA | {"kv_cache_dtype": "fp8_e4m3"}, 65_536),
        (LLAMA | {"quantization_config": {"kv_cache_scheme": {"num_bits": 8}}}, 65_536),
        (LLAMA | {"quantization_config": {"kv_cache_quant_algo": "FP8"}}, 65_536),
        (LLAMA | {"layer_types": ["linear_attention"] * 24 + ["full_attention"] * 8}, 32_768),
        (DEEPSEEK | {"quantization_config": {"quant_method": "fp8"}}, 70_272),
        (
            {"hidden_size": 1152, "dtype": "float32", "text_config": LLAMA | {"dtype": None}},
            131_072,
        ),
        ({"torch_dtype": "float32", "text_config": LLAMA | {"torch_dtype": None}}, 262_144),
        ({"n_layer": 12, "n_head": 12, "n_embd": 768}, 36_864),
        ({"n_layer": 32, "n_head": 71, "hidden_size": 4544, "multi_query": True}, 8192),
        (LLAMA | {"hybrid_override_pattern": "M-M*-M-M" * 4}, 4 * 4096),
        (LLAMA | {"attn_layer_period": 8, "attn_layer_offset": 4}, 4 * 4096),
        (LLAMA | {"full_attention_interval": 4}, 8 * 4096),
        (LLAMA | {"attn_layer_indices": [9, 18, 27]}, 3 * 4096),
        (LLAMA | {"model_type": "gemma3_text"}, 262_144),
        ({"n_layer": 60, "n_head": 128, "n_head_kv": 8, "hidden_size": 8192}, 122_880),
        (
            {"n_layers": 40, "n_heads": 48, "d_model": 6144, "attn_config": {"kv_n_heads": 8}},
            163_840,
        ),
        (LLAMA | {"multi_query_attention": True, "multi_query_group_num": 2}, 32_768),
    ],
)
def test_the_size_of_a_token_follows_from_the_geometry(tmp_path, config, expected):
    assert bytes_per_token(tmp_path, config) == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_is_the_same(tmp_path, encoding):
    assert bytes_per_token(tmp_path, LLAMA, encoding) == 131_072


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (LLAMA | {"num_hidden_layers": None}, "lacks the key num_hidden_layers"),
        (LLAMA | {"hidden_size": None}, "lacks the key hidden_size"),
        (LLAMA | {"kv_lora_rank": 512}, "lacks the key qk_rope_head_dim"),
        (LLAMA | {"num_key_value_heads": [8, 4]}, "num_key_value_heads that is not a positive"),
        (LLAMA | {"kv_cache_dtype": "int4"}, "kv_cache_dtype that is not of 8, 16 or 32 bits"),
        ('{\n"a": 1,\n', "not valid JSON at line 3"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "not a JSON object"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_what_is_missing_is_named(tmp_path, config, words):
    with pytest.raises(IobenchError, match=words):
        bytes_per_token(tmp_path, config)


@pytest.mark.parametrize(
    ("name", "spellings", "expected"),
    [
        ("context", ["32k", "32K", 32768, "32k tokens", "32 768"], (32_768,)),
        ("prefill_rate", ["12.3k", "12,300", "12300 tokens/s", "12.3k tok/s", 12_300.0], 12_300),
        ("hit_rate", ["100%", 1, 1.0, "1.0", "100"], 1),
        ("kv_cache_dtype", ["fp8", "FP8_E5M2", "int8", "8-bit", "torch.float8_e4m3fn"], 1),
        ("model", ["DeepSeek-V3", "deepseek", "deepseek-ai/DeepSeek-V3"], "deepseek-v3"),
    ],
)
def test_options_are_read_as_people_write_them(name, spellings, expected):
    assert [parse_option(name, each) for each in spellings] == [expected] * len(spellings)
