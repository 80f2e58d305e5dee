"""Errors that a user can act on. Each carries the exit code of the `aqe` command."""


class AqeError(Exception):
    """aqe could not do the job."""

    exit_code = 3


class BadInput(AqeError):
    """The arguments, the settings or a file that the user gave are wrong."""

    exit_code = 2
