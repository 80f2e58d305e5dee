"""Accessibility, by axe-core."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import Page

from pytest_aqe import fingerprints, settings
from pytest_aqe.checks.pages import browser
from pytest_aqe.checks.pages.browser import Place
from pytest_aqe.checks.pages.sources import Sources
from pytest_aqe.findings import Checked, Finding, Level, Rule
from pytest_aqe.phrases import some

_LEVEL = re.compile(r"(?:WCAG ?)?(?:2\.([012]) ?)?(A{1,3})", re.IGNORECASE)
EXPECTED: settings.Expected = {
    **browser.EXPECTED,
    "level": ("a level such as A, AA or 2.1 AA", lambda value: bool(_LEVEL.fullmatch(str(value)))),
    "best_practices": settings.SWITCH,
}
# Frames of other origins, which local files are, answer only if all allow it.
_ALL_FRAMES = ";axe.configure({allowedOrigins: ['<unsafe_all_origins>']});"
_DESCRIBE = """selectors => {
  const key = (e) => e.cloneNode(false).outerHTML, byKey = new Map();
  for (const each of document.querySelectorAll('*')) {
    if (!byKey.has(key(each))) byKey.set(key(each), []);
    byKey.get(key(each)).push(each);
  }
  return selectors.map((selector) => {
    const e = selector && document.querySelector(selector);
    return e && [e.localName, Object.fromEntries([...e.attributes].map((a) => [a.name, a.value])),
      byKey.get(key(e)).indexOf(e), byKey.get(key(e)).length];
  });
}"""
# What differs from one visit to the next, such as a generated id or a token.
_PASSING = re.compile(r'\b(?:value|style|nonce|id|for|aria-\w+by)="[^"]*"|\?[^"\s]*|\d+|\s+')


def tags(own: Mapping[str, Any]) -> list[str]:
    """A level includes all that are older or lower."""
    found = _LEVEL.fullmatch(own.get("level", "AA"))
    assert found
    versions = ("2", "21", "22")[: int(found[1] or 2) + 1]
    wanted = [f"wcag{v}{'a' * n}" for v in versions for n in range(1, len(found[2]) + 1)]
    return wanted + ["best-practice"] * own.get("best_practices", False)


def audit(page: Page, place: Place, own: Mapping[str, Any], sources: Sources) -> Checked:
    axe = Axe(Axe().axe_script + _ALL_FRAMES)
    for frame in page.frames[1:]:  # the library puts it only into the top one
        frame.evaluate(axe.axe_script)
    options = {"runOnly": tags(own), "resultTypes": ["violations", "incomplete"]}
    answer = axe.run(page, options=options).response
    findings = [f for each in answer["violations"] for f in _findings(page, place, each, sources)]
    unsure = [f"{each['id']} ({len(each['nodes'])})" for each in answer["incomplete"]]
    return Checked(
        findings, notes=[f"On {place.name}, a person must judge {some(unsure, 5)}."] * bool(unsure)
    )


def _findings(page: Page, place: Place, violation: Any, sources: Sources) -> Iterator[Finding]:
    numbers = (re.fullmatch(r"wcag(\d)(\d)(\d+)", each) for each in violation["tags"])
    criteria = [f"WCAG {'.'.join(each.groups())}" for each in numbers if each]
    own_tags = "accessibility", *criteria
    rule = Rule(
        violation["id"],
        violation["help"],
        violation["description"] + ".",
        violation["helpUrl"],
        own_tags,
    )
    level: Level = "error" if criteria else "warning"
    nodes = violation["nodes"]
    # One in a frame or a shadow tree has several selectors, one for each step.
    steps = [[s for e in n["target"] for s in ([e] if isinstance(e, str) else e)] for n in nodes]
    elements = page.evaluate(_DESCRIBE, [each[0] if len(each) == 1 else None for each in steps])
    for node, selectors, element in zip(nodes, steps, elements, strict=True):
        path, line = sources.find(place.file, *element) if element else (place.file, 0)
        # Not by its selector, which changes when an element is added before it.
        markup = (
            node["html"].partition(">")[0] if element and element[0] == "html" else node["html"]
        )
        subject = f"{place.name}:{fingerprints.of_text(_PASSING.sub('', markup))}"
        about = ", ".join((*criteria, node.get("impact") or "not rated"))
        said = f"{rule.title} ({about}): {' >> '.join(selectors)} on {place.name}"
        yield Finding(rule, level, said, path, line, subject, detail=node.get("failureSummary", ""))
