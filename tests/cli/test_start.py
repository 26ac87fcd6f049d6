"""A small command does not load what it has no use for."""

import subprocess
import sys


def test_a_small_stage_from_s3_imports_no_heavy_library(s3, tmp_path):
    s3.objects["a"] = b"data"
    words = ["stage", "s3://bucket", "copy", "--endpoint", s3.endpoint]
    command = [sys.executable, "-X", "importtime", "-m", "iobench", *words]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (tmp_path / "copy/a").read_bytes() == b"data" and "botocore" in imported
    assert not imported & {"pydantic", "s3transfer", "matplotlib", "numpy", "jinja2", "iobench.api"}
