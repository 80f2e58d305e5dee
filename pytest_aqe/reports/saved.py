"""gate.json and findings.json, which the gate leaves for the reports and the comment."""

import json
from collections.abc import Callable
from dataclasses import asdict, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.findings import Finding, Rule
from pytest_aqe.reports.files import write_whole
from pytest_aqe.verdict import Verdict

VERDICT, FINDINGS = "gate.json", "findings.json"
_MAX_BYTES = 5_000_000
T = TypeVar("T")


def with_texts(value: T, change: Callable[[str], str]) -> T:
    """A copy of a verdict, or of a part of one, with each text changed."""
    found: Any = value
    if isinstance(value, str):
        found = change(value)
    elif isinstance(value, list):
        found = [with_texts(each, change) for each in value]
    elif isinstance(value, dict):
        found = {key: with_texts(each, change) for key, each in value.items()}
    elif is_dataclass(value) and not isinstance(value, type):
        texts = {f.name: getattr(value, f.name) for f in fields(value) if f.name not in _NAMES}
        found = replace(value, **with_texts(texts, change))
    return found  # type: ignore[no-any-return]


# Our own words and the repository's paths, which a password such as "postgres" must not spoil.
_NAMES = frozenset(("decision", "status", "level", "path", "folder", "commit", "base", "reproduce"))


def save(folder: Path, verdict: Verdict, findings: list[Finding]) -> None:
    write_whole(folder / FINDINGS, json.dumps(findings))
    write_whole(folder / VERDICT, json.dumps(asdict(verdict)))


def load_verdict(file: Path) -> Verdict:
    """The file may come from a fork, so each value must have its declared type."""
    import cattrs

    try:
        if file.stat().st_size > _MAX_BYTES:
            raise ValueError(f"it is larger than {_MAX_BYTES // 1_000_000} MB")
        converter = cattrs.Converter(detailed_validation=False)
        return converter.structure(json.loads(file.read_bytes()), Verdict)
    except FileNotFoundError as error:
        raise AqeError(f"there is no verdict in {file}: run `aqe gate` first") from error
    except Exception as error:  # cattrs raises plain exceptions
        raise BadInput(f"{file} is not a verdict ({type(error).__name__}: {error})") from error


def load_findings(folder: Path) -> list[Finding]:
    rows = json.loads((folder / FINDINGS).read_bytes())
    return [Finding(Rule(*rule), *rest) for rule, *rest in rows]
