"""Explains a Loader's faults, each with a cause and a remedy."""

import errno
import html
import os

from iobench import units
from iobench.engine import _core
from iobench.engine.loading import Item, LoaderPlan
from iobench.engine.plan import Fault
from iobench.errors import IobenchError, printable, remedy_for
from iobench.memory.gpu_errors import explain_gpu_error
from iobench.targets.s3.backend import S3Backend
from iobench.targets.s3.quoting import quoted

_LOWER_CONCURRENCY = "Use a Reader with a lower concurrency"
_REMEDIES = {
    errno.EMFILE: f"{_LOWER_CONCURRENCY}, or raise the limit on open files (ulimit -n).",
    errno.EAGAIN: f"{_LOWER_CONCURRENCY}, or raise ulimit -u or fs.aio-max-nr.",
    errno.ENOMEM: f"{_LOWER_CONCURRENCY}.",
    errno.EACCES: "Check its permissions, and those of its folders.",
    errno.EINVAL: "Check that it is an ordinary file.",
    errno.ENOTDIR: "Check the path.",
    errno.ENAMETOOLONG: "Check the path.",
    errno.ELOOP: "Check the links in the path.",
}


def _remedy(error_number: int) -> str:
    return _REMEDIES.get(error_number) or remedy_for(error_number)


def _explain_size_mismatch(item: Item, name: str) -> tuple[str, str]:
    has, end = f"{name} has {item.source_bytes:,} bytes", item.offset + (item.size_bytes or 0)
    if end > item.source_bytes:
        return f"{has}, and the range reaches to {end:,}", "Check the offset and the size."
    if item.offset:
        has = f"{name} has {item.source_bytes - item.offset:,} bytes from offset {item.offset:,}"
    return f"{has}, and the array only {item.capacity_bytes:,}", "Pass a larger array, or a size."


def _explain_file(fault: Fault, name: str) -> tuple[str, str]:
    return {
        errno.ENOENT: (f"{name} does not exist", "Check the path, and that it is mounted."),
        errno.EISDIR: (f"{name} is a folder", "Name one file."),
        errno.ENXIO: (f"{name} is not a file or a block device", "Name one that is."),
    }.get(fault.error_number) or (
        f"cannot {fault.cause} {name}: {os.strerror(fault.error_number)}",
        _remedy(fault.error_number),
    )


def _explain(fault: Fault, item: Item, plan: LoaderPlan) -> tuple[str, str]:
    name = (plan.bucket.path if plan.bucket else "") + printable(item.name)
    if fault.cause == "fit":
        return _explain_size_mismatch(item, name)
    if fault.cause == "changed":
        return f"{name} changed while it was being read", "Read it again once it is complete."
    if fault.cause == "timeout":
        return (
            f"no answer for {units.duration(plan.timeout_ns)} on {name} at offset {fault.offset}",
            "Check the storage, or use a Reader with a longer timeout.",
        )
    if fault.error_number > _core.CUDA_ERROR_BASE:
        cause, remedy = explain_gpu_error(fault.error_number)
        return f"cannot copy {name} to cuda:{plan.gpu}: {cause}", remedy
    if not fault.server:
        return _explain_file(fault, name)
    said = quoted(html.unescape(fault.message))
    if fault.code == "NoSuchBucket":
        return f"there is no bucket for {name} (404 NoSuchBucket{said})", "Check its name."
    if fault.status == 404:
        answer = f" (404{said})" if said and fault.code != "NoSuchKey" else ""
        remedy = "Check the key, and name it as s3://bucket/key."
        if not fault.code and not fault.request_id:  # as a web server would answer
            remedy += " Check the endpoint's port and path too."
        return f"there is no object {name}{answer}", remedy
    if fault.cause == "wrong-range":
        return (
            f"{fault.server.endpoint} did not return the range of {name} that was asked for",
            "The server, or a proxy before it, has to honour the Range header.",
        )
    cause, remedy = S3Backend().explain(fault) or (
        "the answer does not have the length that was stated",
        "See the server's log.",
    )
    return f"cannot get {name}: {cause}", remedy


def failed_read(fault: Fault, item: Item, plan: LoaderPlan) -> IobenchError:
    return IobenchError(*_explain(fault, item, plan))


def failed_engine(error: OSError, plan: LoaderPlan) -> IobenchError:
    """Return the error for a thread that could not be set up, or whose loop broke down."""
    if (number := error.errno or 0) > _core.CUDA_ERROR_BASE:
        cause, remedy = explain_gpu_error(number)
        return IobenchError(f"cannot set up copies to cuda:{plan.gpu}: {cause}", remedy)
    remedy = _remedy(number) if number else "Check the credentials, endpoint and CA bundle."
    return IobenchError(f"cannot read with {plan.engine}: {error.strerror or error}", remedy)
