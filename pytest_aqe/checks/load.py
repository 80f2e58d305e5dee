"""Runs Locust, and tells a regression from the noise of earlier runs."""

import csv
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median

from pytest_aqe.errors import AqeError

FEWEST_RUNS, _MOST_RUNS, _GRACE, _TO_FINISH = 3, 10, 30, 10
LATENCIES = {"p50 ms": "50%", "p95 ms": "95%", "p99 ms": "99%"}
# Locust counts whole milliseconds, and a few runs can agree by chance.
_LEAST_SHARE, _LEAST_MS, _LEAST_POINTS, _TAIL = 0.25, 3, 1.0, 10
Metrics = Mapping[str, float]


def measure(
    root: Path, file: str, host: str, users: int, seconds: float
) -> tuple[dict[str, float], str]:
    """The metrics, and the commonest error."""
    with tempfile.TemporaryDirectory(prefix="aqe-") as scratch:
        options = {
            "locustfile": root / file, "host": host, "users": users, "spawn-rate": max(users, 10),
            "run-time": max(round(seconds), 1), "csv": f"{scratch}/run", "exit-code-on-error": 0,
            "stop-timeout": _TO_FINISH, "loglevel": "INFO",
        }  # fmt: skip
        command = [
            sys.executable,
            "-m",
            f"{__package__}.bounded_locust",
            "--headless",
            "--only-summary",
        ]
        try:
            done = subprocess.run(
                [*command, *(f"--{name}={value}" for name, value in options.items())],
                cwd=root,
                env={
                    name: each
                    for name, each in os.environ.items()
                    if not name.startswith("LOCUST_")
                },
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=seconds + _GRACE,
                check=False,
            )
        except subprocess.TimeoutExpired as error:
            raise AqeError(f"Locust was stopped {_GRACE}s after its time was up") from error
        if done.returncode:
            raise AqeError(f"Locust failed: {done.stderr.decode(errors='replace').strip()[-500:]}")
        if b"Not all users finished" in done.stderr:  # it counts only the requests that end
            raise AqeError(f"requests still had no answer {_TO_FINISH}s after the time was up")
        tables = "stats", "exceptions", "failures"
        rows, faults, errors = (_rows(Path(scratch, f"run_{each}.csv")) for each in tables)
    if faults:
        raise AqeError(f"{file} raised: {faults[0]['Message'][:300]}")
    if not (rows and (requests := int(rows[-1]["Request Count"]))):
        raise AqeError("Locust made no request")
    total = rows[-1]
    errors.sort(key=lambda each: -int(each["Occurrences"]))
    metrics = {name: float(total[column]) for name, column in LATENCIES.items()} | {
        "errors %": round(100 * int(total["Failure Count"]) / requests, 2),
        "requests/s": round(float(total["Requests/s"]), 1),
        "requests": requests,
    }
    return metrics, errors[0]["Error"][:200] if errors else ""


def _rows(file: Path) -> list[dict[str, str]]:
    with file.open(encoding="utf-8", errors="replace", newline="") as opened:
        return list(csv.DictReader(opened))


def comparable(history: Sequence[Metrics], setup: float) -> list[Metrics]:
    """The latest good runs of the same set-up, since the last that was accepted as it was."""
    found: list[Metrics] = []
    for each in history:
        if each.get("_setup") == setup and not each.get("_is_bad"):
            found = [each] if each.get("_is_accepted") else [*found, each]
    return found[-_MOST_RUNS:]


def regressions(now: Metrics, earlier: Sequence[Metrics]) -> Iterator[tuple[str, float, float]]:
    """Each metric that is beyond the noise, with its usual value and its limit."""
    for name in (*LATENCIES, "errors %"):
        # A percentile with hardly a request above it is one request's luck.
        if name in LATENCIES and now["requests"] * (100 - int(name[1:3])) / 100 < _TAIL:
            continue
        values = [each[name] for each in earlier]
        usual = median(values)
        least = max(_LEAST_SHARE * usual, _LEAST_MS) if name in LATENCIES else _LEAST_POINTS
        if now[name] > (limit := max(values) + max(max(values) - min(values), least)):
            yield name, usual, limit
