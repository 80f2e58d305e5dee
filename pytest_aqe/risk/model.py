"""A logistic model of a change, in the logarithms of its measures and their products."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import combinations_with_replacement
from math import exp, log1p
from pathlib import Path
from typing import NamedTuple

Measures = Mapping[str, float]
"""Those that are not known are left out, and count as usual."""
WORDS = {
    "subsystems": "it touches {} top-level folders",
    "folders": "it touches {} folders",
    "files": "it touches {} files",
    "entropy": "its lines are spread over its files ({} bits)",
    "added": "it adds {} lines",
    "deleted": "it deletes {} lines",
    "size": "its files have {} lines",
    "is_fix": "it is a fix",
    "authors": "{} people have changed its files",
    "age": "its files were last changed {} days ago",
    "churn": "its files have had {} changes",
    "experience": "its author has made few changes ({})",
    "recent_experience": "its author has changed little of late",
    "local_experience": "its author has made few changes in these folders ({})",
    "decisions": "it adds {} conditions and loops",
    "fixes": "its files have had {} fixes",
}


_LESS_IS_WORSE = ("age", "experience")


class Model(NamedTuple):
    bias: float
    scales: Mapping[str, Sequence[float]]
    """Of each logarithm: its mean and spread, and the range beyond which it has no more effect."""
    slopes: Mapping[str, float]
    pairs: Mapping[str, Sequence[float]]
    """For two names with a space between: the weight of their product, and its mean."""

    def _odds(self, measures: Measures) -> float:
        """As a logarithm."""
        places = {
            name: (min(max(log1p(max(measures[name], 0)), low), high) - mean) / spread
            for name, (mean, spread, low, high) in self.scales.items()
            if name in measures
        }
        total = self.bias + sum(self.slopes[name] * place for name, place in places.items())
        for one, other in combinations_with_replacement(places, 2):
            weight, mean = self.pairs[f"{one} {other}"]
            total += weight * (places[one] * places[other] - mean)
        return total

    def chance(self, measures: Measures) -> float:
        return 1 / (1 + exp(-min(max(self._odds(measures), -6), 4)))

    def reasons(self, measures: Measures) -> list[str]:
        """The measures that raise the chance most, against their usual values."""
        whole = self._odds(measures)
        gains = {
            n: whole - self._odds({m: v for m, v in measures.items() if m != n}) for n in measures
        }
        # A value on its harmless side can add through a product, which would explain nothing.
        odd = (
            n
            for n in self.scales
            if n in gains and (log1p(measures[n]) < self.scales[n][0]) == n.endswith(_LESS_IS_WORSE)
        )
        top = sorted(odd, key=lambda name: -gains[name])[:4]
        return [WORDS[n].format(f"{round(measures[n], 1):,g}") for n in top if gains[n] >= 0.2]


@cache
def default() -> Model:
    """Fitted to the commits to OpenStack that Zeng et al. labelled (ISSTA 2021, MIT licence)."""
    return Model(*json.loads(Path(__file__).with_name("default.json").read_bytes()))


def with_coverage(chance: float, untested: float) -> float:
    """No history tells what was covered, so this is a judgement: with no test, twice the odds."""
    odds = chance / (1 - chance) * (1 + untested)
    return odds / (1 + odds)
