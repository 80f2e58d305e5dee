"""A branch off a recorded main, and the gate's verdict on it."""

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
