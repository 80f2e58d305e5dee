"""A job of GitHub Actions: what it compares with, which state it may use, and what it shows."""

import json
import platform
import posixpath
import re
import secrets
import sys
from base64 import b64encode
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_aqe import fingerprints
from pytest_aqe.errors import AqeError
from pytest_aqe.forges import github, history
from pytest_aqe.forges.job import Job
from pytest_aqe.git.repository import Repository
from pytest_aqe.reports import wording
from pytest_aqe.reports.markdown import to_markdown
from pytest_aqe.verdict import Verdict

# These run the ref's own code. Others, such as pull_request_target, may be made to run a fork's.
_OWN_CODE = ("push", "schedule", "workflow_dispatch")
_ANNOTATIONS, _MAX_SUMMARY = 10, 1_000_000


def prepare(
    environment: Mapping[str, str], repository: Repository, name: str, label: str, is_sharded: bool
) -> Job:
    event, kind = github.event(environment), environment["GITHUB_EVENT_NAME"]
    default = f"refs/heads/{event.get('repository', {}).get('default_branch')}"
    request, job = event.get("pull_request"), Job()
    # The event of a schedule may name no repository, but it always runs on the default branch.
    is_default = kind == "schedule" or environment.get("GITHUB_REF") == default
    is_trusted = kind in _OWN_CODE and (
        is_default or environment.get("GITHUB_REF_PROTECTED") == "true"
    )
    labels = [each["name"] for each in request["labels"]] if request else []
    job.everything = is_trusted or kind == "merge_group" or label in labels
    access = _access(environment)
    if request:
        job.base = history.reach(repository, _base_of(request, repository), access)
    elif kind == "merge_group":
        job.base = history.reach(repository, event["merge_group"]["base_sha"], access)
    elif not is_trusted:
        job.base = history.reach(repository, default, access)
    elif event.get("before", "").strip("0"):
        try:
            job.base = history.reach(repository, event["before"], access)
            repository.merge_base(job.base)
        except AqeError:  # as after a forced push
            job.base = ""
            job.notes.append("The commit before this push is gone, so there is no base.")
    is_fork = bool(request) and _origin(request) != environment["GITHUB_REPOSITORY"]
    is_bot = environment.get("GITHUB_ACTOR") == "dependabot[bot]"
    job.may_comment = kind == "pull_request" and not (is_fork or is_bot)

    # Each entry of a matrix is a project of its own, but for the part that names the shard.
    matrix = json.loads(environment.get("AQE_MATRIX") or "null") or {}
    entry = "-".join(str(value) for key, value in sorted(matrix.items()) if key != "shard")
    job.name = name or re.sub(r"[^\w.]+", "-", f"{repository.prefix} {entry}").strip("-.")[:100]
    about = name, "" if is_sharded else environment.get("GITHUB_JOB"), repository.prefix
    family = f"aqe-{sys.platform}-{platform.machine()}-{fingerprints.of_text(repr(about))}"
    prefix = f"{family}-{fingerprints.of_text(sys.implementation.cache_tag + entry)}"
    base = repository.merge_base(job.base) if job.base else ""
    # The last is for a change of Python's version, which still needs the base's results.
    job.restore_keys = [f"{prefix}-trusted-{base}-", f"{prefix}-trusted-", f"{family}-"]
    run = f"{environment.get('GITHUB_RUN_ID')}-{environment.get('GITHUB_RUN_ATTEMPT')}"
    if is_trusted:
        job.save_key = f"{prefix}-trusted-{repository.commit('HEAD')}-{run}"
    # A fork saves nothing, or one push could forge the evidence for the next.
    elif kind in _OWN_CODE or (kind == "pull_request" and not is_fork):
        own = f"{prefix}-own-{fingerprints.of_text(environment.get('GITHUB_REF', ''))}-{base}-"
        job.save_key, job.restore_keys = own + run, [own, *job.restore_keys]
    return job


