"""The package builds and runs away from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest
from support.native import ROOT


@pytest.fixture
def source(tmp_path):
    made = shutil.ignore_patterns(".*", "build", "dist", "reports", "*.so", "*.egg-info", "__py*")
    return shutil.copytree(ROOT, tmp_path / "source", ignore=made)


def python(*words, **options):
    return subprocess.run(
        [sys.executable, *map(str, words)], capture_output=True, text=True, **options
    )


def test_a_wheel_made_from_the_sdist_measures(source, tmp_path, target):
    built = python("-m", "build", "--no-isolation", cwd=source, env=os.environ | {"CFLAGS": "-O0"})
    assert built.returncode == 0, built.stdout + built.stderr
    (wheel,) = source.glob("dist/*.whl")
    python("-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", wheel, check=True)
    program = (
        "import iobench, json, sys; run = iobench.get(sys.argv[1], objects=2, size=5).runs[-1]\n"
        "print(json.dumps([run.bytes, sys.modules['iobench.engine._core'].__file__]))"
    )
    size, module = json.loads(python("-c", program, target, cwd=tmp_path / "site").stdout)
    assert size == 10 and module.startswith(str(tmp_path / "site"))
    templates = tmp_path / "site/iobench/reporting/templates"
    assert {path.name for path in templates.iterdir()} == {"report.css", "report.html"}
    words = ("train", target, "--workload=cosmoflow", "--working-set=8MiB", "--dry-run")
    planned = python(
        tmp_path / "site/bin/iobench",
        *words,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
    )
    assert "cosmoflow" in planned.stdout.lower(), planned.stderr


@pytest.mark.parametrize(
    ("environment", "package"),
    [({"CC": "no-such-compiler"}, "build-essential"), ({"CFLAGS": "-nostdinc"}, "libc6-dev")],
)
def test_a_missing_compiler_or_header_is_named_with_its_package(source, environment, package):
    built = python("setup.py", "build_ext", cwd=source, env=os.environ | environment)
    assert built.returncode and f"apt install {package}" in built.stderr
    assert "Traceback" not in built.stderr


def test_an_old_openssl_is_answered_with_the_commands_of_the_manual(source, tmp_path):
    (tmp_path / "openssl").mkdir()
    (tmp_path / "openssl/opensslv.h").write_text("#define OPENSSL_VERSION_NUMBER 0x101010bfL\n")
    built = python("setup.py", "build_ext", cwd=source, env=os.environ | {"CPATH": str(tmp_path)})
    assert built.returncode and "Traceback" not in built.stderr
    commands = re.findall(r"(?m)^    (\S.*)", built.stderr.partition("needs OpenSSL 3")[2])
    assert commands and "\n".join(commands) in (ROOT / "docs/containers.md").read_text()


@pytest.mark.parametrize("version", [12, 13])
def test_the_image_takes_the_versions_of_the_cuda_extra(version):
    extra = re.search(rf"(?m)^cuda{version} = (.*)", (ROOT / "pyproject.toml").read_text())[1]
    wanted = " ".join(json.loads(extra)).replace("[ctk]", "")
    assert f'{version}) gpu="{wanted} ' in (ROOT / "Containerfile").read_text()
