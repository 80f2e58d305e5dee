"""The MCP server, through the SDK's own client."""

import json
import subprocess
import sys
import time
from contextlib import asynccontextmanager

import anyio
import httpx2
import jwt
import psutil
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client
from starlette.responses import Response

from pytest_aqe.agents import http
from tests.support.server import serving

RUN, READ = "run-token-0123456789", "read-token-0123456789"
COMMAND = ["-m", "pytest_aqe", "mcp"]
NAMED = (
    "tests_execute tests_why tests_investigate coverage_analyze coverage_gaps quality_evaluate"
    " defects_predict code_analyze security_scan visual_compare a11y_audit learning_optimize mutate"
    " brain_search claims_take tests_generate token_usage contracts_validate requirements_validate"
    " chaos_inject"
)


def environment(project):
    return project.env | {"PYTEST_ADDOPTS": "-paqe"}


def over_stdio(project, **options):
    own = StdioServerParameters(
        command=sys.executable, args=COMMAND, cwd=project.root, env=environment(project)
    )
    return Client(own, **options)


@asynccontextmanager
async def over_http(url, token):
    async with (
        httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {token}"}, timeout=60, trust_env=False
        ) as own,
        Client(streamable_http_client(url, http_client=own)) as client,
    ):
        yield client


async def call(client, name, **arguments):
    result = await client.call_tool(f"qe_{name}", arguments)
    return result.content[0].text if result.is_error else json.loads(result.content[0].text)


async def mend(client, project):
    project.edit("shop.py", "count * 3", "count * 4")
    red = await call(client, "tests_execute")
    assert (red["verdict"], red["causes"][0]["suspect"]) == ("bad", "shop.py:2 in price")
    project.edit("shop.py", "count * 4", "3 * count")
    assert (await call(client, "tests_execute"))["summary"].startswith("the suite is green")
    assert (await call(client, "quality_evaluate", base="main"))["decision"] == "deploy"


def test_the_loop_paging_and_guards_over_stdio(change, tmp_path):
    (change.root / "link").symlink_to(tmp_path)
    (tmp_path / "other.xml").touch()
    refused = [
        ("tests_execute", {"pytest_args": args}, said)
        for said, given in {
            "not allowed": (
                ["-p", "os"],
                ["-pos"],
                ["--junitxml=x"],
                ["-o", "a=b"],
                ["@args"],
                ["-xpos"],
            ),
            "outside the project": ([".."], ["link"], ["link/a.py::b"]),
            "no value for": (["-n", "1;id"],),
        }.items()
        for args in given
    ] + [
        ("mutate", {"paths": ["link/a.py"]}, "outside the project"),
        ("quality_evaluate", {"results": ["l*/*"]}, "outside the project"),
        ("a11y_audit", {"urls": ["../page.html"]}, "outside the project"),
        ("a11y_audit", {"urls": ["http://site.invalid/"]}, "not loopback"),
        ("a11y_audit", {"urls": ["http://localhost\\@site.invalid/"]}, "not an http"),
        ("load", {"host": "http://localhost.site.invalid"}, "not loopback"),
        ("tests_plan", {"output": "shop.py"}, "Extra inputs"),
        ("visual_compare", {"update": True}, "Extra inputs"),
        ("security_scan", {"dependencies": True}, "Extra inputs"),
        ("quarantine_add", {}, "no tool"),
    ]

    async def main():
        async with over_stdio(change) as client:
            names = {each.name for each in (await client.list_tools()).tools}
            assert names >= {f"qe_{each}" for each in NAMED.split()}
            for name, arguments, said in refused:
                assert said in await call(client, name, **arguments)
            assert "No module" not in str(
                await call(client, "tests_execute", pytest_args=["-k", "-pno_such"])
            )
            (change.root / "link").unlink()
            change.write(
                {"aqe-protocols/own.yml": "steps: {a: {run: test, with: {pytest_args: [-pos]}}}"}
            )
            assert "not allowed" in str(await call(client, "orchestrate", protocol="own"))
            await mend(client, change)
            many = (
                "import pytest\n@pytest.mark.parametrize('n', range(500))\ndef test_n(n): raise"
                " OSError('no ' * n)"
            )
            change.write({"test_many.py": many})
            result = await client.call_tool("qe_tests_execute", {"pytest_args": ["test_many.py"]})
            assert len(result.content[0].text) <= 4500
            page = json.loads(result.content[0].text)
            ids = [each["id"] for each in page["failures"]]
            while cursor := next(
                (c for c in page.get("more", ()) if c.endswith(":/failures")), None
            ):
                page = await call(client, "more", cursor=cursor)
                ids += (each["id"] for each in page["page"])
            assert len(ids) == len(set(ids)) == 500

    anyio.run(main)


