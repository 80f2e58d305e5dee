"""JUnit and Cobertura files. Each element is let go once it is read."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from math import isfinite
from pathlib import Path
from xml.etree.ElementTree import Element, iterparse

from pytest_aqe.errors import BadInput
from pytest_aqe.evidence import FAILING
from pytest_aqe.gate.imported.results import Case, Imported, NoTests

_MAX_DEPTH, _MAX_MESSAGE, _HEAD = 100, 4000, 1 << 16
_OUTCOMES = {"failure": "failed", "error": "error", "skipped": "skipped"}
_STATUSES = {
    "fail": "failed", "error": "error", "broken": "error", "skip": "skipped",
    "disabled": "skipped", "notrun": "skipped",
}  # fmt: skip
_LET_GO = ("testsuites", "testsuite", "classes")
Ends = Iterator[tuple[Element, list[Element]]]


def _ends(file: Path) -> Ends:
    """Each element once it is whole, with those around it. The root comes first as well."""
    around: list[Element] = []
    with file.open("rb") as opened:
        if b"<!ENTITY" in opened.read(_HEAD).replace(b"\0", b""):
            raise BadInput("it declares entities, which can expand without bound")
        opened.seek(0)
        for event, element in iterparse(opened, ("start", "end")):
            if event == "end":
                yield around.pop(), around
                if around and around[-1].tag in _LET_GO and element.tag not in _OUTCOMES:
                    around[-1].remove(element)
                continue
            element.tag = element.tag.rpartition("}")[2].lower()
            element.attrib = {key.lower(): value for key, value in element.attrib.items()}
            if not around:
                yield element, around
            around.append(element)
            if len(around) > _MAX_DEPTH:
                raise BadInput(f"its elements are nested more than {_MAX_DEPTH} deep")


def read(file: Path, into: Imported) -> None:
    ends = _ends(file)
    root = next(ends)[0]
    if root.tag in ("testsuites", "testsuite"):
        _junit(ends, file, into)
    elif root.tag == "coverage":
        _cobertura(ends, file, into)
    else:
        raise BadInput(f"its root element <{root.tag}> is neither JUnit's nor Cobertura's")


def _junit(ends: Ends, file: Path, into: Imported) -> None:
    cases: list[Case] = []
    admitted = False
    for element, around in ends:
        if element.tag == "testcase":
            cases.append(_case(element, around[-1], file, into))
            element.clear()
        elif element.tag in ("testsuite", "testsuites"):
            with suppress(ValueError):
                into.started = datetime.fromisoformat(element.get("timestamp", ""))
            admitted |= any(float(element.get(key) or 0) for key in ("failures", "errors"))
            if any(each.tag in ("failure", "error") for each in element):  # as of a set-up
                cases.append(_case(element, element, file, into))
            element.clear()
    if admitted and not any(each.outcome in FAILING for each in cases):
        raise BadInput("it counts failures, but lists none")
    if not cases:
        raise NoTests("it holds no tests")
    into.cases += cases


def _case(element: Element, suite: Element, file: Path, into: Imported) -> Case:
    ended = (element.find(tag) for tag in _OUTCOMES)
    end = next((each for each in ended if each is not None), None)
    if end is None:
        said = f"{element.get('status')} {element.get('result')}".lower()
        outcome, message = next((v for k, v in _STATUSES.items() if k in said), "passed"), ""
    else:
        outcome, message = _OUTCOMES[end.tag], (end.get("message") or end.text or "").strip()
    group = element.get("classname") or suite.get("name")
    path, line = element.get("file") or suite.get("file"), element.get("line", "")
    return Case(
        "::".join(filter(None, (group, element.get("name")))),
        outcome,
        _seconds(element.get("time") or "0"),
        message[:_MAX_MESSAGE],
        into.name(path, file) if path else "",
        int(line) if line.isdecimal() else 0,
    )


def _seconds(text: str) -> float:
    """Surefire writes 1,234.5, and tools in some locales 1,5."""
    with suppress(ValueError):
        if isfinite(seconds := float(text.rstrip("s").replace(",", "" if "." in text else "."))):
            return seconds
    return 0.0  # no verdict depends on it


def _cobertura(ends: Ends, file: Path, into: Imported) -> None:
    sources: list[Path] = []
    classes = 0
    for element, _ in ends:
        if element.tag == "source" and element.text:
            sources.append(into.root / element.text.strip().replace("\\", "/"))
        elif element.tag == "class":
            if not element.get("filename"):
                raise BadInput("it has a class with no file name")
            name, classes = into.name(element.attrib["filename"], file, *sources), classes + 1
            for line in element.iter("line"):
                into.add_line(name, int(line.attrib["number"]), float(line.attrib["hits"]))
            element.clear()
    if not classes:
        raise BadInput("it holds no Cobertura classes")
