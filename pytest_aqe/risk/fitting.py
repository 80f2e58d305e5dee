"""Fits the model to labelled changes, and scores one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pytest_aqe.risk.model import Measures, Model

_STEPS, _CAUTION = 12, 10.0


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
    weights = _newton(columns, wanted, 0, caution, 0.25 ** np.linspace(1, 0, total))
    late = slice(-total // 5, None)
    weights[0] += _newton(columns[late, :1], wanted[late], columns[late] @ weights, [_CAUTION], 1)[
        0
    ]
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


def _newton(columns: Any, wanted: Any, offset: Any, penalties: Sequence[float], counts: Any) -> Any:
    weights, penalty = np.zeros(columns.shape[1]), np.diag(np.array(penalties) + 1e-6)
    for _ in range(_STEPS):
        chances = 1 / (1 + np.exp(-np.clip(columns @ weights + offset, -30, 30)))
        bend = columns.T * (counts * chances * (1 - chances)) @ columns + penalty
        weights += np.linalg.solve(
            bend, columns.T @ (counts * (wanted - chances)) - penalty @ weights
        )
    return weights


def auc(scores: Sequence[float], labels: Sequence[bool]) -> float:
    """The chance that a change with a defect scores above one without."""
    values, bad = np.array(scores), np.array(labels, bool)
    good = np.sort(values[~bad])
    below = np.searchsorted(good, values[bad]) + np.searchsorted(good, values[bad], "right")
    return float(below.mean() / 2 / len(good))


def brier(chances: Sequence[float], labels: Sequence[bool]) -> float:
    return float(np.mean((np.array(chances) - np.array(labels, float)) ** 2))
