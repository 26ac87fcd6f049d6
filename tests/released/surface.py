"""Looks at iobench as a user can, for record.py and the tests. It imports no internal module."""

import contextlib
import inspect
import io
import json
import resource
import sys
import types
import typing
from importlib import metadata
from unittest import mock

from typing_extensions import Unpack

import iobench

# Stage's marks hold the source's real path, so the recording and the test both mount the source
# here: a folder that every Linux has, and that hides no checkout.
STAGE_ROOT = "/dev/shm"


def run_here(*words):
    """Return a command's status and output, without the cost of starting Python."""
    (program,) = metadata.entry_points(group="console_scripts", name="iobench")
    out, err = io.StringIO(), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["iobench", *map(str, words)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            status = program.load()()
        except SystemExit as end:
            status = end.code
    return status or 0, out.getvalue(), err.getvalue()


def limit_file_size():
    """Make the writes of the result named `failed` fail."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))


def parameters(function):
    """Describe them as JSON would, in which a tuple becomes a list."""
    described = [
        {"name": each.name, "kind": each.kind.name}
        | ({} if each.default is each.empty else {"default": each.default})
        for each in inspect.signature(function).parameters.values()
    ]
    return json.loads(json.dumps(described))


def _hints(function):
    return typing.get_type_hints(function, localns={"Unpack": Unpack})


def keywords(function):
    """Return the names that a function's `**options` are typed with."""
    name = inspect.getfullargspec(function).varkw
    if not name:
        return []
    (options,) = typing.get_args(_hints(function)[name])
    return sorted(options.__required_keys__ | options.__optional_keys__)


def public_attributes(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def classes(*roots):
    """Describe these classes, and those that their fields can hold, by name.

    A field's type is a list of alternatives: a class's name, {"list": type} or {"dict": type}.
    """
    found = {}

    def alternatives(hint):
        origin, arguments = typing.get_origin(hint), typing.get_args(hint)
        if origin in (typing.Union, types.UnionType):
            return [each for argument in arguments for each in alternatives(argument)]
        if origin is typing.Literal:
            return sorted({type(value).__name__ for value in arguments})
        if origin in (list, dict):
            return [{origin.__name__: alternatives(arguments[-1])}]
        if hint.__module__ != "builtins" and hint.__name__ not in found:
            hints = typing.get_type_hints(hint)
            found[hint.__name__] = {
                "fields": {name: alternatives(each) for name, each in hints.items()},
                "methods": [name for name in public_attributes(hint) if name not in hints],
            }
        return [hint.__name__]

    for root in roots:
        alternatives(root)
    return found


def returned_classes():
    (cleaned,) = typing.get_args(_hints(iobench.clean)["return"])
    return classes(iobench.Result, iobench.Diagnosis, cleaned)


def key_paths(value, prefix=""):
    """Return the dotted path of every key in a JSON value."""
    if isinstance(value, list):
        return {path for item in value for path in key_paths(item, prefix)}
    if not isinstance(value, dict):
        return set()
    nested = (key_paths(item, f"{prefix}{key}.") for key, item in value.items())
    return {prefix + key for key in value}.union(*nested)


def call(function, places, options):
    """Dry-run a measuring function. Only stage takes the first place, as its source."""
    targets = places if function == "stage" else places[1:]
    return getattr(iobench, function)(*targets, **options, dry_run=True)


def use_fixture(storage_benchmark, benchmark, folder):
    result = storage_benchmark(iobench.get, folder, size="4KiB", objects=4, repeat=1)
    return {
        "parameters": parameters(storage_benchmark),
        "returns": type(result).__name__,
        "extra_info": sorted(benchmark.extra_info),
    }
