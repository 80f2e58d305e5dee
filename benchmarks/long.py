"""Times the long commands through the CLI and MCP, and a pull request through the Action.

Run it in a clean, recorded git checkout that has every extra. Each call starts from the same state,
after one edit. "Silence" is the longest that the command went without a word.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path

import anyio
import runs
from agents import over_stdio

from pytest_aqe.operations.registry import BY_COMMAND

sys.path.append(str(runs.HERE.parent))
from tests.support.actions import Job, Platform
from tests.support.forge import WRITE, Forge

STATE = Path(".aqe")
PAGE = {"page.html": "<!doctype html><html lang=en><title>Shop</title><main><h1>Shop</h1></main>"}
# Each is there only for its command, as a new file can make tests owed.
FILES = {
    "a11y": PAGE,
    "visual": PAGE,
    "requirements": {"needs.md": "- REQ-1: The shop shall show a price within 2 seconds.\n"},
    "load": {
        "locustfile.py": "import locust\nclass Guest(locust.HttpUser):\n"
        "    @locust.task\n    def look(self): self.client.get('/')\n"
    },
}


def cases(package, url):
    """Each command's positional arguments under their name, and its options."""
    base = {"base": "HEAD"}
    return [
        ("test", {}, {}),
        ("orchestrate", {}, base | {"protocol": "quality-gate"}),
        ("mutate", {}, base),
        ("generate", {}, base | {"time": "5s"}),
        ("security audit", {}, base),
        ("security audit", {}, {}),
        ("contracts", {}, base | {"package": [package]}),
        ("chaos", {}, {}),
        ("requirements", {"paths": ["needs.md"]}, {}),
        ("a11y", {"urls": ["page.html"]}, {}),
        ("visual", {"urls": ["page.html"]}, {}),
        ("load", {}, {"host": url, "time": "2s"}),
        ("brain export", {}, {"output": ".aqe/brain.zip"}),
        ("kg export", {}, {"output": ".aqe/graph.json"}),
    ]


def flat(value):
    return value if isinstance(value, list) else [value]


def in_shell(command, arguments, options):
    words = [*command.split(), *(each for value in arguments.values() for each in flat(value))]
    words += (f"--{name}={each}" for name, value in options.items() for each in flat(value))
    times = [time.perf_counter()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, "-m", "pytest_aqe", *words], **pipes) as process:
        lines = [times.append(time.perf_counter()) or line for line in process.stdout]
    assert process.returncode < 2, (words, lines)
    times.append(time.perf_counter())
    return times[-1] - times[0], max(after - before for before, after in pairwise(times))


async def as_tool(command, arguments):
    async with over_stdio() as client:
        await client.call_tool(BY_COMMAND["tokens"].tool, {})  # starts the process for tools
        start = time.perf_counter()
        result = await client.call_tool(BY_COMMAND[command].tool, arguments)
        assert not result.is_error, result.content
        return time.perf_counter() - start


def restore(saved):
    shutil.rmtree(STATE)
    shutil.copytree(saved, STATE)


def measure(saved, command, arguments, options):
    restore(saved)
    seconds, silence = in_shell(command, arguments, options)
    served = ""
    if BY_COMMAND[command].access:
        restore(saved)
        served = f"{anyio.run(as_tool, command, arguments | options):.2f}"
    name = command + " --base" * ("base" in options)
    print(f"{name:<24}{seconds:>8.2f}{served:>8}{silence:>9.1f}", flush=True)


@contextmanager
def written(files):
    before = {name: Path(name).read_bytes() for name in files if Path(name).exists()}
    try:
        for name, text in files.items():
            Path(name).write_text(text)
        yield
    finally:
        for name in files:
            Path(name).write_bytes(before[name]) if name in before else Path(name).unlink()


class TimedJob(Job):
    def _step(self, step, folder):
        start = time.perf_counter()
        super()._step(step, folder)
        if "run" in step:
            print(f"Action: {step['name']:<32}{time.perf_counter() - start:>8.2f}", flush=True)


def through_the_action(forge):
    """The state is in place, as if from the cache, and the package is installed."""
    root = Path.cwd()
    runs.git(root, "commit", "-qam", "change")
    try:
        base, head = subprocess.check_output(["git", "rev-parse", "@~", "@"], text=True).split()
        request = {"number": 1, "labels": [], "base": {"sha": base}}
        request["head"] = {"sha": head, "repo": {"full_name": "team/shop"}}
        env = os.environ | {
            "GITHUB_API_URL": forge.url + "/api/v3",
            "GITHUB_REPOSITORY": "team/shop",
            "GITHUB_EVENT_NAME": "pull_request",
            "GITHUB_REF": "refs/pull/1/merge",
            "GITHUB_RUN_ID": "1",
        }
        job = TimedJob(Platform(), root, env, {"pull_request": request}, {"python": sys.executable})
        job.run("run", WRITE, installs=False)
        shutil.rmtree(job.temp)
        assert job.outputs["decision"] in ("deploy", "warn"), job.log
        ran = json.loads((STATE / "reports/report.json").read_bytes())["run"]["ran"]
        print(f"Action: {ran} tests ran")
    finally:
        runs.git(root, "reset", "-q", "@~")


def main(options):
    def wanted(command):
        return not options.commands or command in options.commands

    source = Path(options.file).read_text()
    harmless, breaking = (
        {options.file: source.replace(options.old, new, 1)}
        for new in (options.harmless, options.breaking)
    )
    print(f"{'':<24}{'CLI':>8}{'MCP':>8}{'Silence':>9}")
    with tempfile.TemporaryDirectory() as scratch, closing(Forge()) as forge:
        recorded, tested = Path(scratch, "recorded"), Path(scratch, "tested")
        shutil.copytree(STATE, recorded)
        with written(harmless):
            if wanted("action"):
                through_the_action(forge)
            restore(recorded)
            in_shell("test", {}, {})
            shutil.copytree(STATE, tested)
            for command, *given in cases(options.package, forge.url):
                if wanted(command):
                    with written(FILES.get(command, {})):
                        runs_tests = command in ("test", "orchestrate")
                        measure(recorded if runs_tests else tested, command, *given)
                    shutil.rmtree("visual-baselines", ignore_errors=True)
        with written(breaking):
            if wanted("investigate"):
                restore(recorded)
                in_shell("test", {}, {})
                tests = json.loads((STATE / "reports/report.json").read_bytes())["tests"]
                shutil.copytree(STATE, failed := Path(scratch, "failed"))
                nodeid = next(each["id"] for each in tests if "failure" in each)
                measure(failed, "investigate", {"nodeid": nodeid}, {})
        restore(recorded)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", help="the folder of the project's package")
    parser.add_argument("file", help="a file in it")
    parser.add_argument("old", help="some text in that")
    parser.add_argument("harmless", help="what to replace it with, for most commands")
    parser.add_argument("breaking", help="and for `investigate`")
    parser.add_argument("commands", nargs="*", help='such as "security audit" or action')
    main(parser.parse_args())
