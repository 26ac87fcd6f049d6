"""Explains the error numbers that the engine gives for CUDA and cuFile."""

from iobench.engine import _core
from iobench.memory import cuda, cufile


def explain_gpu_error(number: int) -> tuple[str, str]:
    """Return the cause and the remedy."""
    if number > _core.CUFILE_ERROR_BASE:
        return cufile.error_name(number - _core.CUFILE_ERROR_BASE), cufile.REMEDY
    return cuda.error_name(number - _core.CUDA_ERROR_BASE), cuda.GPU_REMEDY
