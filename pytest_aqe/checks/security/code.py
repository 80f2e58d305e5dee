"""Static analysis. Only the files that have not been scanned as they now are go to semgrep."""

import json
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from pytest_aqe import __version__, fingerprints, found_secrets
from pytest_aqe.checks.security import semgrep
from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.findings import Checked, CheckRequest, Finding, Level, Rule
from pytest_aqe.found_secrets import Spot
from pytest_aqe.git.repository import Repository
from pytest_aqe.listing import project_files
from pytest_aqe.masking import Masker
from pytest_aqe.phrases import count, some
from pytest_aqe.reports.files import write_whole
from pytest_aqe.reports.writing import hide_found_secrets
from pytest_aqe.settings import matches
from pytest_aqe.store import database
from pytest_aqe.store.cache import Cache
from pytest_aqe.testfiles import is_test_name

OWN_RULES = Path(__file__).with_name("rules")
MAX_BYTES = 2_000_000
_ON_BASE, _SECRET = "aqe-base/", "CWE-798"
_GRADES: dict[str, tuple[Level, float]] = {
    "CRITICAL": ("error", 9.5), "ERROR": ("error", 8.0), "HIGH": ("error", 8.0),
    "WARNING": ("warning", 5.0), "MEDIUM": ("warning", 5.0),
}  # fmt: skip
_TAG = re.compile(r"CWE-\d+|A\d\d:\d{4}")


class Scanned(NamedTuple):
    findings: list[Finding]
    secrets: list[Spot]


def check(request: CheckRequest, only_changed: bool) -> Checked:
    root, own, changed = request.root, request.settings, request.changed or {}
    names, notes = _chosen(request)
    if only_changed:
        names = [each for each in names if each in changed]
    elif not names:
        return Checked(not_measured=["there is no file to scan"], notes=notes)
    large = [name for name in names if (root / name).stat().st_size > MAX_BYTES]
    sources = {name: (root / name).read_bytes() for name in names if name not in large}
    before = {old for name in sources if (old := changed.get(name))}
    if request.base and before:
        found = Repository.needed(root).contents(request.base, before)
        sources |= {_ON_BASE + name: each for name, each in found.items()}
    sources = {name: found_secrets.plain(each) for name, each in sources.items()}
    rules = [OWN_RULES, *(_rule_path(root, each) for each in own.get("rules", ()))]
    scanned, skipped = _scan_or_recall(request, sources, rules, forget_others=not only_changed)
    _hide_secrets(request, sources, scanned, only_changed)
    skipped |= dict.fromkeys(large, f"larger than {MAX_BYTES // 1_000_000} MB")
    now = [f for name, each in scanned.items() if name in names for f in each.findings]
    # A file that has not changed has the findings that it had.
    was = [f for name, each in scanned.items() if name not in changed for f in each.findings]
    missed = [f"{name} ({why})" for name, why in skipped.items() if not name.startswith(_ON_BASE)]
    return Checked(
        now,
        [f"semgrep did not read all of {some(missed, 10)}"] if missed else [],
        {"files": len(names) - len(missed), "faults in code": len(now)},
        notes,
        was if request.base else None,
    )


def _chosen(request: CheckRequest) -> tuple[list[str], list[str]]:
    own, everything = request.settings, project_files(request.root)
    wanted = [each for each in everything if matches(each, own.get("include", ["*.py"]))]
    kept = [each for each in wanted if not matches(each, own.get("exclude", ()))]
    names = [each for each in kept if own.get("tests") or not is_test_name(each)]
    left = (len(wanted) - len(kept), "excluded file"), (len(kept) - len(names), "test file")
    said = " and ".join(count(*each) for each in left if each[0])
    return names, [f"The scan leaves out {said}."] if said else []


def _rule_path(root: Path, given: str) -> Path:
    """Any other text would make semgrep fetch rules."""
    if not (root / given).exists():
        raise BadInput(f"the rules {given} are not a file or a folder")
    return root / given


def _scan_or_recall(
    request: CheckRequest, sources: Mapping[str, bytes], rules: list[Path], forget_others: bool
) -> tuple[dict[str, Scanned], dict[str, str]]:
    """The free semgrep looks at one file at a time, so a file's findings hold while it does."""
    program = semgrep.find()
    files = [f for each in rules for f in (each, *sorted(each.rglob("*"))) if f.is_file()]
    basis = [__version__, semgrep.identity(program), *(fingerprints.of_file(str(f)) for f in files)]
    keys = {
        name: fingerprints.of_bytes(
            f"{basis}{name.removeprefix(_ON_BASE)}\0".encode(errors="replace") + source
        )
        for name, source in sources.items()
    }
    with closing(database.connect_or_forget(request.state)) as db:
        cache, skipped = Cache(db), dict[str, str]()
        scanned = {
            name: Scanned([*map(Finding.from_json, known[0])], [Spot(*e) for e in known[1]])
            for name, key in keys.items()
            if (known := cache.get("scan", key))
        }
        if new := {name: each for name, each in sources.items() if name not in scanned}:
            request.progress(f"semgrep is scanning {count(len(new), 'file')}")
            fresh, skipped = _scan(program, rules, new)
            scanned |= fresh
            for name in fresh.keys() - skipped.keys():
                cache.put("scan", keys[name], fresh[name])
            with database.transaction(db):
                if forget_others:
                    cache.keep_only("scan", set(keys.values()))
                cache.save()
    return scanned, skipped


