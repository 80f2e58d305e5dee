import builtins
import socket
import textwrap
from urllib.request import urlopen

import pytest

from pytest_aqe.checks.chaos.faults import Chaos
from tests.support.server import serving

CARELESS = """
    def save(path, counts):
        try:
            Path(path).write_text(json.dumps(counts))
        except OSError:
            pass

    def load(path):
        while True:
            try:
                return Path(path).read_text()
            except OSError:
                continue

    def first(path):
        try:
            return Path(path).read_text()[0]
        except OSError as error:
            raise Unavailable(path) from error
"""


def test_it_is_silent_on_careful_code_and_finds_planted_faults(service):
    service.aqe()
    clean = service.json("chaos")
    assert clean["findings"] == []
    assert clean["metrics"]["places"] >= 2  # the body may come with the headers, or after them
    old = (service.root / "stock/client.py").read_text().partition("def save")[0]
    service.write({"stock/client.py": old.replace(", timeout=5", "") + textwrap.dedent(CARELESS)})
    service.write(
        {
            "tests/test_more.py": "from stock.client import *\n"
            "def test_it(): assert load('pytest.ini') and first('pytest.ini')"
        }
    )
    service.aqe()
    rows = (service.root / "stock/client.py").read_text().splitlines()
    found = service.json("chaos", codes=(1,))["findings"]
    assert {(each["rule"], rows[each["line"] - 1].strip()[:26]) for each in found} - {
        ("hang", "return json.load(response)")
    } == {
        ("hang", 'with urlopen(f"{url}/items'),
        ("hang", "return Path(path).read_tex"),
        ("swallowed-error", "except OSError:"),
        ("untested-error-path", "except OSError as error:"),
    }


def test_faults_are_seeded_and_always_undone(tmp_path):
    (file := tmp_path / "data").write_text("x")
    before, chaos = (builtins.open, dict(vars(socket.socket))), Chaos()

    def pattern(seed):
        found = []
        with chaos.inject("io-error", chance=0.5, seed=seed, match="data"):
            for _ in range(20):
                try:
                    found.append(file.read_text())
                except OSError:
                    found.append("!")
        return found

    assert pattern(1) == pattern(1) != pattern(2)
    with serving(lambda *_: (200, b"ok", ())) as url:
        slow = chaos.inject("latency", seconds=0)
        chaos.inject("timeout", times=1)
        with pytest.raises(OSError, match="injected"):
            urlopen(url)
        with urlopen(url) as response:
            assert response.read() == b"ok"
    chaos.undo()
    assert {each.target for each in slow.hits} == {url.removeprefix("http://")}
    assert (builtins.open, dict(vars(socket.socket))) == before
