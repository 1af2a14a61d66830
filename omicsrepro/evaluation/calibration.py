"""The calibration slope and intercept of predictions."""

from typing import Any

import numpy as np
from scipy import optimize, special

from omicsrepro.data.tasks import Task

_MIN_PROBABILITY = 1e-6


def compute_calibration(task: Task, columns: Any) -> dict[str, float]:
    """Return the ``slope`` and ``intercept`` of ``columns``, the predictions for ``task``.

    The slope is that of the outcome's regression on the prediction, logistic on the log odds for a
    probability. The intercept is fitted with the slope fixed at 1 (calibration-in-the-large).
    Either is NaN without a finite estimate, as when predictions are constant or separate classes.
    """
    observed, predicted, weights = task.get_calibration_data(columns)
    observed, predicted, weights = (a[weights > 0] for a in (observed, predicted, weights))
    if len(np.unique(observed)) < 2:
        return {"slope": np.nan, "intercept": np.nan}
    if task.calibration_link == "identity":
        covariance = np.cov(predicted, observed, aweights=weights)
        slope = covariance[0, 1] / covariance[0, 0] if np.ptp(predicted) else np.nan
        return {"slope": slope, "intercept": np.average(observed - predicted, weights=weights)}
    log_odds = special.logit(np.clip(predicted, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
    intercept = optimize.brentq(
        lambda offset: weights @ (observed - special.expit(log_odds + offset)), -50, 50
    )
    return {"slope": _fit_logistic_slope(observed, log_odds, weights), "intercept": intercept}


def _fit_logistic_slope(observed: np.ndarray, feature: np.ndarray, weights: np.ndarray) -> float:
    negatives, positives = feature[observed == 0], feature[observed == 1]
    if negatives.max() <= positives.min() or positives.max() <= negatives.min():
        return np.nan
    design = np.vstack([np.ones(len(feature)), (feature - feature.mean()) / feature.std()])
    solution = optimize.root(
        lambda beta: design @ (weights * (observed - special.expit(beta @ design))), np.zeros(2)
    )
    is_solved = np.abs(solution.fun).max() < 1e-6 * weights.sum()
    return solution.x[1] / feature.std() if is_solved else np.nan
