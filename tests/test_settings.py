import pytest

from pytest_aqe import settings
from pytest_aqe.errors import BadInput


def test_unknown_key_names_the_nearest(shop):
    shop.write({"pyproject.toml": "[tool.aqe]\nalways-run = []"})
    run = shop.aqe()
    assert run.code == 4
    assert "unknown setting 'always-run' in [tool.aqe]: did you mean 'always_run'?" in run.output


@pytest.mark.parametrize(
    "table", [{"always_run": "a"}, {"inputs": {"a": "b"}}, {"miss_limit": True}, {"reorder": 1}]
)
def test_wrong_type_names_the_key(table):
    with pytest.raises(BadInput, match=f"^{next(iter(table))} in .* must be"):
        settings.parse({"aqe": table})


def test_file_as_windows_saves_it(tmp_path):
    (tmp_path / "pyproject.toml").write_bytes(b"\xef\xbb\xbf[tool.aqe]\r\n\r\nreorder = false\r\n")
    assert settings.parse(settings.read_tool_tables(tmp_path)).reorder is False


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("tests", True),
        ("tests/test_a.py::test_x", True),
        ("*::test_x[1-2]", True),
        ("tests/test_a.py::test", False),
        ("test", False),
    ],
)
def test_patterns(pattern, expected):
    assert settings.matches("tests/test_a.py::test_x[1-2]", [pattern]) is expected
