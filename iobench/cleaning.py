"""`iobench clean`: opens the targets, and removes what runs have left in them."""

from collections.abc import Iterator, Mapping

from iobench.listener import Listener
from iobench.spec.parse import TargetNames, make_spec
from iobench.targets.clean import Cleaned, clean
from iobench.targets.resolve import open_targets


def clean_targets(
    targets: TargetNames, options: Mapping[str, object], listener: Listener
) -> Iterator[Cleaned]:
    """Yield each outcome as soon as it is known."""
    # Only measured requests keep to --interfaces, so a card that is down must not stop a removal.
    spec = make_spec("get", targets, {"existing": True, **options, "interfaces": None})
    with open_targets(spec, listener) as opened:
        yield from clean(opened, spec.data.dataset, spec.results.dry_run)