def test_a_cancelled_call_ends_its_children(project):
    waits = (
        "import os, subprocess, sys, time\ndef test_it():\n    child ="
        " subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'],"
        " start_new_session=True)\n    os.mkdir(f'pids {os.getpid()} {child.pid}')\n   "
        " time.sleep(600)"
    )
    project.write({"test_slow.py": waits})
    told = []

    async def progress(_done, _total, message):
        told.append(message)

    async def main():
        async with over_stdio(project) as client:
            async with anyio.create_task_group() as group:
                group.start_soon(
                    lambda: client.call_tool("qe_tests_execute", {}, progress_callback=progress)
                )
                while not (found := list(project.root.glob("pids *"))):
                    await anyio.sleep(0.02)
                processes = [psutil.Process(int(each)) for each in found[0].name.split()[1:]]
                group.cancel_scope.cancel()
            with anyio.fail_after(20):
                while any(map(is_running, processes)):
                    await anyio.sleep(0.02)
            assert (await call(client, "claims"))["total"] == 0

    anyio.run(main)
    assert told == ["running the owed tests"]


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_the_clients_model_writes_a_test(change, mode):
    change.write(
        {
            "fee.py": "def fee(x):\n    return x + 7\n",
            "pyproject.toml": '[tool]\ncoverage.run.source = ["."]\n'
            'aqe.generate.providers = [{kind = "mcp"}]',
        }
    )
    change.edit("test_shop.py", "from shop", "import fee\nfrom shop")
    change.aqe()

    async def model(_context, asked):
        assert "return x + 7  # MISSING" in asked.messages[0].content.text
        text = types.TextContent(text="import fee\ndef test_fee(): assert fee.fee(1) == 8")
        return types.CreateMessageResult(role="assistant", content=text, model="own")

    async def main():
        async with over_stdio(change, sampling_callback=model, mode=mode) as client:
            assert (await call(client, "tests_generate", engine="model"))["files"][0]["lines"] == 1

    anyio.run(main)


def test_http_needs_a_token_with_the_scope(change):
    key = ec.generate_private_key(ec.SECP256R1())
    as_jwk = jwt.algorithms.ECAlgorithm.to_jwk
    private = jwt.PyJWK(as_jwk(key, as_dict=True))
    keys = {"keys": [as_jwk(key.public_key(), as_dict=True) | {"kid": "1"}]}
    change.write(
        {"test_token.py": "import os\ndef test_it(): assert 'AQE_MCP_TOKEN' not in os.environ"}
    )
    env = environment(change) | {"AQE_MCP_TOKEN": RUN, "AQE_MCP_READ_TOKEN": READ}

    async def main(url, issuer):
        def signed(**changes):
            claims = {
                "iss": issuer,
                "aud": url,
                "sub": "a",
                "exp": time.time() + 99,
                "scope": "read",
            }
            return jwt.encode(claims | changes, private, "ES256", {"kid": "1"})

        async with httpx2.AsyncClient(trust_env=False) as plain:
            for token in ("", "wrong", signed(aud="http://other.invalid"), signed(exp=1)):
                refusal = await plain.post(
                    url, headers={"Authorization": f"Bearer {token}"} if token else {}
                )
                assert refusal.status_code == 401
                assert "resource_metadata" in refusal.headers["WWW-Authenticate"]
            other_host = {"Authorization": f"Bearer {RUN}", "Host": "site.invalid"}
            assert (await plain.post(url, headers=other_host, json={})).status_code == 421
        for token in (READ, signed()):
            async with over_http(url, token) as client:
                assert "scope run" in await call(client, "tests_execute")
                assert (await call(client, "flaky"))["total"] == 0
        async with over_http(url, RUN) as client:
            await mend(client, change)

    with serving(lambda *_: (200, keys, ())) as issuer:
        command = [
            sys.executable,
            *COMMAND,
            "--http",
            "--port=0",
            f"--issuer={issuer}",
            f"--jwks={issuer}",
        ]
        with subprocess.Popen(
            command, cwd=change.root, env=env, stderr=subprocess.PIPE, text=True
        ) as server:
            try:
                url = server.stderr.readline().split()[-1]
                assert url.startswith("http://127.0.0.1:")
                anyio.run(main, url, issuer)
            finally:
                server.terminate()


def test_the_rate_is_100_a_second_with_bursts_of_200():
    now = [0.0]
    transport = httpx2.ASGITransport(http.Limited(Response(), lambda: now[0]))

    async def main():
        async with httpx2.AsyncClient(transport=transport) as client:
            for moment, allowed in ((0, 200), (0.5, 50), (100, 200)):
                now[0] = moment
                codes = [
                    (await client.get("http://localhost/")).status_code for _ in range(allowed + 2)
                ]
                assert codes == [200] * allowed + [429] * 2

    anyio.run(main)
