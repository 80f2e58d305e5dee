"""Runs a composite action's own steps, with GitHub's cache and artifacts kept in memory."""

import json
import re
import shutil
import subprocess
from fnmatch import fnmatch
from pathlib import Path

import yaml

ACTIONS = Path(__file__).parents[2] / "actions"
_TOKEN = re.compile(r"'[^']*'|[a-z][\w.-]*(?:\(\))?|&&|\|\||!=|!")


class Platform:
    """What outlives a job."""

    def __init__(self):
        self.caches, self.artifacts = [], {}


class Job:
    matrix = None

    def __init__(self, platform, workspace, env, event, inputs):
        self._platform, self.workspace, self._event, self._inputs = (
            platform,
            workspace,
            event,
            inputs,
        )
        self.temp = workspace.with_name(workspace.name + "-temp")
        self.temp.mkdir()
        (self.temp / "event.json").write_text(json.dumps(event))
        self.env = env | {
            "GITHUB_ACTIONS": "true",
            "GITHUB_EVENT_PATH": str(self.temp / "event.json"),
            "GITHUB_STEP_SUMMARY": str(self.temp / "summary.md"),
            "GITHUB_OUTPUT": str(self.temp / "output"),
            "RUNNER_TEMP": str(self.temp),
        }
        self.log, self.failed, self.restored, self.saved, self.sarif = "", False, None, None, None

    def _look_up(self, token):
        words = {"&&": " and ", "||": " or ", "!": " not ", "!=": "!="}
        if token in words or token[0] == "'":
            return words.get(token, token)
        if token in ("toJSON", "matrix"):
            return {"toJSON": "json.dumps", "matrix": repr(self.matrix)}[token]
        if token.endswith("()"):
            return repr(token == "always()")
        value = self._contexts
        for name in token.split("."):
            value = value.get(name, "") if value else ""
        return repr(value)

    def _evaluate(self, expression):
        return eval(_TOKEN.sub(lambda found: self._look_up(found[0]), expression).strip())

    def _filled(self, text):
        return re.sub(r"\$\{\{(.*?)\}\}", lambda found: str(self._evaluate(found[1])), str(text))

    def run(self, name, token, installs):
        action = yaml.safe_load((ACTIONS / name / "action.yml").read_text())
        github = {"token": token, "event": self._event, "event_name": self.env["GITHUB_EVENT_NAME"]}
        self._contexts = {"github": github, "steps": {}, "runner": {"temp": str(self.temp)}}
        assert action["inputs"].keys() >= self._inputs.keys()
        defaults = {key: self._filled(each["default"]) for key, each in action["inputs"].items()}
        self._contexts["inputs"] = defaults | self._inputs
        for step in action["runs"]["steps"][0 if installs else 1 :]:
            condition = step.get("if", "${{ 'yes' }}")[3:-2]
            if self._evaluate(condition) and ("()" in condition or not self.failed):
                self._step(step, ACTIONS / name)
        self.outputs = {k: self._filled(v["value"]) for k, v in action.get("outputs", {}).items()}
        return self

    def _step(self, step, folder):
        if "uses" in step:
            given = {key: self._filled(value) for key, value in step["with"].items()}
            getattr(self, "_" + step["uses"].partition("@")[0].split("/")[-1].replace("-", "_"))(
                given
            )
            return
        (output := self.temp / "output").write_text("")
        own = {key: self._filled(value) for key, value in step.get("env", {}).items()}
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=self.workspace / self._filled(step.get("working-directory", ".")),
            env=self.env | own | {"GITHUB_ACTION_PATH": str(folder)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.log += done.stdout
        self.failed |= done.returncode != 0
        found = re.findall(
            r"^(\S+)<<(\w+)\n(.*?)\n\2$", output.read_text(), re.MULTILINE | re.DOTALL
        )
        self._contexts["steps"][step.get("id")] = {
            "outcome": "failure" if done.returncode else "success",
            "outputs": {key: value for key, _, value in found},
        }

    def _restore(self, given):
        """A run reads its own ref's entries and the default branch's. The newest match wins."""
        for scope in (self.env["GITHUB_REF"], "refs/heads/main"):
            for prefix in (given["key"], *given["restore-keys"].splitlines()):
                for ref, key, content in reversed(self._platform.caches):
                    if ref == scope and key.startswith(prefix):
                        Path(given["path"]).parent.mkdir(exist_ok=True)
                        Path(given["path"]).write_bytes(content)
                        self.restored = key
                        return

    def _save(self, given):
        self.saved = given["key"]
        assert len(self.saved) <= 512
        assert "," not in self.saved
        assert self.saved not in [key for _, key, _ in self._platform.caches]
        content = Path(given["path"]).read_bytes()
        self._platform.caches.append((self.env["GITHUB_REF"], self.saved, content))

    def _upload_artifact(self, given):
        self._platform.artifacts[self.env["GITHUB_RUN_ID"], given["name"]] = given["path"]

    def _download_artifact(self, given):
        run = given.get("run-id", self.env["GITHUB_RUN_ID"])
        for (own, name), path in self._platform.artifacts.items():
            if own == run and fnmatch(name, given.get("name") or given["pattern"]):
                shutil.copytree(path, given["path"], dirs_exist_ok=True)

    def _upload_sarif(self, given):
        self.sarif = json.loads(Path(given["sarif_file"]).read_text())

    @property
    def summary(self):
        return (self.temp / "summary.md").read_text()

    @property
    def commands(self):
        """The workflow commands in the log that the runner would obey."""
        found, until = [], None
        for line in map(str.strip, self.log.splitlines()):
            if until:
                until = None if line == until else until
            elif line.startswith("::stop-commands::"):
                until = f"::{line.rpartition(':')[2]}::"
            elif line.startswith("::") or "##[" in line:
                found.append(line)
        return found
