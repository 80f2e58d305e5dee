"""Begins recording before any conftest is loaded, and takes up a role once pytest is configured."""

import os
import shutil
import sys
import tempfile
from argparse import Namespace
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from _pytest.assertion.rewrite import AssertionRewritingHook

from pytest_aqe import found_secrets, settings
from pytest_aqe.coverage.config import wants_branches
from pytest_aqe.errors import BadInput
from pytest_aqe.evidence import Input, Kind
from pytest_aqe.garbage import set_aside, without_collecting
from pytest_aqe.impact.packages import Installed
from pytest_aqe.masking import Masker
from pytest_aqe.places import Places
from pytest_aqe.plugin.context import Context
from pytest_aqe.plugin.followup import StandIn
from pytest_aqe.plugin.invocation import is_dry
from pytest_aqe.plugin.run import Run
from pytest_aqe.plugin.workers import Worker
from pytest_aqe.processes import CHILD_VARIABLE
from pytest_aqe.quarantine import Quarantine
from pytest_aqe.record import child
from pytest_aqe.record.recorder import Recorder
from pytest_aqe.record.tracer import MONITORS_BRANCHES, CannotTrace
from pytest_aqe.reports import writing

_CONTEXT = pytest.StashKey[Context]()


def start(config: pytest.Config) -> None:
    begin(config, config.known_args_namespace)
    context = config.stash[_CONTEXT]
    if context.recorder:
        context.recorder.plugins_are_loaded()
        context.recorder.session.inputs.update(_warning_classes(config))
    config.pluginmanager.register(_Roles(context), "aqe-roles")


def _warning_classes(config: pytest.Config) -> set[Input]:
    """Those that filters name. Any test's warnings may fare otherwise if one is another class."""
    given = (*config.getini("filterwarnings"), *(config.known_args_namespace.pythonwarnings or ()))
    categories = (category for each in given for category in each.split(":")[2:3])
    return {(Kind.WORD, each.rpartition(".")[2].strip()) for each in categories if "." in each}


def begin(config: pytest.Config, options: Namespace) -> None:
    """Begin recording, unless that has been done."""
    if _CONTEXT in config.stash:
        return
    root = config.rootpath
    config.add_cleanup(set_aside())
    folder = (
        Path(config.invocation_params.dir, options.aqe_dir) if options.aqe_dir else root / ".aqe"
    )
    if not is_dry(options):
        with suppress(OSError):
            writing.clear(folder / "reports")
    try:
        tools = settings.read_tool_tables(root)
        own_settings, quarantine = settings.parse(tools), Quarantine.read(root)
    except BadInput as error:
        raise pytest.UsageError(f"aqe: {error}") from error
    found_secrets.recall(root, folder)
    installed = Installed(sys.path)
    places = Places(root, installed.local_packages)
    places.ignore(folder)
    if Path(pytest.__file__).parents[1] == Path.cwd():  # xdist has sent it to a remote worker
        for name in ("pytest", "_pytest"):
            places.add_installed(Path.cwd() / name)
    if options.basetemp:
        places.add_scratch(Path(config.invocation_params.dir, options.basetemp))
    named = os.environ.get("COVERAGE_RCFILE"), getattr(options, "cov_config", None)
    context = Context(
        config,
        own_settings,
        places,
        installed,
        folder,
        dict(os.environ),
        Masker(os.environ),
        places.import_folders(),
        bool(getattr(options, "cov_branch", False)) or wants_branches(root, tools, named),
        tools.get("coverage"),
    )
    context.quarantine = quarantine
    config.stash[_CONTEXT] = context
    try:
        _record(context, options)
    except CannotTrace as error:
        context.cannot_record = str(error)
    except Exception as error:
        context.cannot_record = context.describe_fault(error)


def _record(context: Context, options: Namespace) -> None:
    config = context.config
    needs_settrace = sys.version_info < (3, 12) or (context.branches and not MONITORS_BRANCHES)
    if needs_settrace and getattr(options, "cov_source", None) and not options.no_cov:
        raise CannotTrace("pytest-cov needs the only tracer that this Python has")
    folder = tempfile.mkdtemp(prefix="aqe-children-")
    config.add_cleanup(partial(shutil.rmtree, folder, ignore_errors=True))
    context.places.ignore(Path(folder))
    recorder = Recorder(context.places, context.branches, folder)
    config.add_cleanup(recorder.stop)
    os.environ[CHILD_VARIABLE] = child.instructions(recorder, context.branches)
    config.add_cleanup(context.stop_following_children)
    recorder.start([AssertionRewritingHook])
    child.follow_forks(recorder, fresh=True)
    context.recorder = recorder


class _Roles:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._notice = ""

    def pytest_configure(self, config: pytest.Config) -> None:
        """xdist's own hook, which decides whether to start workers, runs after this."""
        context = self._context
        role: object
        try:
            with without_collecting():
                if hasattr(config, "workerinput"):
                    role = Worker(context)
                elif orders := config.getoption("aqe_orders"):
                    role = StandIn(context, Path(orders))
                else:
                    role = Run(context)
        except pytest.UsageError:
            raise
        except Exception as error:
            self._notice = f"aqe: running everything: {context.describe_fault(error)}"
            return
        config.pluginmanager.register(role, "aqe-role")

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._notice:
            terminalreporter.write_line(self._notice, yellow=True)
