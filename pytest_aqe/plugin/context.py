"""What the plugin's objects in one process share."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from pytest_aqe.garbage import without_collecting
from pytest_aqe.impact.packages import Installed
from pytest_aqe.masking import Masker
from pytest_aqe.places import SCRATCH, Places
from pytest_aqe.plugin.failures import FailureReader
from pytest_aqe.processes import CHILD_VARIABLE
from pytest_aqe.quarantine import Quarantine
from pytest_aqe.record.recorder import Recorder
from pytest_aqe.settings import Settings

TEST_ID = pytest.StashKey[str]()


class Context:
    def __init__(
        self,
        config: pytest.Config,
        settings: Settings,
        places: Places,
        installed: Installed,
        folder: Path,
        environment: dict[str, str],
        mask: Masker,
        import_folders: list[str],
        branches: bool,
        coverage_table: object,
    ) -> None:
        self.config, self.settings, self.places, self.installed = (
            config,
            settings,
            places,
            installed,
        )
        self.folder, self.mask, self.branches = folder, mask, branches
        self.environment, self.import_folders = environment, import_folders
        """As they were before any of the project's code ran."""
        self.coverage_table = coverage_table
        self.environment_name = settings.environment_name(environment)
        self.read_failure = FailureReader(places, config.invocation_params.dir, environment)
        self.quarantine = Quarantine()
        self.recorder: Recorder | None = None
        self.cannot_record = ""
        self.is_run_as_module = getattr(sys.modules["__main__"], "__package__", "") == "pytest"
        """`python -m pytest` puts the working directory on the import path."""
        self.clock = time.time
        """Held here, where a test that freezes the time does not look."""
        self.notices: list[str] = []
        self._names: dict[Path, str] = {}

    def name(self, path: Path) -> str:
        if (name := self._names.get(path)) is None:
            name = self.places.name(str(path))
            name = self._names[path] = str(path) if name in (None, SCRATCH) else str(name)
        return name

    def test_id(self, nodeid: str) -> str:
        """As it is stored and reported."""
        return self.mask.test_id(nodeid)

    def stop_following_children(self) -> None:
        if (inherited := self.environment.get(CHILD_VARIABLE)) is None:
            os.environ.pop(CHILD_VARIABLE, None)
        else:
            os.environ[CHILD_VARIABLE] = inherited

    def describe_fault(self, error: Exception) -> str:
        if self.environment.get("PYTEST_AQE_DEBUG"):
            raise error
        return self.mask(f"{type(error).__name__}: {error}").partition("\n")[0]

    @contextmanager
    def guard(self, consequence: str) -> Iterator[None]:
        """A fault of ours must not break the user's run."""
        try:
            with without_collecting():
                yield
        except Exception as error:
            self.notices.append(f"{consequence} ({self.describe_fault(error)})")
