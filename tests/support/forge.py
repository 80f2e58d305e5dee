"""A loopback server that follows the documented behaviour of GitHub's and GitLab's APIs."""

import re
from contextlib import ExitStack
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.server import serving

WRITE, READ, JOB = "write-token-123", "read-token-456", "job-token-789"
BOT, BOT_ID = "github-actions[bot]", 77


class Forge:
    def __init__(self):
        self.comments, self.pulls, self.artifacts, self.requests = [], [], {}, []
        self.refusals = []
        """Each is given once, in place of an answer: a status and its headers."""
        self._serving = ExitStack()
        self.url = self._serving.enter_context(serving(self._handle))

    def close(self):
        self._serving.close()

    def _handle(self, request, body):
        url = urlsplit(request.path)
        asked = unquote(url.path), dict(parse_qsl(url.query)), request.headers, body
        status, answer, headers = self.answer(request.command, *asked)
        return status, answer, headers.items()

    def add(self, request, body, login=BOT):
        author = {"login": login, "id": BOT_ID if login == BOT else 1}
        comment = {"id": len(self.comments) + 1, "on": request, "body": body}
        self.comments.append(comment | {"user": author, "author": author})
        return 201, self.comments[-1], {}

    def ours(self, request):
        return [c["body"] for c in self.comments if (c["on"], c["user"]["login"]) == (request, BOT)]

    def answer(self, method, path, query, headers, body):
        self.requests.append((method, path))
        if self.refusals:
            status, given = self.refusals.pop(0)
            return status, {"message": "API rate limit exceeded"}, given
        if path.startswith("/storage/"):
            assert "JOB-TOKEN" not in headers
            return 200, self.artifacts[path.removeprefix("/storage/")], {}
        token = headers.get("Authorization", "").removeprefix("Bearer ")
        token = token or headers.get("PRIVATE-TOKEN") or headers.get("JOB-TOKEN")
        if token not in (WRITE, READ, JOB):
            return 401, {"message": "Bad credentials"}, {}
        if path == "/api/graphql":
            return 200, {"data": {"viewer": {"login": BOT}}}, {}
        if method != "GET" and token != WRITE:
            return 403, {"message": "Resource not accessible by integration"}, {}
        route = self._gitlab if path.startswith("/api/v4/") else self._github
        return route(method, path[len("/api/v4") :], query, body) or (404, {}, {})

    def _edit(self, number, body):
        self.comments[int(number) - 1]["body"] = body["body"]
        return 200, self.comments[int(number) - 1], {}

    def _page(self, items, query, size):
        size, page = min(int(query.get("per_page", size)), 100), int(query.get("page", 1))
        return items[(page - 1) * size : page * size], page + 1 if page * size < len(items) else ""

    def _github(self, method, path, query, body):
        if body and len(body["body"]) > 65_536:
            return 422, {"message": "Body is too long"}, {}
        if path == "/repos/team/shop/pulls":
            return 200, [p for p in self.pulls if p["head"]["label"] == query["head"]], {}
        if found := re.fullmatch(r"/repos/team/shop/issues/comments/(\d+)", path):
            return method == "PATCH" and self._edit(found[1], body)
        if found := re.fullmatch(r"/repos/team/shop/issues/(\d+)/comments", path):
            if method == "POST":
                return self.add(int(found[1]), body["body"])
            items, more = self._page(
                [c for c in self.comments if c["on"] == int(found[1])], query, 30
            )
            link = f'<{self.url}/api/v3{path}?per_page=100&page={more}>; rel="next"'
            return 200, items, {"Link": link} if more else {}
        return None

    def _gitlab(self, method, path, query, body):
        if path == "/user":
            return 200, {"id": BOT_ID}, {}
        if found := re.fullmatch(r"/projects/5/jobs/artifacts/main/raw/(.+)", path):
            key = f"{query['job']}/{found[1]}"
            return key in self.artifacts and (302, {}, {"Location": f"{self.url}/storage/{key}"})
        if found := re.fullmatch(r"/projects/5/merge_requests/(\d+)/notes(?:/(\d+))?", path):
            if found[2]:
                return method == "PUT" and self._edit(found[2], body)
            if method == "POST":
                return self.add(int(found[1]), body["body"])
            newest_first = [c for c in reversed(self.comments) if c["on"] == int(found[1])]
            items, more = self._page(newest_first, query, 20)
            return 200, items, {"x-next-page": more}
        return None
