"""A load test."""

from collections.abc import Iterator
from contextlib import closing
from typing import Annotated
from zlib import crc32

from pytest_aqe import documents, durations, settings
from pytest_aqe.checks import load as locust
from pytest_aqe.errors import BadInput, require
from pytest_aqe.findings import Checked, CheckRequest, Finding, Rule
from pytest_aqe.operations import checking
from pytest_aqe.operations.base import Project, Use
from pytest_aqe.operations.checking import Audit
from pytest_aqe.phrases import count
from pytest_aqe.store import database, measures
from pytest_aqe.web import hosts

_MOST_USERS, _MOST_SECONDS = 1000, 3600
EXPECTED: settings.Expected = {
    **dict.fromkeys(("file", "host"), settings.TEXT),
    "users": (
        f"a whole number from 1 to {_MOST_USERS}",
        lambda v: type(v) is int and 1 <= v <= _MOST_USERS,
    ),
    "time": (
        "a time of up to 1h, such as 30s",
        lambda v: 0 < (durations.parse(str(v)) or 0) <= _MOST_SECONDS,
    ),
    "max_errors": settings.between(0, 100),
    "max_p95": settings.between(0, 10**7),
    "accept": settings.SWITCH,
}
SLOWER = Rule(
    "load-regression",
    "The service does worse under load",
    "If that is meant, run `aqe load --accept`.",
)
OVER = Rule(
    "load-limit", "The service is beyond a limit under load", "Mend it, or change the limit."
)


def check(request: CheckRequest) -> Checked:
    own = {"file": "locustfile.py", "users": 10, "time": "30s", "max_errors": 1, **request.settings}
    settings.check(own, EXPECTED, "[tool.aqe.checks.load]")
    if "host" not in own:
        raise BadInput("name the service with --host, or the host setting")
    hosts.check(own["host"], request.hosts)
    require("load", "locust")
    script, seconds = (
        documents.content(request.root / own["file"]),
        durations.parse(str(own["time"])) or 0,
    )
    setup = crc32(script + f"{hosts.page_name(own['host'])} {own['users']} {seconds}".encode())
    request.progress(f"{count(own['users'], 'user')} for {own['time']}")
    now, error = locust.measure(request.root, own["file"], own["host"], own["users"], seconds)
    with closing(database.connect_or_forget(request.state)) as db:
        earlier = locust.comparable(
            [e["metrics"] for e in measures.by_check(db).get("load", ())], setup
        )
    can_compare = len(earlier) >= locust.FEWEST_RUNS and not own.get("accept")

    def faults() -> Iterator[tuple[Rule, str, str]]:
        for name, setting in (("errors %", "max_errors"), ("p95 ms", "max_p95")):
            if now[name] > own.get(setting, now[name]):
                yield OVER, name, f"{setting} is {own[setting]:g}"
        for name, usual, limit in locust.regressions(now, earlier) if can_compare else ():
            yield SLOWER, name, f"it is usually {usual:g}, and noise explains up to {limit:g}"

    causes = {"errors %": f". The commonest is {error}"}
    findings = [
        Finding(
            rule,
            "error",
            f"{name} is {now[name]:g}, but {why}{causes.get(name, '')}",
            own["file"],
            1,
            name,
        )
        for rule, name, why in faults()
    ]
    private = {"_setup": setup, "_is_bad": bool(findings), "_is_accepted": own.get("accept", False)}
    said = f"It is compared once {locust.FEWEST_RUNS} good runs of this set-up are recorded."
    return Checked(findings, [], now | private, [said] * (not can_compare), on_base=[])


def load(
    project: Project,
    file: Annotated[str, "The Locust file. Default: locustfile.py.", Use.PATH] = "",
    *,
    host: Annotated[str, "The URL of your own service.", Use.PAGE] = "",
    users: Annotated[int, "How many at once, up to 1,000. Default: 10."] = 0,
    time: Annotated[str, "For how long, up to 1h. Default: 30s."] = "",
    accept: Annotated[
        bool, "Compare later runs with this one, and no earlier.", Use.PEOPLE
    ] = False,
) -> Audit:
    """Run a Locust file against a host, and compare latency and errors with earlier runs."""
    given = {"file": file and project.name(file), "host": host, "users": users, "time": time}
    request = checking.asked(project, "load", None, **given, accept=accept)
    checked = check(request)
    checking.keep_metrics(request, "load", checked.metrics)
    return checking.run("load", lambda _: checked, request)
