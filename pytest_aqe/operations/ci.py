"""The steps of the GitHub Action and the GitLab template."""

import json
import os
import secrets
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Annotated

from pytest_aqe.errors import AqeError, BadInput
from pytest_aqe.forges import github_job, gitlab, gitlab_job
from pytest_aqe.forges.job import Job
from pytest_aqe.gate.base import Base, own_gate_table
from pytest_aqe.git.repository import Repository
from pytest_aqe.operations import base as options
from pytest_aqe.operations import selection
from pytest_aqe.operations.base import Project, Result
from pytest_aqe.operations.checks import EXTRAS
from pytest_aqe.operations.gate import gate, undecided
from pytest_aqe.operations.merge import merge
from pytest_aqe.operations.report import Results
from pytest_aqe.phrases import percent, printable
from pytest_aqe.reports import parts, saved, writing
from pytest_aqe.reports.files import write_whole
from pytest_aqe.reports.wording import for_terminal
from pytest_aqe.schedule.shards import FrozenPlan
from pytest_aqe.store import database
from pytest_aqe.verdict import Verdict

_HIDDEN = (gitlab.TOKEN, "AQE_ARGS", "AQE_EFFORT", "AQE_EVERYTHING", "AQE_SHARD")
_PLAN, _SHARDS = "plan.json", "from-shards"
Args = Annotated[str, "pytest's arguments, quoted as for a shell. Nothing is expanded."]
Everything = Annotated[str, "Whether to run every test: true or false."]
Effort = Annotated[str, "As for --aqe-effort. Default: the project's setting."]
Name = Annotated[str, "Tells this job from others of the same workflow."]
Checks = Annotated[str, "Checks to run beside those in the settings, with commas between."]
_GITLAB_REPORTS = {
    "junit": "junit.xml",
    "cobertura": "cobertura.xml",
    "codequality": "codequality.json",
}


def _is_github() -> bool:
    if "GITHUB_ACTIONS" not in os.environ and "GITLAB_CI" not in os.environ:
        raise BadInput("this is a step of a job in GitHub Actions or GitLab CI")
    return "GITHUB_ACTIONS" in os.environ


@dataclass
class Prepared(Job, Result):
    def text(self) -> str:
        """For a shell to evaluate."""
        values = {"BASE": self.base, "EVERYTHING": self.everything, "COMMENT": self.may_comment}
        return "\n".join(f"AQE_{name}={shlex.quote(str(v).lower())}" for name, v in values.items())


def prepare(
    project: Project,
    *,
    name: Name = "",
    label: Annotated[str, "The label that makes a request run every test."] = "aqe-all",
    step: Annotated[str, "In a sharded workflow: plan, shard or merge."] = "",
    state_job: Annotated[str, "On GitLab, the job that publishes state. Default: this one."] = "",
) -> Prepared:
    """Find the base, fetching what a shallow clone lacks, and decide which state to use."""
    if step not in ("", "plan", "shard", "merge"):
        raise BadInput(f"the step must be plan, shard or merge, not {step!r}")
    is_github, repository = _is_github(), Repository.needed(project.root)
    store = project.state / database.FILENAME
    if store.is_relative_to(repository.top) and repository.names(
        "ls-files", "-z", "--", str(store)
    ):
        store.unlink(missing_ok=True)  # evidence that a change brings along proves nothing
    writing.clear(project.state / "reports")
    if is_github:
        job = github_job.prepare(os.environ, repository, name, label, bool(step))
    else:
        job = gitlab_job.prepare(os.environ, repository, label)
    if is_github or step != "merge":  # on GitLab, the artifacts of the shards are already here
        shutil.rmtree(project.state / _SHARDS, ignore_errors=True)
    job.state = str(project.state)
    if job.base and (loosened := next(Base(repository, job.base, None).loosened(), None)):
        job.everything = True
        job.notes.append(f"Every test will run, as the base has other declarations: {loosened}.")
    if is_github:
        outputs = asdict(job) | {"restore_keys": "\n".join(job.restore_keys)}
        del outputs["notes"]
        github_job.set_outputs(os.environ, {k.replace("_", "-"): v for k, v in outputs.items()})
    elif step in ("", "plan"):
        gitlab_job.take_trusted_state(
            os.environ, job, repository, state_job or os.environ["CI_JOB_NAME"]
        )
    for each in job.notes:
        print(f"aqe: {printable(each)}", file=sys.stderr)
    return Prepared(**asdict(job))


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


@dataclass(frozen=True)
class Extras(Result):
    extras: list[str]

    def text(self) -> str:
        return ",".join(self.extras)


def extras(project: Project, *, base: options.Base = None, checks: Checks = "") -> Extras:
    """Name the extras that the gate's checks need, the base's among them."""
    tables = [own_gate_table(project.root, repository := Repository.needed(project.root))]
    tables += [Base(repository, base, None).gate_table] if base else []
    names = [*(name for each in tables for name in each.get("checks", ())), *_names(checks)]
    return Extras(sorted(EXTRAS.intersection(names)))


@contextmanager
def _without_commands() -> Iterator[None]:
    """GitHub's runner would obey a line such as ::add-mask:: in a test's output."""
    token = secrets.token_hex(16) if _is_github() else ""
    if token:
        print(f"::stop-commands::{token}", flush=True)
    try:
        yield
    finally:
        if token:
            print(f"\n::{token}::", flush=True)


