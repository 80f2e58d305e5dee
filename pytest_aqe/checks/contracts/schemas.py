"""Compares JSON Schemas in one direction: does the reader take all that the writer may send?"""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pytest_aqe.checks.contracts.references import REMOTE, Document
from pytest_aqe.errors import BadInput
from pytest_aqe.findings import Level
from pytest_aqe.phrases import some

_TYPES = frozenset(("string", "number", "integer", "boolean", "array", "object", "null"))
_FLOORS = ("minimum", "minLength", "minItems", "minProperties", "minContains")
_CEILINGS = ("maximum", "maxLength", "maxItems", "maxProperties", "maxContains")
_WIDER = {"int32": "int64", "float": "double"}
# Whether one of these takes all that another does cannot be told in general, so any change counts.
_OPAQUE = (
    "not", "if", "then", "else", "contains", "patternProperties", "propertyNames",
    "dependentRequired", "dependentSchemas", "unevaluatedProperties", "unevaluatedItems",
    "discriminator", "contentEncoding", "contentMediaType", "second union", REMOTE,
)  # fmt: skip
_REFERENCE = re.compile(r'"\$ref": ("(?:[^"\\]|\\.)*")')
_MOST_STEPS = 200_000
_ANYTHING: dict[str, Any] = {}


class Break(NamedTuple):
    level: Level
    place: str
    text: str


def _canonical(value: Any) -> str:
    return json.dumps(value, default=str, skipkeys=True)


