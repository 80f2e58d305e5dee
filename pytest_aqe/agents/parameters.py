"""An operation's parameters as a model that checks them, and the guards on what an agent gives."""

import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from glob import glob
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from pytest_aqe.errors import BadInput
from pytest_aqe.evidence import path_of
from pytest_aqe.operations.base import Project, Use
from pytest_aqe.operations.registry import Operation
from pytest_aqe.web import hosts

# All others are refused, since any plugin can add one that loads code or writes a file.
_FLAGS = frozenset(("-x", "-q", "-v", "--lf", "--ff", "--nf", "--aqe", "--aqe-all", "--aqe-whole"))
_OPTIONS = {
    **dict.fromkeys(("-k", "-m", "--deselect"), r"[^\0]+"),
    **dict.fromkeys(("--maxfail", "--aqe-retries", "--aqe-repeat-new"), r"\d{1,3}"),
    **dict.fromkeys(("--aqe-budget", "--aqe-confidence", "--aqe-effort"), r"[\w.]+"),
    "-n": r"auto|\d{1,2}",
}


def _declared(operation: Operation) -> Iterator[tuple[inspect.Parameter, Any, str, list[Use]]]:
    for each in list(inspect.signature(operation.load()).parameters.values())[1:]:
        kind, text, *uses = get_args(each.annotation)
        yield each, kind, text, uses + [Use.PATH] * (Path in (kind, *get_args(kind)))


@cache
def model(operation: Operation, for_agent: bool) -> type[BaseModel]:
    fields: dict[str, Any] = {
        each.name: (
            kind,
            Field(... if each.default is each.empty else each.default, description=text),
        )
        for each, kind, text, uses in _declared(operation)
        if not (for_agent and (each.name == "output" or Use.PEOPLE in uses))
    }
    return create_model(operation.tool, __config__=ConfigDict(extra="forbid"), **fields)


@cache
def _uses(operation: Operation) -> dict[str, list[Use]]:
    return {each.name: uses for each, _, _, uses in _declared(operation)}


def refusal(name: str, error: ValidationError) -> BadInput:
    said = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:3])
    return BadInput(f"{name}: {'; '.join(said)}")


def checked(project: Project, operation: Operation, given: Mapping[str, Any]) -> dict[str, Any]:
    """As the operation takes them. A project with a list of hosts is an agent's."""
    for_agent = project.hosts is not None
    if for_agent and not operation.access:
        raise BadInput(f"`aqe {operation.command}` is for people to run")
    try:
        values = model(operation, for_agent).model_validate(given).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise refusal(operation.command, error) from error
    for name, value in values.items() if for_agent else ():
        uses = _uses(operation)[name]
        if Use.PYTEST in uses:
            values[name] = list(_pytest_args(project, value))
        for each in value if isinstance(value, list | tuple) else filter(None, [value]):
            if Use.PAGE in uses and hosts.is_url(each):
                hosts.check(each, project.hosts)
            elif Use.PAGE in uses or Use.PATH in uses:
                _inside(project, str(each))
    return values


def _inside(project: Project, given: str) -> None:
    def check(name: str) -> None:
        if "\0" in name or not (project.start / name).resolve().is_relative_to(
            project.root.resolve()
        ):
            raise BadInput(f"{name} is outside the project")

    check(given)
    for each in glob(given, root_dir=project.start, recursive=True):
        check(each)


def _pytest_args(project: Project, args: Sequence[str]) -> Iterator[str]:
    """A value is joined to its option, so that pytest can never take it for another."""
    rest = iter(args)
    for each in rest:
        name, has_value, value = each.partition("=")
        if each in _FLAGS:
            yield each
        elif name in _OPTIONS:
            if not re.fullmatch(_OPTIONS[name], value := value if has_value else next(rest, "")):
                raise BadInput(f"{value!r} is no value for {name}")
            yield f"{name}={value}"
        elif each[:1] in ("-", "@", ""):
            allowed = " ".join(sorted({*_FLAGS, *_OPTIONS}))
            raise BadInput(f"{each!r} is not allowed. Give paths, test ids, or: {allowed}")
        else:
            _inside(project, path_of(each))
            _inside(project, path_of(each).partition("[")[0])
            yield each