@dataclass(frozen=True)
class Tested(Result):
    exit_code: int
    is_shard: bool

    def is_bad(self) -> bool:
        """So that running the failed jobs again runs a red shard again."""
        return self.is_shard and self.exit_code != 0

    def text(self) -> str:
        return f"pytest exited with code {self.exit_code}. The gate decides what follows."


def _pytest_args(args: str, everything: str, effort: str) -> list[str]:
    for name in _HIDDEN:  # from the project's code, which pytest is about to load
        os.environ.pop(name, None)
    ours = ["--aqe-all"] if everything == "true" else [f"--aqe-effort={effort}"] if effort else []
    ours.append("--aqe-whole")
    try:
        return [*ours, *shlex.split(args)]
    except ValueError as error:
        raise BadInput(f"pytest's arguments cannot be split: {error}") from error


@dataclass(frozen=True)
class Planned(Result):
    owed: int
    shards: list[str]

    def text(self) -> str:
        return f"Tests owed: {self.owed:,}. Shards: {len(self.shards)}."


def plan(
    project: Project,
    *,
    args: Args = "",
    everything: Everything = "false",
    effort: Effort = "",
    shards: Annotated[str, "How many, or the time that each may take, such as 5m."] = "5m",
) -> Planned:
    """Freeze the plan for the shards, and on GitHub give their list as an output."""
    given, is_github = _pytest_args(args, everything, effort), _is_github()
    target = "1h" if shards.isdecimal() else shards
    try:
        found = selection.plan(
            project,
            [f"--rootdir={project.root}", *given],
            output=project.state / _PLAN,
            target=target,
        )
        count, owed = found.shards, len(found.owed)
    except BadInput:
        raise
    except AqeError:  # a shard will meet the same error, from which the gate can report it
        write_whole(project.state / _PLAN, FrozenPlan().to_json())
        count, owed = 1, 0
    count = max(int(shards), 1) if shards.isdecimal() else count
    names = [f"{number}/{count}" for number in range(1, count + 1)]
    if is_github:
        github_job.set_outputs(os.environ, {"shards": json.dumps(names)})
    return Planned(owed, names)


def run_tests(
    project: Project,
    *,
    args: Args = "",
    everything: Everything = "false",
    effort: Effort = "",
    shard: Annotated[str, "K/N, to run that shard of the frozen plan."] = "",
) -> Tested:
    """Run pytest. But for a shard, this step succeeds whatever the tests do."""
    given, state, ours = _pytest_args(args, everything, effort), project.state, ["--aqe"]
    if shard:
        if not (number := shard.partition("/")[0]).isdecimal():
            raise BadInput(f"the shard must be K/N, not {shard!r}")
        # A folder of its own, since the artifacts of all shards are unpacked in one place.
        database.make_folder(state := project.state / _SHARDS / number)
        shutil.copy(project.state / database.FILENAME, state)
        ours += f"--aqe-shard={shard}", f"--aqe-plan={project.state / _PLAN}"
        if _is_github():
            github_job.set_outputs(os.environ, {"number": number})
    ours += f"--aqe-dir={state}", f"--rootdir={project.root}"
    with _without_commands():
        code = subprocess.call(
            [sys.executable, "-m", "pytest", *ours, *given],
            cwd=project.start,
        )
    with suppress(OSError, ValueError):  # with no report, the gate blocks anyway
        parts.correct_exit_code(state, code)  # as after a crash at exit
    return Tested(code, bool(shard))


@dataclass(frozen=True)
class Published(Result):
    decision: str
    output: str

    def text(self) -> str:
        return self.output

    def is_bad(self) -> bool:
        return self.decision == "block"


def judge(
    project: Project,
    *,
    base: options.Base = None,
    results: Annotated[str, "Patterns of other tools' result files, one to a line."] = "",
    checks: Checks = "",
    name: Name = "",
    step: Annotated[str, "With merge, first join the state of the shards."] = "",
) -> Published:
    """Run the gate, and write all that the platform shows. Whatever goes wrong, it blocks."""
    is_github, patterns = _is_github(), [*filter(None, map(str.strip, results.splitlines()))]
    verdict: Verdict
    try:
        if step == "merge":
            merge(project, sorted((project.state / _SHARDS).glob("*/")))
        verdict = gate(project, base=base or None, results=patterns, check=_names(checks))
    except Exception as error:
        verdict = undecided(error)
        with suppress(OSError):
            saved.save(project.state / "reports", verdict, [])
    written, lines = Results(project), []
    folder = project.state / "reports" if is_github else project.start / gitlab_job.REPORTS
    for kind, file in ({"html": "report.html"} | ({} if is_github else _GITLAB_REPORTS)).items():
        try:
            written.write(kind, folder / file)
        except AqeError as error:
            lines.append(printable(f"aqe: no {kind} report: {error}"))
    lines.append(for_terminal(verdict))
    if is_github:
        lines += github_job.publish(os.environ, verdict, name)
    elif verdict.counts.lines:
        lines.append(f"aqe coverage: {percent(verdict.counts.covered_lines, verdict.counts.lines)}")
    return Published(verdict.decision, "\n".join(lines))
