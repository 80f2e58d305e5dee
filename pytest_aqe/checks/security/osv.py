"""Asks OSV which releases are vulnerable. It is sent names and versions, and nothing else."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from pytest_aqe.checks.security.packages import Pin
from pytest_aqe.errors import AqeError, needs_extra
from pytest_aqe.findings import Checked, Finding, Level, Rule
from pytest_aqe.phrases import some
from pytest_aqe.web.api import Api

with needs_extra("security"):
    from cvss import CVSS2, CVSS3, CVSS4, CVSSError

URL = "https://api.osv.dev"
_BATCH, _MAX_PAGES = 1000, 50
_SCALES = {"CVSS_V4": CVSS4, "CVSS_V3": CVSS3, "CVSS_V2": CVSS2}
_LABELS: dict[str, Level] = {
    "CRITICAL": "error", "HIGH": "error", "MODERATE": "warning", "MEDIUM": "warning", "LOW": "note",
}  # fmt: skip


def check(pins: Sequence[Pin], url: str, usage: Callable[[str], str]) -> Checked:
    """`usage` says whether tests load a package."""
    api, exact = Api(url, {}, patience=30), [each for each in pins if each.version]
    try:
        ids = _ids(api, exact)
        wanted = sorted({name for each in ids.values() for name in each})
        with ThreadPoolExecutor(8) as pool:
            answers = pool.map(lambda n: api.call("GET", f"/v1/vulns/{quote(n, safe='')}"), wanted)
            records = dict(zip(wanted, answers, strict=True))
        findings = [
            _finding(pin, group, usage(pin.name))
            for pin, own in ids.items()
            for group in _groups([records[n] for n in own if not records[n].get("withdrawn")])
        ]
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise AqeError(f"{url} did not answer as OSV does ({error!r})") from error
    loose = sorted({each.name for each in pins} - {each.name for each in exact})
    return Checked(
        findings,
        [f"no exact version is pinned of {some(loose, 10)}"] if loose else [],
        {"packages": len(exact), "vulnerabilities": len(findings)},
    )


def _ids(api: Api, pins: Sequence[Pin]) -> dict[Pin, list[str]]:
    found: dict[Pin, list[str]] = {each: [] for each in pins}
    waiting: list[tuple[Pin, dict[str, str]]] = [(each, {}) for each in found]
    for _ in range(len(pins) // _BATCH + _MAX_PAGES):
        if not waiting:
            return found
        batch, waiting = waiting[:_BATCH], waiting[_BATCH:]
        queries = [
            {"package": {"name": pin.name, "ecosystem": "PyPI"}, "version": pin.version} | page
            for pin, page in batch
        ]
        results = api.call("POST", "/v1/querybatch", {"queries": queries})["results"]
        for (pin, _page), result in zip(batch, results, strict=True):
            found[pin] += (each["id"] for each in result.get("vulns", ()))
            if token := result.get("next_page_token"):
                waiting.append((pin, {"page_token": token}))
    raise AqeError("OSV's answer has no last page")


def _names(record: Any) -> set[str]:
    return {record["id"], *(record.get("aliases") or ())}


def _groups(records: list[Any]) -> list[list[Any]]:
    """Several databases describe one fault, each under a name of its own."""
    groups: list[list[Any]] = []
    for record in records:
        same = [g for g in groups if any(_names(record) & _names(each) for each in g)]
        groups = [g for g in groups if g not in same] + [[record, *(e for g in same for e in g)]]
    return groups


def _affected(record: Any, pin: Pin) -> list[Any]:
    return [
        each
        for each in record.get("affected") or ()
        if canonicalize_name(each.get("package", {}).get("name", "")) == pin.name
    ]


def _scores(group: list[Any], pin: Pin) -> Iterator[float]:
    """By the newest scale first."""
    holders = [part for record in group for part in (record, *_affected(record, pin))]
    for kind, scale in _SCALES.items():
        for each in (own for part in holders for own in part.get("severity") or ()):
            if each["type"] == kind:
                with suppress(CVSSError):
                    yield float(scale(each["score"]).base_score)


def _fixes(group: list[Any], pin: Pin) -> Iterator[Version]:
    for affected in (each for record in group for each in _affected(record, pin)):
        for span in affected.get("ranges") or ():
            for event in span["events"] if span["type"] == "ECOSYSTEM" else ():
                with suppress(InvalidVersion):
                    if (fixed := Version(event.get("fixed", ""))) > Version(pin.version):
                        yield fixed


def _finding(pin: Pin, group: list[Any], usage: str) -> Finding:
    group.sort(key=lambda each: each["id"])
    names = sorted(set().union(*map(_names, group)))
    name = next((each for each in names if each.startswith("CVE-")), group[0]["id"])
    title = next(filter(None, (each.get("summary") for each in group)), name)
    labels = (str((each.get("database_specific") or {}).get("severity")).upper() for each in group)
    label = next((each for each in labels if each in _LABELS), "")
    level: Level = _LABELS.get(label, "error")  # one that nobody has rated may be of any kind
    if (score := next(_scores(group, pin), None)) is not None:
        level, label = (
            "error" if score >= 7 else "warning" if score >= 4 else "note",
            f"CVSS {score}",
        )
    fix = min(_fixes(group, pin), default=None)
    advice = f"Upgrade {pin.name} to {fix} or later." if fix else "No fixed release is known."
    url = f"https://osv.dev/vulnerability/{quote(group[0]['id'], safe='')}"
    rule = Rule(name, title, advice, url, ("security", "CWE-1395", "A06:2021"), score)
    said = f"{pin.name} {pin.version} ({label.lower().replace('cvss', 'CVSS') or 'not rated'})"
    return Finding(rule, level, f"{said}: {title}. {advice} {usage}", pin.path, pin.line, pin.name)
