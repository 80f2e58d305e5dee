"""Round trips and idempotence, where the names of functions suggest one."""

import re
from collections.abc import Collection, Iterator

from pytest_aqe.generation.running import Stage

_INVERSES = (
    ("encode", "decode"), ("dumps", "loads"), ("serialize", "deserialize"),
    ("serialise", "deserialise"), ("pack", "unpack"), ("quote", "unquote"),
    ("escape", "unescape"), ("compress", "decompress"), ("encrypt", "decrypt"),
    ("format", "parse"), ("to_", "from_"),
)  # fmt: skip
_SETTLING = re.compile(
    r"normali[sz]e|canonical|clean|saniti[sz]e|slugify|dedup|unique|sort|strip|trim"
)
_SAMPLES: dict[str, list[object]] = {
    "st.text()": ["", "a", "a b", "A/b%c", "\xe9\n", "'\"\\<&>", " x ", "\0", "\N{SNOWMAN}1"],
    "st.binary()": [b"", b"a", b"\0\xff", b"abc def"],
    "st.integers(min_value=1, max_value=1000)": [1, 2, 9, 10, 255, 1000],
    "st.lists(st.integers())": [[], [1], [2, 1, 2], [0, -1]],
}


def found(
    stage: Stage, names: Collection[str], has_hypothesis: bool
) -> Iterator[tuple[str, str, str]]:
    """For each that holds on a few values: the function, what it shows, and the test's source."""
    alias = stage.alias
    claims = [
        (name, "round_trip", f"{alias}.{back}({alias}.{name}(value)) == value")
        for name in names
        for there, other in _INVERSES
        if there in name and (back := name.replace(there, other)) in names
    ]
    claims += (
        (name, "is_idempotent", f"{alias}.{name}({alias}.{name}(value)) == {alias}.{name}(value)")
        for name in filter(_SETTLING.search, names)
    )
    for name, about, claim in claims:
        for strategy, values in _SAMPLES.items():
            if all(
                stage.run((f"value = {each!r}", f"({claim})")).body[-1:]
                == (f"assert ({claim}) is True",)
                for each in values
            ):
                if has_hypothesis:
                    yield (
                        name,
                        about,
                        f"@settings(derandomize=True, deadline=None)\n@given({strategy})\ndef"
                        f" test(value):\n    assert {claim}",
                    )
                else:  # the project's own environment must be able to run it
                    yield (
                        name,
                        about,
                        f"def test():\n    for value in {values!r}:\n        assert {claim}",
                    )
                break
