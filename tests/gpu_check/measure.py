"""Runs a measuring command on every memory path that works here, `compat` included."""

import sys

from gpu_check import obstacles

from iobench.cli.main import main

if __name__ == "__main__":
    obstacles.share_with_iobench()
    if obstacle := obstacles.of_compat(sys.argv[2], sys.argv[3].removeprefix("--device=")):
        print(f"Skipping the memory path compat: {obstacle}.", file=sys.stderr)
    sys.argv.append(f"--memory-path=all{'' if obstacle else ',compat'}")
    main()
