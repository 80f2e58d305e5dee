import subprocess
import sys
from datetime import datetime, timedelta

import pytest

from pytest_aqe.agents import protocol
from pytest_aqe.errors import BadInput

LISTENER = """
    from pytest_aqe.hooks import hookimpl

    @hookimpl
    def aqe_event(event):
        with open("../heard", "a") as file:
            print(event.name, file=file)
"""


def statuses(found):
    return {each["step"]: each["status"] for each in found["steps"]}


def test_built_in_protocols_follow_the_results(change):
    assert len(change.json("protocols")["protocols"]) == 9
    assert all(protocol.read(each).steps for each in protocol.BUILT_IN.iterdir())
    change.edit("shop.py", "count * 3", "count * 4")
    red = change.json("orchestrate", "--protocol", "tdd-cycle", codes=(1,))
    assert [*statuses(red).values()] == ["bad", "skipped", "skipped", "skipped"]
    found = change.json("orchestrate", "--protocol", "defect-investigation", codes=(1,))
    assert found["results"]["cause"]["kind"] == "regression"
    change.edit("shop.py", "count * 4", "3 * count")
    found = change.json("orchestrate", "--protocol", "quality-gate", "--base", "main")
    assert found["results"]["gate"]["decision"] == "deploy"


def test_time_outs_retries_and_events(project):
    info = "../site-packages/own-1.dist-info"
    steps = """
        steps:
          slow: {run: test, timeout: 0.3s, retries: 1}
          after: {run: flaky, depends_on: [slow]}
          beside: {run: claims}
    """
    project.write(
        {
            "aqe-protocols/Own.yaml": steps,
            "conftest.py": "import time; time.sleep(600)",
            "../site-packages/own.py": LISTENER,
            f"{info}/METADATA": "Name: own\nVersion: 1",
            f"{info}/entry_points.txt": "[pytest_aqe]\nown = own",
        }
    )
    found = project.json("orchestrate", "--protocol", "own", codes=(3,))
    assert statuses(found) == {"slow": "error", "after": "skipped", "beside": "ok"}
    assert (found["steps"][0]["attempts"], found["steps"][0]["summary"]) == (
        2,
        ["it took longer than 0.3s"],
    )
    names = ["protocol-started", *["step-finished"] * 3, "protocol-finished"]
    assert [
        each["name"] for each in project.json("events", "--after", "3", "--replay")["events"]
    ] == names[3:]
    assert (project.root.parent / "heard").read_text().split() == names + names[3:]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            "steps: {a: {run: test, depends_on: [b]}, b: {run: test, depends_on: [a]}}",
            "cycle: a -> b -> a",
        ),
        ("steps: {tests: {run: test, depends_on: [test]}}", "no step 'test': did you mean 'tests'"),
        ("steps: {a: {run: tset}}", "for the step a, 'tset'"),
        ("steps: {a: {run: gate, with: {bsae: main}}}", "argument of gate 'bsae'"),
        ("steps: {a: {run: gate, with: {base: $b.c}}}", "dependency of a 'b'"),
        ("steps: {a: {run: test, need: []}}", "steps.a.need"),
        ("triggers: {events: [run]}\nsteps: {a: {run: test}}", "no event 'run'"),
        ("triggers: {schedule: often}\nsteps: {a: {run: test}}", "fields"),
    ],
)
def test_faults_are_refused_by_name(tmp_path, text, said):
    (tmp_path / "own.yml").write_text(text)
    with pytest.raises(BadInput, match=said):
        protocol.read(tmp_path / "own.yml")


@pytest.mark.parametrize(
    ("days", "dates"),
    [
        ("* * 1-5/2", [3, 5, 7]),
        ("* * SUN-TUE", [2, 3, 4]),
        ("* * */3", [1, 2, 5]),
        ("1 * 1", [1, 3, 10]),
    ],
)
def test_days_count_as_in_cron(days, dates):
    trigger, now = (
        protocol.Triggers(schedule=f"0 8 {days}").cron(),
        datetime(2028, 1, 1).astimezone(),
    )
    for date in dates:
        now = trigger.get_next_fire_time(None, now + timedelta(hours=1))
        assert now.day == date


def test_a_wrong_path_into_a_result_is_an_error(change):
    own = "steps: {a: {run: flaky}, b: {run: gate, with: {base: $a.typo}, depends_on: [a]}}"
    change.write({"aqe-protocols/own.yml": own})
    assert statuses(change.json("orchestrate", "--protocol", "own", codes=(3,)))["b"] == "error"


def test_a_run_that_ends_early_with_code_0_is_not_green(change):
    early = "import pytest\ndef test_a(): pytest.exit('', returncode=0)\ndef test_b(): assert 0"
    change.write({"test_early.py": early})
    assert "did not finish" in change.json("test", codes=(1,))["summary"]


def test_the_tests_are_started_as_the_user_starts_them(change):
    command = [
        sys.executable,
        "-P",
        "-c",
        "import pytest; pytest.main(['-paqe', '-pobserver', '--aqe'])",
    ]
    subprocess.run(command, cwd=change.root, env=change.env, check=True, capture_output=True)
    assert "0 ran" in change.json("test")["summary"]
