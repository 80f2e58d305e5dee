"""Exports and imports all that has been learned."""

import json
import os
import sqlite3
import time
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Annotated, Any, Literal

from pytest_aqe import __version__
from pytest_aqe.bank import archive, patterns, words
from pytest_aqe.bank.patterns import Pattern
from pytest_aqe.errors import BadInput, writing_to
from pytest_aqe.evidence import History, path_of
from pytest_aqe.learning.model import Parameters, Record
from pytest_aqe.masking import Masker
from pytest_aqe.operations.base import Project, Result
from pytest_aqe.operations.brain import Domain
from pytest_aqe.phrases import printable
from pytest_aqe.store import database, tunings
from pytest_aqe.store.cache import Cache
from pytest_aqe.store.ledger import Ledger

File = Annotated[Path, "A file from `aqe brain export`."]
Trust = Annotated[Sequence[Path], "An Ed25519 public key in PEM, of which one must have signed it."]
Strategy = Literal["skip", "overwrite", "higher-confidence-wins", "merge"]


@dataclass(frozen=True)
class Manifest(Result):
    id: str
    version: str
    created: str
    lineage: list[str]
    """The brains that went into it."""
    compatibility: dict[str, Any]
    inventory: dict[str, int]
    is_signed: bool

    @classmethod
    def of(cls, manifest: dict[str, Any], is_signed: bool) -> "Manifest":
        return cls(**{key: manifest[key] for key in cls.__match_args__[:-1]}, is_signed=is_signed)

    def text(self) -> str:
        return "\n".join(
            printable(f"{key}: {json.dumps(each)}") for key, each in vars(self).items()
        )


def _log(db: sqlite3.Connection) -> list[str]:
    return [each for (each,) in db.execute("SELECT entry FROM provenance ORDER BY place")]


def _add_to_log(db: sqlite3.Connection, **entry: Any) -> list[str]:
    log, now = _log(db), time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    own = json.loads(log[0])["id"] if log else str(uuid.uuid4())
    log.append(archive.chained(log, {"id": own, "time": now, **entry}))
    db.execute("INSERT INTO provenance VALUES (NULL, ?)", log[-1:])
    return log


def _lines(rows: Iterable[object]) -> bytes:
    return Masker(os.environ)("".join(json.dumps(each) + "\n" for each in rows)).encode()


def export(
    project: Project,
    *,
    output: Annotated[Path, "The file to write."],
    sign: Annotated[Path | None, "An Ed25519 private key in PEM, to sign it with."] = None,
) -> Manifest:
    """Write the bank, the tests' records and the tuned parameters into one file."""
    with project.store() as db, database.transaction(db):
        found, names = (
            list(patterns.select(db, "1 ORDER BY row")),
            db.execute("SELECT name FROM environments").fetchall(),
        )
        tests = [
            (n, nodeid, *past.record)
            for (n,) in names
            for nodeid, past in Ledger(db, n, Cache(db)).history().items()
        ]
        members = {
            "patterns.jsonl": _lines(found),
            "vectors.f16": b"".join(
                each for (each,) in db.execute("SELECT vector FROM patterns ORDER BY row")
            ),
            "tests.jsonl": _lines(tests),
            "parameters.json": json.dumps(tunings.current(db)).encode(),
        }
        earlier = [json.loads(each) for each in _log(db)]
        imports = [each["from"] for each in earlier if each["event"] == "import"]
        since = next(
            (n for n, each in enumerate(reversed(earlier)) if each["event"] == "import"),
            len(earlier),
        )
        version = f"{archive.FORMAT}.{len(imports)}.{since}"
        log = _add_to_log(
            db, event="export", version=version, content=archive.digest(b"".join(members.values()))
        )
        manifest = {
            **{key: json.loads(log[-1])[key] for key in ("id", "version")},
            "created": json.loads(log[-1])["time"],
            "lineage": list(dict.fromkeys(each for own in imports for each in own)),
            "compatibility": {
                "format": archive.FORMAT,
                "aqe": __version__,
                "embedding": f"words-{words.SIZE}",
            },
            "inventory": {**Counter(each.domain for each in found), "tests": len(tests)},
        }
        members[archive.LOG] = "".join(each + "\n" for each in log).encode()
        with writing_to(output):
            archive.write(project.start / output, manifest, members, sign and project.start / sign)
    return Manifest.of(manifest, bool(sign))


def info(project: Project, file: File) -> Manifest:
    """Show an export's manifest. Nothing else is read, and nothing is checked."""
    with archive.opened(project.start / file) as opened:
        return Manifest.of(opened.manifest, opened.is_signed)


@dataclass(frozen=True)
class Verified(Result):
    problem: str | None
    signer: str | None

    def is_bad(self) -> bool:
        return self.problem is not None

    def text(self) -> str:
        unchecked = "Who made it is not checked: give --trust KEY."
        return printable(
            self.problem
            or f"It is whole. {f'{self.signer} has signed it.' if self.signer else unchecked}"
        )


def verify(project: Project, file: File, *, trust: Trust = ()) -> Verified:
    """Check an export's hashes and its provenance log, and its signature against trusted keys."""
    try:
        with archive.opened(project.start / file) as opened:
            opened.members()
            return Verified(
                None,
                opened.signer([project.start / each for each in trust]).name if trust else None,
            )
    except archive.Tampered as error:
        return Verified(str(error), None)