def _origin(request: Any) -> str | None:
    return (request["head"]["repo"] or {}).get("full_name")


def _base_of(request: Mapping[str, Any], repository: Repository) -> str:
    """The event's own base can be older than the one that GitHub has merged the change into."""
    header = repository.line("cat-file", "commit", "HEAD").partition("\n\n")[0]
    parents = [row.split()[1] for row in header.splitlines() if row.startswith("parent ")]
    return str(parents[0] if parents[1:] == [request["head"]["sha"]] else request["base"]["sha"])


def _access(environment: Mapping[str, str]) -> dict[str, str]:
    """Lets one git command fetch, where the checkout has kept no credentials."""
    if not (token := environment.get("GITHUB_TOKEN")):
        return {}
    key = f"http.{github.server(environment)}/.extraheader"
    value = "Authorization: basic " + b64encode(f"x-access-token:{token}".encode()).decode()
    # The empty value drops a header that the checkout did keep, as two would be refused.
    pairs = {"KEY_0": key, "VALUE_0": "", "KEY_1": key, "VALUE_1": value, "COUNT": "2"}
    return {f"GIT_CONFIG_{name}": each for name, each in pairs.items()}


def _append(path: str, text: str) -> None:
    with open(path, "a", encoding="utf-8", errors="backslashreplace") as file:
        file.write(text)


def set_outputs(environment: Mapping[str, str], values: Mapping[str, object]) -> None:
    end = secrets.token_hex(16)
    texts = {k: str(v).lower() if isinstance(v, bool) else v for k, v in values.items()}
    _append(
        environment["GITHUB_OUTPUT"], "".join(f"{k}<<{end}\n{v}\n{end}\n" for k, v in texts.items())
    )


def publish(environment: Mapping[str, str], verdict: Verdict, name: str) -> list[str]:
    """Write the summary and the outputs, and return the commands to print."""
    summary = to_markdown(verdict, github.links(environment, verdict), name, _MAX_SUMMARY)
    _append(environment["GITHUB_STEP_SUMMARY"], summary)
    counts, patch = verdict.counts, verdict.metrics.get("patch_coverage")
    outputs = {
        "decision": verdict.decision,
        "confidence": verdict.confidence,
        "failures": counts.failures,
        "coverage": wording.number(
            100 * counts.covered_lines / counts.lines if counts.lines else None
        ),
        "patch-coverage": wording.number(patch.value if patch else None),
        "seconds-saved": counts.seconds_saved,
    }
    set_outputs(environment, outputs)
    by_level: dict[str, list[str]] = {"error": [], "warning": [], "notice": []}
    for level, title, message, path, first, last in _annotations(verdict):
        place = {"file": posixpath.normpath(f"{verdict.folder}/{path}")} if path else {}
        place |= {"line": str(first), "endLine": str(last)} if path and first else {}
        fields = (f"{k}={_escaped(v, ':,')}" for k, v in (place | {"title": title[:200]}).items())
        by_level[level].append(f"::{level} {','.join(fields)}::{_escaped(message[:2000])}")
    return [each for found in by_level.values() for each in found[:_ANNOTATIONS]]


def _annotations(verdict: Verdict) -> Iterator[tuple[str, str, str, str, int, int]]:
    if not verdict.failures:
        yield from (("error", "aqe gate", each, "", 0, 0) for each in verdict.blockers)
    for test in verdict.failures:
        text = "\n\n".join(filter(None, (test.message[:1500], test.reproduce)))
        yield "error", test.id, text, test.path, test.line, test.line
    for each in verdict.findings:
        level = "notice" if each.level == "note" else each.level
        yield level, each.rule, each.message, each.path, each.line, each.line
    for gap in verdict.uncovered:
        said = "No test runs these changed lines."
        yield "warning", "Not covered", said, gap.path, gap.first_line, gap.last_line


def _escaped(text: str, more: str = "") -> str:
    for each in "%\r\n" + more:
        text = text.replace(each, f"%{ord(each):02X}")
    return text
