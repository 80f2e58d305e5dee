"""The `aqe` command."""

from pytest_aqe.cli.commands import aqe


def main() -> None:
    aqe(prog_name="aqe")
