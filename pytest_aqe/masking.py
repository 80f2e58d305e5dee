"""Keeps secrets out of all that we store or write: the environment's, and those in the code."""

import re
from collections.abc import Mapping

_SECRET_NAME = re.compile(
    r"SECRET|TOKEN|PASSW|PASSPHRASE|CREDENTIAL|PRIVATE|APIKEY|WEBHOOK|COOKIE"
    r"|(?:^|_)(?:KEYS?|PASS|PAT|AUTH|AUTHORIZATION|DSN|SALT|PIN)(?:_|$)|._PWD$",
    re.IGNORECASE,
)
# A user name and password inside a URL are secret whatever the variable is called.
_URL_PASSWORD = re.compile(r"(?<=://)([^/:@\s]*:)([^/@\s]+)(?=@)")
# Shorter values, such as "1" or "true", would blank out ordinary text.
_SHORTEST = 6
MASK = "***"
IN_CODE: set[str] = set()
"""The secrets that a security audit has found in the project's files."""


def is_secret(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def without_passwords(value: str) -> str:
    return _URL_PASSWORD.sub(r"\1" + MASK, value)


class Masker:
    """Replaces the secret values of some environments wherever they stand in a text."""

    def __init__(self, *environments: Mapping[str, str]) -> None:
        secrets = set(IN_CODE)
        for environment in environments:
            for name, value in environment.items():
                if is_secret(name):
                    secrets.update((value, *value.splitlines()))
                secrets.update(password for _, password in _URL_PASSWORD.findall(value))
        # Failure messages show values by repr, and test ids escape all that is not ASCII.
        forms = {form for s in secrets for form in (s, repr(s)[1:-1], ascii(s)[1:-1])}
        self._secrets = sorted((s for s in forms if len(s) >= _SHORTEST), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text

    def test_id(self, nodeid: str) -> str:
        """Only its parameters can hold a secret. The rest is in the repository for all to read."""
        name, bracket, parameters = nodeid.partition("[")
        shown = name + bracket + self(parameters) if bracket else nodeid
        if shown == nodeid and shown.isascii():
            return nodeid  # and not a copy, of which a large suite would keep many
        return shown.encode(errors="backslashreplace").decode()

    def message(self, text: str) -> str:
        """Also hides what is left of a secret after pytest has cut its middle out with "..."."""
        text = self(text)
        if "..." in text:
            for secret in self._secrets:
                for size in range(min(len(secret), 256) - 1, 3, -1):
                    text = text.replace(secret[:size] + "...", MASK + "...")
                    text = text.replace("..." + secret[-size:], "..." + MASK)
        return text
