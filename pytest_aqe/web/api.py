"""A JSON API that pages and throttles. Its token goes to its own host and no other."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from email.message import Message
from http.client import HTTPException, HTTPResponse
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from pytest_aqe import __version__
from pytest_aqe.errors import AqeError

_TIMEOUT, _MAX_PAGES, _TRIES = 30, 100, 5
_NEXT = re.compile(r'<([^>]+)>\s*;\s*rel="next"')


class Api:
    def __init__(self, url: str, secret_headers: Mapping[str, str], patience: float) -> None:
        """`patience`: the seconds that may be spent in all on waiting for a rate limit."""
        self.url, self._secret_headers, self._patience = url.rstrip("/"), secret_headers, patience

    def open(self, method: str, url: str, body: object = None) -> HTTPResponse:
        url = self.url + url if url.startswith("/") else url
        if urlsplit(url)[:2] != urlsplit(self.url)[:2] or not url.startswith("http"):
            raise AqeError(f"{url} is not on the API's own host")
        request = Request(url, None if body is None else json.dumps(body).encode(), method=method)
        request.add_header("Content-Type", "application/json")
        request.add_header("User-Agent", f"pytest-aqe/{__version__}")
        for name, value in self._secret_headers.items():
            request.add_unredirected_header(name, value)
        for attempt in range(_TRIES):
            try:
                response: HTTPResponse = urlopen(request, timeout=_TIMEOUT)
            except HTTPError as error:
                with error:
                    said = error.read(300).decode(errors="replace")
                problem = f"{method} {url} gave {error.code}: {said}"
                self._wait(_delay(error, said, method, attempt), attempt, AqeError(problem))
            except (OSError, HTTPException, ValueError) as error:
                raise AqeError(f"{method} {url} failed: {error}") from error
            else:
                # urllib turns a redirected POST into a GET, which would pass for success.
                if method != "GET" and response.url != url:
                    response.close()
                    raise AqeError(f"{method} {url} was redirected")
                return response
        raise AssertionError("the last wait raises")

    def _wait(self, seconds: float | None, attempt: int, refusal: AqeError) -> None:
        if seconds is None or attempt == _TRIES - 1:
            raise refusal
        if seconds > self._patience:
            raise AqeError(f"{refusal} (it asks for a wait of {seconds:.0f}s)")
        self._patience -= seconds
        time.sleep(seconds)

    def _exchange(self, method: str, url: str, body: object = None) -> tuple[Any, Message]:
        with self.open(method, url, body) as response:
            try:
                return json.load(response), response.headers
            except (OSError, HTTPException, ValueError) as error:
                raise AqeError(f"{method} {url} gave no JSON: {error}") from error

    def call(self, method: str, url: str, body: object = None) -> Any:
        return self._exchange(method, url, body)[0]

    def items(self, path: str) -> Iterator[Any]:
        url = first = f"{path}{'&' if '?' in path else '?'}per_page=100"
        for _ in range(_MAX_PAGES):
            page, headers = self._exchange("GET", url)
            yield from page
            if number := headers.get("x-next-page"):
                url = f"{first}&page={int(number)}"
            elif link := _NEXT.search(headers.get("link", "")):
                url = link[1]
            else:
                return
        raise AqeError(f"{path} has more than {_MAX_PAGES} pages")


def _delay(error: HTTPError, said: str, method: str, attempt: int) -> float | None:
    """How long to wait before trying again. None if that would not help."""
    headers = error.headers
    if error.code >= 500:
        return None if method == "POST" else 2.0**attempt  # a POST may have gone through
    if error.code not in (403, 429):
        return None
    if headers.get("retry-after", "").isdecimal():
        return float(headers["retry-after"])
    if headers.get("x-ratelimit-remaining") == "0":
        return max(float(headers.get("x-ratelimit-reset", 0)) - time.time(), 0) + 1
    return 60.0 * 2**attempt if error.code == 429 or "rate limit" in said.lower() else None
