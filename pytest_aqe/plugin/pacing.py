"""Adds to the orders which tests go first, which files can wait, and when to stop."""

from collections import Counter
from collections.abc import Collection

import pytest

from pytest_aqe.evidence import path_of
from pytest_aqe.impact.plan import Plan
from pytest_aqe.plugin.context import Context
from pytest_aqe.plugin.orders import Orders
from pytest_aqe.plugin.selection import is_shuffled
from pytest_aqe.schedule.confidence import stopping_point
from pytest_aqe.schedule.forecast import Forecast
from pytest_aqe.store import runs

# Plugins whose hooks do not mind seeing the tests in two lots.
_TOLERANT = frozenset((
    "_pytest", "pytest_aqe", "xdist", "pytest_cov", "_hypothesis_pytestplugin", "pytest_asyncio",
    "anyio",
))  # fmt: skip
_NEED_ALL_TESTS = ("pytest_collection", "pytest_collection_finish", "pytest_runtestloop")
_SHARE_OF_BUDGET = 0.9


def paced(
    orders: Orders, context: Context, plan: Plan, forecast: Forecast | None, workers: int
) -> Orders:
    option = context.config.option
    if option.aqe_budget is not None or option.aqe_confidence is not None:
        deadline = (
            None
            if option.aqe_budget is None
            else context.places.started_seconds + option.aqe_budget
        )
        orders = orders._replace(deadline=deadline, stops_on_one_cause=True)
    point = _stopping_point(context, plan)
    if forecast is None or not orders.selects:
        return orders
    may_move = plan.settings.reorder and not plan.keeps_order and not is_shuffled(context.config)
    orders = orders._replace(
        estimates={n: (forecast.weights[n], forecast.seconds[n]) for n in forecast.ranking},
        reorders=may_move,
        cost_power=forecast.parameters.cost_power,
        entangled=forecast.entangled,
    )
    if not may_move:
        if point is not None:
            context.notices.append("--aqe-confidence does not stop a run whose order is not ours")
        return orders
    chosen = forecast.ranking
    if point is not None and len(enough := forecast.up_to(point)) < len(chosen):
        said = f"the chance that none of the rest would fail is at least {option.aqe_confidence:g}"
        chosen, orders = enough, orders._replace(confidence=said)
    if orders.deadline is not None:
        affordable = forecast.within(
            (orders.deadline - context.clock()) * max(workers, 1) * _SHARE_OF_BUDGET
        )
        if not {*affordable} >= {*chosen}:
            chosen, orders = affordable, orders._replace(confidence="")
    lead = forecast.likeliest()
    if len(chosen) < len(forecast.ranking):
        orders, lead = orders._replace(chosen=chosen), [each for each in lead if each in chosen]
    first = chosen if orders.confidence else lead
    if len(first) > 1 and not workers and _may_collect_in_two_lots(context, plan, first):
        now = plan.collecting.files_for(first)
        files = Counter(path_of(each) for each in forecast.ranking)
        later = {path: n for path, n in files.items() if path in plan.selected and path not in now}
        orders = orders._replace(postponed=later)
    return orders._replace(lead=lead)


def _stopping_point(context: Context, plan: Plan) -> float | None:
    if (confidence := context.config.option.aqe_confidence) is None:
        return None
    found = stopping_point(runs.summaries(plan.ledger.db, plan.ledger.environment), confidence)
    if isinstance(found, str):
        context.notices.append(f"--aqe-confidence does not stop this run: {found}")
        return None
    return found


def _may_collect_in_two_lots(context: Context, plan: Plan, first: Collection[str]) -> bool:
    assert plan.latest is not None
    changes, config = plan.changes[plan.latest], context.config
    if config.option.collectonly or not plan.collecting.may_skip or not files_stay_in_order(plan):
        return False
    # An import that comes after such a test could meet what it has left.
    if not plan.sharing.sharers.keys().isdisjoint(first):
        return False
    for path in changes.snapshot.plugins:
        outline = plan.world.outline(path)
        if path in changes.marks.touched or not outline or "session.items" in outline.tokens:
            return False
        if not outline.definitions.keys().isdisjoint(_NEED_ALL_TESTS):
            return False
    return _only_tolerant_plugins(config, context)


def _only_tolerant_plugins(config: pytest.Config, context: Context) -> bool:
    hooks = (getattr(config.hook, n) for n in (*_NEED_ALL_TESTS, "pytest_collection_modifyitems"))
    return all(
        each.function.__module__.partition(".")[0] in _TOLERANT
        or context.places.source(each.function.__code__.co_filename)
        for hook in hooks
        for each in hook.get_hookimpls()
    )


def files_stay_in_order(plan: Plan) -> bool:
    """Whether no hook or fixture was seen to mix the tests of several files."""
    return bool(plan.ledger.cache.get("files in order", str(plan.ledger.environment)))


def note_order_of_files(plan: Plan, stayed: bool, saw_all: bool) -> None:
    known = files_stay_in_order(plan)
    if known != (now := stayed and (known or saw_all)):
        plan.ledger.cache.put("files in order", str(plan.ledger.environment), now)
