"""What the tests of read_into share."""

import random
import subprocess
import sys
import textwrap

import iobench

MIB = 2**20
FILLER, MARGIN = 7, 8192


def data_of(size, seed=0):
    return random.Random(seed).randbytes(size)


class Guarded:
    """An array that starts `shift` bytes into a page, between margins that must stay untouched."""

    def __init__(self, size, shift=0):
        self._whole, self._start = iobench.empty(size + shift + 2 * MARGIN), MARGIN + shift
        self._whole.fill(FILLER)
        self.array = self._whole[self._start : self._start + size]

    def holds_only(self, data):
        filler, rest = bytes([FILLER]), len(self._whole) - self._start - len(data)
        return self._whole.tobytes() == filler * self._start + data + filler * rest


def start_program(text, *arguments, **options):
    words = [sys.executable, "-c", textwrap.dedent(text), *map(str, arguments)]
    return subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def output_of(process, seconds=50):
    try:
        out, err = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        process.kill()
        raise
    assert process.returncode == 0, f"{out}\n{err}"
    return out
