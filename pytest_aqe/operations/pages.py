"""Checks of pages in a browser."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

from pytest_aqe import settings
from pytest_aqe.errors import BadInput, needs_extra
from pytest_aqe.findings import Checked, CheckRequest
from pytest_aqe.operations import checking
from pytest_aqe.operations.base import Project, Use
from pytest_aqe.operations.checking import Audit
from pytest_aqe.web.hosts import is_url

if TYPE_CHECKING:
    from playwright.sync_api import Page

    from pytest_aqe.checks.pages.visual import Writes

Urls = Annotated[Sequence[str], "URLs or local files. Default: the urls setting.", Use.PAGE]
Viewports = Annotated[Sequence[str], "A size such as 375x667. It can be repeated."]
Awaited = Annotated[str, "The selector of something that is there once a page is ready."]


def _named(project: Project, urls: Sequence[str]) -> list[str]:
    return [each if is_url(each) else project.name(each) for each in urls]


def check_a11y(request: CheckRequest) -> Checked:
    with needs_extra("a11y"):
        from pytest_aqe.checks.pages import a11y, browser, sources

    settings.check(request.settings, a11y.EXPECTED, "[tool.aqe.checks.a11y]")
    known, seen = sources.Sources(request.root), set[str]()

    def look(page: "Page", url: str) -> Checked:
        found = a11y.audit(page, browser.Place.of(url, request.root), request.settings, known)
        new = [each for each in found.findings if f"{url} {each.message}" not in seen]
        seen.update(f"{url} {each.message}" for each in new)  # as at another viewport
        return found._replace(findings=new)

    return browser.visit_each(request, look)


def a11y(
    project: Project,
    urls: Urls = (),
    *,
    level: Annotated[str, "Of WCAG, such as A, AAA or '2.1 AA'. Default: 2.2 AA."] = "",
    best_practices: Annotated[bool, "Also warn by axe-core's rules beyond WCAG."] = False,
    viewport: Viewports = (),
    wait_for: Awaited = "",
) -> Audit:
    """Audit the accessibility of pages with axe-core, in Chromium."""
    request = checking.asked(
        *(project, "a11y"),
        urls=_named(project, urls),
        level=level,
        best_practices=best_practices,
        viewports=viewport,
        wait_for=wait_for,
    )
    return checking.run("a11y", check_a11y, request)


def check_visual(request: CheckRequest, may_write: "Writes" = "none") -> Checked:
    with needs_extra("visual"):
        from pytest_aqe.checks.pages import browser, visual

    settings.check(request.settings, visual.EXPECTED, "[tool.aqe.checks.visual]")
    baselines = visual.Baselines(request.root, request.state, request.settings, may_write)
    owners: dict[str, str] = {}

    def look(page: "Page", url: str) -> Checked:
        title, parts = browser.Place.of(url, request.root).name, urlsplit(url)
        if owners.setdefault(name := f"{title}?{parts.query}#{parts.fragment}", url) != url:
            raise BadInput(f"{url} and {owners[name]} would share a baseline: add ?name to one")
        return baselines.compare(page, name, title)

    return browser.visit_each(request, look)


def visual(
    project: Project,
    urls: Urls = (),
    *,
    update: Annotated[bool, "Take the pages as they are now as the baselines.", Use.PEOPLE] = False,
    viewport: Viewports = (),
    mask: Annotated[Sequence[str], "The selector of what to cover. It can be repeated."] = (),
    wait_for: Awaited = "",
) -> Audit:
    """Compare pictures of pages with the baselines in the repository.

    A missing baseline is written, except in CI, where the page counts as not measured.
    """
    with needs_extra("visual"):
        from pytest_aqe.checks.pages.visual import writes

    request = checking.asked(
        project,
        "visual",
        urls=_named(project, urls),
        viewports=viewport,
        masks=mask,
        wait_for=wait_for,
    )
    return checking.run("visual", partial(check_visual, may_write=writes(update)), request)
