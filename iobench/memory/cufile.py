"""Opens cuFile in one of its two modes, and reads the counters that show what it did."""

import atexit
import ctypes
import functools
import os
import re
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from iobench.errors import IobenchError, printable
from iobench.memory.cufile_errors import in_words
from iobench.system import children
from iobench.system.machine import read_or_empty

PROBE_SECONDS = 20.0
_ALLOW_COMPAT, _FORCE_COMPAT, _POSIX_MODE, _FALLBACK = 1, 2, 12, 13
_STATS_LEVEL = 3
# The offset of the counters differs by version, so only versions with a known layout are read.
_RECORDS_AT = {115: 1032, 116: 1032, 117: 1032, 118: 1032, 119: 1144, 120: 1144}
_RECORDS, _RECORD_BYTES = 16, 248
_OFFSETS = {  # of each counter in a record, for reads and for writes
    "bytes": (16, 120),
    "p2p": (56, 160),
    "nvfs": (64, 168),
    "posix": (72, 176),
    "unaligned": (80, 184),
    "routed": (88, 192),
    "sparse": (96, None),
}
_QUOTED_LINES, _QUOTED_CHARACTERS = 2, 200
REMEDY = "Check GPUDirect Storage with `gdscheck -p`, or use --memory-path bounce."

opened_in_compat: bool | None = None  # None until it is open. A process can never change it
register_each_slot = False  # `make gpu-check` times both ways


class CufileRefusal(IobenchError):
    """cuFile opened, but will not serve this GPU or this filesystem directly."""


class _Status(ctypes.Structure):
    _fields_ = [("err", ctypes.c_int), ("cu_err", ctypes.c_int)]


@functools.cache
def _temporary_folder() -> Path:
    folder = tempfile.TemporaryDirectory(prefix="iobench-cufile-")
    atexit.register(folder.cleanup)
    return Path(folder.name)


def _log_path() -> str:
    """Return where cuFile is to log. By default it would log in the user's folder."""
    return os.environ.get("CUFILE_LOGFILE_PATH") or str(_temporary_folder() / "cufile.log")


def error_name(code: int) -> str:
    """Describe an error, and quote cuFile's log, which is often alone in giving the cause."""
    logged = re.findall(r"\bERROR\s+(?:\S+:\d+\s+)?(.+)", read_or_empty(_log_path()))
    last = [printable(" ".join(line.split()))[:_QUOTED_CHARACTERS] for line in logged]
    quoted = "; ".join(list(dict.fromkeys(last))[-_QUOTED_LINES:])
    return in_words(code) + (f" (its log says: {quoted})" if quoted else "")


@functools.cache
def _library() -> ctypes.CDLL:
    """Return the libcufile that is already loaded, or else a wheel's, or else the system's."""
    name = "libcufile.so.0"
    in_wheels = (
        path for folder in sys.path for path in sorted(Path(folder).glob(f"nvidia/*/lib/{name}"))
    )
    for path, mode in [(name, os.RTLD_NOLOAD), *((str(p), 0) for p in in_wheels), (name, 0)]:
        with suppress(OSError):
            return ctypes.CDLL(path, mode)
    raise IobenchError(f"there is no cuFile library here ({name})")


def _call(function: str, *arguments: object) -> int | None:
    """Call a function and return its error code, or None if this version lacks the function."""
    if not (found := getattr(_library(), function, None)):
        return None
    found.restype = _Status
    return int(found(*arguments).err)


@functools.cache
def _version() -> int:
    """Return 115 for version 1.15, or 0 if the version is unknown."""
    version = ctypes.c_int()
    _call("cuFileGetVersion", ctypes.byref(version))
    return version.value // 10


