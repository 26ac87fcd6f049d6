"""Runs a measuring command on every memory path that works here, `compat` included."""

import subprocess
import sys
import tempfile
from pathlib import Path

from iobench.cli.main import main


def compat_obstacle(target, device):
    """Only a read shows whether cuFile serves a filesystem. It is tried once for all the steps."""
    if target == "null:":
        return "cuFile works only on files"
    if not (answer := Path("compat-obstacle.log")).exists():
        words = ["get", target, f"--device={device}", "--memory-path=compat", "--size=4KiB"]
        with tempfile.TemporaryDirectory() as output:
            command = [sys.executable, "-m", "iobench", *words, "--objects=1", f"--output={output}"]
            done = subprocess.run(command, capture_output=True, text=True)
        cause = done.stderr.rpartition("error: ")[2].partition("\n")[0]
        answer.write_text((cause or "cuFile crashed") if done.returncode else "")
    return answer.read_text()


if __name__ == "__main__":
    if obstacle := compat_obstacle(sys.argv[2], sys.argv[3].removeprefix("--device=")):
        print(f"Skipping the memory path compat: {obstacle}.", file=sys.stderr)
    sys.argv.append(f"--memory-path=all{'' if obstacle else ',compat'}")
    main()
