"""`make gpu-check` goes on past whatever happens to a step. `make gpu-rehearsal` runs it whole."""

import os
import sys
import tarfile

from gpu_check import check, steps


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