@contextmanager
def _configured(*, compat: bool) -> Iterator[None]:
    """Give cuFile the site's settings with our mode, which no call can set before version 1.14."""
    word, path = str(compat).lower(), _temporary_folder() / "cufile.json"
    settings = read_or_empty(os.environ.get("CUFILE_ENV_PATH_JSON", "/etc/cufile.json"))
    settings = settings or '{"properties": {"allow_compat_mode": false}}'
    path.write_text(re.sub(r'("(allow|force)_compat_mode"\s*:\s*)\w+', rf"\1{word}", settings))
    ours = {
        "CUFILE_ENV_PATH_JSON": str(path),
        "CUFILE_FORCE_COMPAT_MODE": word,
        "CUFILE_LOGFILE_PATH": _log_path(),
    }
    theirs = {name: os.environ[name] for name in ours if name in os.environ}
    os.environ.update(ours)
    try:
        yield
    finally:  # a child may need the other mode
        for name in ours:
            del os.environ[name]
        os.environ.update(theirs)


@functools.cache
def open_driver(*, compat: bool) -> None:
    """Open cuFile's driver. That can hang, so first check that `obstacle` returns None."""
    global opened_in_compat
    with _configured(compat=compat):
        switches = {_ALLOW_COMPAT: compat, _FORCE_COMPAT: compat}
        switches |= {_POSIX_MODE: False, _FALLBACK: False} if _version() >= 119 else {}
        for switch, wanted in switches.items():
            _call("cuFileSetParameterBool", switch, ctypes.c_bool(wanted))
        if code := _call("cuFileDriverOpen"):
            raise CufileRefusal(error_name(code), REMEDY)
    opened_in_compat = compat
    # Exiting with statistics on can crash unless the driver is closed.
    atexit.register(lambda: _call("cuFileDriverClose_v2") is None and _call("cuFileDriverClose"))
    for switch, wanted in switches.items():
        known = _call("cuFileGetParameterBool", switch, ctypes.byref(on := ctypes.c_bool())) == 0
        if known and on.value != wanted:
            verb = "will not run in" if compat else "insists on"
            raise CufileRefusal(f"cuFile {verb} compatibility mode", REMEDY)
    _call("cuFileSetStatsLevel", _STATS_LEVEL)
    _call("cuFileStatsStart")


@functools.cache
def obstacle(*, compat: bool) -> str | None:
    """Return why cuFile cannot be used, or None. A child process tries it, as that may hang."""
    try:
        tempfile.gettempdir()
    except FileNotFoundError:
        return "cuFile's settings need a temporary folder, and none is writable (set TMPDIR)"
    with tempfile.TemporaryFile() as output:
        child = children.start(probe, compat, stdout=output, stderr=subprocess.DEVNULL)
        try:
            if child.wait(PROBE_SECONDS) == 0:
                return None
        except subprocess.TimeoutExpired:
            return f"cuFile did not open within {PROBE_SECONDS:g} s"
        finally:
            children.kill(child)
        output.seek(0)
        return printable(output.read().strip().rpartition(b"\n")[2]) or "cuFile crashed when opened"


def counters(*, write: bool) -> dict[str, float]:
    """Return cuFile's counters summed over the GPUs, or none if they cannot be read reliably."""
    start, stats = _RECORDS_AT.get(_version()), ctypes.create_string_buffer(65536)
    if not start or _call("cuFileGetStatsL3", stats) != 0:
        return {}
    records = range(start, start + _RECORDS * _RECORD_BYTES, _RECORD_BYTES)
    return {
        f"cufile_{name}": sum(struct.unpack_from("Q", stats, at + offset)[0] for at in records)
        for name, (of_reads, of_writes) in _OFFSETS.items()
        if (offset := of_writes if write else of_reads)
    }


def probe(compat: bool) -> None:
    """Open the driver in the child process of `obstacle`. On failure, print why and exit with 1."""
    standard_input = os.fstat(0)
    try:
        open_driver(compat=compat)
        is_open = os.path.exists("/proc/self/fd/0")
        if not is_open or not os.path.samestat(os.fstat(0), standard_input):
            raise IobenchError("nvidia-fs is loaded, but /dev/nvidia-fs* is missing")
    except IobenchError as error:
        print(error.cause)
        sys.exit(1)
