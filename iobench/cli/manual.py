"""Writes the manual's tables of options: python -m iobench.cli.manual docs/options.md"""

import re
import sys
from pathlib import Path

from iobench.cli.options import JSON
from iobench.spec.declaration import Option, flag_name
from iobench.spec.options import GROUP_OF, GROUPS, OPTIONS

_GENERATED = re.compile(r"(?s)(?<=<!-- from iobench/spec/options.py -->\n).*(?=<!-- end -->)")


def _row(name: str, option: Option) -> str:
    usage = f"{flag_name(name)} {option.metavar.removesuffix('*')}".strip()
    only = ", ".join(f"`{command}`" for command in option.commands)
    meaning = " ".join(filter(None, [option.help, option.more, only and f"For {only}."]))
    row = f"| `{usage}`{' *' * option.sweeps} | {meaning} | {option.default_text} |"
    return re.sub(r"(?<=[ (])(--[a-z-]+|'[^' ]+'(?=[.,]))", r"`\1`", row)


def with_tables(page: str) -> str:
    """Return the page with its generated part brought up to date."""
    lines = []
    for group in GROUPS:
        lines += ["", f"### {group.title()}", "", "| Option | Meaning | Default |", "|---|---|---|"]
        lines += [_row(*item) for item in OPTIONS.items() if GROUP_OF[item[0]] == group]
    lines += [_row("json", JSON), "", ""]
    return _GENERATED.sub(lambda _: "\n".join(lines), page)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(with_tables(path.read_text()))
