"""The GitLab template's own job, under gitlab-ci-local, and the validators of all CI files."""

import json
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from tests.support.forge import JOB, WRITE

pytestmark = pytest.mark.programs
CHECKOUT = Path(__file__).parents[2]


class Lab:
    def __init__(self, origin, forge, env, template="aqe.yml", **inputs):
        self.origin, self._forge, self._env, self._runs = origin, forge, env, count(1)
        given = {"package": str(CHECKOUT), "install": "'true'"} | inputs
        origin.write(
            {
                ".gitlab-ci.yml": f"include:\n- local: aqe.yml\n  inputs: {json.dumps(given)}\n",
                "aqe.yml": (CHECKOUT / "templates" / template).read_text(),
            }
        )
        origin.commit()
        self.state = origin.root.with_name("runner-state")

    def pipeline(self, branch, request=None, **more):
        """In a clone of depth 1. gitlab-ci-local keeps its cache from one to the next."""
        self.clone = self.origin.root.with_name(f"clone{next(self._runs)}")
        self.origin.git(
            "clone", "-q", "--depth=1", "-b", branch, self.origin.root.as_uri(), self.clone
        )
        if self.state.exists():
            shutil.copytree(self.state, self.clone / ".gitlab-ci-local/cache")
        variables = {
            "CI_API_V4_URL": self._forge.url + "/api/v4",
            "CI_PROJECT_ID": 5,
            "CI_PROJECT_URL": "https://lab.test/team/shop",
            "CI_DEFAULT_BRANCH": "main",
            "CI_JOB_TOKEN": JOB,
            "AQE_GITLAB_TOKEN": WRITE,
            "GITLAB_CI": "true",
        }
        if request:
            variables |= {
                "CI_PIPELINE_SOURCE": "merge_request_event",
                "CI_MERGE_REQUEST_IID": request,
                "CI_MERGE_REQUEST_PROJECT_ID": 5,
                "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main",
                "CI_MERGE_REQUEST_DIFF_BASE_SHA": self.origin.git("merge-base", "main", branch),
            }
        options = [f"--variable={name}={value}" for name, value in (variables | more).items()]
        done = subprocess.run(
            [
                "gitlab-ci-local",
                "--force-shell-executor",
                "--shell-isolation",
                "--no-color",
                "--concurrency=1",
                *options,
            ],
            cwd=self.clone,
            env=self._env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if (cache := self.clone / ".gitlab-ci-local/cache").exists():
            shutil.copytree(cache, self.state, dirs_exist_ok=True)
        return done

    def artifact(self, name, job="aqe"):
        return (self.clone / ".gitlab-ci-local/artifacts" / job / name).read_bytes()

    def change(self, old, new):
        self.origin.git("checkout", "-qB", "topic")
        self.origin.edit("shop.py", old, new)
        self.origin.commit()


def test_first_run_failing_request_second_push_and_fork(origin, forge, runner_env):
    lab = Lab(origin, forge, runner_env)
    first = lab.pipeline("main")
    assert (first.returncode, "aqe coverage: 100.0%" in first.stdout) == (0, True), first.stdout
    forge.artifacts["aqe/.aqe/state.db"] = lab.artifact(".aqe/state.db")

    lab.change("count * 3", "count * 4")
    forge.refusals = [(429, {"Retry-After": "0"})]
    red = lab.pipeline("topic", request=3)
    assert (red.returncode, "1 ran, 1 unaffected" in red.stdout) == (1, True), red.stdout
    (note,) = forge.ours(3)
    assert "New failures" in note
    assert "https://lab.test/team/shop/-/blob/" in note
    assert "\n/" not in note
    assert b'failures="1"' in lab.artifact("aqe-reports/junit.xml")
    assert b'filename="shop.py"' in lab.artifact("aqe-reports/cobertura.xml")
    assert (
        json.loads(lab.artifact("aqe-reports/codequality.json"))[0]["check_name"] == "test-failed"
    )

    lab.change("count * 4", "3 * count")
    assert lab.pipeline("topic", request=3).returncode == 0
    (note,) = forge.ours(3)
    assert "Deploy" in note

    fork = lab.pipeline("topic", request=4, CI_PROJECT_ID=6, AQE_GITLAB_TOKEN="")
    assert (fork.returncode, forge.ours(4)) == (0, [])
    assert "1 ran, 1 unaffected" in fork.stdout


def test_the_sharded_template(origin, forge, runner_env):
    lab = Lab(origin, forge, runner_env, "aqe-sharded.yml", shards=2)
    lab.change("count * 3", "count * 4")
    done = lab.pipeline("topic", request=3)
    assert done.returncode == 1
    assert "2 ran, 0 unaffected" in "".join(forge.ours(3)), done.stdout
    assert b'failures="1"' in lab.artifact("aqe-reports/junit.xml")


def validate(*command, cwd):
    program = shutil.which(command[0], path=str(Path(sys.executable).parent)) or command[0]
    done = subprocess.run([program, *command[1:]], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_validators_accept_the_actions_workflows_and_templates(project):
    shutil.copytree(CHECKOUT / "actions", project.root / "actions")
    workflows = list((CHECKOUT / "ci").glob("aqe*.yml"))

    def install(owner, ref):
        for each in workflows:
            text = each.read_text().replace("OWNER/pytest-aqe/", owner).replace("@v0.1.0", ref)
            project.write({f".github/workflows/{each.name}": text})
        project.commit()

    install("./", "")  # so that actionlint checks the actions' inputs and outputs too
    shutil.copy(CHECKOUT / ".github/workflows/aqe.yml", project.root / ".github/workflows/own.yml")
    validate("actionlint", cwd=project.root)
    install("team/pytest-aqe/", "@" + "a" * 40)  # as `aqe init` pins it
    validate("zizmor", "--offline", "--no-progress", "--strict-collection", ".", cwd=project.root)
    templates = list((CHECKOUT / "templates").glob("*.yml"))
    for each in templates:
        jobs = each.read_text().partition("\n---\n")[2]
        project.write({each.name: jobs.replace("$[[ inputs.shards ]]", "2")})
    for schema, files in {
        "github-workflows": workflows,
        "github-actions": (CHECKOUT / "actions").glob("*/action.yml"),
        "gitlab-ci": [*(each.name for each in templates), *(CHECKOUT / "ci").glob("gitlab*.yml")],
    }.items():
        validate("check-jsonschema", f"--builtin-schema=vendor.{schema}", *files, cwd=project.root)
