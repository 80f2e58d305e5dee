"""Reads documents within limits, so that no file can take all of the time or the memory."""

import json
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from pytest_aqe.errors import BadInput

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 20_000_000, 100, 2_000_000
_SCALARS = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9]\d*)",
    "float": r"[-+]?(0|[1-9]\d*|(?=\.\d))(\.\d*)?([eE][-+]?\d+)?",
    "merge": "<<",
}


def content(file: Path, most: int = MAX_BYTES) -> bytes:
    try:
        with file.open("rb") as opened:
            found = opened.read(most + 1)
    except OSError as error:
        raise BadInput(f"{file.name} cannot be read: {error.strerror}") from error
    if len(found) > most:
        raise BadInput(f"{file.name} is larger than {most:,} bytes")
    return found


def text(raw: bytes) -> str:
    return raw.decode(json.detect_encoding(raw), "replace")


@cache
def _loader() -> Any:
    """PyYAML follows YAML 1.1, where NO is false and 1e6 is text. OpenAPI wants JSON's types."""
    import yaml

    base = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    loader: Any = type("Loader", (base,), {"yaml_implicit_resolvers": {}})
    for tag, pattern in _SCALARS.items():
        loader.add_implicit_resolver(
            f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{pattern})$"), None
        )
    return loader


def parse(raw: bytes, name: str) -> Any:
    """JSON or YAML."""
    import yaml

    own, loader = text(raw), _loader()
    try:
        if own.lstrip()[:1] == "{" and not name.lower().endswith((".yml", ".yaml")):
            found = json.loads(own)
        else:
            _measure_yaml(yaml.parse(own, loader))
            found = yaml.load(own, loader)
        check_shape(found)
    except RecursionError as error:
        raise BadInput(f"{name} is nested over {MAX_DEPTH} deep") from error
    except (ValueError, yaml.YAMLError) as error:
        raise BadInput(f"{name} cannot be read: {' '.join(str(error).split())[:300]}") from error
    return found


def _measure_yaml(events: Iterable[Any]) -> None:
    """With its aliases spelled out, and before it is built, which could overflow the C stack."""
    total, sizes, opened = 0, dict[str, int](), list[tuple[str, int]]()
    for event in events:
        kind = type(event).__name__
        if kind in ("MappingStartEvent", "SequenceStartEvent"):
            opened.append((event.anchor, total))
            sizes[event.anchor] = MAX_VALUES  # for an alias inside what it names
        elif kind in ("MappingEndEvent", "SequenceEndEvent"):
            anchor, before = opened.pop()
            sizes[anchor] = total - before
        total += sizes.get(event.anchor, 1) if kind == "AliasEvent" else 1
        if len(opened) > MAX_DEPTH:
            raise RecursionError
        if total > MAX_VALUES:
            raise ValueError(f"it holds over {MAX_VALUES:,} values")


def check_shape(document: Any, most: float = MAX_VALUES) -> None:
    """Raises RecursionError if it is too deep, and ValueError if it has too many values."""
    level = [document]
    for _ in range(MAX_DEPTH + 1):
        holders = (each for each in level if isinstance(each, dict | list))
        if not (level := [v for e in holders for v in (e.values() if isinstance(e, dict) else e)]):
            return
        if (most := most - len(level)) < 0:
            raise ValueError(f"it holds over {MAX_VALUES:,} values")
    raise RecursionError(f"it is nested over {MAX_DEPTH} deep")
