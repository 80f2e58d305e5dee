"""`aqe comment` against both APIs."""

import json
import time
from dataclasses import asdict

import pytest

from pytest_aqe.verdict import Verdict
from tests.support.forge import READ, WRITE


@pytest.fixture(params=["github", "gitlab"])
def post(request, project, forge):
    variables = {
        "github": {"GITHUB_REPOSITORY": "team/shop", "GITHUB_API_URL": forge.url + "/api/v3"},
        "gitlab": {"CI_API_V4_URL": forge.url + "/api/v4", "CI_PROJECT_ID": "5"},
    }[request.param]

    def post(text, *args, token=WRITE, **fields):
        verdict = asdict(Verdict("block", 1, [text])) | fields
        project.write({".aqe/reports/gate.json": json.dumps(verdict)})
        tokens = dict.fromkeys(("GITHUB_TOKEN", "AQE_GITLAB_TOKEN"), token)
        return project.cli("comment", "--request=3", *args, env=project.env | variables | tokens)

    return post


def test_one_comment_for_each_project_and_only_its_own(post, forge):
    assert "created" in post("first").stdout
    (ours,) = forge.ours(3)
    forge.comments.clear()
    for _ in range(120):
        forge.add(3, ours, "copycat")
    post("first")
    for _ in range(120):
        forge.add(3, ours, "copycat")
    assert "updated" in post(f"second {WRITE}").stdout
    assert "unchanged" in post(f"second {WRITE}").stdout
    post("third", "--name=docs")
    assert ["second" in each for each in forge.ours(3)] == [True, False]
    assert "123" not in forge.ours(3)[0].partition("\n")[2]
    assert sum(each["body"] == ours for each in forge.comments) == 240


def test_rate_limits_are_waited_for_within_bounds(post, forge):
    reset = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time()) - 1}
    forge.refusals = [(403, reset), (429, {"retry-after": 0})]
    assert post("a").returncode == 0
    forge.refusals = [(429, {})]
    done = post("b", "--wait=59")
    assert (done.returncode, "a wait of 60s" in done.stderr) == (3, True)


def test_refusals_and_bad_verdicts_are_named(post, forge):
    done = post("a", token=READ)
    assert (done.returncode, "403" in done.stderr, len(forge.requests)) == (3, True, 2)
    assert post("a", token="").returncode == 2
    assert "is not a verdict" in post("a", decision="<b>").stderr
    assert "is not a verdict" in post("a", uncovered=[{"path": "a", "first_line": "x)"}]).stderr
    assert forge.comments == []


def test_the_token_follows_no_link_to_another_host(forge):
    from pytest_aqe.errors import AqeError
    from pytest_aqe.web.api import Api

    forge.refusals = [
        (200, {"Link": f'<{forge.url.replace("127.0.0.1", "localhost")}/>; rel="next"'})
    ]
    with pytest.raises(AqeError, match="not on the API's own host"):
        list(Api(forge.url, {"Authorization": WRITE}, 0).items("/things"))
    assert len(forge.requests) == 1
