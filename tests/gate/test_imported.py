"""Other tools' results."""

import json
import os

import pytest

from pytest_aqe.errors import BadInput
from pytest_aqe.gate.imported.reading import read
from pytest_aqe.gate.imported.results import Imported

JUNIT = """<?xml version="1.0"?>
<testsuites><testsuite name="cart" tests="2"><testsuite name="inner">
  <testcase classname="cart" name="adds" time="1,5" file="web/cart.js"/>
  <testcase classname="cart" name="removes">{}</testcase>
</testsuite></testsuite></testsuites>"""
LCOV = "TN:\nSF:/ci/checkout/web/cart.js\nDA:1,4\nDA:2,0\nend_of_record\n"
COBERTURA = """<coverage><sources><source>C:\\ci\\web</source></sources><packages><package><classes>
<class filename="cart.js">
<lines><line number="1" hits="4"/><line number="2" hits="0"/></lines></class>
</classes></package></packages></coverage>"""


def sarif(*lines, path="web/cart.js", **run):
    def result(line):
        place = {"artifactLocation": {"uri": path}, "region": {"startLine": line}}
        return {
            "ruleIndex": 0,
            "message": {"text": "eval"},
            "locations": [{"physicalLocation": place}],
        }

    rules = [{"id": "no-eval", "defaultConfiguration": {"level": "error"}}]
    tool = {"driver": {"name": "lint", "rules": rules}}
    return json.dumps({"runs": [{"tool": tool, "results": [*map(result, lines)]} | run]})


def test_findings_of_the_base_do_not_block_wherever_they_move(change):
    code = "".join(f"keep({n})\n" for n in range(9))
    change.write({"web/cart.js": "eval(a)\n" + code, "out/lint.sarif": sarif(1)})
    assert "lint: no baseline" in change.gate("--results", "out/*.sarif")["blockers"][0]
    change.on_main({}, "--results", "out/lint.sarif")
    change.git("mv", "web/cart.js", "web/a cart.js")
    change.write({"web/a cart.js": "\n  eval(a)\neval(a)\n" + code})
    change.write({"out/lint.sarif": sarif(2, path="web/a%20cart.js")})
    assert change.gate("--results", "out/lint.sarif")["decision"] == "deploy"
    change.write({"out/lint.sarif": sarif(2, 3, path="web/a%20cart.js")})
    verdict = change.gate("--results", "out/lint.sarif")
    assert [(each["rule"], each["line"]) for each in verdict["findings"]] == [("no-eval", 3)]
    merged = json.loads((change.root / ".aqe/reports/results.sarif").read_text())
    assert len(merged["runs"][0]["results"]) == 2


def test_a_project_with_no_python_tests(change):
    settings = "[tool.aqe.gate]\npytest = false\nresults = ['out/junit.xml', 'out/lcov.info']\n"
    files = {"out/junit.xml": JUNIT.format(""), "out/lcov.info": LCOV}
    change.on_main({"pyproject.toml": settings, "web/cart.js": "a\nb\n"} | files, "--json")
    change.write({"web/cart.js": "a\nc\n"})
    change.write(files | {"out/junit.xml": JUNIT.format('<failure message="no"/>')})
    verdict = change.gate()
    assert [(f["id"], f["failed_on_base"]) for f in verdict["failures"]] == [
        ("cart::removes", False)
    ]
    assert verdict["uncovered"] == [{"path": "web/cart.js", "first_line": 2, "last_line": 2}]
    assert verdict["metrics"]["coverage_drop"]["value"] == 0

    os.utime(change.root / "out/lcov.info", (0, 0))
    (change.root / "out/junit.xml").unlink()
    results = change.gate()["metrics"]["results"]
    assert results["text"] == "out/junit.xml is missing"
    assert results["details"] == ["out/lcov.info is stale, as web/cart.js changed after it"]


def imported(tmp_path, content):
    (tmp_path / "web").mkdir(exist_ok=True)
    (tmp_path / "web/cart.js").touch()
    (tmp_path / "result").write_bytes(content)
    read(tmp_path / "result", found := Imported(tmp_path))
    return found.cases, found.findings, found.lines


@pytest.mark.parametrize("text", [LCOV, COBERTURA])
def test_paths_from_another_machine(tmp_path, text):
    assert imported(tmp_path, text.encode())[2] == {"web/cart.js": {1: True, 2: False}}


@pytest.mark.parametrize("text", [JUNIT.format("<skipped/>"), LCOV, COBERTURA, sarif(1)])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(tmp_path, text, encoding):
    saved = (text + "\n\n").replace("\n", "\r\n").encode(encoding)
    assert imported(tmp_path, saved) == imported(tmp_path, text.encode())


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "is empty"),
        ("hello", "not JUnit XML"),
        (JUNIT[:150], "cut short"),
        (LCOV[:-15], "has no end"),
        (sarif(1)[:-9], "cut short"),
        ("<testsuites/>", "holds no tests"),
        (JUNIT.replace('tests="2"', 'failures="1"'), "lists none"),
        ("<testsuite>" * 200, "nested more than"),
        (LCOV.replace("DA:1,", "DA:99999999999,"), "is not between"),
        (sarif(float("inf")), "infinity"),
        (sarif(results=None), "did not finish"),
        (sarif(invocations=[{"executionSuccessful": False}]), "did not finish"),
        ('{"runs": [{}]}', "does not follow its format"),
    ],
)
def test_what_cannot_be_trusted_is_refused(tmp_path, text, said):
    with pytest.raises(BadInput, match=said):
        imported(tmp_path, text.encode())


def test_a_severity_makes_an_error_and_a_noted_error_is_a_failed_run(tmp_path):
    log, file, found = json.loads(sarif(1)), tmp_path / "a.sarif", Imported(tmp_path)
    log["runs"][0]["tool"]["driver"]["rules"] = [
        {"id": "a", "properties": {"security-severity": "9.8"}}
    ]
    file.write_text(json.dumps(log))
    read(file, found)
    assert found.findings["lint"][0].level == "error"
    file.write_text(sarif(invocations=[{"toolConfigurationNotifications": [{"level": "error"}]}]))
    with pytest.raises(BadInput, match="did not finish"):
        read(file, found)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('<testsuite tests="1" failures="1"/>', "counts failures"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><testsuite/>', "entities"),
        (
            "".join(f"SF:{n}\nDA:1000000,1\nend_of_record\n" for n in range(101)),
            "lines long in all",
        ),
        (f"SF:{'/a' * 600}", "a path of over"),
        ('{"runs":' + "[" * 200 + "]" * 200 + "}", "nested over 100"),
        ('<coverage><class filename=""/></coverage>', "no file name"),
    ],
    ids=range(6),
)
def test_what_is_refused_by_name(tmp_path, text, said):
    (tmp_path / "results").write_text(text)
    with pytest.raises(BadInput, match=said):
        read(tmp_path / "results", Imported(tmp_path))


def test_failures_that_are_spelled_in_other_ways(tmp_path):
    cases = '<testcase status="FAILURE" time="NaN"/><testcase result="failed" time="0.1s"/>'
    log, found = sarif(1).replace('"ruleIndex"', '"kind": "FAIL", "ruleIndex"'), Imported(tmp_path)
    for text in (f"<testsuite>{cases}</testsuite>", log):
        (tmp_path / "results").write_text(text)
        read(tmp_path / "results", found)
    assert [each[1:3] for each in found.cases] == [("failed", 0), ("failed", 0.1)]
    assert len(found.findings["lint"]) == 1
