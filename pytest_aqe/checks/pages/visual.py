"""Compares a page's picture with its baseline."""

import os
import re
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import Any, Literal

from PIL import Image
from playwright.sync_api import Page

from pytest_aqe import fingerprints, settings
from pytest_aqe.checks.pages import browser, pixels
from pytest_aqe.errors import AqeError
from pytest_aqe.findings import Checked, Finding, Rule
from pytest_aqe.phrases import count
from pytest_aqe.store.database import make_folder

EXPECTED: settings.Expected = {
    **browser.EXPECTED,
    "baselines": settings.TEXT,
    "masks": settings.TEXTS,
    "tolerance": settings.between(0, 100),
    "pixels": settings.between(0, 10**9),
}
CHANGED = Rule(
    "visual-change",
    "A page does not look like its baseline",
    "If it is meant, run `aqe visual --update` or `pytest --aqe-update-visual`, and commit.",
)
MAX_PIXELS, _SHOTS = 50_000_000, 6
Writes = Literal["none", "missing", "all"]


def writes(update: bool) -> Writes:
    """Which baselines a command may write. A CI job's would be compared with nothing."""
    is_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    return "all" if update else "none" if is_ci else "missing"


def _shoot(page: Page, masks: list[str]) -> bytes:
    """Until two in a row are the same."""
    if page.locator(":root").first.evaluate("e => e.scrollWidth * e.scrollHeight") > MAX_PIXELS:
        raise AqeError(f"the page has more than {MAX_PIXELS // 1_000_000} million pixels")
    hidden, last = [page.locator(each) for each in masks], b""
    for _ in range(_SHOTS):
        shot = page.screenshot(full_page=True, animations="disabled", mask=hidden, scale="css")
        if shot == last:
            return shot
        last = shot
    raise AqeError("the page keeps changing: mask what moves")


class Baselines:
    def __init__(self, root: Path, state: Path, own: Mapping[str, Any], may_write: Writes) -> None:
        self._root, self._state, self._own, self._may_write = root, state, own, may_write

    def compare(
        self, page: Page, name: str, title: str, place: tuple[str, int] | None = None
    ) -> Checked:
        size = "{width}x{height}".format(**page.viewport_size) if page.viewport_size else "window"
        readable = re.sub(r"[^a-z0-9]+", "-", title.lower()).strip("-")[-60:] or "index"
        stem = f"{readable}-{fingerprints.of_text(name)[:6]}-{size}"
        path = f"{self._own.get('baselines', 'visual-baselines').rstrip('/')}/{stem}.png"
        file, shot = self._root / path, _shoot(page, self._own.get("masks", []))
        if not file.exists():
            if self._may_write == "none":
                raise AqeError(f"it has no baseline at {path}: make one with an update, and commit")
            return self._write(path, shot, "is new")
        if file.read_bytes() == shot:
            return Checked()
        try:
            with Image.open(file, formats=["PNG"]) as opened:
                baseline = opened.convert("RGB")
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            if self._may_write == "all":
                return self._write(path, shot, "is replaced")
            raise AqeError(f"{path} is not a PNG picture (is it in Git LFS?): {error}") from error
        actual = Image.open(BytesIO(shot)).convert("RGB")
        difference = pixels.compare(baseline, actual, self._own.get("tolerance", 4))
        if difference.pixels <= self._own.get("pixels", 0):
            return Checked()
        if self._may_write == "all":
            return self._write(path, shot, "is updated")
        said = f"{title} at {size} differs in {count(difference.pixels, 'pixel')}"
        if baseline.size != actual.size:
            said += ", and is {}x{} where it was {}x{}".format(*actual.size, *baseline.size)
        pictures = self._keep(stem, baseline=baseline, actual=actual, difference=difference.picture)
        # A second change to a page that already differed is a new finding.
        subject = f"{stem}:{fingerprints.of_bytes(actual.tobytes())}"
        detail = "\n".join(f"{caption}: {each}" for caption, each in pictures)
        where = place or (path, 0)
        return Checked([Finding(CHANGED, "error", said, *where, subject, (), detail, pictures)])

    def _write(self, path: str, shot: bytes, news: str) -> Checked:
        (file := self._root / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(shot)
        return Checked(notes=[f"The baseline {path} {news}, so nothing was compared. Commit it."])

    def _keep(self, stem: str, **pictures: Image.Image) -> tuple[tuple[str, str], ...]:
        make_folder(self._state)
        (folder := self._state / "reports" / "visual").mkdir(parents=True, exist_ok=True)
        found = []
        for caption, picture in pictures.items():
            picture.save(file := folder / f"{stem}-{caption}.png", compress_level=3)
            found.append((caption.title(), Path(os.path.relpath(file, self._root)).as_posix()))
        return tuple(found)
