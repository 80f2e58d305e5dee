"""`aqe report`, and comparing runs."""

import json
import shutil
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import pytest

HOSTILE = "</script><img src=x onerror=alert(1)>"


@pytest.fixture
def broken(shop):
    shop.edit("shop.py", "count * 3", f"{HOSTILE + chr(27)!r}")
    shop.aqe()
    return shop


def test_junit_and_code_quality_hold_the_whole_suite(broken):
    suite = ElementTree.fromstring(broken.cli("report", "--format", "JUnit").stdout)[0]
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    assert {each.get("classname") for each in suite} == {"test_price", "test_shipping"}
    (entry,) = json.loads(broken.cli("report", "--format", "codequality").stdout)
    assert entry["location"] == {"path": "test_price.py", "lines": {"begin": 4}}
    assert entry["severity"] == "critical"
    assert broken.cli("report", "--format", "markdown").stdout.startswith("## \N{NO ENTRY} Block")
    assert json.loads(broken.cli("report", "--format", "json").stdout) == broken.report
    assert "choose from markdown" in broken.cli("report", "--format", "pdf").stderr


def test_runs_are_compared_and_old_ones_expire(broken):
    assert broken.json("history", "compare")["newly_failing"] == ["test_price.py::test_price"]
    assert broken.json("history", "compare", "2", "1")["no_longer_failing"] != []
    with closing(sqlite3.connect(broken.root / ".aqe/state.db")) as db, db:
        db.execute(
            "UPDATE runs SET created = created - 86400 * (CASE id WHEN 1 THEN 31 ELSE 8 END)"
        )
    broken.aqe()
    assert [each["id"] for each in broken.json("history")["recent"]] == [2, 3]
    broken.write({"pyproject.toml": "[tool.aqe]\nretention_days = 7\n"})
    broken.aqe()
    assert [each["id"] for each in broken.json("history")["recent"]] == [3, 4]


@pytest.mark.programs
def test_the_page_in_a_browser_with_50000_tests(broken):
    from playwright.sync_api import expect, sync_playwright

    report = broken.report
    fresh = {"status": "fresh", "outcome": "passed", "seconds": 0.1}
    report["tests"] += [{"id": f"test_many.py::test_case[{n}]"} | fresh for n in range(49_997)]
    report["run"]["tests"] = 50_000
    (broken.root / ".aqe/reports/report.json").write_text(json.dumps(report))
    broken.json("report", "--format", "html", "-o", "page.html")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        trouble, asked = [], []
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: asked.append(request.url))
        page.goto(address := (broken.root / "page.html").as_uri())
        expect(page.locator("h1")).to_have_text("Block")
        expect(page.locator("#failures")).to_contain_text("pytest test_price.py::test_price")
        expect(page.locator("#failures")).to_contain_text("</script><img")
        rows = page.locator("#tests tbody tr")
        expect(rows.first).to_contain_text("Ran: it ran shop.py:2, which changed")
        page.locator("#tests").get_by_role("button").click()
        expect(rows).to_have_count(550)
        page.get_by_label("Search tests").fill("CASE[4999")
        expect(page.get_by_role("status")).to_have_text("8 of 50,000")
        page.get_by_label("Which tests").select_option("Failed")
        expect(rows).to_have_count(0)
        expect(page.locator("#coverage")).to_contain_text("shop.py")
        expect(page.locator("#trends svg")).to_have_count(4)
        colours = set()
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert (len(colours), trouble, asked) == (2, [], [address])
