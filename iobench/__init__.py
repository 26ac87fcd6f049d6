"""Measures whether storage can feed GPUs. The names in `__all__` are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

from iobench.errors import IobenchError

__version__ = "0.2.0"
__all__ = [
    "Diagnosis",
    "IobenchError",
    "Reader",
    "Result",
    "Run",
    "checkpoint",
    "clean",
    "coldstart",
    "compare",
    "doctor",
    "empty",
    "get",
    "kvcache",
    "load",
    "metadata",
    "mixed",
    "put",
    "read_into",
    "report",
    "stage",
    "suite",
    "train",
]

if TYPE_CHECKING:
    from iobench.api import (
        Diagnosis,
        Reader,
        Result,
        Run,
        checkpoint,
        clean,
        coldstart,
        compare,
        doctor,
        empty,
        get,
        kvcache,
        load,
        metadata,
        mixed,
        put,
        read_into,
        report,
        stage,
        suite,
        train,
    )
else:

    def __getattr__(name: str) -> object:
        # Loaded on first use, so that `iobench --help` does not pay for it.
        if name in __all__:
            return globals().setdefault(name, getattr(import_module("iobench.api"), name))
        raise AttributeError(f"module 'iobench' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
