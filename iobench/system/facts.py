"""The client, as a result describes it."""

import platform
import socket

from iobench.results.model import System, TargetFacts
from iobench.system import machine


def describe_system(targets: list[TargetFacts]) -> System:
    return System(
        host=socket.gethostname(),
        kernel=platform.release(),
        architecture=platform.machine(),
        cpu_model=machine.cpu_model(),
        cpus=machine.usable_cpus(),
        memory_bytes=machine.total_memory_bytes(),
        python=platform.python_version(),
        targets=targets,
    )
