"""Asks the models that the user has configured, within a budget."""

import json
import os
import re
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple
from unittest.mock import patch

from pytest_aqe import fingerprints, settings
from pytest_aqe.errors import AqeError, BadInput, described, needs_extra
from pytest_aqe.masking import Masker
from pytest_aqe.web import hosts

_KEYS = {
    "anthropic": "ANTHROPIC_API_KEY",
    "openai": "OPENAI_API_KEY",
    "ollama": "",
    "compatible": "",
    "mcp": "",
}
EXPECTED: settings.Expected = {
    "kind": (f"one of {', '.join(_KEYS)}", lambda value: isinstance(value, str) and value in _KEYS),
    **dict.fromkeys(("model", "url", "key_variable"), settings.TEXT),
    **dict.fromkeys(("input_price", "output_price"), settings.between(0, 10**4)),
}
_STEERING = re.compile(r"OPENAI_|ANTHROPIC_|\w+_proxy$", re.IGNORECASE)
REPLY_TOKENS, _TIMEOUT, _TO_OPEN, _REST, _KEPT_REPLIES = 2000, 180, 2, 60, 500


class OverBudget(Exception):
    pass


class Reply(NamedTuple):
    text: str
    input: int | None
    """Tokens, as the provider counted them."""
    output: int | None


class Provider(NamedTuple):
    kind: str
    model: str = ""
    url: str = ""
    key_variable: str = ""
    input_price: float | None = None
    """Of a million tokens."""
    output_price: float | None = None

    def cost(self, tokens_in: int, tokens_out: int) -> float | None:
        if self.input_price is None or self.output_price is None:
            return 0.0 if self.kind in ("ollama", "mcp") else None
        return (tokens_in * self.input_price + tokens_out * self.output_price) / 1e6

    def key(self) -> str:
        """The usual variable goes only to its own service."""
        name = self.key_variable or ("" if self.url else _KEYS[self.kind])
        if name and not os.environ.get(name):
            raise AqeError(f"{name} is not set")
        return os.environ[name] if name else "none"

    def _client(self, library: Any, kind: Any) -> Any:
        """Only the settings say where a prompt goes, and with which headers."""
        url = self.url or ("http://localhost:11434/v1" if self.kind == "ollama" else None)
        is_local, key = url and hosts.host_of(url) in hosts.LOOPBACK, self.key()
        with patch.dict(os.environ):
            for name in [each for each in os.environ if _STEERING.match(each)]:
                if is_local or not name.lower().endswith("_proxy"):
                    del os.environ[name]
            http = library.DefaultHttpxClient(follow_redirects=False)
            return kind(
                api_key=key, base_url=url, timeout=_TIMEOUT, max_retries=1, http_client=http
            )

    def ask(self, prompt: str) -> Reply:
        asked: Any = {"model": self.model, "messages": [{"role": "user", "content": prompt}]}
        with needs_extra("models"):
            library = import_module("anthropic" if self.kind == "anthropic" else "openai")
        if self.kind == "anthropic":
            with self._client(library, library.Anthropic) as client:
                message = client.messages.create(**asked, max_tokens=REPLY_TOKENS)
            text = "".join(each.text for each in message.content if each.type == "text")
            return Reply(text, message.usage.input_tokens, message.usage.output_tokens)
        limit = {"max_completion_tokens" if self.kind == "openai" else "max_tokens": REPLY_TOKENS}
        with self._client(library, library.OpenAI) as client:
            answer = client.chat.completions.create(**asked, **limit)
        counts = (
            (answer.usage.prompt_tokens, answer.usage.completion_tokens)
            if answer.usage
            else (None, None)
        )
        return Reply(answer.choices[0].message.content or "", *counts)


def configured(
    tables: Sequence[Mapping[str, Any]], allowed: Sequence[str] | None
) -> list[Provider]:
    for each in tables:
        settings.check(each, EXPECTED, "[[tool.aqe.generate.providers]]")
        needed = {
            "kind",
            *["model"] * (each.get("kind") != "mcp"),
            *["url"] * (each.get("kind") == "compatible"),
        }
        if missing := needed - each.keys():
            raise BadInput(f"a provider in [tool.aqe.generate] has no {min(missing)}")
        if "url" in each:
            hosts.check(each["url"], allowed)
    return [Provider(**each) for each in tables]


