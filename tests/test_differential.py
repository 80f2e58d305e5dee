"""Whatever the edits and the runs in between, a run ends with the failures of plain pytest.

For a long search: pytest tests/test_differential.py --seeds 500 -n auto
"""

from tests.support.generated import Generated

STEPS = 7
PARTIAL_RUNS = (["-x"], ["-k", "1 or 3"], ["test_1.py"], ["--lf"], ["--co"])


def pytest_generate_tests(metafunc):
    first = metafunc.config.getoption("first_seed")
    metafunc.parametrize("seed", range(first, first + metafunc.config.getoption("seeds")))


def test_same_failures_as_plain_pytest(project, seed):
    generated = Generated(project, seed)
    generated.accept(project.pytest())
    assert project.aqe().code == 0
    story = []
    for _ in range(STEPS):
        story += (generated.edit() for _ in range(generated.random.choice((1, 1, 2))))
        if generated.random.random() < 0.3:
            story.append(args := generated.random.choice(PARTIAL_RUNS))
            project.aqe(*args)
            continue
        got, truth = project.aqe(), project.pytest("-pno:cacheprovider")
        assert (got.failed, got.code) == (truth.failed, truth.code), f"{story}\n{got.output}"
        story.append(f"ran {len(got.ran)}")
        if generated.random.random() < 0.7:
            generated.accept(truth)
            story.append("accept")
    project.aqe()
    assert not {*project.aqe().ran} - project.pytest().failed - _needed(project), story


def _needed(project):
    return {test for test, reason in project.reasons.items() if "must run before" in reason}
