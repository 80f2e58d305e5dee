"""Runs Schemathesis, in a process of its own since it may import the user's application."""

import json
import logging
import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import schemathesis
from schemathesis.engine import events, from_schema

from pytest_aqe import documents
from pytest_aqe.checks.contracts.references import GRAPHQL, Document
from pytest_aqe.errors import BadInput, described

# The others judge what a service should refuse, on which teams differ.
_CHECKS = (
    "not_a_server_error", "status_code_conformance", "content_type_conformance",
    "response_headers_conformance", "response_schema_conformance",
)  # fmt: skip


def _schema(job: dict[str, Any]) -> Any:
    checks = {"enabled": False} | {name: {"enabled": True} for name in _CHECKS}
    own = {
        "seed": job["seed"], "checks": checks, "max-redirects": 0, "request-timeout": 10,
        "generation": {"max-examples": job["examples"], "database": "none"},
        "headers": job["headers"], "cache": {"enabled": False},
        "phases": {"coverage": {"unexpected-methods": []}},
    }  # fmt: skip
    config, name = schemathesis.Config.from_dict(own), job["schema"]
    if is_graphql := name.lower().endswith(GRAPHQL):
        text = documents.text(documents.content(Path(name)))
        schema: Any = schemathesis.graphql.from_file(text, config=config)
    else:
        document = Document(name, lambda each: documents.content(Path(each)))
        if remote := document.everything().remote:
            raise BadInput(f"{name} refers to {min(remote)}, and nothing remote is fetched")
        schema = schemathesis.openapi.from_dict(
            documents.parse(Path(name).read_bytes(), name), config=config
        )
        schema.location = Path(name).absolute().as_uri()
    if job["app"]:
        schema.app = resolve_name(job["app"])
    # Never the document's own servers, which may well be in production.
    schema.config.update(
        base_url=job["url"] or f"http://localhost{'/graphql' if is_graphql else schema.base_path}"
    )
    return schema.include(name=job["operation"]) if job["operation"] else schema


def _run(job: dict[str, Any]) -> dict[str, Any]:
    failures, errors, tested, requests = dict[Any, Any](), [], set(), 0
    for event in from_schema(_schema(job)).execute():
        if isinstance(event, events.ScenarioFinished):
            recorder = event.recorder
            requests += len(recorder.interactions)
            tested |= {recorder.cases[each].value.operation.label for each in recorder.interactions}
            for case, checks in recorder.checks.items():
                label = recorder.cases[case].value.operation.label
                for each in (check.failure_info for check in checks if check.failure_info):
                    said = each.failure.message.strip().partition("\n")[0]
                    failures.setdefault((label, each.failure.title), (said, each.code_sample))
        elif isinstance(event, events.NonFatalError):
            errors.append(f"{event.label}: {str(event.value).strip().partition(chr(10))[0][:200]}")
        elif isinstance(event, events.FatalError):
            errors.append(repr(event.exception))
    found = [(*key, *own) for key, own in failures.items()]
    return {"failures": found, "errors": errors, "operations": len(tested), "requests": requests}


if __name__ == "__main__":
    logging.disable()
    try:
        answer = _run(json.load(sys.stdin))
    except Exception as error:
        answer = {"refusal": described(error)[:600]}
    Path(sys.argv[1]).write_text(json.dumps(answer), encoding="utf-8")
