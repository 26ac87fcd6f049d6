"""A short, seeded run of the fuzz target. IOBENCH_FUZZ_RUNS asks for a longer one."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.native import ROOT
from support.scripted_s3 import Reply, error


def test_the_reply_parser_survives_fuzzing_under_sanitizers(tmp_path):
    if not shutil.which("clang"):
        pytest.skip("needs clang and its sanitizer runtime")
    flags = ["-g", "-O1", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    sources = [Path(__file__).with_name("reply.c"), ROOT / "csrc/http/reply.c"]
    subprocess.run(
        ["clang", *flags, f"-I{ROOT}/csrc", *sources, "-o", tmp_path / "fuzz"], check=True
    )
    (corpus := tmp_path / "corpus").mkdir()
    ranged = Reply(
        206, b"0123456789", {"Content-Range": "bytes 0-9/99", "ETag": '"x"', "Date": "x"}
    )
    refusal = error(503, "SlowDown", Retry_After=60, Connection="keep-alive, close", Date="x")
    for number, seed in enumerate([ranged.wire(), ranged.chunked(4), refusal.wire()]):
        (corpus / str(number)).write_bytes(seed)
    runs = os.environ.get("IOBENCH_FUZZ_RUNS", "200000")
    done = subprocess.run(
        ["./fuzz", "-seed=1", f"-runs={runs}", "corpus"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and f"Done {runs} runs" in done.stderr, done.stderr[-3000:]
