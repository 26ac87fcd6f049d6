"""Runs iobench so that it takes the scripted filesystem for another kind, such as Lustre."""

import subprocess
import sys

_PROGRAM = """
import mmap, re, sys
from iobench.__main__ import main
from iobench.system import filesystems

kind, mmap.PAGESIZE, search = sys.argv.pop(1), int(sys.argv.pop(1)), filesystems.search_file
filesystems.search_file = lambda *place: re.sub("^fuse ", kind + " ", search(*place))
main()
"""


def run_as_on(kind, cli, *words, page_bytes=4096, status=0):
    command = [sys.executable, "-c", _PROGRAM, kind, str(page_bytes), *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    cli.started.append(process := subprocess.Popen(command, cwd=cli.folder, **pipes))
    return cli.finish(process, status)
