"""Writes the pages in this folder from the code. `make docs` runs it."""

import ast
import inspect
import json
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import click

from pytest_aqe import entry, settings
from pytest_aqe.agents import protocol, server, workers
from pytest_aqe.cli.commands import command_of
from pytest_aqe.gate import policy, rules
from pytest_aqe.operations.registry import OPERATIONS

HERE = Path(__file__).parent
NOTE = "Written from the code by `make docs`."
# For each table: its page, and the module that says what it takes.
TABLES = {
    "checks.security": ("security", "operations.security"),
    "checks.a11y": ("pages", "checks.pages.a11y"),
    "checks.visual": ("pages", "checks.pages.visual"),
    "checks.mutation": ("mutation", "operations.mutate"),
    "checks.contracts": ("contracts", "operations.contracts"),
    "checks.requirements": ("requirements", "operations.requirements"),
    "checks.chaos": ("chaos", "operations.chaos"),
    "checks.load": ("load", "operations.load"),
    "suppress": ("checks", "suppressions"),
    "generate": ("generation", "operations.generate"),
    "generate.providers": ("generation", "generation.providers"),
}


def table(heads, rows):
    cells = [heads, ["---"] * len(heads), *rows]
    lines = ("| " + " | ".join(str(e).replace("|", "\\|") for e in row) + " |" for row in cells)
    return "\n".join(lines) if cells[2:] else ""


def code(value):
    return f"`{json.dumps(value)}`" if value not in (None, "", [], (), {}) else ""


def flags():
    found = []
    group = SimpleNamespace(addoption=lambda name, **own: found.append((name, own)))
    entry.pytest_addoption(SimpleNamespace(getgroup=lambda *_: group))
    for name, own in found:
        if own["help"] != entry.SUPPRESS:
            value = own.get("metavar") or "|".join(own.get("choices", ()))
            yield f"`{f'{name} {value}'.strip()}`", own["help"]


def commands():
    yield from ("# Commands", NOTE, "## pytest", table(["Flag", "Meaning"], flags()))
    yield "Each command below also takes `--json` and `--aqe-dir DIR`."
    yield "`aqe completion bash`, `zsh` or `fish` prints the script for tab completion."
    for operation in OPERATIONS:
        if operation.command.startswith("ci "):  # the jobs' own steps may change in any release
            continue
        command = command_of(operation)
        context, own = click.Context(command), command.params[:-2]
        usage = [piece for each in own for piece in each.get_usage_pieces(context)]
        yield f"## {' '.join(('aqe', operation.command, *usage))}"
        yield command.help
        records = filter(None, (each.get_help_record(context) for each in own))
        yield table(["Option", "Meaning"], [(f"`{a}`", b) for a, b in records if a[0] == "-"])
    files = protocol.files(HERE).items()
    yield "## Protocols"
    yield table(["Name", "Job"], [(f"`{n}`", protocol.read(f).description) for n, f in files])


def all_settings():
    body = ast.parse(inspect.getsource(settings.Settings)).body[0].body
    said = {a.target.id: b.value.value for a, b in pairwise(body) if isinstance(a, ast.AnnAssign)}
    rows = [
        (f"`{name}`", code(default), settings.EXPECTED[name][0], said[name])
        for name, default in settings.Settings._field_defaults.items()
    ]
    yield from (
        "# Settings",
        NOTE,
        "## tool.aqe",
        table(["Key", "Default", "Takes", "Meaning"], rows),
    )
    known = {"gate": ("gate", policy.expected({e.name: e for e in rules.aqe_gate_rules()}))}
    for name, (page, module) in TABLES.items():
        known[name] = page, import_module(f"pytest_aqe.{module}").EXPECTED
    for name, (page, expected) in known.items():
        yield from (f"## tool.aqe.{name}", f"[Their meanings and defaults](../{page}.md).")
        yield table(["Key", "Takes"], [(f"`{key}`", each[0]) for key, each in expected.items()])
    yield from ("## Workers", "The keys of `[tool.aqe.daemon]`.")
    yield table(
        ["Worker", "Minutes", "Runs", "After a change to"],
        [
            (f"`{e.name}`", e.minutes, f"`aqe {e.run}`", "the " + " or the ".join(e.inputs))
            for e in workers.aqe_workers()
        ],
    )


def kind(schema):
    if "anyOf" in schema:
        return kind(schema["anyOf"][0])
    if "enum" in schema:
        return ", ".join(map(code, schema["enum"]))
    return f"list of {kind(schema['items'])}" if "items" in schema else schema["type"]


def tools():
    yield from ("# MCP tools", NOTE)
    for tool in server.tools():
        operation, schema = server.TOOLS.get(tool.name), tool.input_schema
        about = (
            f" It is `aqe {operation.command}`, in the scope `{operation.access}`."
            if operation
            else ""
        )
        yield from (f"## {tool.name}", tool.description + about)
        yield table(
            ["Argument", "Type", "Default", "Meaning"],
            [
                (
                    f"`{name}`",
                    kind(each),
                    "required" if name in schema.get("required", ()) else code(each.get("default")),
                    each.get("description", ""),
                )
                for name, each in schema["properties"].items()
            ],
        )


def pages():
    makers = {"commands": commands, "settings": all_settings, "tools": tools}
    return {
        HERE / f"{n}.md": "\n\n".join(filter(None, make())) + "\n" for n, make in makers.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
