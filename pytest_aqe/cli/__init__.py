"""The `aqe` command."""

from pytest_aqe.cli.commands import aqe, fail


def main() -> None:
    try:
        aqe(prog_name="aqe")
    except Exception as error:  # as while an operation is being imported
        fail(error, as_json=False)
