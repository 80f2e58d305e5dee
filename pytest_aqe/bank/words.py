"""The default embedding: a text's words, hashed into a short vector. It needs no download."""

import re
import struct
from functools import lru_cache
from hashlib import blake2b
from math import hypot

SIZE = 64
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|@[0-9a-f]{8}|[^\W\d_]+")
_SAY_NOTHING = frozenset(("test", "self", "the", "a", "an", "of", "in", "is", "to", "py"))
_ENDINGS = ("ation", "ating", "ated", "ing", "ion", "ure", "ate", "ed", "er", "ly", "ie", "e", "y")
_FILLERS = frozenset((
    "and", "or", "for", "thi", "that", "it", "i", "me", "we", "our", "my", "you", "be", "are",
    "with", "on", "at", "please", "just", "some", "there", "s", "t", "so", "if", "as", "by", "from",
))  # fmt: skip
PACKING = struct.Struct(f"<{SIZE}e")


def of(text: str) -> frozenset[str]:
    found = (each.lower() for each in _WORD.findall(text[:2000]))
    return frozenset(
        w.removesuffix("s") if len(w) > 3 else w for w in found if w not in _SAY_NOTHING
    )


def stems(text: str) -> frozenset[str]:
    """For prose, in which "validates" should find "validation"."""
    own = of(text) | ({"test"} if "test" in text.lower() else set())
    return frozenset(map(_stem, own - _FILLERS))


@lru_cache(50_000)
def _stem(word: str) -> str:
    own = next(
        (word[: -len(e)] for e in _ENDINGS if word.endswith(e) and len(word) > len(e) + 2), word
    )
    return own[:-1] if own[-2:-1] == own[-1] else own


def likeness(one: frozenset[str], other: frozenset[str]) -> float:
    """The cosine that their vectors come close to."""
    return float(len(one & other) / ((len(one) * len(other)) ** 0.5 or 1))


def vector(text: str) -> bytes:
    """The sum of a random direction for each word."""
    rows = [blake2b(word.encode(errors="replace"), digest_size=SIZE).digest() for word in of(text)]
    sums = [sum(column) - 127.5 * len(rows) for column in zip(*rows, strict=True)] or [0.0] * SIZE
    length = hypot(*sums) or 1
    return PACKING.pack(*(each / length for each in sums))