class Flat:
    """Gives each schema of a document one form, with its `allOf` merged."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._has_nullable = str(document.top["openapi"]).startswith("3.0")
        self._known: dict[int, tuple[Any, dict[str, Any]]] = {}

    def __call__(self, raw: Any) -> dict[str, Any]:
        raw = self._document.followed(raw, is_schema=True)
        if id(raw) not in self._known:
            self._known[id(raw)] = raw, (merged := dict[str, Any]())
            own = {"type": []} if raw is False else raw if isinstance(raw, dict) else {}
            target = (
                [self._document.target(own["$ref"])] if isinstance(own.get("$ref"), str) else []
            )
            for part in (*map(self, (*own.get("allOf", ()), *target)), _normal(own)):
                _merge(merged, dict(part))
            if own.get("nullable") and "types" in merged and self._has_nullable:
                merged["types"] |= {"null"}
        return self._known[id(raw)][1]

    def spelled_out(self, value: Any) -> str:
        """With all that it refers to, however far."""
        texts, seen = [_canonical(value)], set[str]()
        for text in texts:
            for reference in sorted({*_REFERENCE.findall(text)} - seen):
                seen.add(reference)
                texts.append(_canonical(self._document.target(json.loads(reference))))
        return "".join(texts)

    def variants(self, schema: dict[str, Any]) -> list[dict[str, Any]]:
        if "variants" not in schema:
            rest = {key: each for key, each in schema.items() if key != "union"}
            schema["variants"] = [
                _merge(dict(rest), self(each)) | {"named": _name(each)}
                for each in schema.get("union", ())
            ]
        return schema["variants"] or [schema]


def _name(raw: Any) -> str:
    return str(raw.get("$ref", "")).rpartition("/")[2] if isinstance(raw, dict) else ""


def _normal(own: dict[str, Any]) -> dict[str, Any]:
    found = {k: v for k, v in own.items() if k not in ("types", "union", "variants", "values")}
    if "type" in own:
        types = (
            {own["type"]} if isinstance(own["type"], str) else {t or "null" for t in own["type"]}
        )
        found["types"] = types | ({"integer"} if "number" in types else set())
    if "enum" in own or "const" in own:
        found["values"] = set(map(_canonical, [own["const"]] if "const" in own else own["enum"]))
    if union := own.get("oneOf") or own.get("anyOf"):
        found["union"] = union
    if own.get("oneOf") and own.get("anyOf"):
        found["second union"] = own["anyOf"]
    # A bound is a number and whether that is left out, with the stricter one as the greater.
    for key in (*_FLOORS, *_CEILINGS):
        sign, beyond = 1 if key in _FLOORS else -1, own.get(f"exclusive{key.title()}")
        bounds = [(sign * own[key], beyond is True)] if key in own else []
        bounds += (
            [(sign * beyond, True)]
            if isinstance(beyond, int | float) and type(beyond) is not bool
            else []
        )
        if bounds and (key == "minimum" or max(bounds) != (0, False) or sign < 0):
            found[key] = max(bounds)
        else:
            found.pop(key, None)
    for key in ("format", "pattern"):
        found[key] = {own[key]} - {".*"} if key in own else set()
    found["required"] = set(own["required"]) if isinstance(own.get("required"), list) else set()
    return found


def _merge(into: dict[str, Any], part: dict[str, Any]) -> dict[str, Any]:
    for key, value in part.items():
        if key == "variants":
            continue
        if key not in into:
            into[key] = value
        elif key in ("types", "values"):
            into[key] = into[key] & value
        elif key in ("required", "format", "pattern"):
            into[key] = into[key] | value
        elif key in (*_FLOORS, *_CEILINGS):
            into[key] = max(into[key], value)
        elif key == "properties":
            both = into[key].keys() & value.keys()
            into[key] = into[key] | value | {n: {"allOf": [into[key][n], value[n]]} for n in both}
        elif key == "union":
            into["second union"] = [*into.get("second union", ()), value]
        elif key in _OPAQUE:
            into[key] = [into[key], value]
        elif key == "items":
            into[key] = {"allOf": [into[key], value]}
    return into


class Comparison:
    """Of requests, the old clients write and the new service reads. Of responses, the reverse."""

    def __init__(self, old: Flat, new: Flat, is_request: bool) -> None:
        self._is_request = is_request
        self._writer, self._reader = (old, new) if is_request else (new, old)
        self._clean: set[tuple[int, int]] = set()
        self._matched: dict[tuple[int, int], list[Break]] = {}
        self._steps = 0

    def breaks(self, old: Any, new: Any) -> list[Break]:
        written, read = (old, new) if self._is_request else (new, old)
        return self._compare(self._writer(written), self._reader(read))

    def _compare(self, written: dict[str, Any], read: dict[str, Any]) -> list[Break]:
        queue, seen, found = [("", written, read)], set(), list[Break]()
        for place, writer, reader in queue:
            if (pair := (id(writer), id(reader))) in seen or pair in self._clean:
                continue
            seen.add(pair)
            if (steps := self._steps + 1) > _MOST_STEPS:
                raise BadInput(f"its schemas take over {_MOST_STEPS:,} steps to compare")
            self._steps = steps
            if "union" in writer or "union" in reader:
                own = list(self._of_unions(writer, reader))
            else:
                own = [*self._of_values(writer, reader), *self._of_properties(writer, reader)]
                queue += (
                    (place + step, self._writer(a), self._reader(b))
                    for step, a, b in self._parts(writer, reader)
                )
            found += (each._replace(place=place + each.place) for each in own)
        if not found and not self._matched:
            self._clean |= seen
        return found

    def _of_unions(self, writer: dict[str, Any], reader: dict[str, Any]) -> Iterator[Break]:
        """Clients make a type of each named variant, so another that fits is no stand-in."""
        readers = self._reader.variants(reader)
        taken = {each.get("named") for each in self._writer.variants(writer)} - {"", None}
        for variant in self._by_type(writer):
            name = variant.get("named")
            own = [each for each in readers if name and each.get("named") == name]
            tried = []
            for each in own or [e for e in readers if not (name and e.get("named") in taken)]:
                if (pair := (id(variant), id(each))) not in self._matched:
                    self._matched[pair] = []  # for a schema that holds itself
                    self._matched[pair] = self._compare(variant, each)
                tried.append(self._matched[pair])
                if not tried[-1] and "union" in writer:
                    break
            if not tried:
                yield Break("error", "", f"{self._said('no longer takes', 'may now be')} {name}")
            elif "oneOf" in reader and "discriminator" not in reader and tried.count([]) > 1:
                yield Break("error", "", "now fits more than one of its oneOf")
            else:
                yield from min(tried, key=lambda o: (sum(e.level == "error" for e in o), len(o)))

    def _by_type(self, writer: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """A list of types is a union too."""
        for each in self._writer.variants(writer):
            types = each.get("types", set())
            if len(types - {"integer"} if "number" in types else types) > 1:
                yield from each.setdefault(
                    "by type", [each | {"types": {t}} for t in sorted(types)]
                )
            else:
                yield each

    def _said(self, of_request: str, of_response: str) -> str:
        return of_request if self._is_request else of_response

    def _of_values(self, writer: dict[str, Any], reader: dict[str, Any]) -> Iterator[Break]:
        lost = self._said("no longer takes", "may now be")
        types = writer.get("types", _TYPES)
        if "types" in reader and (more := types - reader["types"]):
            more = more - {"integer"} if "number" in more else more
            yield Break(
                "error",
                "",
                f"{lost} {', '.join(sorted(more)) if 'types' in writer else 'any type'}",
            )
        if types == {"null"}:
            return
        if "values" in reader:
            if "values" not in writer:
                yield Break(
                    "error",
                    "",
                    self._said(
                        "is now limited to some values", "is no longer limited to its values"
                    ),
                )
            elif values := sorted(writer["values"] - reader["values"]):
                yield Break("error", "", f"{lost} {some(values)}")
        changed = self._said("is stricter", "is looser")
        for key in (*_FLOORS, *_CEILINGS):
            if key in reader and (key not in writer or writer[key] < reader[key]):
                yield Break("error", "", f"its {key} {changed}")
        if reader.get("uniqueItems") and not writer.get("uniqueItems"):
            yield Break("error", "", f"its uniqueItems {changed}")
        if (step := reader.get("multipleOf")) and round(
            writer.get("multipleOf", step / 2) / step, 9
        ) % 1:
            yield Break("error", "", f"its multipleOf {changed}")
        for key in ("format", "pattern"):
            if reader[key] - writer[key] - {_WIDER.get(each) for each in writer[key]}:
                yield Break("error", "", f"its {key} has changed")
        for key in _OPAQUE:
            if key in reader and (
                self._reader.spelled_out(reader[key]) != self._writer.spelled_out(writer.get(key))
            ):
                yield Break("error", "", f"its {key.replace(REMOTE, 'remote schema')} has changed")
        if self._is_request and "default" in writer and writer["default"] != reader.get("default"):
            yield Break("warning", "", "its default has changed")

    def _visible(self, flat: Flat, schema: dict[str, Any]) -> tuple[dict[str, Any], set[str]]:
        own, other_way = schema.get("properties") or {}, self._said("readOnly", "writeOnly")
        hidden = {name for name, each in own.items() if flat(each).get(other_way)}
        return {n: e for n, e in own.items() if n not in hidden}, schema["required"] - hidden

    def _of_properties(self, writer: dict[str, Any], reader: dict[str, Any]) -> Iterator[Break]:
        if "object" not in writer.get("types", _TYPES):
            return
        written, always = self._visible(self._writer, writer)
        read, needed = self._visible(self._reader, reader)
        for name in sorted(needed - always, key=str):
            gone = "is no longer always there" if name in written else "is gone"
            yield Break("error", f".{name}", self._said("is now required", gone))
        is_closed = reader.get("additionalProperties") is False
        if self._is_request and is_closed and writer.get("additionalProperties") is not False:
            yield Break("error", "", "no longer takes other properties")
        gone_now = (
            written.keys() - read.keys()
            if self._is_request
            else read.keys() - written.keys() - needed
        )
        for name in sorted(gone_now, key=str):
            yield Break(
                "error" if self._is_request and is_closed else "warning", f".{name}", "is gone"
            )

    def _parts(
        self, writer: dict[str, Any], reader: dict[str, Any]
    ) -> Iterator[tuple[str, Any, Any]]:
        written, read = (
            self._visible(self._writer, writer)[0],
            self._visible(self._reader, reader)[0],
        )
        yield from (
            (f".{name}", each, read[name]) for name, each in written.items() if name in read
        )
        if "items" in reader and "array" in writer.get("types", _TYPES):
            yield "[]", writer.get("items", _ANYTHING), reader["items"]
        for place, each in enumerate(reader.get("prefixItems", ())):
            own = writer.get("prefixItems", ())
            yield (
                f"[{place}]",
                own[place] if place < len(own) else writer.get("items", _ANYTHING),
                each,
            )
        others = writer.get("additionalProperties", _ANYTHING), reader.get("additionalProperties")
        if isinstance(others[1], dict) and others[0] is not False:
            yield ".*", *others
