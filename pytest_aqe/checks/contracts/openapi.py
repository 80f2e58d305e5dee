"""What a new OpenAPI document breaks for the clients of the old one."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from pytest_aqe.checks.contracts.references import Document
from pytest_aqe.checks.contracts.schemas import Break, Comparison, Flat

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
_VARIABLE = re.compile(r"\{[^}]*\}")


class Operation(NamedTuple):
    title: str
    own: dict[str, Any]
    parameters: dict[tuple[str, str], Any]
    security: list[dict[str, Any]]
    is_webhook: bool
    prefixes: set[str]
    """The paths of its servers."""


def _operations(document: Document) -> dict[tuple[str, str], Operation]:
    """The name of a path's variable is no part of a request, and a header's case is none either."""
    found = {}
    for section in ("paths", "webhooks"):
        for path, raw in (document.top.get(section) or {}).items():
            item, variables = document.followed(raw) or {}, _VARIABLE.findall(path)
            for method in (
                () if path.startswith("x-") else (each for each in _METHODS if each in item)
            ):
                own, parameters = item[method] or {}, {}
                for each in map(
                    document.followed, (*item.get("parameters", ()), *own.get("parameters", ()))
                ):
                    where, name = each.get("in"), str(each.get("name"))
                    if where == "path" and f"{{{name}}}" in variables:
                        name = str(variables.index(f"{{{name}}}"))
                    parameters[where, name.lower() if where == "header" else name] = each
                security = own.get("security", document.top.get("security")) or [{}]
                title = f"{method.upper()} {path}"
                servers = own.get("servers") or item.get("servers") or document.top.get("servers")
                prefixes = {urlsplit(each["url"]).path.rstrip("/") for each in servers or ()}
                found[method, _VARIABLE.sub("{}", path)] = Operation(
                    title, own, parameters, security, section == "webhooks", prefixes
                )
    return found


def _match(kind: str, offered: dict[str, Any]) -> Any:
    own = {name.partition(";")[0].strip().lower(): each or {} for name, each in offered.items()}
    kind = kind.partition(";")[0].strip().lower()
    return next((own[n] for n in (kind, kind.partition("/")[0] + "/*", "*/*") if n in own), None)


def _schema(holder: dict[str, Any]) -> Any:
    inner = next(iter((holder.get("content") or {}).values()), None) or {}
    return holder.get("schema", inner.get("schema", True))


def _style(parameter: dict[str, Any]) -> tuple[str, bool]:
    style = parameter.get(
        "style", "form" if parameter.get("in") in ("query", "cookie") else "simple"
    )
    return style, parameter.get("explode", style == "form")


def _scheme(document: Document, name: str) -> list[str]:
    """What a client sends to sign in."""
    schemes = (document.top.get("components") or {}).get("securitySchemes") or {}
    own = document.followed(schemes.get(name)) or {}
    return [str(own.get(key)).lower() for key in ("type", "scheme", "in", "name")]


class Comparing:
    def __init__(self, old: Document, new: Document) -> None:
        self._old, self._new = old, new
        self._flats = Flat(old), Flat(new)
        self._ways = {way: Comparison(*self._flats, way) for way in (True, False)}

    def breaks(self) -> Iterator[tuple[str, Break]]:
        """Each with its operation."""
        news = _operations(self._new)
        for key, old in _operations(self._old).items():
            if not (new := news.get(key)):
                is_warned = old.own.get("deprecated")
                yield old.title, Break("warning" if is_warned else "error", "", "is gone")
                continue
            if old.prefixes and new.prefixes and old.prefixes.isdisjoint(new.prefixes):
                yield new.title, Break("error", "", f"has moved to {min(new.prefixes) or '/'}")
            for part in (self._parameters, self._body, self._responses, self._security):
                yield from ((new.title, each) for each in part(old, new))

    def _inside(self, place: str, old: Any, new: Any, is_request: bool) -> Iterator[Break]:
        found = self._ways[is_request].breaks(_schema(old), _schema(new))
        return (each._replace(place=place + each.place) for each in found)

    def _parameters(self, old: Operation, new: Operation) -> Iterator[Break]:
        for key, now in new.parameters.items():
            place, was = f"{key[0]} parameter {now.get('name')}", old.parameters.get(key)
            if now.get("required") and key[0] != "path" and not (was and was.get("required")):
                yield Break("error", place, "is now required")
            if was:
                yield from self._inside(place, was, now, not old.is_webhook)
                is_plain = not {"array", "object"} & self._flats[0](_schema(was)).get(
                    "types", set()
                )
                if _style(was)[: 2 - is_plain] != _style(now)[: 2 - is_plain]:
                    yield Break("error", place, "is written in another style")
        for key, was in old.parameters.items():
            if key not in new.parameters and key[0] != "path":
                yield Break("warning", f"{key[0]} parameter {was.get('name')}", "is gone")

    def _content(self, place: str, old: Any, new: Any, is_request: bool) -> Iterator[Break]:
        for kind, was in (old.get("content") or {}).items():
            if (now := _match(kind, new.get("content") or {})) is None:
                yield Break("error", place, f"no longer has {kind}")
            else:
                yield from self._inside(place, was or {}, now, is_request)

    def _body(self, old: Operation, new: Operation) -> Iterator[Break]:
        was = self._old.followed(old.own.get("requestBody")) or {}
        now = self._new.followed(new.own.get("requestBody")) or {}
        if now.get("required") and not was.get("required") and not old.is_webhook:
            yield Break("error", "request body", "is now required")
        yield from self._content("request body", was, now, not old.is_webhook)

    def _responses(self, old: Operation, new: Operation) -> Iterator[Break]:
        news = {str(code).upper(): each for code, each in (new.own.get("responses") or {}).items()}
        for code, raw in (old.own.get("responses") or {}).items():
            place, code = f"response {code}", str(code).upper()
            if (own := next((n for n in (code, code[0] + "XX") if n in news), None)) is None:
                if code[0] == "2":
                    yield Break("error", place, "is gone")
                continue
            was, now = self._old.followed(raw) or {}, self._new.followed(news[own]) or {}
            if code.startswith("X-"):
                continue
            yield from self._content(place, was, now, old.is_webhook)
            headers = {
                n.lower(): self._new.followed(e) for n, e in (now.get("headers") or {}).items()
            }
            for name, each in (was.get("headers") or {}).items():
                before, after = self._old.followed(each), headers.get(name.lower())
                where = f"{place} header {name}"
                if before.get("required") and not (after and after.get("required")):
                    yield Break("error", where, "is no longer always there")
                elif after is None:
                    yield Break("warning", where, "is gone")
                else:
                    yield from self._inside(where, before, after, old.is_webhook)

    def _security(self, old: Operation, new: Operation) -> Iterator[Break]:
        """Each way in which a client could sign in must still be enough."""
        for had in old.security:
            if not any(
                all(
                    name in had
                    and set(scopes or ()) <= set(had[name] or ())
                    and _scheme(self._old, name) == _scheme(self._new, name)
                    for name, scopes in each.items()
                )
                for each in new.security
            ):
                yield Break(
                    "error", "security", f"{' with '.join(had) or 'no sign-in'} is no longer enough"
                )
