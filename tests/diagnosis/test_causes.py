"""Failures grouped by cause, with suspect lines."""

from pytest_aqe.diagnosis import causes

CODE = """
    def price(n):
        total = n * 3
        return total

    def label(n):
        return str(n)

    def stock(n):
        return n

    def common(n):
        return n
"""
TESTS = """
    import pytest, socket, shop
    many = pytest.mark.parametrize("n", range(1, 21))

    @many
    def test_price(n): assert shop.price(shop.common(n)) == 3 * n
    @many
    def test_double(n): assert shop.price(2 * n) % 6 == 0
    @many
    def test_label(n): assert shop.label(shop.common(n)).isdigit()
    @many
    def test_stock(n): assert shop.stock(shop.common(n))
"""


def test_many_failures_read_as_the_faults_they_are(project):
    project.write({"shop.py": CODE, "test_shop.py": TESTS})
    project.commit()
    project.aqe()
    project.edit("shop.py", "n * 3", "n * 3 + 1")
    project.edit("shop.py", "str(n)", "{}[f'key {n}']")
    project.edit("shop.py", "def common(n):\n    return n", "def common(n):\n    return +n")
    down = "def test_{0}(): raise ConnectionRefusedError(111, 'port {1}')\n"
    project.write({"test_down.py": down.format("a", 80) + down.format("b", 81)})
    for _ in range(2):  # the second time, the edits are no longer the latest change
        run = project.aqe()
        found = [(len(each["tests"]), each["suspects"][:1]) for each in project.report["causes"]]
        assert [(n, [(s["function"], s["line"]) for s in own]) for n, own in found] == [
            (40, [("price", 2)]),
            (20, [("label", 6)]),
            (2, []),
        ]
    assert "aqe: 62 failures, 3 causes" in run.output
    assert "40  suspect shop.py:2 in price" in run.output
    assert "A suspect for 40 failures" in (project.root / ".aqe/reports/results.sarif").read_text()
    assert (
        "- 40 failures, suspect ` shop.py:2 `" in project.cli("report", "--format=markdown").stdout
    )


def test_history_shows_which_failure_brings_another():
    def failed(name):
        failure = {"message": name, "path": "a.py", "line": 1, "signature": name}
        return {"id": name, "failure": failure}

    def follows(earlier):
        return [
            each.get("follows")
            for each in causes.find([failed("api"), failed("db")], None, (), earlier)
        ]

    assert follows([{"api", "db"}] * 3 + [{"api"}]) == ["db", None]
    assert follows([{"api", "db"}] * 2 + [{"api"}]) == [None, None]
