"""Static analysis by the real semgrep."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from pytest_aqe.checks.security.code import OWN_RULES

CASES = Path(__file__).with_name("rule_cases.txt").read_text()
RULES = [r for each in OWN_RULES.iterdir() for r in yaml.safe_load(each.read_bytes())["rules"]]
OLD = "import hashlib\n\ndef tag(data):\n    return hashlib.md5(data)\n"
ON = '[tool.aqe.gate]\nchecks = ["security"]\n'


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["id"])
def test_each_rule_is_described_and_has_cases_of_both_kinds(rule):
    assert re.fullmatch(r"CWE-\d+", rule["metadata"]["cwe"])
    assert re.match(r"A\d\d:2021 ", rule["metadata"]["owasp"])
    assert rule["metadata"]["fix"].endswith(".")
    assert f"# {rule['id']}\n" in CASES
    assert f"# not {rule['id']}\n" in CASES


@pytest.mark.programs
def test_rules_match_the_marked_lines_and_no_others(project):
    own = (
        "rules:\n- {id: no-exit, message: m, severity: INFO, languages: [python], pattern: exit()}"
    )
    hidden = {
        ".semgrepignore": "*\n",
        "build/out.py": "exit()  # nosemgrep\n",
        "bad.py": "def (:\n",
    }
    project.write({"app.py": CASES, "own.yml": own, **hidden})
    (project.root / "saved.py").write_bytes(b"\xef\xbb\xbf" + CASES.replace("\n", "\r\n").encode())
    audit = project.json("security", "audit", "--rules", "own.yml", codes=(1,))
    marks = (re.search(r"# ([\w-]+)$", line) for line in CASES.splitlines())
    marked = [(number, mark[1]) for number, mark in enumerate(marks, 1) if mark]
    assert {(each["path"], each["line"], each["rule"]) for each in audit["findings"]} == {
        ("build/out.py", 1, "no-exit"),
        *((name, *each) for name in ("app.py", "saved.py") for each in marked),
    }
    assert "bad.py" in audit["not_measured"][0]
    assert not re.search("tr0ub4dor|correct-horse|battery-staple", json.dumps(audit))


@pytest.mark.programs
def test_the_gate_blocks_only_what_is_new_and_masks_the_secret(change):
    change.on_main({"pyproject.toml": ON, "tags.py": OLD})
    change.git("mv", "tags.py", "labels.py")
    change.write(
        {
            "labels.py": "\n\n" + OLD + 'API_KEY = "tr0ub4dor-and-3"\n',
            "test_key.py": "import labels\ndef test_key(): assert labels.API_KEY == ''",
        }
    )
    change.aqe()
    verdict = change.gate()
    assert [(each["rule"], each["line"]) for each in verdict["findings"]] == [
        ("hard-coded-secret", 5)
    ]
    for kind in ("html", "junit", "markdown"):
        change.json("report", "--format", kind, "-o", f".aqe/reports/{kind}")
    change.aqe()
    change.gate()
    for file in (*change.root.glob(".aqe/reports/*"), change.root / ".aqe/secrets.json"):
        assert b"tr0ub4dor" not in file.read_bytes(), file
    sarif = json.loads((change.root / ".aqe/reports/results.sarif").read_text())["runs"][0]
    rules = {each["id"]: each.get("properties") for each in sarif["tool"]["driver"]["rules"]}
    assert rules["weak-hash"] == {
        "tags": ["security", "CWE-328", "A02:2021"],
        "security-severity": "5.0",
    }
    done = change.cli("security", "audit", "--base", "main")
    assert (done.returncode, done.stderr) == (1, "")  # all of it has been scanned already
    assert "1 error (files 1" in done.stdout


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (None, "aqe security install"),
        ("kill -SEGV $$", "exit code -11"),
        ("echo done", "exit code 0"),
        ("""echo '{"results": [], "errors": [], "paths": {"scanned": []}}'""", "shop.py (skipped)"),
    ],
)
def test_a_scanner_that_does_not_scan_is_not_clean(change, tmp_path, script, said):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    if script:
        (tmp_path / "bin/semgrep").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin/semgrep").chmod(0o755)
    change.env |= {"PATH": str(tmp_path / "bin"), "XDG_DATA_HOME": str(tmp_path)}
    assert said in change.json("security", "audit", codes=(3,))["not_measured"][0]
    assert said in change.gate("--check", "security")["blockers"][0]
