import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.change import Change


class Service(Change):
    @contextmanager
    def running(self):
        command = [sys.executable, "-B", "-m", "stock.server", "0"]
        with subprocess.Popen(
            command, cwd=self.root, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as server:
            try:
                yield server.stdout.readline().decode().strip()
            finally:
                server.kill()


@pytest.fixture
def service(tmp_path):
    """The example service, committed on main."""
    shutil.copytree(
        Path(__file__).parents[2] / "examples/service",
        tmp_path / "project",
        ignore=shutil.ignore_patterns(".*", "__pycache__"),
    )
    project = Service(tmp_path / "project")
    project.write({"pytest.ini": "[pytest]\npythonpath = .\n", ".gitignore": "__pycache__\n"})
    project.commit()
    return project
