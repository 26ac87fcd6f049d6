"""Declares the commands. Each imports what it needs only when it runs, to keep --help quick."""

import copy
import inspect
import io
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from iobench import __version__, supervisor
from iobench.cli import compare, options, report
from iobench.spec.commands import COMMANDS


class _Program(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options.leave_as_typed(self.get_params(ctx))
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=_Program,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


class _GroupedHelp(TyperCommand):
    """Lists the options under the headings of their groups."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if not (record := parameter.get_help_record(ctx)):
                continue
            if parameter.param_type_name == "argument":  # Typer would add its Python type
                sections["Arguments"].append((parameter.metavar, record[1]))
            else:
                group = getattr(parameter, "rich_help_panel", None)
                sections[f"{group or ''} options".strip().capitalize()].append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


class _TextCommand(_GroupedHelp):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options.leave_as_typed(self.get_params(ctx))
        return super().parse_args(ctx, args)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"iobench {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Measures whether storage can feed GPUs.

    \b
    iobench get --objects 10000 --size 64MiB
    iobench get /mnt/nvme --request-size 4KiB --order random --duration 30s
    iobench get s3://bucket --endpoint http://minio:9000 --size 128KiB --duration 30s
    iobench train /mnt/nvme --workload resnet50 --gpu-model H100 --gpus auto
    iobench suite /mnt/nvme --label "Acme X1" --quick
    """


def _command(name: str) -> Callable[..., None]:
    def command(targets: list[str] | None, json: bool = False, **given: Any) -> None:
        from iobench.cli import commands

        given = {option: None if value == [] else value for option, value in given.items()}
        if name == "clean":
            commands.clean(targets or [], given)
        elif name == "doctor":
            commands.doctor(targets or [], given, as_json=json)
        else:
            commands.measure(name, targets or [], given, as_json=json)

    command.__signature__ = inspect.Signature(options.parameters_of(name))  # type: ignore[attr-defined]
    command.__annotations__ = {}
    return command


for _measuring in COMMANDS.values():
    _examples = "".join(f"\niobench {_measuring.name} {words}" for words in _measuring.examples)
    app.command(
        _measuring.name,
        short_help=_measuring.summary,
        help=f"{_measuring.summary} {_measuring.details}\n\n\b{_examples}",
        epilog="Options marked * take a comma list, and every combination is then measured. "
        "Sizes: 64MiB or 64M is 2^26 bytes, 64MB is 64,000,000. Times: 500ms, 30s, 1m30s.",
    )(_command(_measuring.name))
report.register(app)
compare.register(app)
app.command(
    "clean",
    short_help="Remove datasets that iobench left behind.",
    help="Remove temporary datasets whose run has died, or the kept one named by --dataset. "
    "Only objects that a dataset's manifest names are ever removed.",
)(_command("clean"))
app.command(
    "doctor",
    short_help="Show what this machine can do, and what it lacks.",
    help="Show the kernel's features, the drives under each target, the network, the GPUs and the "
    "memory bandwidth, and how to fix what is lacking. Nothing is written to a target.",
)(_command("doctor"))
for _registered in app.registered_commands:
    _registered.cls = _GroupedHelp if _registered.name in ("report", "compare") else _TextCommand


def _narrowed_to(words: list[str]) -> typer.Typer:
    """Return the program with only the command that is named, since Typer builds all it has."""
    narrowed = copy.copy(app)
    named = [command for command in app.registered_commands if [command.name] == words[:1]]
    narrowed.registered_commands = named or app.registered_commands
    return narrowed


def main() -> None:
    if isinstance(sys.stderr, io.TextIOWrapper):  # so that a remedy can be pasted, in any locale
        sys.stderr.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        _narrowed_to(sys.argv[1:])(prog_name="iobench")
    except SystemExit as ending:
        if isinstance(ending.code, int):
            supervisor.announce(ending.code)
        raise
