"""A pytest plugin for `make lab`. A test marked `lab(part)` runs there, and nowhere else."""

PARTS = ("ceph", "containers", "kubernetes", "slurm", "stores", "vm")


def pytest_addoption(parser):
    parser.addoption(
        "--lab",
        action="append",
        default=[],
        choices=[*PARTS, "all"],
        help="run the tests of this part of `make lab`, and no others",
    )


def pytest_collection_modifyitems(config, items):
    parts = config.getoption("lab")
    chosen = PARTS if "all" in parts else parts or [None]

    def is_chosen(item):
        mark = item.get_closest_marker("lab")
        part = mark.args[0] if mark else None
        assert part in (*PARTS, None), f"{item.nodeid} names no part of the lab"
        return part in chosen

    config.hook.pytest_deselected(items=[item for item in items if not is_chosen(item)])
    items[:] = filter(is_chosen, items)
