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


def test_weekdays_count_as_in_cron():
    assert "day_of_week='mon-fri'" in str(protocol.Triggers(schedule="0 8 * * 1-5").cron())
