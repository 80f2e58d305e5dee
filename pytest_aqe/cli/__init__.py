"""The `aqe` command."""

import gc

from pytest_aqe.cli.commands import aqe, fail


def main() -> None:
    gc.set_threshold(100_000)  # commands make many objects and little garbage
    try:
        aqe(prog_name="aqe")
    except Exception as error:  # as while an operation is being imported
        fail(error, as_json=False)
