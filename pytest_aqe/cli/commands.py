"""Builds a command from each operation's signature."""

import dataclasses
import inspect
import json
import os
from collections.abc import Sequence
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import click
from click.shell_completion import get_completion_class

from pytest_aqe import __version__
from pytest_aqe.errors import AqeError, described
from pytest_aqe.masking import Masker
from pytest_aqe.operations.registry import BY_COMMAND, GROUPS, Operation
from pytest_aqe.phrases import printable

_SHORT = {"output": ["-o"], "yes": ["-y"]}


def _parameter(parameter: inspect.Parameter) -> tuple[click.Parameter, str]:
    kind, text, *_ = get_args(parameter.annotation)
    is_many = get_origin(kind) is Sequence
    if get_origin(kind) in (Sequence, UnionType, Union):
        kind = get_args(kind)[0]
    if get_origin(kind) is Literal:
        kind = click.Choice(get_args(kind), case_sensitive=False)
    elif kind is Path:
        kind = click.Path(path_type=Path)
    is_required = parameter.default is parameter.empty
    if parameter.kind is not parameter.KEYWORD_ONLY:
        given = {"nargs": -1} if is_many else {} if is_required else {"default": parameter.default}
        argument = click.Argument([parameter.name], is_required, type=kind, **given)
        return argument, f"{parameter.name.upper()}: {text}"
    names = ["--" + parameter.name.replace("_", "-"), *_SHORT.get(parameter.name, ())]
    if kind is bool:
        return click.Option(names, is_flag=True, help=text), ""
    default = {"required": True} if is_required else {"default": parameter.default}
    return click.Option(
        names, type=kind, multiple=is_many, help=text, show_default=True, **default
    ), ""


def _common_options() -> list[click.Parameter]:
    return [
        click.Option(["--json", "as_json"], is_flag=True, help="Print the result as JSON."),
        click.Option(
            ["--aqe-dir"],
            type=click.Path(file_okay=False, path_type=Path),
            help="Where state is kept, if not in .aqe under pytest's rootdir.",
        ),
    ]


def command_of(operation: Operation) -> click.Command:
    function = operation.load()
    own = [_parameter(each) for each in list(inspect.signature(function).parameters.values())[1:]]

    @click.pass_context
    def run(context: click.Context, /, as_json: bool, aqe_dir: Path | None, **given: Any) -> None:
        if context.invoked_subcommand:
            return
        from pytest_aqe.operations.base import Project

        try:
            result = function(
                dataclasses.replace(Project.find(state=aqe_dir), progress=_progress), **given
            )
        except Exception as error:
            fail(error, as_json)
        else:
            shown = json.dumps(result.data(), default=str) if as_json else Masker()(result.text())
            click.echo(shown.encode(errors="backslashreplace"), nl=shown[-1:] not in "\n")
            context.exit(result.shell_code())

    settings: dict[str, Any] = {
        "name": operation.command.rpartition(" ")[2],
        "callback": run,
        "params": [parameter for parameter, _ in own] + _common_options(),
        "help": "\n\n".join(filter(None, (inspect.getdoc(function), *(text for _, text in own)))),
        "short_help": operation.summary,
    }
    if any(name.startswith(operation.command + " ") for name in BY_COMMAND):
        return _Operations(operation.command + " ", invoke_without_command=True, **settings)
    return click.Command(**settings)


def _progress(text: str) -> None:
    click.echo(f"aqe: {printable(text)}", err=True)


def fail(error: Exception, as_json: bool) -> None:
    """Whatever went wrong, the exit code must not be taken for a verdict."""
    message = Masker(os.environ).message(described(error))
    # A user's text in it must not start a line, where a CI runner could take it for a command.
    shown = "\n".join(f"aqe: {printable(line)}" for line in message.splitlines())
    click.echo(json.dumps({"error": message}) if as_json else shown, err=not as_json)
    raise SystemExit(error.exit_code if isinstance(error, AqeError) else AqeError.exit_code)


class _Operations(click.Group):
    """Imports an operation only when it is run, or its own help is asked for."""

    def __init__(self, prefix: str = "", **settings: Any) -> None:
        super().__init__(**settings)
        self._prefix = prefix

    def _summaries(self) -> dict[str, str]:
        below = {
            n.removeprefix(self._prefix): summary
            for n, summary in ({n: each.summary for n, each in BY_COMMAND.items()} | GROUPS).items()
            if n.startswith(self._prefix)
        }
        own = {name: each.get_short_help_str(80) for name, each in self.commands.items()}
        return {name: summary for name, summary in below.items() if " " not in name} | own

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self._summaries())

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if summary := GROUPS.get(self._prefix + cmd_name):
            return _Operations(f"{self._prefix}{cmd_name} ", name=cmd_name, help=summary)
        operation = BY_COMMAND.get(self._prefix + cmd_name)
        return command_of(operation) if operation else super().get_command(ctx, cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(self._summaries().items()))


aqe = _Operations(
    name="aqe",
    help="Explains, judges and reports what `pytest --aqe` has recorded.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
click.version_option(__version__, prog_name="aqe")(aqe)


@aqe.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def completion(shell: str, as_json: bool) -> None:
    """Print the script that sets up tab completion.

    For bash, add this to ~/.bashrc: eval "$(aqe completion bash)"
    """
    completer = get_completion_class(shell)
    assert completer
    script = completer(aqe, {}, "aqe", "_AQE_COMPLETE").source()
    click.echo(json.dumps({"script": script}) if as_json else script)
