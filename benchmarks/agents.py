"""An agent's loop over both transports, what the server adds to a call, and the daemon's growth.

Run it in a recorded checkout, with an edit that makes many tests fail.
"""

import argparse
import json
import os
import secrets
import statistics
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import httpx2
import psutil
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from tokenizers import Tokenizer

from pytest_aqe.agents.daemon import Daemon
from pytest_aqe.hooks import Worker
from pytest_aqe.operations import tokens
from pytest_aqe.operations.base import Project

COMMAND = ["-m", "pytest_aqe", "mcp"]


def over_stdio():
    return Client(StdioServerParameters(command=sys.executable, args=COMMAND, env={**os.environ}))


@asynccontextmanager
async def over_http():
    token = secrets.token_hex()
    with subprocess.Popen(
        [sys.executable, *COMMAND, "--http", "--port=0"],
        env=os.environ | {"AQE_MCP_TOKEN": token},
        stderr=subprocess.PIPE,
        text=True,
    ) as server:
        url, headers = server.stderr.readline().split()[-1], {"Authorization": f"Bearer {token}"}
        try:
            async with (
                httpx2.AsyncClient(headers=headers, timeout=600, trust_env=False) as own,
                Client(streamable_http_client(url, http_client=own)) as client,
            ):
                yield client
        finally:
            server.terminate()


async def call(client, name, **arguments):
    start = time.perf_counter()
    result = await client.call_tool(name, arguments)
    return result.content[0].text, time.perf_counter() - start


async def loop(connect, file, old, new, tokenizer):
    before = file.read_text()
    async with connect() as client:
        try:
            file.write_text(before.replace(old, new, 1))
            text, seconds = await call(client, "qe_tests_execute")
        finally:
            file.write_text(before)
        red = json.loads(text)
        print(f"  {seconds:.2f}s, {len(tokenizer.encode(text).ids)} tokens: {red['summary']}")
        print(f"  suspect: {red['causes'][0].get('suspect')}")
        for name, key, given in (
            ("qe_tests_execute", "summary", {}),
            ("qe_quality_evaluate", "decision", {"base": "HEAD"}),
        ):
            text, seconds = await call(client, name, **given)
            print(f"  {seconds:.2f}s: {json.loads(text)[key]}")
        served, direct, project = [], [], Project.find()
        for _ in range(100):
            served.append((await call(client, "qe_token_usage"))[1])
            start = time.perf_counter()
            tokens.tokens(project)
            direct.append(time.perf_counter() - start)
        added = statistics.median(served) - statistics.median(direct)
        print(f"  a call takes {1000 * added:.1f} ms longer than its function")


def cycles(number):
    """Each starts a process and stores a result, since this worker has no inputs to wait for."""
    daemon = Daemon(project := Project.find())
    for done in range(1, number + 1):
        daemon.turn(Worker("busy", 1, "flaky", inputs=()))
        daemon.watch()
        if not done % (number // 5):
            own, disk = psutil.Process(), sum(e.stat().st_size for e in project.state.glob("work*"))
            memory = own.memory_info().rss / 1e6
            print(
                f"{done}: {memory:.1f} MB, {own.num_fds()} files open, {disk / 1e3:.0f} KB on disk"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("old")
    parser.add_argument("new")
    parser.add_argument("--tokenizer", required=True, help="a tokenizer.json")
    parser.add_argument("--cycles", type=int, default=0)
    options = parser.parse_args()
    if options.cycles:
        return cycles(options.cycles)
    for connect in (over_stdio, over_http):
        print(connect.__name__)
        tokenizer = Tokenizer.from_file(options.tokenizer).compile()
        anyio.run(loop, connect, options.file, options.old, options.new, tokenizer)
    return None


if __name__ == "__main__":
    main()
