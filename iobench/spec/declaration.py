"""How an option is declared. The declarations themselves are in `options.py`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from iobench.spec import parsers, s3


@dataclass(frozen=True)
class Option:
    """All that the command line, the Python API and the manual need to know of one option."""

    metavar: str  # empty for a switch. A * marks a list that is swept, and ... a repeatable option
    parse: Callable[[Any], object]
    help: str
    default_text: str = ""
    commands: tuple[str, ...] = ()  # the commands that take it, or empty for all
    more: str = ""  # text that only the manual adds to the help

    @property
    def sweeps(self) -> bool:
        return self.metavar.endswith("*")

    def is_for(self, command: str) -> bool:
        return not self.commands or command in self.commands


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


def option(
    metavar: str,
    parse: Callable[[Any], object],
    help: str,
    *,
    default: str = "",
    unset: object = None,
    otherwise: str = "",
    commands: str = "",
    more: str = "",
) -> Any:
    """Declare a field of an option group.

    `default` is written as a user would type it. An option without one has the value `unset`, and
    `otherwise` tells the user what happens then.
    """
    declared = Option(metavar, parse, help, default or otherwise, tuple(commands.split()), more)
    value = parse(default) if default else unset
    is_secret = parse in (parsers.header_list, s3.customer_key)
    return field(default=value, repr=not is_secret, metadata={Option: declared})


def switch(help: str, *, commands: str = "", more: str = "") -> Any:
    return option("", parsers.switch, help, unset=False, commands=commands, more=more)
