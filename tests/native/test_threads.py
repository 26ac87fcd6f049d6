import os
import subprocess
import sys
from pathlib import Path

from support.native import ROOT, require_thread_sanitizer

# Each kind of plan, on several threads, with both engines and both protocols.
CHOSEN = "test_copies_are_exact_and_marked or test_mixed_plans or epoch or replaced"


def test_threads_do_not_race(tmp_path):
    require_thread_sanitizer()
    pytest = Path(sys.executable).with_name("pytest")
    words = ["-p", "no:cacheprovider", "--basetemp", tmp_path / "temp", "-k", CHOSEN]
    done = subprocess.run(
        [ROOT / "tests/native/sanitized", "thread", pytest, "tests/engine", *words],
        cwd=ROOT,
        env=os.environ | {"BUILD": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
    assert b"__tsan_write" in next(tmp_path.glob("*/lib/iobench/engine/*.so")).read_bytes()
