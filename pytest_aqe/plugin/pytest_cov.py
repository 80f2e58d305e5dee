"""Gives pytest-cov the coverage of the tests that did not run in its process."""

import os
from typing import Any

from pytest_aqe import bits
from pytest_aqe.coverage import carry
from pytest_aqe.coverage.suite import counted_slices, union
from pytest_aqe.impact.commit import Commit
from pytest_aqe.plugin.account import Account
from pytest_aqe.plugin.context import Context

# With nothing owed, both are true of this process and say nothing about the suite.
_WARNINGS = ("module-not-imported", "no-data-collected")


def measurer(context: Context) -> Any:
    """pytest-cov's Coverage object, if it is measuring."""
    plugin = context.config.pluginmanager.get_plugin("_cov")
    return getattr(getattr(plugin, "cov_controller", None), "cov", None)


def drop_threshold(context: Context) -> None:
    """One shard covers only its own tests' lines. The gate judges the sum."""
    if plugin := context.config.pluginmanager.get_plugin("_cov"):
        plugin.options.cov_fail_under = 0


def expect_partial_run(context: Context) -> None:
    if coverage := measurer(context):
        disabled = coverage.get_option("run:disable_warnings")
        coverage.set_option("run:disable_warnings", [*disabled, *_WARNINGS])


def add_the_rest(context: Context, commits: list[Commit], account: Account) -> None:
    """Write one more of the data files that pytest-cov is about to combine."""
    if not (account.is_partial and commits and (coverage := measurer(context))):
        return
    from coverage import CoverageData

    from pytest_aqe.coverage.analysis import Analysis

    commit = commits[-1]
    fresh = [each for each in account.suite if each not in account.results.results]
    counted = carry.carried_slices(
        commit, filter(commit.tests.__contains__, fresh), account.skipped_paths
    )
    counted.update(*map(carry.measured_slices, commits[1:]))
    analysis = Analysis(context.places, commit.snapshot.roots, coverage)
    data = CoverageData(os.path.abspath(coverage.get_option("run:data_file")), suffix=True)
    for name in filter(
        analysis.is_measured, {*commit.sources, *analysis.discover(only_if_set=True)}
    ):
        version = commit.ledger.versions.get(name, commit.sources.get(name, ""))
        lines, arcs, _ = union(version, counted_slices(version, counted, analysis.follows_children))
        path = (
            name
            if coverage.get_option("run:relative_files")
            else os.path.realpath(context.places.root / name)
        )
        if analysis.branches:
            # An arc from a line to itself is how coverage.py notes that the line ran.
            data.add_arcs({path: {*arcs, *((line, line) for line in bits.unpack(lines))}})
        else:
            data.add_lines({path: bits.unpack(lines)})
        data.touch_file(path)
    data.close()
