"""Times each command through the CLI and through MCP. Run it in a recorded git checkout.

Each figure is the best of three calls after a first one, which may fill a cache and is shown too.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import anyio
from agents import call, over_stdio

from pytest_aqe.operations.registry import BY_COMMAND, OPERATIONS

REPEAT = 4


def cases(test, symbol):
    """For each command: its arguments in a shell, and as a tool. The rest need none."""
    given = {
        "why": ([test], {"nodeid": test}),
        "brain search": (["key error"], {"text": "key error"}),
        "kg impact": ([symbol], {"targets": [symbol]}),
        "kg search": (["read a file"], {"text": "read a file"}),
        "route": (["is it flaky"], {"task": "is it flaky"}),
        "gate": (["--base=HEAD"], {"base": "HEAD"}),
        "report": (["--format=html", "-o", ".aqe/page.html"], None),
    }
    quick = ("test", "plan", "quarantine", "tune", "brain consolidate")
    return {
        e.command: ([], {}) for e in OPERATIONS if e.access == "read" or e.command in quick
    } | given


def in_shell(words):
    start = time.perf_counter()
    done = subprocess.run([Path(sys.executable).with_name("aqe"), *words], capture_output=True)
    assert done.returncode < 2, (words, done.stderr)
    return time.perf_counter() - start


async def main(options):
    tests = json.loads(Path(".aqe/reports/report.json").read_bytes())["tests"]
    print(f"{'--help':<20}{'':>7}{min(in_shell(['--help']) for _ in range(REPEAT)):>7.2f}")
    async with over_stdio() as client:
        for command, (words, arguments) in cases(tests[0]["id"], options.symbol).items():
            if options.commands and command not in options.commands:
                continue
            first, *shell = (in_shell([*command.split(), *words]) for _ in range(REPEAT))
            tool = BY_COMMAND[command].tool
            calls = [
                await call(client, tool, **arguments)
                for _ in range(REPEAT * (arguments is not None))
            ]
            served = f"{min(seconds for _, seconds in calls[1:]):>7.3f}" if calls else ""
            print(f"{command:<20}{first:>7.2f}{min(shell):>7.2f}{served}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("symbol", help="a function of the project")
    parser.add_argument("commands", nargs="*")
    anyio.run(main, parser.parse_args())
