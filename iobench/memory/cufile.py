"""Opens cuFile with its compatibility mode off, and reads the counters that show what it did."""

import atexit
import ctypes
import functools
import os
import re
import struct
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from iobench.errors import IobenchError, printable
from iobench.system.machine import read_fact

PROBE_SECONDS = 20.0
_ALLOW_COMPAT, _FORCE_COMPAT, _POSIX_MODE, _FALLBACK = 1, 2, 12, 13
_STATS_LEVEL = 3
# The counters moved without a new name, so only versions whose layout is known are believed.
_RECORDS_AT = {115: 1032, 116: 1032, 117: 1032, 118: 1032, 119: 1144, 120: 1144}
_FIRST_WITH_WRITE_COUNTS = 120
_RECORDS, _RECORD_BYTES = 16, 248
_READ_FIELDS = {
    "bytes": 16,
    "p2p": 56,
    "nvfs": 64,
    "posix": 72,
    "unaligned": 80,
    "routed": 88,
    "sparse": 96,
}
_WRITE_FIELDS = {
    "bytes": 120,
    "p2p": 160,
    "nvfs": 168,
    "posix": 176,
    "unaligned": 184,
    "routed": 192,
}
_ERRORS = {
    5001: "its driver is not there",
    5007: "this platform is not supported",
    5008: "this filesystem is not supported",
    5009: "this GPU is not supported",
    5016: "the limit on pinned GPU memory is reached",
    5036: "GPU memory could not be pinned",
    5049: "it would need compatibility mode",
}
REMEDY = "Check GPUDirect Storage with `gdscheck -p`, or use --memory-path bounce."


class CufileRefusal(IobenchError):
    """cuFile opened, but will not serve this GPU or this filesystem directly."""


class _Status(ctypes.Structure):
    _fields_ = [("err", ctypes.c_int), ("cu_err", ctypes.c_int)]


def error_name(code: int) -> str:
    return f"cuFile error {code}" + (f": {_ERRORS[code]}" if code in _ERRORS else "")


@functools.cache
def _library() -> ctypes.CDLL:
    # NVIDIA's wheels put it where the loader does not look.
    in_wheels = (
        path for folder in sys.path for path in Path(folder).glob("nvidia/*/lib/libcufile.so.0")
    )
    for path in ["libcufile.so.0", *map(str, in_wheels)]:
        try:
            return ctypes.CDLL(path)
        except OSError:
            continue
    raise IobenchError("there is no cuFile library here (libcufile.so.0)")


def _call(function: str, *arguments: object) -> int | None:
    """Its error code, or None if this version lacks it."""
    if not (found := getattr(_library(), function, None)):
        return None
    found.restype = _Status
    return int(found(*arguments).err)


@functools.cache
def _version() -> int:
    """115 for 1.15; 0 if unknown."""
    version = ctypes.c_int()
    _call("cuFileGetVersion", ctypes.byref(version))
    return version.value // 10


def _configure() -> None:
    """The site's own settings, less compatibility mode. The log stays out of the user's folder."""
    folder = tempfile.TemporaryDirectory(prefix="iobench-cufile-")
    atexit.register(folder.cleanup)
    settings = read_fact(os.environ.get("CUFILE_ENV_PATH_JSON", "/etc/cufile.json"))
    settings = settings or '{"properties": {"allow_compat_mode": false}}'
    path = Path(folder.name, "cufile.json")
    path.write_text(re.sub(r'("(allow|force)_compat_mode"\s*:\s*)true', r"\1false", settings))
    os.environ["CUFILE_ENV_PATH_JSON"] = str(path)
    os.environ.setdefault("CUFILE_LOGFILE_PATH", str(path.with_name("cufile.log")))


@functools.cache
def open_driver() -> None:
    """Only after `obstacle` has found none: this can hang."""
    _configure()
    switches = [
        _ALLOW_COMPAT,
        _FORCE_COMPAT,
        *([_POSIX_MODE, _FALLBACK] if _version() >= 119 else []),
    ]
    for switch in switches:
        _call("cuFileSetParameterBool", switch, ctypes.c_bool(False))
    if code := _call("cuFileDriverOpen"):
        raise IobenchError(error_name(code), REMEDY)
    # Leaving with statistics on, and without this, can crash.
    atexit.register(lambda: _call("cuFileDriverClose_v2") is None and _call("cuFileDriverClose"))
    for switch in switches:
        if _call("cuFileGetParameterBool", switch, ctypes.byref(on := ctypes.c_bool())) == 0 and on:
            raise IobenchError("cuFile insists on compatibility mode", REMEDY)
    _call("cuFileSetStatsLevel", _STATS_LEVEL)
    _call("cuFileStatsStart")


@functools.cache
def obstacle() -> str | None:
    """Why cuFile cannot be used. Tried in a child, since opening its driver may never return."""
    # Isolated, so that no module is taken from whatever folder the user is in.
    program = f"import sys; sys.path = sys.argv[1:]; import {__name__} as cufile; cufile.probe()"
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(
            [sys.executable, "-I", "-c", program, *sys.path],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
        )
        try:
            if child.wait(PROBE_SECONDS) == 0:
                return None
        except subprocess.TimeoutExpired:
            return f"cuFile did not open within {PROBE_SECONDS:g} s"
        finally:
            child.kill()
            with suppress(subprocess.TimeoutExpired):  # stuck in the kernel, it cannot even die
                child.wait(1)
        output.seek(0)
        return printable(output.read().strip().rpartition(b"\n")[2]) or "cuFile crashed when opened"


def counters(*, write: bool) -> dict[str, float]:
    """Summed over the GPUs; empty where they cannot be had or believed."""
    start, stats = _RECORDS_AT.get(_version()), ctypes.create_string_buffer(65536)
    if not start or (write and _version() < _FIRST_WITH_WRITE_COUNTS):
        return {}
    if _call("cuFileGetStatsL3", stats) != 0:
        return {}
    records = range(start, start + _RECORDS * _RECORD_BYTES, _RECORD_BYTES)
    return {
        f"cufile_{name}": sum(struct.unpack_from("Q", stats, at + offset)[0] for at in records)
        for name, offset in (_WRITE_FIELDS if write else _READ_FIELDS).items()
    }


def probe() -> None:
    """What the child does."""
    standard_input = os.fstat(0)
    try:
        open_driver()
        if not os.path.exists("/proc/self/fd/0") or not os.path.samestat(
            os.fstat(0), standard_input
        ):
            raise IobenchError("nvidia-fs is loaded, but /dev/nvidia-fs* is missing")
    except IobenchError as error:
        print(error.cause)
        sys.exit(1)
