"""Fits the model to labelled changes, and scores one."""

from collections.abc import Sequence

import numpy as np

from pytest_aqe.learning import logistic
from pytest_aqe.risk.model import Measures, Model

_CAUTION = 10.0


def fit(changes: Sequence[Measures], labels: Sequence[bool]) -> Model:
    """The oldest come first. Projects drift, so later ones weigh more, and set the bias."""
    names, wanted, total = list(changes[0]), np.array(labels, float), len(labels)
    logs = np.log1p(np.maximum([[each[name] for name in names] for each in changes], 0))
    low, high = np.percentile(logs, (0.5, 99.5), axis=0)
    logs = np.clip(logs, low, high)
    mean, spread = logs.mean(axis=0), np.maximum(logs.std(axis=0), 0.01)
    places, (ones, others) = (logs - mean) / spread, np.triu_indices(len(names))
    products = places[:, ones] * places[:, others]
    columns = np.column_stack((np.ones(total), places, products - products.mean(axis=0)))
    # With few changes, the products would only learn their noise.
    caution = [0] + [_CAUTION] * len(names) + [_CAUTION * max(20_000 / total, 1)] * len(ones)
    counts, late = 0.25 ** np.linspace(1, 0, total), slice(-total // 5, None)
    weights = logistic.fit(columns, wanted, np.zeros(len(caution)), caution, counts)
    weights[:1] += logistic.fit(
        columns[late, :1], wanted[late], [0], _CAUTION, offset=columns[late] @ weights
    )
    bias, *rest = weights.round(4).tolist()
    scales = np.column_stack((mean, spread, low, high)).round(4).tolist()
    pairs = zip(
        ones, others, rest[len(names) :], products.mean(axis=0).round(4).tolist(), strict=True
    )
    return Model(
        bias,
        dict(zip(names, scales, strict=True)),
        dict(zip(names, rest, strict=False)),
        {f"{names[one]} {names[other]}": own for one, other, *own in pairs},
    )


def auc(scores: Sequence[float], labels: Sequence[bool]) -> float:
    """The chance that a change with a defect scores above one without."""
    values, bad = np.array(scores), np.array(labels, bool)
    good = np.sort(values[~bad])
    below = np.searchsorted(good, values[bad]) + np.searchsorted(good, values[bad], "right")
    return float(below.mean() / 2 / len(good))
