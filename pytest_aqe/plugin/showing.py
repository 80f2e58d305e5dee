"""What a run that only collects hands to `aqe plan`, `aqe why` and shards."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import pytest

from pytest_aqe.evidence import PHASES
from pytest_aqe.impact import rotation
from pytest_aqe.impact.plan import Plan
from pytest_aqe.reports.files import write_whole
from pytest_aqe.schedule import shards
from pytest_aqe.schedule.forecast import Forecast


def is_for_show(config: pytest.Config) -> bool:
    return bool(config.option.aqe_show_plan or config.option.aqe_freeze)


def show(
    config: pytest.Config, report: dict[str, Any], plan: Plan, forecast: Forecast | None
) -> None:
    if report["collection_errors"]:
        return
    if config.option.aqe_freeze:
        owed, fresh = (
            [t["id"] for t in report["tests"] if t["status"] == s] for s in ("owed", "fresh")
        )
        frozen = shards.freeze(plan, owed, fresh, report["tree"]["files"])
        write_whole(Path(config.option.aqe_freeze), frozen.to_json())
    if config.option.aqe_show_plan:
        more = {"chances": forecast.chances if forecast else {}, "cycle": _cycle(plan)}
        Path(config.option.aqe_show_plan).write_text(json.dumps(report | more), encoding="utf-8")


def _cycle(plan: Plan) -> list[dict[str, Any]]:
    days, groups = plan.settings.rotation_days, defaultdict(list)
    for nodeid, past in plan.history.items() if days else ():
        if nodeid in plan.holding:
            at = rotation.expiry(past, days)
            groups[rotation.phase(past), rotation.period(past, days)].append((at, past.seconds))
    found = []
    for (phase, period), tests in sorted(groups.items()):
        due = [0] * (int(period / rotation.DAY) + 1)
        for at, _ in tests:
            due[min(max(int((at - plan.clock) / rotation.DAY), 0), len(due) - 1)] += 1
        seconds = round(sum(each for _, each in tests), 3)
        found.append(
            {
                "phase": PHASES[phase],
                "period_days": period / rotation.DAY,
                "tests": len(tests),
                "seconds": seconds,
                "due": due[:60],
            }
        )
    return found
