"""Generation with no model."""

from tests.support.server import serving

CODE = """
    import datetime, os, random, socket, subprocess, sys

    def grade(points: int, scale: str = "letter") -> str:
        if points < 0:
            raise ValueError("negative")
        if scale == "percent":
            return f"{points}%"
        return "A" if points >= 917 else "B"

    def weekday(day: datetime.date) -> int:
        return day.weekday() + 1

    def encode(text):
        return text[::-1] + "!"

    def decode(text):
        return text[:-1][::-1]

    class Basket:
        def __init__(self):
            self.items = []

        def add(self, name: str):
            self.items.append(name)

        def take(self):
            if not self.items:
                raise OverflowError
            return self.items.pop()

    def roll():
        return random.randrange(10**9) + 1

    def spin():
        while True:
            pass

    def arguments():
        return len(sys.argv) + 1

    def launch():
        try:
            return subprocess.call(["true"])
        except OSError:
            return 127

    def escape(kind: int):
        if kind == 1:
            open(OUTSIDE, "w").close()
        elif kind == 2:
            socket.create_connection(("127.0.0.1", PORT)).sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
        elif kind == 3:
            subprocess.run(["touch", OUTSIDE])
        return os.environ.get("SHOP_TOKEN", "no") + "ne"
"""


def test_it_keeps_useful_tests_and_nothing_escapes(project, tmp_path):
    asked = []
    with serving(lambda request, _: asked.append(request) or (200, b"", ())) as url:
        names = f"\n    OUTSIDE, PORT = {str(tmp_path / 'outside')!r}, {url.rpartition(':')[2]}\n"
        mine = "import shop\ndef test_mine(): assert shop.grade(1) == 'B'\n"
        project.write(
            {
                "shop.py": CODE + names,
                "checks/test_shop_generated.py": mine,
                "pyproject.toml": "[tool.ruff]\n",
            }
        )
        project.env |= {"SHOP_TOKEN": "tr0ub4dor", "PYTEST_AQE_DEBUG": ""}
        project.aqe()
        found = project.json("generate", "--time", "4s", "--write")
    assert (asked, (tmp_path / "outside").exists()) == ([], False)
    (file,) = found["files"]
    assert file["path"] == "checks/test_shop_generated_2.py"
    assert (project.root / "checks/test_shop_generated.py").read_text() == mine
    text = (project.root / file["path"]).read_text()
    for wanted in (
        "pin what the code does today",
        'scale="percent"',
        "pytest.raises(OverflowError)",
        "shop.decode(shop.encode(value)) == value",
        "shop.weekday(datetime.date(",
        '== "none"',
    ):
        assert wanted in text
    assert "shop.roll" not in text
    assert "shop.launch" not in text
    assert "shop.arguments" not in text
    del project.env["SHOP_TOKEN"]
    assert project.aqe().code == 0
    left = {each["function"] for each in project.json("coverage", "gaps")["gaps"]}
    assert left <= {"roll", "spin", "arguments", "launch", "escape"}


def test_for_a_change_it_kills_the_survivors_and_only_shows_a_diff(change):
    change.edit("shop.py", "total > 100", "total > 150")
    # As pytest-rerunfailures does.
    opening = "with socket.socket() as own: own.bind(('127.0.0.1', 0))"
    change.write({"conftest.py": f"import socket\ndef pytest_configure():\n    {opening}"})
    change.aqe()
    done = change.cli("generate", "--base", "main", "--time", "2s")
    assert "+    assert shop.shipping(150) == 5" in done.stdout
    assert "+    assert shop.shipping(151) == 0" in done.stdout
    assert change.git("status", "--short") == "M shop.py\n?? conftest.py"
