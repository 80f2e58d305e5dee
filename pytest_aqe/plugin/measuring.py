"""Works out the whole suite's coverage at the end of a run, or says why it is not known."""

import os
from contextlib import suppress
from fnmatch import fnmatch
from functools import partial
from typing import Any

from pytest_aqe.coverage import carry, lcov
from pytest_aqe.coverage.catalogue import Catalogue
from pytest_aqe.coverage.suite import Files, store_files, stored_files, suite_coverage, totals
from pytest_aqe.errors import AqeError
from pytest_aqe.evidence import SLICES, UNKNOWN
from pytest_aqe.impact.commit import Commit
from pytest_aqe.impact.plan import Plan, Request
from pytest_aqe.impact.world import World
from pytest_aqe.phrases import count
from pytest_aqe.places import walk
from pytest_aqe.plugin.account import Account
from pytest_aqe.plugin.context import Context
from pytest_aqe.plugin.invocation import Invocation
from pytest_aqe.record.recording import Recording
from pytest_aqe.reports.files import write_whole


class Measuring:
    def __init__(self, context: Context, invocation: Invocation) -> None:
        self._context, self._invocation = context, invocation
        self._environment = context.environment_name
        self._catalogue: Catalogue | None = None
        self._file = context.folder / "reports" / "coverage.lcov"
        self._aside = self._file.with_name(".last.lcov")
        self.gained: dict[str, int] = {}
        """The lines of unchanged files that were not covered before, and now are."""
        self.part: Files | None = None
        """A shard's: the coverage of its own tests."""
        self.summary: dict[str, Any] = {"status": "not measured", "reason": "no tests were run"}

    def _give_up(self, reason: str) -> None:
        self.summary = {"status": "not measured", "reason": reason}
        self._catalogue = None

    def begin(self, world: World) -> None:
        """As soon as the store is open, so that the analyst works while we plan."""
        with self._context.guard("coverage was not measured"):
            self._begin(world)

    def _begin(self, world: World) -> None:
        context = self._context
        self._give_up(context.cannot_record or "the run was not recorded")
        if context.folder.is_dir() and os.access(context.folder, os.W_OK):
            with suppress(FileNotFoundError):
                self._file.replace(self._aside)
            context.config.add_cleanup(partial(self._aside.unlink, missing_ok=True))
        if not context.cannot_record:
            roots = sorted({".", *context.import_folders})
            self._catalogue = Catalogue(world, self._environment, roots, context.coverage_table)
            context.config.add_cleanup(self._catalogue.close)
            if not self._catalogue.is_current():
                self._catalogue.begin()

    def _occasion(self, request: Request, generation: int) -> list[Any]:
        return [
            self._environment,
            generation,
            request.paths,
            request.filters,
            self._context.config.option.aqe_whole,
        ]

    def reuse(self, plan: Plan) -> bool:
        """When nothing has changed or run, the last run's file still holds, if it is there."""
        last = plan.ledger.cache.get("lcov", "")
        if not (last and last["occasion"] == self._occasion(plan.request, plan.generation)):
            return False
        if not (self._catalogue and self._catalogue.is_current() and self._aside.exists()):
            return False
        self._aside.replace(self._file)
        self.summary = last["summary"]
        self.summary |= {"measured_lines": 0, "carried_lines": self.summary["covered_lines"]}
        return True

    def prepare(self, loaded: list[str]) -> None:
        if self._catalogue:
            self._catalogue.prepare(loaded)

    def collect(self, recordings: list[Recording]) -> None:
        """Take in the analyst's work, which storing the run needs too."""
        if self._catalogue:
            with self._context.guard("coverage was not measured"):
                catalogue, self._catalogue = self._catalogue, None
                ran = (key for each in recordings for kind, key, *_ in each.items if kind in SLICES)
                catalogue.prepare(set(ran))
                try:
                    catalogue.finish()
                    self._catalogue = catalogue
                except AqeError as error:
                    self._give_up(str(error))

    def finish(self, commits: list[Commit], account: Account) -> None:
        """The last commit has the store's present state. All of them ran something."""
        if not (self._catalogue and commits):
            return
        commit, cache = commits[-1], commits[-1].ledger.cache
        fresh = self._fresh_tests(commits, account)
        if isinstance(fresh, str):
            self._give_up(fresh)
            return
        measured = set().union(*map(carry.measured_slices, commits))
        counted = measured | carry.carried_slices(commit, fresh, commit.layout.listings)
        files = suite_coverage(
            commit.ledger, self._catalogue, commit.snapshot, commit.layout.files, counted, measured
        )
        if share := account.plan.request.share:
            self.part = files
            self._give_up(f"this is shard {share.number} of {share.count}: run `aqe merge`")
            return
        self.gained = {
            name: lines
            for name, before in stored_files(commit.ledger).items()
            if name in files and files[name].digest == before.digest
            if (lines := before.missing & int(files[name].covered, 16))
        }
        store_files(commit.ledger, files)
        write_whole(self._file, lcov.to_lcov(files))
        self.summary = {"status": "whole"} | totals(files.values())
        cache.put(
            "lcov",
            "",
            {
                "occasion": self._occasion(account.plan.request, commit.generation),
                "summary": self.summary,
            },
        )

    def _fresh_tests(self, commits: list[Commit], account: Account) -> list[str] | str:
        """The tests whose evidence fills in for this run, or why that does not make the suite."""
        commit, results, plan = commits[-1], account.results, account.plan
        if results.collection_errors or not account.is_collected:
            return "collection did not finish"
        assert self._catalogue
        if any(commit.sources.get(name) == UNKNOWN for name in self._catalogue.files):
            return "source files changed during the run"
        if not self._context.config.option.aqe_whole and self._has_unknown_files(
            commit, plan.request
        ):
            return "some test files have not been collected since they changed"
        suite = dict(account.suite)
        request = plan.request
        is_whole = self._context.config.option.aqe_whole
        for path in () if is_whole else commit.layout.files & commit.paths.keys():
            listing = commit.listings[path]
            if self._invocation.is_narrowed or request.filters not in listing.deselected:
                suite.update(dict.fromkeys(listing.tests(path)))
            elif not request.covers(path):
                suite.update(dict.fromkeys(listing.selected(path, request.filters)))
        ran = {
            nodeid
            for each in commits
            for recording in each.recordings
            for nodeid in recording.tests
        }
        left = [n for n in suite if n not in ran and (not request.share or request.share.owns(n))]
        if owed := sum(
            n not in commit.tests or (n in plan.owed and n not in plan.rechecked) for n in left
        ):
            return f"{count(owed, 'test')} neither ran nor had fresh evidence"
        return left

    def _has_unknown_files(self, commit: Commit, request: Request) -> bool:
        """With paths on the command line, the rest of the suite has not been looked at."""
        config = self._context.config
        is_whole = (
            config.args_source != config.ArgsSource.ARGS
            and config.invocation_params.dir == config.rootpath
        )
        if (is_whole or request.paths == ["."]) and not self._invocation.is_narrowed:
            return False
        patterns, skipped = config.getini("python_files"), config.getini("norecursedirs")
        tops = [top for each in config.getini("testpaths") for top in config.rootpath.glob(each)]
        for top in tops or [config.rootpath]:
            for folder, folders, files in walk(top):
                folders[:] = (
                    name for name in folders if not any(fnmatch(name, each) for each in skipped)
                )
                for file in files:
                    if any(fnmatch(file, each) for each in patterns):
                        name = self._context.name(top / folder / file)
                        is_seen = request.covers(name) and not self._invocation.is_narrowed
                        if name not in commit.paths and not is_seen:
                            return True
        return False
