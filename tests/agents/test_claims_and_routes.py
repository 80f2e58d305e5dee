import json
import subprocess
import sys
import time

import pytest

from pytest_aqe.agents import routing
from pytest_aqe.operations import claims
from pytest_aqe.operations.base import Project
from pytest_aqe.operations.registry import BY_COMMAND
from pytest_aqe.store import work

RACE = """
    import os, sys
    from pytest_aqe.operations import base, claims

    project, (reading, writing) = base.Project.find(), os.pipe()
    for number in range(20):
        if not os.fork():
            os.read(reading, 1)
            os._exit(claims.take(project, sys.argv[1], owner=f"agent {number}").shell_code())
    os.write(writing, b"." * 20)
    print(sorted(os.waitstatus_to_exitcode(os.wait()[1]) for _ in range(20)))
"""


@pytest.fixture
def item(project):
    own = Project.find(project.root)
    work.offer(own.state, "own", [work.Item("a", "Mend it", "a.py", 1, 1)], lambda *_: True)
    return own, claims.listing(own).items[0].id


def test_of_twenty_processes_one_wins(project, item):
    project.write({"race.py": RACE})
    done = subprocess.run(
        [sys.executable, "race.py", item[1]], cwd=project.root, capture_output=True, check=True
    )
    assert json.loads(done.stdout) == [0] + [1] * 19


def test_a_claim_is_a_lease(item):
    assert not claims.take(*item, owner="one").is_bad()
    assert claims.take(*item, owner="two").is_bad()
    assert claims.release(*item, owner="two").is_bad()
    assert claims.hand_over(*item, owner="one", to="two", lease="0.001").items[0].owner == "two"
    time.sleep(0.002)
    assert claims.listing(item[0]).items[0].state == "stale"
    assert not claims.take(*item, owner="three").is_bad()
    assert claims.release(*item, owner="three").items[0].state == "open"


def test_items_close_when_a_run_shows_them_fixed(change):
    change.edit("shop.py", "def shipping", "def tax():\n    return 2\n\ndef shipping")
    change.aqe()
    change.json("mutate")
    assert sorted(each["source"] for each in change.json("claims")["items"]) == [
        "gap",
        "mutation",
        "mutation",
    ]
    change.write(
        {"test_more.py": "from shop import *\ndef test_it(): assert tax() + shipping(100) == 7"}
    )
    assert change.json("claims")["total"] == 3
    change.aqe()
    change.json("mutate")
    assert (change.json("claims")["total"], change.json("claims", "--closed")["total"]) == (1, 2)


def test_routing_learns_and_says_when_nothing_fits(tmp_path):
    project, task = Project.find(tmp_path), "give the frobnicator a whirl"
    found = routing.route(project, "which tests are flaky?").choice
    assert (found.command, found.tool, found.lacks) == ("flaky", "qe_flaky", ["run"])
    assert found.score == pytest.approx(
        0.3 * found.similarity + 0.4 * found.success + 0.3 * found.capability, abs=0.002
    )
    assert routing.route(project, task).choice is None
    routing.route(project, task, helped="load")
    assert routing.route(project, task + " now").choice.command == "load"
    for _ in range(2):
        routing.route(project, task, failed="load", helped="chaos")
    assert routing.route(project, task).choice.command == "chaos"


def test_each_route_leads_somewhere(project):
    protocols = {
        f"orchestrate --protocol {name}" for name in project.json("protocols")["protocols"]
    }
    assert routing._table(()).targets.keys() <= BY_COMMAND.keys() | protocols


def test_init_adds_the_server_beside_others(project):
    project.write(
        {".mcp.json": '{"mcpServers": {"other": {"command": "x"}}}\n', "AGENTS.md": "Mine.\n"}
    )
    for _ in range(2):
        project.json("init", "--mcp", "--yes")
    servers = json.loads((project.root / ".mcp.json").read_text())["mcpServers"]
    assert (servers["aqe"]["args"][-1], servers["other"]) == ("mcp", {"command": "x"})
    guide = (project.root / "AGENTS.md").read_text()
    assert guide.startswith("Mine.\n\n## Tests")
    assert guide.count("## Tests") == 1
