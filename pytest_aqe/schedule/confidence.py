"""Where a run may stop, going by where earlier runs met their first failure.

Failures come in bunches, so multiplying the tests' own chances would say little. Whole runs are
counted instead: of those that had got this far without a failure, how many then had one?
"""

from collections.abc import Iterable, Mapping
from math import ceil
from typing import Any

# With fewer failures than this, a record of green runs would make any stop look safe.
_RED_RUNS, _EARLIEST = 5, 0.5


def stopping_point(runs: Iterable[Mapping[str, Any]], confidence: float) -> float | str:
    """The share of the risk to run tests for, or why none is known to be enough."""
    points = [each["risk_point"] for each in runs if "risk_point" in each]
    red = sorted((each for each in points if each is not None and each >= 0), reverse=True)
    green = points.count(None)
    # The run that is about to start counts as one more that fails late.
    needed = ceil(round(confidence / (1 - confidence), 6))
    if green < needed or len(red) < _RED_RUNS:
        return (
            f"it takes {needed} green and {_RED_RUNS} red runs of a change to know when to stop,"
            f" and there are {green} and {len(red)}"
        )
    late = green // needed - 1
    return max(red[late] if late < len(red) else 0.0, _EARLIEST)
