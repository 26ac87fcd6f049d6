"""Seccomp profiles in the form that container runtimes read, and their filters from libseccomp."""

import ctypes
import json
from pathlib import Path

from support.native import ROOT

IOBENCH_PROFILE = ROOT / "deploy/kubernetes/seccomp/iobench.json"
PODMAN_PROFILE = Path("/usr/share/containers/seccomp.json")  # it comes with buildah
ACTIONS = {"SCMP_ACT_ALLOW": 0x7FFF0000, "SCMP_ACT_ERRNO": 0x50000}
COMPARISONS = ("NE", "LT", "LE", "EQ", "GE", "GT", "MASKED_EQ")  # numbered from 1


class _Condition(ctypes.Structure):
    _fields_ = (
        ("index", ctypes.c_uint),
        ("comparison", ctypes.c_int),
        ("value", ctypes.c_uint64),
        ("second_value", ctypes.c_uint64),
    )


def iobench_profile():
    return json.loads(IOBENCH_PROFILE.read_text())


def default_profile(error_number):
    """Podman's profile for a process with no capabilities. Docker and containerd answer EPERM."""
    allowed = [
        rule
        for rule in json.loads(PODMAN_PROFILE.read_text())["syscalls"]
        if rule["action"] == "SCMP_ACT_ALLOW" and not rule.get("includes", {}).get("caps")
    ]
    return {"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": error_number, "syscalls": allowed}


def _condition(argument):
    comparison = COMPARISONS.index(argument["op"].removeprefix("SCMP_CMP_")) + 1
    return _Condition(argument["index"], comparison, argument["value"], argument.get("valueTwo", 0))


def write_filter(profile, file):
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    default = ACTIONS[profile["defaultAction"]] | profile["defaultErrnoRet"]
    context = ctypes.c_void_p(library.seccomp_init(default))
    for rule in profile["syscalls"]:
        arguments = rule.get("args") or []
        conditions = (_Condition * len(arguments))(*map(_condition, arguments))
        numbers = [library.seccomp_syscall_resolve_name(name.encode()) for name in rule["names"]]
        for number in (each for each in numbers if each >= 0):  # others are not of this CPU
            words = (ACTIONS[rule["action"]], number, len(conditions), conditions)
            assert library.seccomp_rule_add_array(context, *words) == 0, rule
    assert library.seccomp_export_bpf(context, file.fileno()) == 0
    library.seccomp_release(context)
