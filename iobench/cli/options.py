"""Turns the declared options into Typer's parameters. Their values stay text, for the Spec."""

from collections.abc import Iterable, Mapping
from functools import partial
from inspect import Parameter
from typing import Annotated, Any

import typer

from iobench.spec import parsers
from iobench.spec.commands import COMMANDS, Command
from iobench.spec.declaration import Option, flag_name
from iobench.spec.keywords import ConnectionOptions
from iobench.spec.options import GROUP_OF, OPTIONS

_TARGETS = typer.Argument(
    metavar="TARGET",
    help="Paths, s3://bucket/prefix, or null: for no storage. "
    "Default: $IOBENCH_TARGET, or else the current folder.",
    show_default=False,
)
_SOURCE_AND_DESTINATION = typer.Argument(
    metavar="SOURCE DEST", help="Each is a folder or s3://bucket/prefix.", show_default=False
)
JSON = Option("", parsers.switch, "Print the result as JSON, in place of the table.")
_CONNECTION = {name: OPTIONS[name] for name in ("timeout", *ConnectionOptions.__annotations__)}
_NON_MEASURING_OPTIONS = {
    "clean": {
        "dataset": Option("NAME", parsers.text, "Remove this kept dataset."),
        "dry_run": Option("", parsers.switch, "Say what would be removed, and remove nothing."),
        **_CONNECTION,
    },
    "doctor": {**_CONNECTION, "json": Option("", parsers.switch, "Print the findings as JSON.")},
}


def _help(option: Option) -> str:
    return option.help + (f" Default: {option.default_text}." if option.default_text else "")


def _parameter(name: str, option: Option, help_text: str, heading: str | None = None) -> Parameter:
    """Return Typer's parameter for an option, which is hidden if `help_text` is empty."""
    kind: Any = bool
    if option.metavar:
        kind = list[str] | None if option.metavar.endswith(("*", "...")) else str | None
    default = typer.Option(
        None if option.metavar else False,
        flag_name(name),
        metavar=option.metavar or None,
        help=help_text,
        show_default=False,
        hidden=not help_text,
        rich_help_panel=heading,
    )
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind)


def _measuring_parameters(command: Command) -> list[Parameter]:
    # Options that are refused, and other tools' --host, are parsed so that the error can say why.
    options = {**OPTIONS, "host": Option("HOST", parsers.text, ""), "json": JSON}
    own_help: Mapping[str, str] = {**command.own_help, **dict.fromkeys(command.refuses, "")}
    return [
        _parameter(name, option, own_help.get(name, _help(option)), GROUP_OF.get(name, "results"))
        for name, option in options.items()
        if option.is_for(command.name)
    ]


def _as_typed(parameter: Any, ctx: Any, value: Any) -> Any:
    if parameter.callback and value is True:  # --help and --version
        return parameter.callback(ctx, parameter, value)
    if parameter.multiple or parameter.nargs == -1:
        return list(value) if isinstance(value, list | tuple) else []
    return value


def leave_as_typed(parameters: Iterable[Any]) -> None:
    """Spare Typer checking that text is text. It loads Pydantic for that, a fifth of a start."""
    for parameter in parameters:
        parameter.process_value = partial(_as_typed, parameter)


def parameters_of(name: str) -> list[Parameter]:
    command = COMMANDS.get(name)
    argument = _SOURCE_AND_DESTINATION if command and command.copies else _TARGETS
    kind = Annotated[list[str] | None, argument]
    targets = Parameter("targets", Parameter.KEYWORD_ONLY, default=None, annotation=kind)
    if command:
        return [targets, *_measuring_parameters(command)]
    options = _NON_MEASURING_OPTIONS[name]
    return [targets, *(_parameter(key, option, _help(option)) for key, option in options.items())]
