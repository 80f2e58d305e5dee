import shutil

import pytest

from tests.support.project import Project

FILES = {
    ".gitignore": "__pycache__\nout\n",
    "shop.py": """
        def price(count):
            return count * 3

        def shipping(total):
            if total > 100:
                return 0
            return 5
    """,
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
