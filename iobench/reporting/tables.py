from tabulate import tabulate

from iobench.reporting.content import Table

_TEXT_COLUMNS = {
    "run",
    "target",
    "client node",
    "endpoint",
    "path",
    "device",
    "GPU",
    "engine",
    "order",
    "data",
    "item",
    "value",
    "ceiling",
    "clients",
    "hosts",
    "notes",
    "system",
    "warnings",
    "workload",
    "basis",
    "verdict",
}


def render(table: Table, style: str) -> str:
    headers, rows = table
    alignment = ["left" if header in _TEXT_COLUMNS else "right" for header in headers]
    return tabulate(rows, headers, tablefmt=style, colalign=alignment, disable_numparse=True)
