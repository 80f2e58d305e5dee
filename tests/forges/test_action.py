"""The GitHub Action's own steps, on shallow clones of a real repository."""

import json
import subprocess
from functools import partial
from itertools import count
from pathlib import Path

import pytest

from tests.support.actions import Job, Platform
from tests.support.forge import READ, WRITE


class Hub:
    def __init__(self, origin, forge, env):
        self.origin, self.forge, self._env = origin, forge, env
        self.platform, self._runs = Platform(), count(1)

    def job(self, kind, ref, event, commit=None, action="run", token=WRITE, actor="a", **inputs):
        number = next(self._runs)
        workspace = self.origin.root.with_name(f"job{number}")
        workspace.mkdir()
        remote = "remote", "add", "origin", self.origin.root.as_uri()
        for args in (
            ["init"],
            remote,
            ["fetch", "--depth=1", "origin", commit],
            ["checkout", commit],
        ):
            if commit:
                subprocess.run(["git", *args], cwd=workspace, check=True, capture_output=True)
        env = self._env | {
            "GITHUB_API_URL": self.forge.url + "/api/v3",
            "GITHUB_SERVER_URL": "https://hub.test",
            "GITHUB_REPOSITORY": "team/shop",
            "GITHUB_EVENT_NAME": kind,
            "GITHUB_REF": ref,
            "GITHUB_ACTOR": actor,
            "GITHUB_RUN_ID": inputs.pop("run", str(number)),
            "GITHUB_JOB": inputs.get("step", "test"),
        }
        event = event | {"repository": {"default_branch": "main"}}
        job = Job(self.platform, workspace, env, event, inputs)
        return job.run(action, token, installs=number == 1 or action == "comment")

    def push(self, **inputs):
        commit = self.origin.git("rev-parse", "main")
        return self.job("push", "refs/heads/main", {"before": "0" * 40}, commit, **inputs)

    def change(self, branch, old, new):
        """Returns its merge into main, as GitHub makes one, and its head."""
        git = self.origin.git
        git(
            "checkout", "-q", *([branch] if git("branch", "-l", branch) else ["-b", branch, "main"])
        )
        self.origin.edit("shop.py", old, new)
        self.origin.commit()
        git("checkout", "-q", "--detach", "main")
        git("merge", "-q", "--no-ff", "-m", "merge", branch)
        git("update-ref", f"refs/pull/{branch}/merge", "HEAD")
        return git("rev-parse", "HEAD", branch).split()

    def pull(self, number, commits, repository="team/shop", labels=(), **options):
        merge, head = commits
        request = {
            "number": number,
            "labels": [{"name": each} for each in labels],
            "base": {"sha": self.origin.git("rev-parse", "main")},
            "head": {"sha": head, "repo": {"full_name": repository}, "label": "guest:fix"},
        }
        self.forge.pulls.append(request)
        ref = f"refs/pull/{number}/merge"
        return self.job("pull_request", ref, {"pull_request": request}, merge, **options)


@pytest.fixture
def hub(origin, forge, runner_env):
    return Hub(origin, forge, runner_env)


def test_first_run_failing_request_second_push_label_and_merge_queue(hub, forge):
    first = hub.push()
    assert (first.failed, first.outputs["decision"], first.restored) == (False, "deploy", None), (
        first.log
    )
    assert "-trusted-" in first.saved
    assert forge.requests == []

    for number in range(150):
        forge.add(7, f"Remark {number}", "someone")
    forge.refusals = [(429, {"retry-after": "0"})]
    red = hub.pull(7, hub.change("topic", "count * 3", "count * 4"), **{"upload-sarif": "true"})
    assert (red.failed, red.outputs["decision"], red.outputs["failures"]) == (True, "block", "1")
    assert red.restored == first.saved
    assert red.saved
    assert "-trusted-" not in red.saved
    (annotation,) = red.commands
    assert annotation.startswith(
        "::error file=test_shop.py,line=5,endLine=5,title=test_shop.py%3A%3A"
    )
    assert len(red.sarif["runs"][0]["results"]) == 1
    (comment,) = forge.ours(7)
    for text in (comment, red.summary):
        assert "New failures" in text
        assert "1 ran, 1 unaffected" in text
        assert "pytest test_shop.py::test_price" in text
        assert "https://hub.test/team/shop/blob/" in text
    assert Path(red.outputs["reports"], "report.html").exists()

    commits = hub.change("topic", "count * 4", "3 * count")
    green = hub.pull(7, commits)
    assert (green.failed, green.restored, green.outputs["patch-coverage"]) == (
        False,
        red.saved,
        "100",
    )
    (comment,) = forge.ours(7)
    assert "Deploy" in comment

    forge.refusals = [(403, {"retry-after": "3600"})]
    labelled = hub.pull(7, commits, labels=["aqe-all"])
    assert (labelled.failed, "2 ran" in labelled.summary) == (False, True)
    assert labelled.commands == [
        "::warning title=aqe::The comment was not posted. The verdict stands."
    ]

    group = {"merge_group": {"base_sha": hub.origin.git("rev-parse", "main")}}
    queued = hub.job("merge_group", "refs/heads/gh-readonly-queue/main/pr-7", group, commits[0])
    assert (queued.failed, queued.saved, "2 ran" in queued.summary) == (False, None, True)

    broken = hub.pull(7, commits, args="--no-such-option")
    assert (broken.failed, "no results of a finished run" in broken.summary) == (True, True)


def test_a_fork_gets_the_gate_with_no_write_access_and_its_comment_later(hub, forge):
    hub.push()
    commits = hub.change("fix", "return 5", "return 6")
    bot = hub.pull(8, commits, token=READ, actor="dependabot[bot]")
    fork = hub.pull(9, commits, "guest/shop", token=READ)
    assert (bot.failed, fork.failed, fork.saved, forge.requests) == (True, True, None, [])
    assert "1 ran, 1 unaffected" in fork.summary

    file = Path(fork.outputs["reports"], "gate.json")
    forged = {"blockers": ["@team [a](https://e.test)"], "commit": "../../x", "folder": "elsewhere"}
    file.write_text(json.dumps(json.loads(file.read_text()) | forged))
    run = {
        "id": fork.env["GITHUB_RUN_ID"],
        "head_sha": commits[1],
        "head_branch": "fix",
        "head_repository": {"full_name": "guest/shop"},
    }
    posting = hub.job("workflow_run", "refs/heads/main", {"workflow_run": run}, action="comment")
    assert not posting.failed, posting.log
    (comment,) = forge.ours(9)
    assert "test_shop.py::test_fee" in comment
    assert [each for each in ("@team", "](https:", "elsewhere") if each in comment] == []


def test_a_sharded_workflow_saves_state_that_the_next_plan_uses(hub, forge):
    def workflow(start, run, lost=0):
        plan = start(run=run, step="plan", shards="2")
        for shard in json.loads(plan.outputs["shards"])[lost:]:
            start(run=run, step="shard", shard=shard)
        return start(run=run, step="merge")

    assert workflow(hub.push, "main").outputs["decision"] == "deploy"
    pull = partial(hub.pull, 7, hub.change("topic", "count * 3", "count * 4"))
    assert "these left no results" in workflow(pull, "first", lost=1).summary
    assert workflow(pull, "second").failed
    (comment,) = forge.ours(7)
    assert "New failures" in comment
    assert "1 ran, 1 unaffected" in comment
