"""Logistic regression, for the models of failure and of risk."""

from typing import Any

import numpy as np


def fit(
    columns: Any, wanted: Any, start: Any, penalties: Any, counts: Any = 1, offset: Any = 0
) -> Any:
    """By Newton's method. Each penalty draws its weight towards the one at `start`."""
    weights = np.array(start, float)
    penalty = np.diag(np.broadcast_to(penalties, weights.shape) + 1e-6)
    for _ in range(25):
        chances = 1 / (1 + np.exp(-np.clip(columns @ weights + offset, -30, 30)))
        slope = columns.T @ (counts * (wanted - chances)) - penalty @ (weights - start)
        bend = columns.T * (counts * chances * (1 - chances)) @ columns + penalty
        step = np.linalg.solve(bend, slope)
        weights += step / max(1, abs(step).max())  # far from the best, a whole step overshoots
        if abs(step).max() < 0.001:
            break
    return weights


def brier(chances: Any, labels: Any) -> float:
    """The mean squared error of the chances."""
    return float(np.mean((np.array(chances) - np.array(labels, float)) ** 2))
