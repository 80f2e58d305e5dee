"""A throwaway project, and real pytest runs in it."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

# By its name, what lies in this folder counts as installed.
_PLUGINS = str(Path(__file__).with_name("site-packages"))
_DROPPED = ("PYTEST_", "COV", "CI", "PYTHON", "TOX_", "DJANGO_", "GITHUB_", "GITLAB_")
SHOP = """
    def price(count):
        return count * 3

    def shipping(total):
        if total > 100:
            return 0
        return 5
"""


@dataclass
class Run:
    code: int
    output: str
    ran: list[str]
    failed: set[str]
    messages: dict[str, str]

    @property
    def names(self):
        """The tests that ran, without their files."""
        return {nodeid.partition("::")[2] for nodeid in self.ran}


class Project:
    def __init__(self, root):
        self.root = root
        self.plugins = ["aqe"]
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(_DROPPED)} | {
            # Loading every installed plugin would triple the time of each run.
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_AQE_DEBUG": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONPATH": os.pathsep.join((str(root.parent / "site-packages"), _PLUGINS)),
        }
        self.write({"pytest.ini": "[pytest]\n"})

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(textwrap.dedent(text).lstrip("\n").encode())

    def edit(self, name, old, new):
        text = (self.root / name).read_bytes().decode()
        assert old in text, f"{old!r} is not in {name}"
        (self.root / name).write_bytes(text.replace(old, new, 1).encode())

    def command(self, *args):
        return [sys.executable, "-m", "pytest", "-q", *self._plugin_options(), *args]

    def _plugin_options(self):
        return [f"-p{name}" for name in (*self.plugins, "observer")]

    def start(self, *args, **options):
        options = {"cwd": self.root, "env": self.env, "stdin": subprocess.DEVNULL} | options
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(self.command(*args), **pipes, **options)

    def finish(self, process, typed=None):
        output = process.communicate(typed, timeout=300)[0]
        shown, found, rest = output.rpartition("\nOBSERVED ")
        if not found:
            return Run(process.returncode, output, [], set(), {})
        seen = json.loads(rest.splitlines()[0])
        return Run(process.returncode, shown, [*seen["ran"]], {*seen["failed"]}, seen["compared"])

    def pytest(self, *args, **options):
        return self.finish(self.start(*args, **options))

    def aqe(self, *args, **options):
        return self.pytest("--aqe", *args, **options)

    def cli(self, *args, **options):
        env = self.env | {"PYTEST_ADDOPTS": " ".join(self._plugin_options())}
        options = {"cwd": self.root, "env": env} | options
        command = [sys.executable, "-m", "pytest_aqe", *args]
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    def json(self, *args, codes=(0,), **options):
        done = self.cli(*args, "--json", **options)
        assert done.returncode in codes, done.stdout + done.stderr
        self.last_code = done.returncode
        return json.loads(done.stdout)

    def git(self, *args):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        done = subprocess.run(
            ["git", *who, *args], cwd=self.root, check=True, capture_output=True, text=True
        )
        return done.stdout.strip()

    def commit(self):
        if not (self.root / ".git").exists():
            self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-qm", "change")

    @property
    def report(self):
        return json.loads((self.root / ".aqe/reports/report.json").read_text())

    @property
    def reasons(self):
        tests = self.report["tests"]
        return {each["id"]: each["reason"]["text"] for each in tests if "reason" in each}
