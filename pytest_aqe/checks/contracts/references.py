"""An OpenAPI document, and the local files that it refers to. Nothing remote is fetched."""

import posixpath
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from pytest_aqe import documents
from pytest_aqe.errors import BadInput

GRAPHQL = (".graphql", ".graphqls", ".gql")
REMOTE = "x-aqe-remote"
_SAY_NOTHING = frozenset(("$ref", "description", "summary", "title", "example", "examples"))
_MOST_HOPS, _MOST_FILES = 100, 2000


class Document:
    def __init__(self, name: str, read: Callable[[str], bytes]) -> None:
        self.name, self._read = name, read
        self._files: dict[str, Any] = {}
        self._named: list[str] = []
        self.remote: set[str] = set()
        self.top = self._file(name)
        if not (
            isinstance(self.top, dict) and str(self.top.get("openapi")).startswith(("3.0", "3.1"))
        ):
            raise BadInput(f"{name} is not an OpenAPI 3.0 or 3.1 document")

    def _file(self, name: str) -> Any:
        if name not in self._files:
            if name.startswith(("../", "/")) or len(self._files) >= _MOST_FILES:
                raise BadInput(
                    f"{self.name} refers to {name}: outside the project, or one too many"
                )
            self._files[name] = found = documents.parse(self._read(name), name)
            waiting, seen = [found], set()
            while waiting:
                if isinstance(each := waiting.pop(), dict | list) and id(each) not in seen:
                    seen.add(id(each))
                    waiting += each.values() if isinstance(each, dict) else each
                    if isinstance(each, dict) and isinstance(each.get("$ref"), str):
                        each["$ref"] = self._absolute(name, each["$ref"])
                    if isinstance(each, dict) and isinstance(each.get("externalValue"), str):
                        self.remote.add(each["externalValue"])  # Schemathesis would fetch it
        return self._files[name]

    def everything(self) -> "Document":
        """Reads each file that it refers to, however far."""
        for name in self._named:
            self._file(name)
        return self

    def _absolute(self, name: str, reference: str) -> str:
        file, _, pointer = reference.partition("#")
        if ":" in file or file.startswith("//"):
            self.remote.add(reference)
            return reference
        own = posixpath.normpath(posixpath.join(posixpath.dirname(name), unquote(file)))
        self._named += [own] * bool(file and own not in self._named)
        return f"{own if file else name}#{unquote(pointer)}"

    def target(self, reference: str) -> Any:
        if reference in self.remote:
            return {REMOTE: reference}
        file, _, pointer = reference.partition("#")
        found = self._file(file)
        try:
            if pointer[:1] not in ("", "/"):
                raise LookupError
            for step in pointer.split("/")[1:]:
                key = step.replace("~1", "/").replace("~0", "~")
                is_number = isinstance(found, list) or (key not in found and key.isdecimal())
                found = found[int(key) if is_number else key]
        except (LookupError, TypeError, ValueError) as error:
            raise BadInput(f"the reference {reference} leads nowhere") from error
        return found

    def followed(self, value: Any, is_schema: bool = False) -> Any:
        """A schema's reference can stand beside other keywords, and is then left as it is."""
        for _ in range(_MOST_HOPS):
            if not (isinstance(value, dict) and isinstance(value.get("$ref"), str)):
                return value
            if is_schema and value.keys() - _SAY_NOTHING:
                return value
            value = self.target(value["$ref"])
        raise BadInput(f"the reference {value.get('$ref')} leads only to itself")
