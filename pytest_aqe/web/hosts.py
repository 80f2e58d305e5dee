"""Which addresses a request may go to."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from pytest_aqe.errors import BadInput

LOOPBACK = ("localhost", "127.0.0.1", "::1")


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def host_of(url: str) -> str:
    """Refuses what two parsers could read as two hosts."""
    try:
        parts = urlsplit(url)
        is_plain = parts.port != 0 and not {"\\", "@", "%"} & set(parts.netloc)
    except ValueError as error:
        raise BadInput(f"{url!r} is not a URL: {error}") from error
    if not (is_url(url) and parts.hostname and is_plain and url.isprintable()):
        raise BadInput(f"{url!r} is not an http or https URL of a host, with no user name")
    return parts.hostname


def check(url: str, allowed: Sequence[str] | None) -> None:
    """`allowed` has the hosts beside loopback, or is None for any."""
    host = host_of(url)
    if allowed is not None and host not in (*LOOPBACK, *map(str.lower, allowed)):
        raise BadInput(f"{host} is not loopback, and `allow_hosts` in [tool.aqe] does not name it")


def page_name(url: str) -> str:
    """The same for a local server on any port."""
    parts = urlsplit(url)
    return ("" if parts.hostname in LOOPBACK else parts.hostname or "") + (parts.path or "/")
