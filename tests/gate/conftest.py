import shutil

import pytest

from tests.support.project import SHOP, Project

FILES = {
    ".gitignore": "__pycache__\nout\n",
    "shop.py": SHOP,
    "test_shop.py": """
        from shop import price, shipping

        def test_price():
            assert price(2) == 6

        def test_small():
            assert shipping(10) == 5

        def test_large():
            assert shipping(200) == 0
    """,
}


class Change(Project):
    def gate(self, *args, base="main"):
        verdict = self.json("gate", *(["--base", base] if base else []), *args, codes=(0, 1))
        assert self.last_code == (verdict["decision"] == "block")
        return verdict

    def on_main(self, files, *gate_args):
        """Change main, record it, and start the topic afresh from there."""
        self.git("checkout", "-q", "main")
        self.write(files)
        self.commit()
        for result in self.root.glob("out/*"):  # those older than the commit are stale
            result.touch()
        self.aqe()
        if gate_args:
            self.gate(*gate_args, base=None)
        self.git("checkout", "-qB", "topic")


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("recorded") / "project")
    project.write(FILES)
    project.commit()
    assert project.aqe().code == 0
    project.git("checkout", "-qb", "topic")
    return project.root


@pytest.fixture
def change(recorded, tmp_path):
    """A branch off a main whose run is recorded."""
    shutil.copytree(recorded, tmp_path / "project")
    return Change(tmp_path / "project")
