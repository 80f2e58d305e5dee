import shutil

import pytest

from tests.support.change import FILES, Change
from tests.support.project import SHOP, Project


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, default=4, help="generated projects to compare on")
    parser.addoption("--first-seed", type=int, default=0, help="the seed of the first of them")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def shop(project):
    """A recorded project with two functions, each with a test in a file of its own."""
    project.write(
        {
            "shop.py": SHOP,
            "test_price.py": """
                from shop import price

                def test_price():
                    assert price(2) == 6
            """,
            "test_shipping.py": """
                from shop import shipping

                def test_small():
                    assert shipping(10) == 5

                def test_large():
                    assert shipping(200) == 0
            """,
        }
    )
    assert project.aqe().code == 0
    return project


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
