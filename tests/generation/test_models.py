"""Generation by models, against loopback servers that answer as each provider documents."""

import sqlite3
from contextlib import closing

import pytest

from pytest_aqe.errors import AqeError
from pytest_aqe.generation.providers import Models, OverBudget, Provider
from pytest_aqe.store import work
from tests.support.server import serving

KEY = "key-0123456789"
FIRST = """```python
import pytest, fee
seen = []
def test_empty(): assert fee.fee(1) is not None
def test_wrong(): assert fee.fee(1) == 0
def test_refused():
    with pytest.raises(OSError):
        __import__("subprocess").call(["true"])
    assert fee.fee(1) == 8
def test_leaves(monkeypatch):
    fee.left = True
    assert fee.fee(1) == 8
def test_spoilt(): assert not hasattr(fee, "left") and fee.fee(1) == 8
def test_same(): assert fee.fee(1) > -99 or fee
def test_weak():
    with pytest.raises(KeyError):
        fee.fee(0)
```"""
SECOND = "```python\nimport fee\ndef test_large(): assert fee.fee(100) == 50\n```"
CODE = """
    def fee(x):
        match x:
            case 0:
                raise KeyError
            case 100:
                return x // 2
        return x + 7
"""


class Service:
    def __init__(self, *replies):
        self.replies, self.asked = list(replies), []

    def __call__(self, request, body):
        self.asked.append((request.path, request.headers, body))
        reply = self.replies.pop(0) if self.replies[1:] else self.replies[0]
        if isinstance(reply, int):
            return (
                reply,
                {"type": "error", "error": {"type": "api_error", "message": f"no {KEY}"}},
                [("retry-after-ms", 1)],
            )
        if request.path == "/v1/messages":
            own = {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "text", "text": reply}],
            }
            return (
                200,
                own
                | {"stop_reason": "end_turn", "usage": {"input_tokens": 100, "output_tokens": 10}},
                (),
            )
        choice = {
            "index": 0,
            "finish_reason": "stop",
            "message": {"role": "assistant", "content": reply},
        }
        return (
            200,
            {"choices": [choice], "usage": {"prompt_tokens": 200, "completion_tokens": 20}},
            (),
        )


@pytest.fixture
def db(tmp_path, monkeypatch):
    monkeypatch.setenv("OWN_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", "only-for-its-own-service")
    with work.connect(tmp_path) as own:
        yield own


def test_the_filter_feedback_cache_and_account(change):
    service = Service(FIRST, SECOND)
    with serving(service) as url:
        own = f"""
            [tool]
            coverage.run.source = ["."]
            aqe.generate.rounds = 2

            [[tool.aqe.generate.providers]]
            kind = "anthropic"
            model = "m"
            url = "{url}"
            key_variable = "OWN_KEY"
            input_price = 1
            output_price = 10
        """
        change.write({"fee.py": CODE, "pyproject.toml": own})
        change.env["OWN_KEY"] = KEY
        change.aqe()
        found = change.json("generate", "--engine", "model")
        with closing(sqlite3.connect(change.root / ".aqe/state.db")) as db, db:
            assert db.execute("DELETE FROM patterns WHERE type = 'generated-test'").rowcount
        assert change.json("generate", "--engine", "model") == found
        assert len(service.asked) == 2
        change.json("generate", "--engine", "model")
    assert (found["files"][0]["tests"], [*found["fell"].values()]) == (2, [1, 2, 1, 1, 1])
    (_, headers, first), (_, _, second), (_, _, third), *_ = service.asked
    assert (KEY in str(headers), first["max_tokens"]) == (True, 2000)
    assert "assert 8 == 0" in second["messages"][0]["content"]
    assert "these have worked: monkeypatch" in third["messages"][0]["content"]
    account = change.json("tokens")
    assert [(e["kind"], e["calls"], e["input"], e["cost"]) for e in account["usage"][:2]] == [
        ("cached", 2, 200, 0.0004),
        ("spent", 2, 200, 0.0004),
    ]
    assert (account["saved_by_cache"], account["saved_by_patterns"]) == (220, None)
    assert change.json("brain", "search", "fee")["patterns"][0]["type"] == "generated-test"
    assert not any(KEY.encode() in each.read_bytes() for each in change.root.glob(".aqe/*.db"))


@pytest.mark.parametrize(("status", "requests"), [(401, 1), (429, 4), (529, 4)])
def test_failover_and_the_breaker(db, status, requests):
    broken, working = Service(status), Service("fine")
    with serving(broken) as one, serving(working) as other:
        first = Provider("anthropic", "m", one, "OWN_KEY")
        models = Models(db, [first, Provider("openai", "m", f"{other}/v1")], {}, None)
        assert [models.ask("task", f"prompt {n}") for n in range(4)] == ["fine"] * 4
        assert len(broken.asked) == requests
        with pytest.raises(AqeError, match=rf"anthropic: .*{status}.*no \*\*\*"):
            Models(db, [first], {}, None).ask("task", "another")
    path, headers, body = working.asked[0]
    assert (path, headers["Authorization"], body["max_completion_tokens"]) == (
        "/v1/chat/completions",
        "Bearer none",
        2000,
    )


@pytest.mark.parametrize("cap", [{"max_tokens": 2400}, {"max_cost": 0.0024}])
def test_no_request_is_made_that_could_pass_the_cap(db, cap):
    with serving(service := Service("fine")) as url:
        models = Models(db, [Provider("ollama", "m", url, "", 1, 1)], cap, None)
        assert [models.ask("task", each) for each in "ab"] == ["fine"] * 2
        with pytest.raises(OverBudget):
            models.ask("task", "c")
    assert [body["max_tokens"] for *_, body in service.asked] == [2000] * 2


def test_only_the_settings_say_where_a_prompt_goes(db, monkeypatch):
    own, other = Service("fine"), Service("other")
    with serving(own) as url, serving(other) as elsewhere:
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Secret: hidden")
        monkeypatch.setenv("http_proxy", elsewhere)
        assert Models(db, [Provider("compatible", "m", url)], {}, None).ask("task", "a") == "fine"
        with (
            serving(lambda *_: (307, b"", [("Location", elsewhere)])) as moved,
            pytest.raises(AqeError, match="307"),
        ):
            Models(db, [Provider("compatible", "m", moved)], {}, None).ask("task", "b")
    assert (other.asked, own.asked[0][1]["X-Secret"]) == ([], None)
