import sqlite3
from contextlib import closing

import pytest

from pytest_aqe.checks import load

SMALL = "--users", "5", "--time", "1s"


def test_a_slow_and_failing_service_is_found_and_a_clean_one_is_not(service):
    with service.running() as url:
        clean = service.json("load", "--host", url, *SMALL)
    assert (clean["findings"], clean["metrics"]["errors %"]) == ([], 0)
    with closing(sqlite3.connect(service.root / ".aqe/state.db")) as db, db:
        for age in (1, 2):  # in place of two more runs
            db.execute(
                "INSERT INTO measures SELECT name, ?, sha, metrics FROM measures LIMIT 1", (age,)
            )
    service.edit("stock/server.py", '"200 OK"', '__import__("time").sleep(0.03) or "500 Broken"')
    with service.running() as url:
        own = "[tool.aqe.gate]\npytest = false\n"
        own += f'[tool.aqe.checks.load]\nhost = "{url}"\nusers = 5\ntime = "1s"'
        service.write({"pyproject.toml": own})
        verdict = service.gate("--check", "load", base=None)
    assert {(e["rule"], e["message"].split()[0]) for e in verdict["findings"]} >= {
        ("load-limit", "errors"),
        ("load-regression", "errors"),
    }
    assert verdict["measures"]["load"]["p50 ms"] >= 30
    down = service.json("load", "--host", url, *SMALL, codes=(1,))
    assert "Connection refused" in down["findings"][0]["message"]


@pytest.mark.parametrize(
    ("earlier", "now", "is_regression"),
    [
        ((50, 52, 51), 70, True),
        ((50, 52, 51), 60, False),
        ((30, 60, 45), 85, False),
        ((1, 1, 1), 3, False),
    ],
)
def test_a_regression_must_exceed_the_noise(earlier, now, is_regression):
    def run(value, **more):
        return (
            dict.fromkeys(load.LATENCIES, value)
            | {"errors %": 0, "requests": 100, "_setup": 1}
            | more
        )

    history = [
        run(5),
        run(earlier[0], _is_accepted=True),
        run(900, _is_bad=True),
        *map(run, earlier[1:]),
        run(900, _setup=2),
    ]
    found = load.regressions(run(now), load.comparable(history, 1))
    assert [name for name, *_ in found] == ["p50 ms"] * is_regression


@pytest.mark.parametrize("options", [(), ("--users", "1001"), ("--time", "2h")])
def test_it_needs_a_host_and_is_bounded(project, options):
    host = ("--host", "http://127.0.0.1:1") * bool(options)
    assert ("must be" if options else "--host") in project.json(
        "load", *host, *options, codes=(2,)
    )["error"]


@pytest.mark.parametrize(
    ("more", "said"),
    [
        (
            "class Shape(__import__('locust').LoadTestShape):\n    def tick(self): return 9, 9",
            "Shape",
        ),
        ("    @task\n    def wait(self): __import__('time').sleep(60)", "no answer"),
    ],
)
def test_what_escapes_the_bounds_is_not_measured(service, more, said):
    service.write({"locustfile.py": f"{(service.root / 'locustfile.py').read_text()}\n{more}"})
    with service.running() as url:
        assert said in service.json("load", "--host", url, *SMALL, codes=(3,))["error"]
