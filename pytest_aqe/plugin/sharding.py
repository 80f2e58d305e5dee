"""Finds a shard's share of the plan, and leaves its part of the results for `aqe merge`."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from pytest_aqe import fingerprints, processes
from pytest_aqe.coverage.suite import Files
from pytest_aqe.errors import BadInput
from pytest_aqe.plugin.context import Context
from pytest_aqe.plugin.invocation import Invocation
from pytest_aqe.reports import parts
from pytest_aqe.reports.files import write_whole
from pytest_aqe.schedule import shards
from pytest_aqe.schedule.shards import FrozenPlan
from pytest_aqe.store import database, runs


class Sharding:
    def __init__(self, context: Context, invocation: Invocation) -> None:
        self._context, option = context, context.config.option
        self._folder = context.folder / parts.FOLDER
        number, count = option.aqe_shard or (1, 1)
        try:
            self._plan = (
                FrozenPlan.read(context.config.invocation_params.dir / option.aqe_plan)
                if option.aqe_plan
                else self._own_plan(invocation)
            )
        except BadInput as error:
            raise pytest.UsageError(f"aqe: {error}") from error
        self.share, self._id = shards.share(self._plan, number, count), self._plan.id
        self.has_tests = bool(self._plan.owed or self._plan.fresh)
        with suppress(OSError):  # a shard that is killed must leave nothing
            parts.file(self._folder, number).unlink()

    def _own_plan(self, invocation: Invocation) -> FrozenPlan:
        """It is kept, or a shard that follows in this folder would split only what is left."""
        context, config = self._context, self._context.config
        asked = invocation.request()[:2], config.option.aqe_all, config.option.aqe_effort
        file = self._folder / f"plan-{fingerprints.of_text(repr(asked))}.json"
        with suppress(BadInput):
            plan, root = FrozenPlan.read(file), context.places.root
            if all(
                fingerprints.of_content(str(root / n)) == each for n, each in plan.files.items()
            ):
                return plan
        database.make_folder(context.folder)
        self._folder.mkdir(exist_ok=True)
        file.unlink(missing_ok=True)
        args = processes.with_options(
            config.invocation_params.args, f"--aqe-freeze={file}", "--collect-only"
        )
        processes.run_pytest(
            args, config.invocation_params.dir, context.environment, context.is_run_as_module
        )
        # If collection fails there, it will here too, and says why.
        return FrozenPlan.read(file) if file.exists() else FrozenPlan()

    def describe(self) -> dict[str, Any]:
        return {"number": self.share.number, "count": self.share.count, "plan": self._id}

    def leave_part(
        self, report: Mapping[str, Any], rows: list[runs.Row], files: Files | None
    ) -> None:
        expected = [each for each in (*self._plan.owed, *self._plan.fresh) if self.share.owns(each)]
        part = parts.Part(dict(report), expected, rows, files, self._context.places.started_seconds)
        write_whole(parts.file(self._folder, self.share.number), part.to_json())


def forget_shards(folder: Path) -> None:
    shutil.rmtree(folder / parts.FOLDER, ignore_errors=True)
