"""Small projects where selection tends to go wrong. Plain pytest is the truth."""

import os
import shutil
import tomllib
from pathlib import Path

import pytest

BYSTANDER = "test_zz_bystander.py::test_bystander"
COMMON = {
    "zz_other.py": "def seven():\n    return 7\n",
    "test_zz_bystander.py": "from zz_other import seven\ndef test_bystander(): assert seven() == 7",
}
CASES = {
    f"{file.stem}/{name}": case
    for file in sorted(Path(__file__).with_name("cases").glob("*.toml"))
    for name, case in tomllib.loads(file.read_text(encoding="utf-8")).items()
}


def apply(project, step):
    for name, old, new in step.get("edit", []):
        before = (project.root / name).stat()
        project.edit(name, old, new)
        if step.get("keep_mtime"):
            os.utime(project.root / name, ns=(before.st_atime_ns, before.st_mtime_ns))
    project.write(step.get("write", {}))
    for name in step.get("delete", []):
        (project.root / name).unlink()
    if step.get("damage_state"):
        (project.root / ".aqe/state.db").write_bytes(b"damaged" * 200)
    if step.get("move"):
        moved = project.root.with_name("moved hére")
        shutil.copytree(project.root, moved, copy_function=shutil.copy)
        shutil.rmtree(project.root)
        project.root = moved
    project.env |= step.get("env", {})


@pytest.mark.parametrize("name", CASES)
def test_same_verdict_as_plain_pytest(project, name):
    case = CASES[name]
    args = case.get("args", [])
    project.plugins += ["xdist"] if "-n" in args else []
    project.write(COMMON | case["files"])
    first = project.aqe(*args)
    assert first.code == 0, first.output
    for step in (*case.get("earlier", []), case):
        apply(project, step)
        got = project.aqe(*args, *step.get("also", []))
    truth = project.pytest(*args)

    assert (truth.code == 0) == case.get("green", False), truth.output
    assert (got.failed, got.code) == (truth.failed, truth.code), got.output
    idle = {*case.get("idle", []), *([] if case.get("wide") else [BYSTANDER])}
    assert not idle.intersection(got.ran), got.output
