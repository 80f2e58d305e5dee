"""What pytest loads on every run: the options, and nothing else unless one of them is given.

`early` may import this first, which pytest would warn of but for this word: PYTEST_DONT_REWRITE
"""

import re
import sys
from argparse import SUPPRESS, ArgumentTypeError, Namespace
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from importlib.machinery import ModuleSpec, PathFinder
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_aqe.checks.chaos.faults import Chaos
    from pytest_aqe.plugin.fixtures import A11y, Visual

_SWITCH_IT_ON = (
    "aqe", "aqe_all", "aqe_budget", "aqe_confidence", "aqe_effort", "aqe_shard", "aqe_plan",
    "aqe_retries", "aqe_repeat_new",
)  # fmt: skip


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("aqe", "running only the tests that a change can reach").addoption
    add("--aqe", action="store_true", help="Record, run the tests that are owed, and report.")
    add(
        "--aqe-all",
        action="store_true",
        help="Run everything, record, and score what selection would have missed.",
    )
    add("--aqe-dir", metavar="DIR", help="Where state is kept. Default: .aqe under the rootdir.")
    add(
        "--aqe-budget",
        type=_time,
        metavar="TIME",
        help="Spend this long, such as 90s or 5m, on the tests likeliest to fail. Defer the rest.",
    )
    add(
        "--aqe-confidence",
        type=_chance,
        metavar="P",
        help="Stop once the chance that no remaining test would fail is P. Defer the rest.",
    )
    add(
        "--aqe-effort",
        choices=("auto", "owed", "neighbours", "everything", "repeats"),
        help="How much more than the owed tests to run. auto goes by the change's risk.",
    )
    add(
        "--aqe-whole",
        action="store_true",
        help="Take the tests that this command selects for the whole suite, as a CI job does.",
    )
    add("--aqe-retries", type=_count, metavar="N", help="Try a failed test up to N times more.")
    add("--aqe-repeat-new", type=_count, metavar="N", help="Run new and edited tests N times more.")
    add("--aqe-shard", type=_shard, metavar="K/N", help="Run shard K of N, counted from 1.")
    add("--aqe-plan", metavar="FILE", help="Shard by the plan that `aqe plan -o FILE` froze.")
    add(
        "--aqe-update-visual",
        action="store_true",
        help="Take what the aqe_visual fixture sees as the new baselines.",
    )
    # Files through which our own processes ask pytest for a plan, or to run some tests again.
    for name in ("--aqe-show-plan", "--aqe-freeze", "--aqe-orders", "--aqe-probe"):
        add(name, help=SUPPRESS)
    add("--aqe-off", action="store_true", help=SUPPRESS)


def _time(text: str) -> float:
    from pytest_aqe.durations import parse

    if (seconds := parse(text)) is None:
        raise ArgumentTypeError(f"must be a time such as 90s, 5m or 1h30m, not {text!r}")
    return seconds


def _chance(text: str) -> float:
    if not re.fullmatch(r"0?\.\d{1,6}", text) or not float(text):
        raise ArgumentTypeError(f"must be above 0 and below 1, such as 0.95, not {text!r}")
    return float(text)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"must be a whole number, not {text!r}")
    return int(text)


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)/(\d+)", text)
    if not (found and 1 <= int(found[1]) <= int(found[2]) <= 256):
        raise ArgumentTypeError(f"must be K/N with K from 1 to N, and N at most 256, not {text!r}")
    return int(found[1]), int(found[2])


class _Unrewritten:
    """Keeps pytest from rewriting our asserts, which it does to all of a plugin's modules.

    Where it cannot cache the result, it would compile all of them on every run.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None, _target: object = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("pytest_aqe.") else None

    def remove(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)


@contextmanager
def loading_ourselves(config: pytest.Config) -> Iterator[None]:
    sys.meta_path.insert(0, finder := _Unrewritten())
    config.add_cleanup(finder.remove)
    from pytest_aqe.garbage import without_collecting

    with without_collecting():
        yield


def _is_asked(options: Namespace) -> bool:
    is_on = options.aqe_retries == 0 or any(getattr(options, name) for name in _SWITCH_IT_ON)
    return is_on and not (options.help or options.version or options.aqe_probe or options.aqe_off)


def begin_early(config: pytest.Config, args: list[str]) -> None:
    """pytest knows no plugin's options yet, so those that recording depends on are read here."""
    parser = pytest.Parser(_ispytest=True)
    pytest_addoption(parser)
    parser.addoption("--cov", dest="cov_source", action="append", nargs="?", const=True)
    parser.addoption("--cov-reset", dest="cov_source", action="store_const", const=[])
    parser.addoption("--cov-config")
    for flag in ("--cov-branch", "--no-cov"):
        parser.addoption(flag, action="store_true")
    options = parser.parse_known_args(args, copy(config.known_args_namespace))
    if _is_asked(options):
        with loading_ourselves(config):
            from pytest_aqe.plugin.start import begin

            begin(config, options)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None]:
    if _is_asked(early_config.known_args_namespace):
        with loading_ourselves(early_config):
            from pytest_aqe.plugin.start import start

            start(early_config)
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    if config.option.aqe_probe:
        from pytest_aqe.plugin.probe import Probe

        config.pluginmanager.register(Probe(config), "aqe-probe")
    config.addinivalue_line(
        "markers",
        "aqe(always=False, inputs=None, env=None): make --aqe always run the test, or declare the"
        " files and environment variables that it reads in ways that cannot be seen.",
    )
    config.addinivalue_line(
        "markers", "requirement(*ids): what the test shows, for `aqe requirements`."
    )


@pytest.fixture
def aqe_a11y(request: pytest.FixtureRequest) -> "A11y":
    """Call it with a Playwright page, to audit its accessibility."""
    from pytest_aqe.plugin.fixtures import A11y

    return A11y(request)


@pytest.fixture
def aqe_visual(request: pytest.FixtureRequest) -> "Visual":
    """Call it with a Playwright page, to compare its picture with the baseline."""
    from pytest_aqe.plugin.fixtures import Visual

    return Visual(request)


@pytest.fixture
def aqe_chaos() -> "Generator[Chaos]":
    """Its `inject` puts latency and errors into this process's files and sockets."""
    from pytest_aqe.checks.chaos.faults import Chaos

    yield (chaos := Chaos())
    chaos.undo()
