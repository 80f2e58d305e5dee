"""Reads the headers of the user's own site. It sends two plain GETs for each URL, and no attack."""

import re
from collections.abc import Iterator, Sequence
from email.message import Message
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urljoin, urlsplit
from urllib.request import HTTPRedirectHandler, ProxyHandler, Request, build_opener

from pytest_aqe.errors import AqeError
from pytest_aqe.findings import Checked, Finding, Level, Rule
from pytest_aqe.web import hosts

_STRANGER, _HOPS, _TIMEOUT, _HALF_YEAR = "https://stranger.invalid", 5, 15, 15_552_000
_SEVERITIES = {"error": 7.5, "warning": 5.0, "note": 2.0}
_SESSION = re.compile(r"sess|auth|token|sid|jwt|login|remember", re.IGNORECASE)
_RULES: dict[str, tuple[Level, int, str, str]] = {
    "no-https": ("error", 319, "The site is served without TLS", "Redirect to https."),
    "no-hsts": (
        "warning", 319, "Browsers are not told to keep to https for half a year",
        "Send Strict-Transport-Security: max-age=31536000.",
    ),
    "no-csp": (
        "warning", 693, "No policy limits where scripts come from",
        "Send a Content-Security-Policy with script-src or default-src.",
    ),
    "weak-csp": (
        "warning", 693, "The policy allows inline scripts, or those of any host",
        "Use nonces or hashes in place of 'unsafe-inline', and name the hosts.",
    ),
    "framing-allowed": (
        "warning", 1021, "Any site can put the page in a frame",
        "Add frame-ancestors 'self' to the Content-Security-Policy.",
    ),
    "type-sniffing": (
        "note", 693, "Browsers may guess the content's type",
        "Send X-Content-Type-Options: nosniff.",
    ),
    "referrer-leak": (
        "note", 200, "Whole URLs are sent to other sites",
        "Send Referrer-Policy: strict-origin-when-cross-origin.",
    ),
    "version-shown": ("note", 200, "A header gives a program's version", "Leave the version out."),
    "cookie-not-secure": ("warning", 614, "A cookie can travel without TLS", "Mark it Secure."),
    "cookie-readable": (
        "warning", 1004, "Scripts can read a session's cookie", "Mark it HttpOnly.",
    ),
    "cookie-cross-site": (
        "note", 1275, "A cookie goes along with other sites' requests", "Give it SameSite=Lax.",
    ),
    "cors-with-credentials": (
        "error", 942, "Any site can read the answers that a signed-in user gets",
        "Allow only a fixed list of origins, and never null.",
    ),
    "cors-any-origin": (
        "note", 942, "Any site can read the answer", "If it is not public, name the origins.",
    ),
}  # fmt: skip
Fault = tuple[str, str]
"""A rule, and the header or cookie that it is about."""


