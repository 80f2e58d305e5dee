"""Tells tests from the code under test, by their paths."""

from collections.abc import Collection


def is_test_file(name: str, test_files: Collection[str]) -> bool:
    *folders, file = name.split("/")
    if file == "conftest.py" or "tests" in folders or folders[:1] == ["test"]:
        return True
    # With --doctest-modules, pytest collects the code under test as well.
    return name in test_files and "test" in file


def is_test_name(name: str) -> bool:
    """Where pytest has not been asked."""
    file = name.rpartition("/")[2]
    is_named = file.startswith(("test_", "tests.")) or file.endswith("_test.py")
    return is_named or is_test_file(name, ())
