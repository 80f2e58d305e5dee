"""What an edit to code that runs at import does to tests that never import the edited module."""

from pytest_aqe.evidence import Cause
from pytest_aqe.impact import purity
from pytest_aqe.impact.spread import Spread
from pytest_aqe.source.outline import NOT_AT_IMPORT, Outline, Unit, string_token

_IMPORT_SYSTEM = ("sys.path", "sys.meta_path", "site.addsitedir")


def follow(
    spread: Spread, path: str, outline: Outline, index: int, cause: Cause, is_whole: bool
) -> None:
    """For an edited statement. With `is_whole`, it has come or gone with all that it holds."""
    graph, unit = spread.graph, outline.units[index]
    for inner in outline.children.get(index, ()) if is_whole and unit.kind != "def" else ():
        if not (outline.units[inner].slot == "body" and NOT_AT_IMPORT in unit.tokens):
            follow(spread, path, outline, inner, cause, is_whole)
    if unit.kind in ("call", "mutate") and any(each in unit.tokens for each in _IMPORT_SYSTEM):
        spread.marks.everything = spread.marks.everything or cause
    if "sys.modules" in unit.tokens:
        for module in graph.imports_of:
            if string_token(module) in unit.tokens:
                spread.package(module, cause)
    for call in {*unit.calls, *unit.decorators}:
        callee = graph.origin(path, outline, call)
        if callee.kind == "class" and callee.rest and purity.is_setter(callee.rest):
            spread.name(callee.path, callee.name, cause)  # such as an ABC's register
        elif callee.kind == "foreign" and not purity.is_self_contained(callee):
            _classes_named(spread, path, outline, unit, cause)


def _classes_named(spread: Spread, path: str, outline: Outline, unit: Unit, cause: Cause) -> None:
    """A library may attach things to a class that it is given, as an ORM does its relations."""
    graph = spread.graph
    for token in unit.tokens:
        if token[0] == "*" and (origin := graph.origin(path, outline, token[1:])).kind == "class":
            if not origin.rest and origin.path != path:
                spread.name(origin.path, origin.name, cause)
    if any(token[0] == "'" for token in unit.tokens):
        for other, theirs in graph.outlines.items():
            for name, kind in theirs.definitions.items():
                if kind == "class" and string_token(name) in unit.tokens:
                    spread.name(other, name, cause)
