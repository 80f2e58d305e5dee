"""Vulnerable packages and a site's headers, against loopback servers."""

import json

import pytest

from pytest_aqe.checks.security import packages, site
from pytest_aqe.errors import BadInput
from tests.support.server import serving

CRITICAL = {"type": "CVSS_V3", "score": "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H"}
FIXED = {"type": "ECOSYSTEM", "events": [{"introduced": "0"}, {"fixed": "1"}, {"fixed": "99.1"}]}
AFFECTED = [{"package": {"name": "FreezeGun", "ecosystem": "PyPI"}, "ranges": [FIXED]}]
RECORDS = {
    "GHSA-aaaa": {"aliases": ["CVE-2030-1"], "summary": "Runs code", "severity": [CRITICAL]},
    "PYSEC-1": {"aliases": ["CVE-2030-1"], "affected": AFFECTED},
    "PYSEC-2": {"withdrawn": "2026-01-01T00:00:00Z"},
    "GHSA-bbbb": {"summary": "Is slow", "database_specific": {"severity": "MODERATE"}},
}
BY_PACKAGE = {"freezegun": ["GHSA-aaaa", "PYSEC-1", "PYSEC-2"], "cmarkgfm": ["GHSA-bbbb"]}
SAFE = {
    "Content-Type": "text/html",
    "Content-Security-Policy": "script-src 'nonce-a' 'unsafe-inline'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Set-Cookie": "session=topsecret; HttpOnly; SameSite=Lax",
}


def osv(request, body):
    """It gives two ids to a page."""
    if request.command == "GET":
        name = request.path.removeprefix("/v1/vulns/")
        return 200, {"id": name} | RECORDS[name], ()
    if request.path != "/v1/querybatch" or len(body["queries"]) > 1000:
        return 400, {}, ()
    results = []
    for query in body["queries"]:
        ids = BY_PACKAGE.get(query["package"]["name"], [])[int(query.get("page_token", 0)) :]
        page = {"vulns": [{"id": each, "modified": "2026-01-01T00:00:00Z"} for each in ids[:2]]}
        results.append(page | ({"next_page_token": "2"} if ids[2:] else {}) if ids else {})
    return 200, {"results": results}, ()


def use(project, url):
    project.write(
        {"pyproject.toml": f'[tool.aqe.checks.security]\ncode = false\nosv_url = "{url}"'}
    )


def test_packages_have_severities_and_say_whether_tests_load_them(project):
    project.write({"test_time.py": "import freezegun\ndef test_it(): assert freezegun"})
    with serving(osv) as url:
        use(project, url)
        project.aqe()
        worst, other = project.json("security", "audit", "--dependencies", codes=(1,))["findings"]
    assert (worst["rule"], worst["level"], other["level"]) == ("CVE-2030-1", "error", "warning")
    assert (
        "(CVSS 9.8): Runs code. Upgrade freezegun to 99.1 or later. Tests load it."
        in worst["message"]
    )
    assert other["message"].endswith("No test loads it.")
    audit = project.json("security", "audit", "--dependencies", codes=(3,))  # the server is gone
    assert "failed" in audit["not_measured"][0]


def test_a_long_lock_file_goes_in_batches_and_what_is_not_pinned_is_not_clean(project):
    rows = [f"package{n}==1.0" for n in range(1200)] + ["FreezeGun==2.0", "loose>=1"]
    project.write({"pins.txt": "\n".join(rows)})
    with serving(osv) as url:
        use(project, url)
        audit = project.json("security", "audit", "--lock", "pins.txt", codes=(1,))
        view = project.json("security", "controls", "--lock", "pins.txt", codes=(3,))
    assert [(each["path"], each["line"]) for each in audit["findings"]] == [("pins.txt", 1201)]
    assert audit["not_measured"] == ["no exact version is pinned of loose"]
    controls = {each["id"]: each for each in view["controls"]}
    assert (controls["CC7.1"]["evidence"], len(controls["CC7.1"]["findings"])) == (
        ["1,201 packages"],
        1,
    )
    assert (controls["CC6.7"]["evidence"], len(controls["CC6.7"]["gaps"])) == ([], 3)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "uv.lock",
            '[[package]]\nname = "A_b"\nversion = "1.0"\n'
            '[[package]]\nname = "me"\nsource = {editable = "."}',
        ),
        ("pylock.toml", '[[packages]]\nname = "a-b"\nversion = "1.0"'),
        ("Pipfile.lock", json.dumps({"_meta": {}, "default": {"a.b": {"version": "==1.0"}}})),
        (
            "r.txt",
            "-r r.txt\n-e .\n\nA-B[x]==1.0 ; os_name == 'nt' \\\n  --hash=sha256:00\n  # via me",
        ),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lock_files(tmp_path, name, text, encoding):
    (tmp_path / name).write_text(text, encoding=encoding, newline="\r\n")
    assert [each[:2] for each in packages.locked(tmp_path, name)] == [("a-b", "1.0")]


@pytest.mark.parametrize(
    ("headers", "rules"),
    [
        ({}, set()),
        ({"Content-Security-Policy": ""}, {"no-csp", "framing-allowed"}),
        ({"Content-Security-Policy": "default-src *", "X-Frame-Options": "DENY"}, {"weak-csp"}),
        ({"Content-Security-Policy": "", "Content-Type": "application/json"}, set()),
        ({"Set-Cookie": "session=topsecret"}, {"cookie-readable", "cookie-cross-site"}),
        ({"Server": "nginx/1.2", "X-Content-Type-Options": ""}, {"version-shown", "type-sniffing"}),
        ({"Access-Control-Allow-Origin": "*"}, {"cors-any-origin"}),
        (
            {"Access-Control-Allow-Origin": "ECHO", "Access-Control-Allow-Credentials": "true"},
            {"cors-with-credentials"},
        ),
    ],
)
def test_headers(headers, rules):
    def answer(request, _):
        if request.path == "/old":
            return 302, b"", [("Location", "/")]
        own = (SAFE | headers).items()
        return 200, b"", [(n, v.replace("ECHO", request.headers["Origin"])) for n, v in own if v]

    with serving(answer) as url:
        checked = site.check([url + "/old"], None)
    assert ({each.rule.id for each in checked.findings}, checked.not_measured) == (rules, [])
    assert "topsecret" not in repr(checked)


def test_a_site_that_fails_or_leads_away_is_not_measured():
    def answer(request, _):
        return int(request.path[1:]), b"", [("Location", "http://localhost/")]

    with serving(answer) as url:
        away, broken = site.check([url + "/302", url + "/500"], None).not_measured
    assert "another host" in away
    assert "answered with 500" in broken
    with pytest.raises(BadInput, match="not an http or https URL"):
        site.check(["file:///page.html"], None)
