"""Each shard's part of the results, and the report of the whole that they add up to."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from pytest_aqe.coverage.suite import FileCoverage, Files, totals
from pytest_aqe.errors import BadInput
from pytest_aqe.evidence import UNKNOWN
from pytest_aqe.phrases import count, some
from pytest_aqe.reports.files import write_whole
from pytest_aqe.reports.terminal import suspect
from pytest_aqe.reports.writing import REPORT_VERSION, tally

FOLDER = "shards"
_SUMS = ("seconds_saved", "dead_workers", "would_skip", "would_save")


class Part(NamedTuple):
    report: dict[str, Any]
    expected: list[str]
    """The tests that the plan gave to this shard."""
    rows: list[Any]
    coverage: Files | None
    started: float

    @property
    def shard(self) -> dict[str, Any]:
        return dict(self.report["scope"]["shard"])

    def to_json(self) -> str:
        return json.dumps(self, separators=(",", ":"))


def file(folder: Path, number: int) -> Path:
    return folder / f"part-{number}.json"


def read_all(folder: Path) -> Iterator[Part]:
    for path in sorted(folder.glob("part-*.json")):
        try:
            part = Part(*json.loads(path.read_bytes()))
            if part.report["version"] != REPORT_VERSION:
                raise ValueError("it is from another release")
        except (OSError, ValueError, TypeError, LookupError) as error:
            raise BadInput(f"{path} is damaged or cut short ({error})") from error
        files = part.coverage and {
            name: FileCoverage(*each) for name, each in part.coverage.items()
        }
        yield part._replace(coverage=files)


def correct_exit_code(state: Path, code: int) -> None:
    """In the last run's report, and its part if it was a shard."""
    report = json.loads((path := state / "reports" / "report.json").read_bytes())
    if code and not report["run"]["exit_code"]:
        report["run"]["exit_code"] = code
        write_whole(path, json.dumps(report))
        if shard := report["scope"].get("shard"):
            path = file(state / FOLDER, shard["number"])
            write_whole(path, json.dumps([report, *json.loads(path.read_bytes())[1:]]))


def _gaps(parts: list[Part], tests: list[dict[str, Any]]) -> Iterator[str]:
    """All that stands against each planned test having reported exactly once."""
    have = {each.shard["number"] for each in parts}
    total = parts[0].shard["count"]
    if absent := [str(n) for n in range(1, total + 1) if n not in have]:
        yield f"of {total} shards, these left no results: {some(absent, 10)}"
    if len({each.report["environment"] for each in parts}) > 1:
        yield "the shards ran in different environments"
    yield from (
        each.report["scope"]["incomplete"] for each in parts if "incomplete" in each.report["scope"]
    )
    reported = Counter(each["id"] for each in tests)
    if twice := [nodeid for nodeid, times in reported.items() if times > 1]:
        yield f"{count(len(twice), 'test')} reported more than once: {some(twice)}"
    expected = Counter(nodeid for each in parts for nodeid in each.expected)
    # A case whose id is another in each run is made up for by the one that took its place.
    others = Counter(nodeid.partition("[")[0] for nodeid in reported - expected if "[" in nodeid)
    lost = []
    for nodeid in expected - reported:
        others[function := nodeid.partition("[")[0]] -= 1
        lost += [nodeid] * (others[function] < 0)
    if lost:
        yield f"{count(len(lost), 'planned test')} never reported: {some(lost)}"


def _tests(parts: list[Part]) -> list[dict[str, Any]]:
    """A test that failed where another shard borrowed it has failed."""
    entries = [test for each in parts for test in each.report["tests"]]
    borrowed = {each["id"]: each for each in entries if each.get("borrowed")}
    own = [each for each in entries if not each.get("borrowed")]
    owned = {each["id"] for each in own}
    tests = [each if "failure" in each else borrowed.get(each["id"], each) for each in own]
    return tests + [each for nodeid, each in borrowed.items() if nodeid not in owned]


def _coverage(parts: list[Part], gaps: list[str]) -> tuple[dict[str, Any], Files | None]:
    files = Files()
    for each in parts:
        if gaps or each.coverage is None:
            reason = gaps[0] if gaps else each.report["coverage"]["reason"]
            return {"status": "not measured", "reason": reason}, None
        files |= {
            n: files[n].joined(own) if n in files else own for n, own in each.coverage.items()
        }
    return {"status": "whole"} | totals(files.values()), dict(sorted(files.items()))


def _tree(trees: list[dict[str, Any]]) -> dict[str, Any]:
    """Where shards saw different content, the results hold for neither."""
    files: dict[str, str] = {}
    for tree in trees:
        files |= {
            n: own if files.get(n, own) == own else UNKNOWN for n, own in tree["files"].items()
        }
    return {
        "commit": trees[0]["commit"],
        "is_clean": all(
            each["is_clean"] and each["commit"] == trees[0]["commit"] for each in trees
        ),
        "files": files,
        "looked_at": reduce(dict.__or__, (each["looked_at"] for each in trees)),
        "folders": reduce(dict.__or__, (each["folders"] for each in trees)),
    }


def _causes(reports: list[dict[str, Any]]) -> list[dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for cause in (each for report in reports for each in report["causes"]):
        known = found.setdefault(suspect(cause) or cause["signature"], cause | {"tests": []})
        known["tests"] = list(dict.fromkeys((*known["tests"], *cause["tests"])))
    return sorted(found.values(), key=lambda each: -len(each["tests"]))


def join(parts: list[Part]) -> tuple[dict[str, Any], Files | None]:
    """The parts are of one plan, one for each shard that has any, in their order."""
    reports, tests = [each.report for each in parts], _tests(parts)
    gaps = list(dict.fromkeys(_gaps(parts, tests)))
    coverage, files = _coverage(parts, gaps)
    runs, first = [each["run"] for each in reports], reports[0]
    run = first["run"] | tally(tests)
    run |= {key: round(sum(e.get(key, 0) for e in runs), 3) for key in _SUMS if key in run}
    run["seconds"] = max(each["seconds"] for each in runs)
    run["exit_code"] = max((each["exit_code"] for each in runs), key=abs)
    if stopped := [each["stopped"] for each in runs if "stopped" in each]:
        run["stopped"] = stopped[0]
    scope = {key: first["scope"][key] for key in ("paths", "is_narrowed", "args")}
    errors = {each["id"]: each for report in reports for each in report["collection_errors"]}
    return first | {
        "run": run | {"shards": parts[0].shard["count"]},
        "notices": list(dict.fromkeys(each for report in reports for each in report["notices"])),
        "coverage": coverage,
        "scope": scope | ({"incomplete": "; ".join(gaps)} if gaps else {}),
        "tree": _tree([each["tree"] for each in reports]),
        "causes": _causes(reports),
        "collection_errors": list(errors.values()),
        "tests": tests,
    }, files
