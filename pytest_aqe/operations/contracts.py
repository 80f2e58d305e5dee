"""API contracts."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pytest_aqe import settings
from pytest_aqe.checks.contracts.changes import Changes
from pytest_aqe.checks.contracts.references import GRAPHQL
from pytest_aqe.errors import AqeError, BadInput, require
from pytest_aqe.evidence import is_within
from pytest_aqe.findings import Checked, CheckRequest, Finding, Rule
from pytest_aqe.listing import project_files
from pytest_aqe.operations import checking
from pytest_aqe.operations.base import Base, Project, Use
from pytest_aqe.operations.checking import Audit
from pytest_aqe.phrases import some
from pytest_aqe.settings import COUNT, TEXT, TEXTS, matches
from pytest_aqe.web import hosts

EXPECTED: settings.Expected = {
    **dict.fromkeys(("schemas", "packages"), TEXTS),
    **dict.fromkeys(("url", "app", "operation"), TEXT),
    **dict.fromkeys(("examples", "seed"), COUNT),
    "headers": (
        "a table from headers to the environment variables that hold them",
        lambda value: isinstance(value, dict) and settings.is_strings([*value.values()]),
    ),
}
_USUAL = [*(f"openapi*.{end}" for end in ("yaml", "yml", "json")), "schema.graphql*"]
_MOST_SECONDS = 900
BROKEN = Rule(
    "contract-broken", "A service does not keep to its schema", "Mend the service or the schema."
)


def check(request: CheckRequest) -> Checked:
    own = request.settings
    settings.check(own, EXPECTED, "[tool.aqe.checks.contracts]")
    require("contracts", "yaml")
    files = sorted({*project_files(request.root), *(request.changed or ())})
    names = own.get("schemas") or [
        n for n in files if matches(n.rpartition("/")[2].lower(), _USUAL) and n[:3] != "../"
    ]
    if not (names or own.get("packages")):
        raise BadInput("no schema was found: name OpenAPI or GraphQL files, or a --package")
    found = Checked(on_base=[])
    if request.base:
        changes = Changes(request)
        for name in names:
            found = found.joined(
                (changes.graphql if name.lower().endswith(GRAPHQL) else changes.openapi)(name)
            )
        for folder in own.get("packages", ()):
            found = found.joined(changes.python(folder))
        found = found._replace(
            metrics={
                "APIs": len(names) + len(own.get("packages", ())),
                "breaks": len(found.findings),
            },
            beyond_base=(),
        )
    if own.get("url") or own.get("app"):
        if len(names) != 1:
            raise BadInput(f"a service is checked against one schema, not {some(names) or 'none'}")
        found = found.joined(_service(request, names[0]))
    elif not request.base:
        found = found._replace(notes=["With no base, nothing was compared."])

    def settles(subject: str, path: str) -> bool:
        is_whole = "requests" in found.metrics and not (own.get("operation") or found.not_measured)
        has_looked = is_whole if subject.startswith(f"{path}:service ") else bool(request.base)
        return has_looked and any(is_within(path, e) for e in (*names, *own.get("packages", ())))

    return found._replace(settles=settles)


def _fuzz(job: Mapping[str, Any], root: Path) -> dict[str, Any]:
    require("contracts", "schemathesis")
    with tempfile.TemporaryDirectory(prefix="aqe-") as scratch:
        command = [
            sys.executable,
            "-m",
            "pytest_aqe.checks.contracts.fuzzing",
            answer := f"{scratch}/answer",
        ]
        environment = os.environ | {
            "HYPOTHESIS_STORAGE_DIRECTORY": scratch,
            "no_proxy": ",".join(hosts.LOOPBACK),
        }
        try:
            done = subprocess.run(
                command, input=json.dumps(job).encode(), cwd=root, env=environment,
                capture_output=True, timeout=_MOST_SECONDS, check=False,
            )  # fmt: skip
            return dict(json.loads(Path(answer).read_bytes()))
        except subprocess.TimeoutExpired as error:
            raise AqeError(f"Schemathesis took over {_MOST_SECONDS}s: lower --examples") from error
        except OSError as error:
            raise AqeError(
                f"Schemathesis failed: {done.stderr.decode(errors='replace')[-400:]}"
            ) from error


def _service(request: CheckRequest, schema: str) -> Checked:
    job = {"url": "", "app": "", "operation": "", "examples": 50, "seed": 1, **request.settings}
    if job["url"]:
        hosts.check(job["url"], request.hosts)
    if unset := [each for each in job.get("headers", {}).values() if each not in os.environ]:
        raise BadInput(f"the variable {unset[0]} is not set")
    headers = {name: os.environ[each] for name, each in job.get("headers", {}).items()}
    request.progress("Schemathesis is sending requests")
    answer = _fuzz(job | {"schema": schema, "headers": headers}, request.root)
    if "refusal" in answer:
        raise BadInput(f"the service cannot be checked: {answer['refusal']}")
    again = [
        "aqe",
        "contracts",
        schema,
        *(f"--{k}={job[k]}" for k in ("url", "app", "examples", "seed") if job[k]),
    ]
    findings = []
    for operation, title, said, curl in answer["failures"]:
        for value in filter(None, headers.values()):
            curl = curl.replace(value, "***")
        detail = f"{shlex.join((*again, f'--operation={operation}'))}\n{curl}"
        text = ": ".join(filter(None, (operation, title, said)))
        findings.append(
            Finding(
                BROKEN,
                "error",
                text,
                schema,
                1,
                f"{schema}:service {operation} {title}",
                detail=detail,
            )
        )
    missed = [*dict.fromkeys(answer["errors"])][:5] or ["no request was sent"] * (
        not answer["requests"]
    )
    return Checked(findings, missed, {key: answer[key] for key in ("operations", "requests")})


def contracts(
    project: Project,
    schemas: Annotated[
        Sequence[str], "OpenAPI or GraphQL files. Default: those it finds.", Use.PATH
    ] = (),
    *,
    base: Base = None,
    package: Annotated[
        Sequence[str], "The folder of a Python package whose API counts.", Use.PATH
    ] = (),
    url: Annotated[
        str, "Check the service here. It is sent writes and deletes too.", Use.PAGE
    ] = "",
    app: Annotated[str, "Check this ASGI or WSGI application, as MODULE:NAME.", Use.PEOPLE] = "",
    operation: Annotated[str, "Only this one, such as 'GET /items'."] = "",
    examples: Annotated[int, "How many for each operation. Default: 50."] = 0,
    seed: Annotated[int, "Of those examples. Default: 1."] = 0,
) -> Audit:
    """Find breaking changes in OpenAPI, GraphQL and Python APIs, or test a service by its schema.

    With neither --base nor a service, it compares with the last commit.
    """
    given = {"schemas": [*map(project.name, schemas)], "packages": [*map(project.name, package)]}
    more = {"url": url, "app": app, "operation": operation, "examples": examples, "seed": seed}
    request = checking.asked(
        project, "contracts", base or (None if url or app else "HEAD"), **given, **more
    )
    return checking.run("contracts", check, request)