@dataclass(frozen=True)
class Imported(Result):
    is_dry_run: bool
    patterns: dict[str, int]
    """How many were added, replaced, merged, kept as they were, or filtered out."""
    tests: int
    took_parameters: bool

    def text(self) -> str:
        counts = ", ".join(f"{number:,} {what}" for what, number in self.patterns.items()) or "none"
        said = (
            f"Patterns: {counts}. Records of tests: {self.tests:,}."
            + " Tuned parameters." * self.took_parameters
        )
        return said + " Nothing was written." * self.is_dry_run


def import_brain(
    project: Project,
    file: File,
    *,
    strategy: Annotated[Strategy, "What to do where both have a pattern."] = "merge",
    domain: Annotated[Sequence[Domain], "Take only the patterns of these domains."] = (),
    min_confidence: Annotated[float, "Take only patterns with this confidence, from 0 to 1."] = 0.0,
    trust: Trust = (),
    dry_run: Annotated[bool, "Only say what it would do."] = False,
) -> Imported:
    """Add what an export holds, all or nothing. It can never make a test count as fresh."""
    if not 0 <= min_confidence <= 1:
        raise BadInput(f"--min-confidence must be from 0 to 1, but is {min_confidence}")
    with archive.opened(project.start / file) as opened:
        members, manifest = opened.members(), Manifest.of(opened.manifest, opened.is_signed)
        if trust:
            opened.signer([project.start / each for each in trust])
        theirs = [
            _checked(Pattern(*json.loads(each))) for each in members["patterns.jsonl"].splitlines()
        ]
        tests = [
            (str(n), str(t), Record(*map(_number, rest)))
            for n, t, *rest in map(json.loads, members["tests.jsonl"].splitlines())
        ]
        parameters = {
            str(k): _number(abs(v)) and v for k, v in json.loads(members["parameters.json"]).items()
        }
    with closing(database.connect(project.state)) as db, database.transaction(db):
        db.execute("SAVEPOINT trial")
        counts = Counter(
            _take(db, each, strategy)
            if (not domain or each.domain in domain) and each.confidence >= min_confidence
            else "filtered out"
            for each in theirs
        )
        taken = 0 if domain else _take_records(project, db, tests, strategy)
        if (
            takes := bool(parameters)
            and not domain
            and (strategy == "overwrite" or not tunings.current(db))
        ):
            tunings.add(
                db,
                time.time(),
                Parameters.from_json(parameters).to_json(),
                "Imported with a brain.",
            )
        _add_to_log(
            db,
            event="import",
            strategy=strategy,
            **{"from": [*map(str, manifest.lineage), f"{manifest.id}@{manifest.version}"]},
        )
        if dry_run:
            db.execute("ROLLBACK TO trial")
    return Imported(dry_run, dict(counts), taken, takes)


def _number(value: Any) -> Any:
    if type(value) not in (int, float) or not (isfinite(value) and 0 <= value < 1e12):
        raise ValueError(f"{value!r} is not a count or a time")
    return value


def _checked(pattern: Pattern) -> Pattern:
    """Runs rely on these, and must not break on a stranger's file."""
    for each in pattern[4:]:
        _number(each)
    data, fix = (
        pattern.data,
        pattern.data.get("fix", {"symbols": [], "commit": None, "is_committed": False}),
    )
    texts = [
        pattern.id,
        pattern.text,
        pattern.domain,
        *fix["symbols"],
        *data.get("tests", ()),
        fix["commit"] or "",
    ]
    texts += [data["signature"]] if pattern.type == "failure" else []
    if (
        not all(isinstance(each, str) for each in texts)
        or "is_committed" not in fix
        or pattern.successes > pattern.trials
    ):
        raise ValueError(f"the pattern {pattern.id!r} is malformed")
    _number(data.get("calm_from", 0))
    return pattern


def _take(db: sqlite3.Connection, theirs: Pattern, strategy: str) -> str:
    own = patterns.get(db, theirs.id)
    if own and strategy == "merge":
        patterns.save(db, own.merged(theirs))
        return "merged"
    if own and (
        strategy == "skip" or (strategy != "overwrite" and own.confidence >= theirs.confidence)
    ):
        return "kept"
    patterns.save(db, theirs)
    return "replaced" if own else "added"


def _take_records(
    project: Project, db: sqlite3.Connection, tests: list[tuple[str, str, Record]], strategy: str
) -> int:
    """Only counts and times are taken. What a test last did here, and its evidence, stay."""
    taken = 0
    for name in {each for each, _, _ in tests}:
        ledger, changed = Ledger(db, name, Cache(db)), {}
        history = ledger.history()
        for environment, nodeid, record in tests:
            own = history.get(nodeid, History("passed"))
            is_better = (
                not own.runs
                or strategy == "overwrite"
                or (strategy != "skip" and record.runs > own.runs)
            )
            if environment == name and is_better and os.path.isfile(project.root / path_of(nodeid)):
                changed[nodeid] = own._replace(
                    **record._replace(failure_rate=min(record.failure_rate, 1))._asdict()
                )
        ledger.save_history(changed)
        taken += len(changed)
    return taken
