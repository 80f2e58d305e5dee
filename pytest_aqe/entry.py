"""What pytest loads on every run: the options, and nothing else unless one of them is given."""

import sys
from argparse import SUPPRESS
from collections.abc import Generator, Sequence
from importlib.machinery import ModuleSpec, PathFinder

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("aqe", "running only the tests that a change can reach").addoption
    add("--aqe", action="store_true", help="Record, run the tests that are owed, and report.")
    add(
        "--aqe-all",
        action="store_true",
        help="Run everything, record, and score what selection would have missed.",
    )
    add("--aqe-dir", metavar="DIR", help="Where state is kept. Default: .aqe under the rootdir.")
    # Files through which our own processes ask pytest for a plan, or to run some tests again.
    add("--aqe-show-plan", help=SUPPRESS)
    add("--aqe-orders", help=SUPPRESS)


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


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None]:
    options = early_config.known_args_namespace
    if (options.aqe or options.aqe_all) and not (options.help or options.version):
        sys.meta_path.insert(0, finder := _Unrewritten())
        early_config.add_cleanup(finder.remove)
        from pytest_aqe.plugin.start import start

        start(early_config)
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "aqe(always=False, inputs=None, env=None): make --aqe always run the test, or declare the"
        " files and environment variables that it reads in ways that cannot be seen.",
    )
