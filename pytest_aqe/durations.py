"""Times as users type them."""

import re

_TIME = re.compile(r"(?:{0}h)? *(?:{0}m)? *(?:{0}s?)?".format(r"(\d{1,9}(?:\.\d+)?)"))


def parse(text: str) -> float | None:
    """The seconds in 90, 90s, 5m or 1h30m. None unless it is such a time, and above 0."""
    found = _TIME.fullmatch(text.strip().lower())
    parts = zip(found.groups(), (3600, 60, 1), strict=True) if found else ()
    return sum(float(number or 0) * unit for number, unit in parts) or None
