"""Cuts a result down to what an agent can afford to read, and keeps the rest for later pages."""

import json
import secrets
from collections import OrderedDict
from typing import Any

from pytest_aqe.errors import BadInput

MOST_CHARACTERS, _KEPT = 4500, 32
# How many entries of each list, and how much of each text. The first that fits is taken.
_SIZES = ((10**6, 4000), (50, 1500), (20, 600), (10, 300), (5, 300), (3, 200), (1, 200), (0, 100))


def compact(value: Any) -> str:
    return (
        json.dumps(value, separators=(",", ":"), ensure_ascii=False)
        .encode(errors="backslashreplace")
        .decode()
    )


def _cut(value: Any, place: str, sizes: tuple[int, int], left: dict[str, int]) -> Any:
    entries, characters = sizes
    if isinstance(value, str) and len(value) > characters:
        left[place] = characters
        return value[:characters] + "..."
    if isinstance(value, list):
        if len(value) > entries:
            left[place] = entries
        return [_cut(each, f"{place}/{n}", sizes, left) for n, each in enumerate(value[:entries])]
    if isinstance(value, dict):
        own = [(key, each) for key, each in value.items() if each not in ("", [], {})]
        if len(own) > (most := max(entries, 20)):
            left[place], own = list(value).index(own[most][0]), own[:most]
        return {key: _cut(each, f"{place}/{_escaped(key)}", sizes, left) for key, each in own}
    return value


def _escaped(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")


def _at(value: Any, place: str) -> Any:
    for step in place.split("/")[1:]:
        value = value[
            int(step) if isinstance(value, list) else step.replace("~1", "/").replace("~0", "~")
        ]
    return value


class Pages:
    def __init__(self) -> None:
        self._kept: OrderedDict[str, Any] = OrderedDict()

    def first(self, result: dict[str, Any]) -> str:
        self._kept[name := secrets.token_hex(4)] = result
        if len(self._kept) > _KEPT:
            self._kept.popitem(last=False)
        return self._page(name, "", 0)

    def next(self, cursor: str) -> str:
        try:
            name, start, place = cursor.split(":", 2)
            return self._page(name, place, int(start))
        except (LookupError, ValueError, TypeError) as error:
            raise BadInput(
                "that cursor is not known, or has expired: call the tool again"
            ) from error

    def _page(self, name: str, place: str, start: int) -> str:
        whole = _at(self._kept[name], place)
        rest = dict([*whole.items()][start:]) if isinstance(whole, dict) else whole[start:]
        for sizes in _SIZES[len(rest) > 1000 and not isinstance(rest, str) :]:
            left: dict[str, int] = {}
            shown, more = _cut(rest, place, sizes, left), {}
            for own, taken in left.items():
                if isinstance(whole, list) and own != place:  # its entries count from `start`
                    number, slash, inner = own[len(place) + 1 :].partition("/")
                    own = f"{place}/{int(number) + start}{slash}{inner}"
                taken += start * (own == place)
                more[f"{name}:{taken}:{own}"] = len(_at(self._kept[name], own)) - taken
            page = (shown if not place else {"page": shown}) | ({"more": more} if more else {})
            if len(text := compact(page)) <= MOST_CHARACTERS:
                break
        return text