def _scan(
    program: Path, rules: list[Path], sources: Mapping[str, bytes]
) -> tuple[dict[str, Scanned], dict[str, str]]:
    # A copy, so that no file of the project's can tell semgrep to skip others.
    with tempfile.TemporaryDirectory(prefix="aqe-") as scratch:
        for name, source in sources.items():
            (path := Path(scratch, "files", name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source)
        answer = semgrep.scan(program, rules, Path(scratch, "files"))
    read = {Path(each).as_posix() for each in answer["paths"]["scanned"]}
    skipped = {
        name: "skipped" for name, each in sources.items() if name not in read and each.strip()
    }
    for error in answer["errors"]:
        kind = error["type"][0] if isinstance(error["type"], list) else error["type"]
        if "path" not in error:
            raise AqeError(f"semgrep reports an error: {kind}: {error.get('message', '')[:300]}")
        skipped[Path(error["path"]).as_posix()] = kind  # its message would quote the source
    results: dict[str, list[Any]] = {name: [] for name in sources}
    for each in answer["results"]:
        results[Path(each["path"]).as_posix()].append(each)
    return {
        name: _of_file(name.removeprefix(_ON_BASE), sources[name], each)
        for name, each in results.items()
    }, skipped


def _of_file(name: str, source: bytes, results: list[Any]) -> Scanned:
    described = [(_rule(each), each) for each in results]
    spans = sorted({_span(each) for (rule, _), each in described if _SECRET in rule.tags})
    spots = [Spot.of(source, *each) for each in spans]
    found_secrets.hide(source, spots)
    blanked, mask = bytearray(source), Masker()
    for start, end in spans:  # a weak secret could be guessed from a fingerprint
        blanked[start:end] = re.sub(rb"[^\n]", b" ", source[start:end])
    lines, findings = bytes(blanked).split(b"\n"), []
    for (rule, level), each in described:
        first, last = each["start"]["line"], each["end"]["line"]
        text = b"".join(b"".join(lines[first - 1 : last]).split()).decode(errors="replace")
        subject = f"{name}:{fingerprints.of_text(text)}"
        said = mask(" ".join(each["extra"]["message"].split()))
        findings.append(Finding(rule, level, said, name, first, subject))
    return Scanned(list(_strongest(findings)), spots)


def _span(result: Any) -> tuple[int, int]:
    return result["start"]["offset"], result["end"]["offset"]


def _rule(result: Any) -> tuple[Rule, Level]:
    extra, name = result["extra"], result["check_id"]
    about = extra.get("metadata") or {}
    level, severity = _GRADES.get(extra["severity"], ("note", 2.0))
    tags = _TAG.findall(f"{about.get('cwe')} {about.get('owasp')}")
    cwe = next((each[4:] for each in tags if each.startswith("CWE")), "")
    url = cwe and f"https://cwe.mitre.org/data/definitions/{cwe}.html"
    title = str(about.get("title", name))
    advice = " ".join(str(about.get("fix", title)).split())
    return Rule(name, title, advice, url, ("security", *tags), severity), level


def _strongest(findings: list[Finding]) -> Iterator[Finding]:
    """Of one weakness on one line, a rule that traced the input says more than one that did not."""
    seen = set()
    for each in sorted(findings, key=lambda each: (each.line, each.urgency, each.rule.id)):
        if (key := (each.line, each.rule.url or each.rule.id)) not in seen:
            seen.add(key)
            yield each


def _hide_secrets(
    request: CheckRequest,
    sources: Mapping[str, bytes],
    scanned: Mapping[str, Scanned],
    is_partial: bool,
) -> None:
    file, known = request.state / found_secrets.FILENAME, {}
    if is_partial and file.exists():
        known = json.loads(file.read_bytes())
    for name, each in scanned.items():
        found_secrets.hide(sources[name], each.secrets)
        if not name.startswith(_ON_BASE):
            known[name] = each.secrets
    if any(known.values()) or file.exists():
        write_whole(file, json.dumps({name: each for name, each in known.items() if each}))
        hide_found_secrets(request.state / "reports")
