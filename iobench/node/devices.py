"""Works out how many of a run's bytes the drives moved, and how many requests were at them.

The kernel has two counts, and each can only be too high, so the lower is taken. That of the process
includes network filesystems, and has a request twice if io_uring had to submit it again. That of a
device includes other processes.
"""

from collections import defaultdict
from collections.abc import Sequence

from iobench.node.execute import Outcome
from iobench.results.model import DeviceShare
from iobench.system import block_counters
from iobench.system.block_counters import Devices
from iobench.targets.base import Target
from iobench.units import per


def _process_bytes(outcome: Outcome, targets: Sequence[Target]) -> int | None:
    """Return the process's count, less what is known to be a network filesystem's part of it."""
    plan = outcome.plan
    moved = outcome.kernel.get("write_bytes" if plan.write else "read_bytes")
    # cuFile's own ways to a drive need not pass the kernel's accounting.
    if moved is None or plan.gpu_path == "direct":
        return None
    remote = sum(
        share.bytes
        for target, share in zip(targets, outcome.counts.target_totals, strict=True)
        if target.filesystem and target.filesystem.counts_remote_direct_io and not plan.buffered
    )
    return max(0, int(moved) - remote)


def device_shares(
    outcome: Outcome, targets: Sequence[Target]
) -> tuple[int | None, list[DeviceShare]]:
    """Return the bytes of all the local targets, and of those on each device."""
    groups: dict[Devices, dict[str, int]] = defaultdict(dict)
    for target, share in zip(targets, outcome.counts.target_totals, strict=True):
        if (filesystem := target.filesystem) and filesystem.local:
            devices = block_counters.devices_of(filesystem) if filesystem.on_one_device else ()
            groups[devices][target.name] = share.block_bytes
    if not groups or (most := _process_bytes(outcome, targets)) is None:
        return None, []
    shares, direction = [], "written" if outcome.plan.write else "read"
    for devices, expected in groups.items():
        counted = block_counters.total(outcome.kernel, devices, direction)
        moved = most if counted is None else min(most, int(counted))
        shares.append(
            DeviceShare(targets=list(expected), bytes=moved, bytes_expected=sum(expected.values()))
        )
    return min(most, sum(share.bytes for share in shares)), shares


def device_mean_in_flight(outcome: Outcome, targets: Sequence[Target]) -> float | None:
    by_target = [block_counters.devices_of(each.filesystem) for each in targets if each.filesystem]
    devices = set().union(*by_target) if all(by_target) else ()
    seconds = block_counters.total(outcome.kernel, devices, "seconds")  # 0 where iostats is off
    return per(seconds, outcome.seconds) if seconds else None
