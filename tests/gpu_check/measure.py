"""Runs a measuring command on every memory path that works here, `compat` included."""

import os
import sys

from iobench.cli.main import main
from iobench.memory import cufile
from iobench.targets.files.direct import new_file_alignment


def compat_obstacle(target):
    if target == "null:":
        return "cuFile works only on files"
    if new_file_alignment(os.open(target, os.O_PATH)) == 0:
        return "this filesystem does not do O_DIRECT"
    return cufile.obstacle(compat=True)


if __name__ == "__main__":
    if obstacle := compat_obstacle(sys.argv[2]):
        print(f"Skipping the memory path compat: {obstacle}.", file=sys.stderr)
    sys.argv.append(f"--memory-path=all{'' if obstacle else ',compat'}")
    main()
