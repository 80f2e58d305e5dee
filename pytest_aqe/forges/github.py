"""GitHub's API, and the event that started a workflow."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pytest_aqe.errors import BadInput
from pytest_aqe.forges.comments import Comment, links_to
from pytest_aqe.reports.markdown import Linker
from pytest_aqe.verdict import Verdict
from pytest_aqe.web.api import Api


def event(environment: Mapping[str, str]) -> dict[str, Any]:
    path = environment.get("GITHUB_EVENT_PATH")
    return dict(json.loads(Path(path).read_bytes())) if path else {}


def server(environment: Mapping[str, str]) -> str:
    return environment.get("GITHUB_SERVER_URL", "https://github.com").rstrip("/")


def links(environment: Mapping[str, str], verdict: Verdict) -> Linker:
    return links_to(f"{server(environment)}/{environment['GITHUB_REPOSITORY']}/blob", verdict, "-L")


class PullRequest:
    def __init__(self, environment: Mapping[str, str], number: int | None, patience: float) -> None:
        self._environment, self._event = environment, event(environment)
        token = (environment.get("GITHUB_TOKEN") or environment.get("GH_TOKEN", "")).strip()
        self._api = Api(
            environment.get("GITHUB_API_URL", "https://api.github.com"),
            {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"},
            patience,
        )
        self._repository = f"/repos/{environment['GITHUB_REPOSITORY']}"
        self.is_second_hand = "workflow_run" in self._event
        self.number = number or self._event.get("pull_request", {}).get("number")
        if (self.number or self.is_second_hand) and not token:
            raise BadInput("set GITHUB_TOKEN to a token that may write to pull requests")
        if self.is_second_hand and not self.number:
            self.number = self._find(self._event["workflow_run"])

    def _find(self, run: Mapping[str, Any]) -> int | None:
        """From GitHub's own word, never the artifact's. The event lists none for a fork."""
        fork = run["head_repository"]["full_name"]
        head = quote(f"{fork.partition('/')[0]}:{run['head_branch']}", safe="")
        for each in self._api.items(f"{self._repository}/pulls?state=open&head={head}"):
            origin = (each["head"]["repo"] or {}).get("full_name")
            if (each["head"]["sha"], origin) == (run["head_sha"], fork):
                return int(each["number"])
        return None

    def links(self, verdict: Verdict) -> Linker:
        return links(self._environment, verdict)

    def comments(self) -> Iterator[Comment]:
        for each in self._api.items(f"{self._repository}/issues/{self.number}/comments"):
            yield Comment(each["id"], (each["user"] or {}).get("login"), each["body"] or "")

    def myself(self) -> object:
        # GET /user refuses the tokens of workflows and apps.
        url = (
            self._environment.get("GITHUB_GRAPHQL_URL")
            or self._api.url.removesuffix("/v3") + "/graphql"
        )
        return self._api.call("POST", url, {"query": "{ viewer { login } }"})["data"]["viewer"][
            "login"
        ]

    def create(self, body: str) -> None:
        self._api.call("POST", f"{self._repository}/issues/{self.number}/comments", {"body": body})

    def edit(self, comment: int, body: str) -> None:
        self._api.call("PATCH", f"{self._repository}/issues/comments/{comment}", {"body": body})
