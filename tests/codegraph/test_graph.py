import io
import json

import networkx
import pytest

from tests.support.project import Project

FILES = {
    "pytest.ini": "[pytest]\npythonpath = src\n",
    "src/shop/__init__.py": "from .prices import *\n",
    "src/shop/prices.py": '''
        RATE = 3

        def net_price(count):
            """Work out what the customer pays before taxes."""
            return count * RATE
    ''',
    "src/shop/basket.py": """
        import shop as s
        from . import mail

        class Basket:
            def total(self):
                return s.net_price(2)

            def pay(self, net_price):
                for _ in range(2):
                    if net_price and self:
                        mail.send(self.total())

        class Gift(Basket):
            def wrap(self):
                return self.total()
    """,
    "src/shop/mail.py": "import shop.basket\n\ndef send(text):\n    return text\n",
    "test_shop.py": """
        from shop import basket, mail

        def test_total():
            assert basket.Gift().wrap() == 6

        def test_send():
            assert mail.send(1)
    """,
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("graph") / "project")
    project.write(FILES)
    project.commit()
    for _ in range(3):
        project.edit("src/shop/prices.py", "\n", "\n\n")
        project.write({"prices.md": project.git("rev-parse", "HEAD")})
        project.commit()
    assert project.aqe().code == 0
    return project


@pytest.mark.parametrize("target", ["RATE", "shop.prices.RATE", "src/shop/prices.py:1"])
def test_impact_follows_imports_and_inheritance(shop, target):
    impact = shop.json("kg", "impact", target)
    assert [(each["id"].rpartition("::")[2], each["steps"]) for each in impact["code"]] == [
        ("net_price", 1),
        ("Basket.total", 2),
        ("Basket.pay", 3),
        ("Gift.wrap", 3),
    ]
    assert (impact["tests"], impact["changes_with"]) == (
        ["test_shop.py::test_total"],
        ["prices.md"],
    )


def test_an_edit_is_read_alone_and_its_reach_is_drawn(shop):
    shop.json("kg", "index")
    shop.edit(
        "src/shop/mail.py", "def send(text):\n    return text", "def send(text):\n    return [text]"
    )
    shop.write({"broken.py": "def"})
    indexed = shop.json("kg", "index")
    picture = shop.cli("kg", "impact", "--mermaid").stdout
    shop.git("checkout", ".")
    (shop.root / "broken.py").unlink()
    assert (indexed["read"], list(indexed["unreadable"])) == (2, ["broken.py"])
    assert '"src/shop/basket.py::Basket.pay"]' in picture
    assert "1 test in 1 file" in picture
    assert shop.json("kg", "index")["removed"] == 1
    assert "did you mean 'net_price'" in shop.json("kg", "impact", "net_prize", codes=(2,))["error"]


def test_structure_search_and_export(shop):
    found = shop.json("kg", "structure")
    assert [each["modules"] for each in found["cycles"]] == [
        ["src/shop/basket.py", "src/shop/mail.py"]
    ]
    assert found["uncrossed"] == [
        {"caller": "src/shop/basket.py", "callee": "src/shop/mail.py", "calls": 1}
    ]
    assert shop.json("kg", "search", "customers paying tax")["matches"][0]["id"].endswith(
        "net_price"
    )
    assert shop.json("kg", "search", "sending", "--kind", "tests")["matches"][0]["kind"] == "test"
    edges = json.loads(shop.cli("kg", "export").stdout)["edges"]
    assert {"source": "test_shop.py", "target": "src/shop/mail.py::send", "kind": "tests"} in edges
    graph = networkx.read_graphml(
        io.StringIO(shop.cli("kg", "export", "--format", "graphml").stdout)
    )
    assert graph.number_of_edges() == len(edges)


def test_complexity(shop):
    found = shop.json("analyze", "complexity")
    worst = found["functions"][0]
    assert (worst["name"], worst["cyclomatic"], worst["cognitive"]) == ("Basket.pay", 4, 4)
    assert found["modules"][0] == {
        "path": "src/shop/basket.py",
        "imports": 2,
        "imported_by": 1,
        "instability": 0.67,
    }
    assert shop.json("analyze", "complexity") == found
    shop.write({"src/shop/basket.py": "def plain(): pass"})
    assert "Basket.pay" not in shop.cli("analyze", "complexity").stdout
