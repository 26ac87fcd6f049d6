"""The temporary datasets that a killed or failed command has left on a node's targets."""

from collections.abc import Iterator, Sequence

from iobench import units
from iobench.spec.names import TEMPORARY_PREFIX
from iobench.targets.base import Target
from iobench.targets.clean import remove_if_abandoned


def _temporary(target: Target) -> list[str]:
    names = target.dataset_names() if target.holds_datasets else []
    return [name for name in names if name.startswith(TEMPORARY_PREFIX)]


def remove(target: Target, names: Sequence[str], *, dry_run: bool) -> Iterator[str]:
    """Remove those of these datasets that `clean` would, and yield a line on each that is there."""
    for name in _temporary(target) if names else []:
        if name not in names or not (found := remove_if_abandoned(target, name, dry_run)):
            continue
        if found.action in ("removed", "would-remove"):
            amount = f"{units.counted(found.objects, 'object')}, {units.size(found.bytes)}"
            done = f"{found.action.replace('-', ' ')} {found.path} ({amount})"
            yield f"{done}, which was left behind" + (f": {found.reason}" if found.reason else "")
        else:
            command = target.clean_command()
            yield f"{found.path} remains: {found.reason}. Remove it later with: {command}"


def others(target: Target, names: Sequence[str]) -> Iterator[str]:
    """Yield a line on the temporary datasets that are not among these, if there are any."""
    if count := sum(name not in names for name in _temporary(target)):
        yield (
            f"{target.name} holds {units.counted(count, 'temporary dataset')} that the result does "
            f"not name. Remove what no run is using with: {target.clean_command()}"
        )
