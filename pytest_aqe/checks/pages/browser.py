"""Opens pages in Chromium."""

import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

from playwright.sync_api import Browser, Error, Page, sync_playwright

from pytest_aqe import settings
from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.findings import Checked, CheckRequest
from pytest_aqe.web import hosts

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_VIEWPORT = re.compile(r"([1-9]\d{1,3})[xX]([1-9]\d{1,3})")
EXPECTED: settings.Expected = {
    "urls": settings.TEXTS,
    "chromium": settings.TEXT,
    "wait_for": settings.TEXT,
    "viewports": (
        'a list of sizes such as "1280x720"',
        lambda value: settings.is_strings(value) and value and all(map(_VIEWPORT.fullmatch, value)),
    ),
}


class Place(NamedTuple):
    """What a page is known by."""

    name: str
    file: str = ""
    """Its path from the rootdir, if it is a local file."""

    @classmethod
    def of(cls, url: str, root: Path) -> "Place":
        parts = urlsplit(url)
        if parts.scheme == "file":
            path = Path(url2pathname(parts.path))
            is_ours = path.is_relative_to(root)
            name = path.relative_to(root).as_posix() if is_ours else path.name
            return cls(name, name if is_ours else "")
        return cls(hosts.page_name(url) if hosts.is_url(url) else parts.scheme)


def _address(given: str, request: CheckRequest) -> str:
    if hosts.is_url(given):
        hosts.check(given, request.hosts)
        return given
    if not (path := request.root / given).is_file():
        raise BadInput(f"{given} is neither an http or https URL nor a file")
    return path.as_uri()


@contextmanager
def _chromium(named: str | None, allowed: Sequence[str] | None) -> Iterator[Browser]:
    program = next(filter(None, map(shutil.which, [named] if named else _PROGRAMS)), None)
    if named and not program:
        raise AqeError(f"there is no Chromium at {named}")
    flags = ["--disable-lcd-text", "--force-color-profile=srgb"]
    if allowed is not None:  # which also holds for redirects, and for all that a page loads
        exempt = "".join(f", EXCLUDE {each}" for each in (*hosts.LOOPBACK, *allowed))
        flags += f"--host-resolver-rules=MAP * ~NOTFOUND{exempt}", "--no-proxy-server"
    with sync_playwright() as playwright:
        try:  # with no program, Playwright looks for one of its own
            browser = playwright.chromium.launch(executable_path=program, args=flags)
        except Error as error:
            how = "put one on PATH, or name it in the chromium setting"
            raise AqeError(f"Chromium did not start ({_brief(error)}): {how}") from error
        with browser:
            yield browser


def _brief(error: Error) -> str:
    return error.message.partition("\n")[0][:300]


def visit_each(request: CheckRequest, look: Callable[[Page, str], Checked]) -> Checked:
    """`look` is given each page at each viewport, with the URL that was asked for."""
    own = request.settings
    if not own.get("urls"):
        raise BadInput("no page is named: give URLs or files, or list them in the urls setting")
    urls = dict.fromkeys(_address(each, request) for each in own["urls"])
    found, seen = Checked(), 0
    with _chromium(own.get("chromium"), request.hosts) as browser:
        for url in urls:
            for size in own.get("viewports", ["1280x720"]):
                request.progress(f"opening {url} at {size}")
                width, height = map(int, size.lower().split("x"))
                with browser.new_context(
                    viewport={"width": width, "height": height}, locale="en-US", timezone_id="UTC"
                ) as context:
                    try:
                        page = _opened(context.new_page(), url, own.get("wait_for"))
                        found, seen = found.joined(look(page, url)), seen + 1
                    except BadInput:
                        raise
                    except (Error, AqeError) as error:
                        why = _brief(error) if isinstance(error, Error) else error
                        found = found.joined(Checked(not_measured=[f"{url}: {why}"]))
    return found._replace(metrics={"pages": seen, "faults": len(found.findings)})


def _opened(page: Page, url: str, awaited: str | None) -> Page:
    response = page.goto(url)
    if response and response.status >= 400:
        raise AqeError(f"it answered with {response.status}")
    if awaited:
        page.locator(awaited).first.wait_for()
    elif hosts.is_url(url):  # a page that scripts fill is still empty when it has loaded
        with suppress(Error):  # one that polls is never quiet
            page.wait_for_load_state("networkidle", timeout=5000)
    asked, shown = (unquote(hosts.page_name(each)).rstrip("/") for each in (url, page.url))
    if hosts.is_url(url) and asked != shown:  # such as a page to sign in
        raise AqeError(f"it led to {shown or '/'}: if that is the page, give its URL")
    return page