def record(db: sqlite3.Connection, task: str, provider: Provider, kind: str, reply: Reply) -> None:
    tokens = reply.input or 0, reply.output or 0
    cost = provider.cost(*tokens) if reply.input is not None else None
    db.execute(
        "INSERT INTO tokens VALUES (?, ?, ?, ?, 1, ?, ?, ?) ON CONFLICT DO UPDATE SET calls ="
        " calls + 1,"
        " input = input + excluded.input, output = output + excluded.output, cost = cost +"
        " excluded.cost",
        (task, provider.kind, provider.model, kind, *tokens, cost),
    )


class Models:
    """Tries the providers in order. One that fails twice in a row rests for a minute."""

    def __init__(
        self,
        db: sqlite3.Connection,
        providers: list[Provider],
        own: Mapping[str, Any],
        client: Callable[[str], str] | None,
    ) -> None:
        self._db, self._providers, self._client = db, providers, client
        self._tokens, self._money = own.get("max_tokens", 200_000), own.get("max_cost")
        if self._money is not None and any(each.cost(0, 0) is None for each in providers):
            raise BadInput("max_cost needs an input_price and an output_price for each provider")
        self._failures, self._resting = Counter[Provider](), dict[Provider, float]()
        self._errors: dict[Provider, str] = {}

    def ask(self, task: str, prompt: str) -> str:
        """Raises OverBudget, or AqeError if none answers."""
        prompt = Masker(os.environ)(prompt)
        keys = {each: fingerprints.of_text(f"{each[:3]}{prompt}") for each in self._providers}
        for provider, key in keys.items():
            if row := self._db.execute(
                "SELECT reply FROM replies WHERE key = ?", (key,)
            ).fetchone():
                record(self._db, task, provider, "cached", reply := Reply(*json.loads(row[0])))
                return reply.text
        for provider, key in keys.items():
            if time.monotonic() >= self._resting.get(provider, 0) and (
                found := self._try(provider, prompt)
            ):
                record(
                    self._db,
                    task,
                    provider,
                    "spent" if found.input is not None else "uncounted",
                    found,
                )
                self._db.execute(
                    "INSERT OR REPLACE INTO replies VALUES (?, ?, ?)",
                    (key, time.time(), json.dumps(found)),
                )
                old = "SELECT key FROM replies ORDER BY used DESC LIMIT -1 OFFSET ?"
                self._db.execute(f"DELETE FROM replies WHERE key IN ({old})", (_KEPT_REPLIES,))
                return found.text
        raise AqeError(
            "no model answered: " + "; ".join(f"{p.kind}: {e}" for p, e in self._errors.items())
        )

    def _try(self, provider: Provider, prompt: str) -> Reply | None:
        most = len(prompt.encode()) + 20, REPLY_TOKENS  # no token is shorter than a byte
        if sum(most) > self._tokens or (
            self._money is not None and (provider.cost(*most) or 0) > self._money
        ):
            raise OverBudget
        try:
            if provider.kind == "mcp" and not self._client:
                raise AqeError("no MCP client offers its model")
            reply = (
                Reply(self._client(prompt), None, None)
                if provider.kind == "mcp" and self._client
                else provider.ask(prompt)
            )
        except (
            Exception
        ) as error:  # each library has errors of its own, and a reply can be any JSON
            secret = {"KEY": os.environ.get(provider.key_variable, "")}
            self._errors[provider] = Masker(os.environ, secret)(described(error))[:300]
            self._failures[provider] += (
                _TO_OPEN if getattr(error, "status_code", 0) in (401, 403, 404) else 1
            )
            if self._failures[provider] >= _TO_OPEN:
                self._resting[provider] = time.monotonic() + _REST
            return None
        self._failures[provider] = 0
        used = most if reply.input is None else (reply.input, reply.output or 0)
        self._tokens -= sum(used)
        self._money = self._money and self._money - (provider.cost(*used) or 0)
        return reply
