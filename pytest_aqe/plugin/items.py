"""What we read from pytest's items."""

import re
from functools import lru_cache
from typing import Any

import pytest

from pytest_aqe import fingerprints
from pytest_aqe.evidence import Input, Kind
from pytest_aqe.settings import Settings

_ORDER_MARKS = frozenset(("order", "run", "dependency", "depends", "incremental"))
_PHASE_MARKS = {
    "integration": 1, "functional": 1, "e2e": 2, "end_to_end": 2, "system": 2, "acceptance": 2,
    "performance": 3, "perf": 3, "benchmark": 3, "load": 3,
}  # fmt: skip
_MARKER_TYPES = {"always": bool, "inputs": list | tuple, "env": list | tuple}
_PAGE_FIXTURES = frozenset(("aqe_a11y", "aqe_visual"))
MARKED_ALWAYS = (Kind.UNSEEN, "whatever made you mark it aqe(always=True)")


def signature(item: pytest.Item) -> str:
    """A hash of what pytest attaches to a test, which can change with no edit near the test."""
    parts = [mark.name for mark in item.iter_markers()]
    if (doctest := getattr(item, "dtest", None)) is not None:
        parts += (f"{each.source}{each.want}{each.options}" for each in doctest.examples)
    info = getattr(item, "_fixtureinfo", None)
    for name, definitions in info.name2fixturedefs.items() if info else ():
        parts.append(name)
        parts += map(_definition, definitions)
    return fingerprints.of_text("\0".join(parts))[:12]


@lru_cache(maxsize=4096)
def _definition(fixture: Any) -> str:
    names = (getattr(fixture.func, each, "") for each in ("__module__", "__qualname__"))
    return " ".join(map(str, (*names, fixture.scope)))


def untraced_inputs(item: pytest.Item, path: str) -> set[Input]:
    """What the test consists of, where that is not Python source."""
    inputs: set[Input] = set() if path.endswith(".py") else {(Kind.FILE, path)}
    if (doctest := getattr(item, "dtest", None)) is not None:
        for example in doctest.examples:
            inputs.update(_words(example.source))
    return inputs


def _words(code: str) -> list[Input]:
    return [(Kind.WORD, word) for word in re.findall(r"[^\W\d]\w*", code)]


def declared_inputs(item: pytest.Item, nodeid: str, settings: Settings) -> tuple[set[Input], bool]:
    """What the user says that the test reads, and whether that stands for all we cannot see."""
    patterns = settings.declared_inputs(nodeid) if settings.inputs else None
    inputs: set[Input] = {(Kind.GLOB, each) for each in patterns or ()}
    is_whole = patterns is not None
    for mark in item.iter_markers():
        if mark.name in ("skipif", "xfail"):  # pytest evaluates a condition that is a string
            for each in (*mark.args, mark.kwargs.get("condition")):
                inputs.update(_words(each) if isinstance(each, str) else ())
        if mark.name != "aqe":
            continue
        inputs.update((Kind.GLOB, str(each)) for each in mark.kwargs.get("inputs") or ())
        inputs.update((Kind.ENV, str(each)) for each in mark.kwargs.get("env") or ())
        is_whole |= "inputs" in mark.kwargs
        if mark.kwargs.get("always"):
            inputs.add(MARKED_ALWAYS)
    if not _PAGE_FIXTURES.isdisjoint(getattr(item, "fixturenames", ())):
        # Were it skipped, its findings would be gone from the gate.
        inputs.add((Kind.UNSEEN, "a page in a browser"))
    return inputs, is_whole


def check_marker(item: pytest.Item) -> None:
    for mark in item.iter_markers("aqe"):
        wrong = [k for k, v in mark.kwargs.items() if not isinstance(v, _MARKER_TYPES.get(k, ()))]
        if wrong or mark.args:
            given = ", ".join((*map(repr, mark.args), *(f"{k}={mark.kwargs[k]!r}" for k in wrong)))
            raise pytest.UsageError(
                f"{item.nodeid}: the aqe marker takes always=True, inputs=[...] and env=[...],"
                f" not {given}"
            )


def phase(item: pytest.Item) -> int:
    return max((_PHASE_MARKS.get(mark.name, 0) for mark in item.iter_markers()), default=0)


def has_order_mark(item: pytest.Item) -> bool:
    return any(mark.name in _ORDER_MARKS for mark in item.iter_markers())


def flushes_database(item: pytest.Item) -> bool:
    """pytest-django runs such tests after those that only roll back."""
    mark = item.get_closest_marker("django_db")
    if mark and (mark.args or mark.kwargs.get("transaction") or mark.kwargs.get("reset_sequences")):
        return True
    bases = {each.__name__ for each in getattr(getattr(item, "cls", None), "__mro__", ())}
    is_case = "TransactionTestCase" in bases and not hasattr(item.cls, "setUpTestData")  # type: ignore[attr-defined]
    fixtures = getattr(item, "fixturenames", ())
    return is_case or "transactional_db" in fixtures or "live_server" in fixtures
