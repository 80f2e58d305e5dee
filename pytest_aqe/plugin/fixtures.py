"""The fixtures that check the Playwright page that a test is on."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pytest

from pytest_aqe import settings
from pytest_aqe.errors import AqeError, needs_extra
from pytest_aqe.findings import PROPERTY, Checked, Finding
from pytest_aqe.suppressions import Suppressions

if TYPE_CHECKING:
    from playwright.sync_api import Page


class _Fixture:
    check = ""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._item, self._config = request.node, request.config
        self._root = request.config.rootpath
        self._settings = settings.read(self._root)
        path, line, _ = self._item.location
        self._place = path.replace("\\", "/"), (line or 0) + 1

    def _own(self, expected: settings.Expected, **given: Any) -> dict[str, Any]:
        own = {**self._settings.checks.get(self.check, {})}
        own |= {key: value for key, value in given.items() if value}
        settings.check(own, expected, f"[tool.aqe.checks.{self.check}]")
        return own

    def _report(self, checked: Checked, fail: bool) -> list[Finding]:
        __tracebackhide__ = True
        placed = [
            each if each.path else each._replace(path=self._place[0], line=self._place[1])
            for each in checked.findings
        ]
        self._item.user_properties.append((PROPERTY, json.dumps((self.check, placed))))
        for note in checked.notes:
            self._item.add_report_section("call", "aqe", note)
        suppressions = Suppressions(self._root, self._settings.suppress)
        found = [each for each in map(suppressions.applied, placed) if not each.suppressed]
        if fail and (errors := [each for each in found if each.level == "error"]):
            rows = (
                f"{e.rule.id}: {e.message}\n{e.detail}\n{e.rule.url or e.rule.help}" for e in errors
            )
            pytest.fail("\n\n".join(rows))
        return found


class A11y(_Fixture):
    check = "a11y"

    def __call__(self, page: "Page", *, level: str = "", fail: bool = True) -> list[Finding]:
        """With `fail=False` the findings only go to the gate, which blocks the new ones."""
        __tracebackhide__ = True
        with needs_extra("a11y"):
            from pytest_aqe.checks.pages import a11y, browser, sources

        own, place = self._own(a11y.EXPECTED, level=level), browser.Place.of(page.url, self._root)
        # Many tests visit one page, and its path can hold a new id each time.
        place = place._replace(name=self._item.nodeid)
        return self._report(a11y.audit(page, place, own, sources.Sources(self._root)), fail)


class Visual(_Fixture):
    check = "visual"

    def __init__(self, request: pytest.FixtureRequest) -> None:
        super().__init__(request)
        self._uses = Counter[str]()

    def __call__(self, page: "Page", name: str = "", *, masks: Sequence[str] = ()) -> None:
        __tracebackhide__ = True
        with needs_extra("visual"):
            from pytest_aqe.checks.pages import visual

        own, option = self._own(visual.EXPECTED), self._config.option
        own["masks"] = [*own.get("masks", ()), *masks]
        state = self._config.invocation_params.dir / (option.aqe_dir or self._root / ".aqe")
        baselines = visual.Baselines(
            self._root, state, own, visual.writes(option.aqe_update_visual)
        )
        self._uses[name] += 1
        key, title = f"{self._item.nodeid} {name} {self._uses[name]}", f"{self._item.name} {name}"
        try:
            checked = baselines.compare(page, key, title.strip(), self._place)
        except AqeError as error:
            pytest.fail(f"the page is not measured: {error}")
        self._report(checked, fail=True)
