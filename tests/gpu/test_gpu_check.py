"""`make gpu-check` goes on past whatever happens to a step. `make gpu-rehearsal` runs it whole."""

import os
import re
import subprocess
import sys
import tarfile
from importlib import metadata
from unittest import mock

from gpu_check import bundle, check, figures, steps
from support.native import ROOT


def test_it_outlives_a_failure_a_crash_and_a_hang(target, disk, monkeypatch):
    programs = {
        "fails": "raise SystemExit(3)",
        "crashes": "import os; os.kill(os.getpid(), 9)",
        "hangs": "import time; time.sleep(60)",
        "passes": "print('logged'); open('passes.md', 'w').write('## A section')",
    }
    planned = [
        steps.Step(name, "", 0.2 if name == "hangs" else 60, ["-c", text])
        for name, text in programs.items()
    ]
    monkeypatch.setattr(steps, "plan", lambda *_, **__: planned)
    monkeypatch.setattr(check.signal, "signal", lambda *_: None)
    monkeypatch.setattr(sys, "argv", ["check", str(target), "--output", str(disk)])
    (target / "theirs").write_text("kept")
    assert check.main() == 1
    with tarfile.open(next(disk.glob("gpu-check-*.tar.gz"))) as archive:
        files = {os.path.basename(m.name): archive.extractfile(m).read() for m in archive if m.size}
    for words in (b"failed with status 3", b"crashed: Killed", b"ran out of time", b"## A section"):
        assert words in files["report.md"]
    assert files["passes.log"] == b"logged\n" and os.listdir(target) == ["theirs"]


def test_the_gpu_tests_import_no_package_that_the_bundle_leaves_out():
    extras = {re.match(r"[\w-]+", r)[0] for r in metadata.requires("iobench") if "extra ==" in r}
    left_out = extras - {*bundle.TEST_TOOLS, *bundle.ON_THE_NODE}
    modules = [
        module
        for module, packages in metadata.packages_distributions().items()
        if left_out & {package.replace("_", "-") for package in packages}
    ]
    assert "pandas" in modules
    text = f"import sys, pytest; sys.modules.update(dict.fromkeys({modules})); exit(pytest.main())"
    words = ["--collect-only", "--disable-plugin-autoload", "-p", "no:cacheprovider", "tests/gpu"]
    command = [sys.executable, "-c", text, *words]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def run_step(name, target, folder, *more_paths, before=""):
    (step,) = [s for s in steps.plan(ROOT, target, "cuda:0", rehearse=True) if s.name == name]
    _, module, *words = map(str, step.words)
    text = f"{before}\nimport runpy; runpy.run_module({module!r}, run_name='__main__')"
    paths = os.pathsep.join(map(str, [*more_paths, ROOT / "tests", os.environ["PYTHONPATH"]]))
    env = os.environ | {"PYTHONPATH": paths, "GPU_CHECK_FOLDER": str(folder)}
    command = [sys.executable, "-c", text, *words]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def test_a_cufile_that_hangs_is_waited_for_by_one_step_alone(target, disk, stand_in):
    stand_in("hang=600")
    impatient = "from iobench.memory import cufile; cufile.PROBE_SECONDS = 0.5"
    run_step("modes", target, disk, before=impatient)
    assert (disk / "modes.md").read_text().count("did not open within 0.5 s") == 2
    assert run_step("get-verified", target, disk).count("did not open within 0.5 s") == 2


def test_a_peer_that_fails_does_not_cost_our_own_figures(target, disk, tmp_path, stand_in):
    (tmp_path / "kvikio").mkdir()
    (tmp_path / "kvikio" / "defaults.py").write_text("def get(name): raise KeyError(name)")
    assert "KeyError" in run_step("arrays", target, disk, tmp_path)
    section = (disk / "arrays.md").read_text()
    assert section.count("| iobench into CuPy") == 2 and "KvikIO could not" in section


def test_kvikio_as_installed_does_not_inherit_the_last_comparisons_settings(monkeypatch):
    settings, kvikio = {"num_threads": 1, "auto_direct_io_read": False}, mock.MagicMock()
    kvikio.defaults.get, kvikio.defaults.set = settings.get, settings.update
    for name in "cupy", "kvikio", "kvikio.defaults":
        monkeypatch.setitem(sys.modules, name, kvikio)
    monkeypatch.setattr(figures.obstacles, "of_opening", lambda compat: None)
    threads = []
    for _ in range(2):
        for _, configure, *_ in list(figures.kvikio_ways(["file"], 1)):
            configure()
            threads.append(settings["num_threads"])
    assert threads == [1, 16, 16] * 2
