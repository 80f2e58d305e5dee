"""Accessibility and pictures, in the real Chromium."""

import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from pytest_aqe.checks.pages import pixels
from tests.support.server import serving

HEAD = '<!doctype html><html lang="en"><title>Shop</title>\n'
PAGE = HEAD + '<p>Price: 8 euros</p>\n<p id="now"></p><script>now.append(Math.random())</script>'
IN_BROWSER = """
    import pathlib, shutil, pytest
    from playwright.sync_api import sync_playwright

    @pytest.fixture(scope="module")
    def page():
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(pathlib.Path("page.html").absolute().as_uri())
            yield page

    def test_strict(page, aqe_a11y):
        aqe_a11y(page)

    def test_for_the_gate(page, aqe_a11y):
        aqe_a11y(page, fail=False)

    def test_looks(page, aqe_visual):
        aqe_visual(page, masks=["#now"])
"""


@pytest.mark.programs
def test_findings_have_a_source_and_survive_moves(change):
    on = '[tool.aqe.gate]\nchecks = ["a11y"]\n[tool.aqe.checks.a11y]\nurls = ["page.html"]'
    frame = '<iframe title="Form" src="form.html"></iframe>'
    files = {"page.html": f'{HEAD}<img src="a.png">{frame}', "form.html": HEAD + "<input>"}
    change.on_main(files | {"pyproject.toml": on}, "--check", "a11y")
    change.write({"page.html": f'{HEAD}<p>Hi</p>\n<img src="b.png">\n<img src="a.png">{frame}'})
    (new,) = change.gate()["findings"]
    assert (new["rule"], new["path"], new["line"]) == ("image-alt", "page.html", 3)
    assert 'WCAG 1.1.1, critical): img[src="b.png"]' in new["message"]
    sarif = json.loads((change.root / ".aqe/reports/results.sarif").read_text())["runs"][0]
    assert [each["ruleId"] for each in sarif["results"]] == ["image-alt", "image-alt", "label"]
    assert "dequeuniversity" in sarif["tool"]["driver"]["rules"][0]["helpUri"]


@pytest.mark.programs
def test_levels_templates_and_pages_that_fail(project):
    grey = '<p style="color: #767676">Hi</p>'
    project.write({"templates/home.html": f"{{% block body %}}\n{grey}"})

    def answer(request, _):
        return 404 if request.path == "/gone" else 200, (HEAD + grey).encode(), ()

    with serving(answer) as url:
        assert project.json("a11y", url)["findings"] == []
        audit = project.json("a11y", url, url + "/gone", "--level", "aaa", codes=(1,))
    (found,) = audit["findings"]
    assert (found["rule"], found["path"], found["line"]) == (
        "color-contrast-enhanced",
        "templates/home.html",
        2,
    )
    assert "404" in audit["not_measured"][0]
    project.write({"pyproject.toml": '[tool.aqe.checks.a11y]\nchromium = "no/such"'})
    assert "no Chromium" in project.json("a11y", "templates/home.html", codes=(3,))["error"]


@pytest.mark.programs
def test_a_changed_digit_is_shown_in_a_report_that_passes_wcag(change):
    from playwright.sync_api import expect, sync_playwright

    own = (
        '[tool.aqe.checks.visual]\nurls = ["page.html"]\nmasks = ["#now"]\nviewports = ["375x300"]'
    )
    change.write({"page.html": PAGE, "pyproject.toml": own})
    in_ci = change.json("visual", codes=(3,), env=change.env | {"CI": "true"})
    assert "no baseline" in in_ci["not_measured"][0]
    assert "is new" in change.json("visual")["notes"][0]
    change.edit("page.html", "8 euros", "6 euros")
    change.edit("shop.py", "* 3", "* 4 if count else 0\n    print(count)")
    change.aqe()
    assert change.gate("--check", "visual")["findings"][0]["rule"] == "visual-change"
    change.json("report", "--format", "html", "-o", "report.html")
    with sync_playwright() as playwright:
        from pytest_aqe.checks.pages import a11y, browser, sources

        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((change.root / "report.html").as_uri())
        expect(page.locator("#pictures figcaption")).to_have_text(
            ["Baseline", "Actual", "Difference"]
        )
        assert page.evaluate("[...document.images].map(each => each.naturalWidth)") == [375] * 3
        for scheme, width in (("light", 1280), ("dark", 320)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 720})
            found = a11y.audit(page, browser.Place("report"), {}, sources.Sources(change.root))
            assert found.findings == []
            assert page.evaluate("document.documentElement.scrollWidth") == width
    assert "is updated" in change.json("visual", "--update")["notes"][0]
    assert change.json("visual")["notes"] == []


@pytest.mark.programs
def test_the_fixtures(project):
    project.write({"page.html": PAGE, "test_page.py": IN_BROWSER})
    project.write({"pyproject.toml": '[tool.aqe.inputs]\n"test_page.py" = []'})
    assert project.aqe(env=project.env | {"CI": "1"}).failed == {"test_page.py::test_looks"}
    assert project.aqe("--aqe-update-visual").code == 0
    project.edit("page.html", "<p>Price", '<img src="a.png"><p>Price')
    assert project.aqe().failed == {"test_page.py::test_strict", "test_page.py::test_looks"}
    found = project.json("gate", codes=(1,))["findings"]
    assert sorted(each["rule"] for each in found) == ["image-alt", "image-alt", "visual-change"]


def disc(shift):
    large = Image.new("RGB", (400, 400), "white")
    ImageDraw.Draw(large).ellipse((50 + shift, 50, 350 + shift, 350), "black")
    return large.reduce(10)


def test_smoothing_is_no_difference_but_a_move_is():
    assert disc(0) != disc(3)
    assert pixels.compare(disc(0), disc(3), 4).pixels == 0
    assert pixels.compare(disc(0), disc(10), 4).pixels > 0
    assert pixels.compare(disc(0), disc(0).crop((0, 0, 40, 39)), 4).pixels == 40


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.tuples(st.integers(0, 39), st.integers(0, 39)), st.integers(0, 2))
def test_any_one_pixel_that_turns_over_is_a_difference(place, channel):
    changed = disc(0)
    colour = list(changed.getpixel(place))
    colour[channel] = 0 if colour[channel] > 127 else 255
    if abs(colour[channel] - changed.getpixel(place)[channel]) > 140:
        changed.putpixel(place, tuple(colour))
        assert pixels.compare(disc(0), changed, 4).pixels >= 1
