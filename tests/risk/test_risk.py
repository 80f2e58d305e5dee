import random
import subprocess

from pytest_aqe.git.repository import Repository
from pytest_aqe.risk import learning

LARGE = {f"part{n}/code.py": "if x:\n    y = 1\n" * 60 for n in range(3)} | {
    f"part0/more{n}.py": "z = 1\n" * 80 for n in range(12)
}


def history(project, commits):
    """Each is a subject and the files that it writes, a week after the one before."""
    project.git("init", "-q", "-b", "main")
    stream = ""
    for week, (subject, files) in enumerate(commits):
        stream += (
            f"commit refs/heads/main\ncommitter test <test@example.com> {10**9 + week * 604_800}"
            " +0000\n"
        )
        stream += f"data {len(subject)}\n{subject}\n"
        stream += "".join(f"M 644 inline {n}\ndata {len(t)}\n{t}\n" for n, t in files.items())
    subprocess.run(
        ["git", "fast-import", "--quiet"], input=stream.encode(), cwd=project.root, check=True
    )
    project.git("reset", "-q", "--hard")


def test_a_fix_blames_the_change_that_wrote_its_lines_across_a_rename(project):
    history(project, [("Start", {"a.py": "a\nb\nc\nd\n"}), ("Add", {"a.py": "a\nb\nX\nc\nd\n"})])
    project.git("mv", "a.py", "b c.py")
    project.edit("b c.py", "a\n", "top\na\n")
    project.commit()
    project.edit("b c.py", "X", "Y")
    project.git("commit", "-qam", "Fix the crash")
    repository = Repository.needed(project.root)
    past = learning.replay(repository, repository.commit("HEAD"))
    assert past.labels == [False, True, False, False]
    assert (past.measures[3]["size"], past.measures[3]["churn"]) == (6, 3)


def test_it_learns_what_size_does_not_tell(project):
    chance, commits = random.Random(0), []
    for number in range(330):
        is_bad = chance.random() < 0.3
        names = [f"m{number}_{n}.py" for n in range(3 if is_bad else 1)]
        commits.append(
            ("Add", dict.fromkeys(names, "x = 1\n" * (1 if is_bad else chance.randint(1, 6))))
        )
        commits += [("Fix it", {names[0]: "x = 2\n"})] * is_bad
    history(project, commits)
    project.write({f"n{n}.py": "def f():\n    return 1\n" for n in range(3)})
    found = project.json("analyze", "diff")
    assert not found["is_default_model"]
    assert found["change"]["chance"] > 0.5 > found["files"][0]["chance"]
    assert found["change"]["reasons"]
    assert project.json("analyze", "files")["files"][0]["chance"] > 0
    project.write({"test_n.py": "import n0, n1, n2\ndef test_n(): assert n0.f()"})
    project.aqe()
    project.write({f"n{n}.py": "def f():\n    return 2\n" for n in range(3)})
    project.aqe("--aqe-effort=auto")
    assert "have held a defect" in project.report["run"]["effort"]["reasons"][0]


def test_it_goes_by_size_where_that_does_best(project):
    chance, commits = random.Random(0), []
    for number in range(330):
        is_bad = chance.random() < 0.3
        names = [f"m{number}_{n}.py" for n in range(1 if is_bad else 8)]
        commits.append(("Add", dict.fromkeys(names, "x = 1\n" * (9 if is_bad else 1))))
        commits += [("Fix it", {names[0]: "x = 1\n" * 8 + "x = 2\n"})] * is_bad
    history(project, commits)
    project.write({"n.py": "x = 1\n"})
    assert "lines added alone, as no model" in project.cli("analyze", "diff").stdout


def test_risk_warns_and_never_blocks(change):
    change.on_main(
        {
            "pyproject.toml": (
                "[tool.aqe.gate]\nchange_risk = 30\npatch_coverage = false\ncoverage_drop = false"
            )
        }
    )
    change.edit("shop.py", "count * 3", "3 * count")
    change.aqe()
    assert change.gate()["metrics"]["change_risk"]["status"] == "met"
    change.write(LARGE)
    change.aqe()
    verdict = change.gate()
    assert verdict["decision"] == "warn"
    assert "by the default model" in verdict["warnings"][0]
    assert "too few changes" in change.json("analyze", "diff", "--base", "main")["model"]
