"""gate.json and findings.json, which the gate leaves for the reports and the comment."""

import json
from dataclasses import asdict
from pathlib import Path

from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.findings import Finding
from pytest_aqe.reports.files import write_whole
from pytest_aqe.verdict import Verdict

VERDICT, FINDINGS = "gate.json", "findings.json"
_MAX_BYTES = 5_000_000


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
    return [Finding.from_json(each) for each in rows]