class _Stay(HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def check(urls: Sequence[str], allowed: Sequence[str] | None) -> Checked:
    findings, missed = [], []
    for url in urls:
        hosts.check(url, allowed)
        try:
            faults = dict.fromkeys(_faults(url))
        except AqeError as error:
            missed.append(str(error))
            continue
        for name, about in faults:
            level, cwe, title, advice = _RULES[name]
            link = f"https://cwe.mitre.org/data/definitions/{cwe}.html"
            tags = "security", f"CWE-{cwe}", "A02:2021" if cwe == 319 else "A05:2021"
            rule = Rule(name, title, advice, link, tags, _SEVERITIES[level])
            said = f"{url.partition('?')[0]}: {title}" + (f" ({about})" if about else "")
            findings.append(Finding(rule, level, said, "", 0, f"{hosts.page_name(url)} {about}"))
    return Checked(findings, missed, {"URLs": len(urls) - len(missed)})


def _get(url: str, origin: str) -> tuple[int, Message]:
    direct = [ProxyHandler({})] if hosts.host_of(url) in hosts.LOOPBACK else []
    request = Request(url, headers={"Origin": origin, "User-Agent": "pytest-aqe"})
    try:
        with build_opener(_Stay, *direct).open(request, timeout=_TIMEOUT) as response:
            return response.status, response.headers
    except HTTPError as error:
        with error:
            return error.code, error.headers
    except (OSError, HTTPException, ValueError) as error:
        raise AqeError(f"{url} gave no answer: {getattr(error, 'reason', error)}") from error


def _faults(url: str) -> Iterator[Fault]:
    for _ in range(_HOPS):
        status, headers = _get(url, _STRANGER)
        is_tls = urlsplit(url).scheme == "https"
        yield from _cookies(headers, is_tls)
        if not (300 <= status < 400 and "Location" in headers):
            break
        if hosts.host_of(target := urljoin(url, headers["Location"])) != hosts.host_of(url):
            raise AqeError(f"{url} leads to another host, {hosts.host_of(target)}")
        url = target
    if status >= 300 and status not in (401, 403):
        raise AqeError(f"{url} answered with {status}")
    if not is_tls and hosts.host_of(url) not in hosts.LOOPBACK:
        yield "no-https", ""
    yield from _headers(headers, is_tls)
    yield from _cors(headers, _STRANGER)
    yield from _cors(_get(url, "null")[1], "null")


def _headers(headers: Message, is_tls: bool) -> Iterator[Fault]:
    def own(name: str) -> str:
        return ",".join(headers.get_all(name, [])).lower()

    age = re.search(r'max-age\s*=\s*"?(\d{1,18})', own("Strict-Transport-Security"))
    if is_tls and not (age and int(age[1]) >= _HALF_YEAR):
        yield "no-hsts", ""
    if "nosniff" not in own("X-Content-Type-Options"):
        yield "type-sniffing", ""
    if own("Referrer-Policy").endswith(("unsafe-url", "no-referrer-when-downgrade")):
        yield "referrer-leak", ""
    for name in ("Server", "X-Powered-By"):
        if re.search(r"\d\.\d", own(name)):
            yield "version-shown", name
    if "html" in own("Content-Type"):
        policies = [_directives(each) for each in own("Content-Security-Policy").split(",")]
        scripts = [p.get("script-src", p.get("default-src")) for p in policies]
        if all(each is None for each in scripts):
            yield "no-csp", ""
        elif all(each is None or _is_loose(each) for each in scripts):
            yield "weak-csp", ""
        frames = any("*" not in each.get("frame-ancestors", "*") for each in policies)
        if not (frames or own("X-Frame-Options").startswith(("deny", "sameorigin"))):
            yield "framing-allowed", ""


def _directives(policy: str) -> dict[str, list[str]]:
    """Of two with one name, the first counts."""
    parts = [each.split() for each in policy.split(";") if each.strip()]
    return {name: sources for name, *sources in reversed(parts)}


def _is_loose(sources: list[str]) -> bool:
    # Beside a nonce or a hash, browsers ignore 'unsafe-inline'. With 'strict-dynamic', hosts too.
    has_nonce = any(each.startswith(("'nonce-", "'sha")) for each in sources)
    is_open = "'strict-dynamic'" not in sources and {"*", "http:", "https:", "data:"} & {*sources}
    return bool(is_open) or ("'unsafe-inline'" in sources and not has_nonce)


def _cookies(headers: Message, is_tls: bool) -> Iterator[Fault]:
    for cookie in headers.get_all("Set-Cookie", []):
        pair, *rest = cookie.split(";")
        name = pair.partition("=")[0].strip() if "=" in pair else "unnamed"
        marks = {each.replace(" ", "").lower() for each in rest}
        if "max-age=0" in marks:
            continue
        if is_tls and "secure" not in marks:
            yield "cookie-not-secure", name
        # A token against forged requests is meant for the page's own scripts.
        if "httponly" not in marks and _SESSION.search(name) and "srf" not in name.lower():
            yield "cookie-readable", name
        if not marks & {"samesite=lax", "samesite=strict"}:
            yield "cookie-cross-site", name


def _cors(headers: Message, origin: str) -> Iterator[Fault]:
    allowed = headers.get("Access-Control-Allow-Origin")
    if allowed == origin and headers.get("Access-Control-Allow-Credentials") == "true":
        yield "cors-with-credentials", "for the origin null" if origin == "null" else ""
    elif allowed in (origin, "*"):
        yield "cors-any-origin", ""
