import pytest

SHOP = """
    def total(kind, n):
        rate = 2
        if kind == "refund" and n == 7:
            return 10 - rate * 5
        return rate * n
"""
TEST = """
    import pytest, shop

    @pytest.mark.parametrize("n", range(10))
    def test_{0}(n):
        assert shop.total({0!r}, n) >= 0
"""


@pytest.fixture
def wide(project):
    """Forty recorded tests in four files, which all run one line. One takes a way of its own."""
    files = {f"test_{kind}.py": TEST.format(kind) for kind in ("buy", "lend", "rent", "refund")}
    project.write({"shop.py": SHOP} | files)
    project.commit()
    assert project.aqe().code == 0
    return project
