"""95% confidence intervals for a method's expected score, and permutation p-values."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from omicsrepro.errors import OmicsReproError

_NORMAL_QUANTILE = 1.959964


class Interval(NamedTuple):
    """A point estimate and the bounds of its 95% confidence interval."""

    estimate: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.estimate:.2f} ({self.low:.2f} to {self.high:.2f})"


def compute_corrected_interval(
    scores: Any, folds: int, bounds: tuple[float, float] = (0, 1)
) -> Interval:
    """Return the mean of fold scores, with Nadeau and Bengio's corrected resampled t interval.

    Folds share training patients, so their scores are correlated: for J scores from k-fold splits,
    the variance of the mean is taken as s² (1/J + 1/(k − 1)). J is capped at k, because one k-fold
    tests every patient. Further repeats stabilise the mean and s², but add no patients.

    Args:
        scores: One score for each fold of each repeat.
        folds: k, the number of folds in a repeat.
        bounds: The range of the score, to which the interval is clipped.
    """
    values = np.asarray(scores, dtype=float)
    mean = float(values.mean())
    if len(values) < 2:
        return Interval(mean, *bounds)
    standard_error = np.sqrt(values.var(ddof=1) * (1 / min(len(values), folds) + 1 / (folds - 1)))
    half_width = float(special.stdtrit(len(values) - 1, 0.975) * standard_error)
    return Interval(mean, max(mean - half_width, bounds[0]), min(mean + half_width, bounds[1]))


def widen_to_wilson_interval(interval: Interval, sample_size: float) -> Interval:
    """Widen ``interval`` to contain Wilson's binomial interval for ``sample_size`` trials.

    Fold scores can have zero variance even when few patients were tested.
    """
    proportion, weight = interval.estimate, _NORMAL_QUANTILE**2 / sample_size
    centre = (proportion + weight / 2) / (1 + weight)
    half_width = float(
        np.sqrt(weight * proportion * (1 - proportion) + weight**2 / 4) / (1 + weight)
    )
    low, high = min(interval.low, centre - half_width), max(interval.high, centre + half_width)
    return Interval(proportion, max(low, 0.0), min(high, 1.0))


def compute_zero_event_limit(sample_size: float) -> float:
    """Return Wilson's upper limit for no events in ``sample_size`` trials.

    Two models with equal scores in every fold may still differ on a rare subpopulation.
    """
    return widen_to_wilson_interval(Interval(0, 0, 0), sample_size).high


def compute_mean_half_width(values: Any) -> float:
    """Return the half-width of the normal interval for the mean of independent ``values``."""
    return float(_NORMAL_QUANTILE * np.std(values, ddof=1) / np.sqrt(len(values)))


def widen_interval(interval: Interval, half_width: float, bounds: tuple[float, float]) -> Interval:
    """Widen ``interval`` to at least ``half_width`` on each side, within ``bounds``."""
    estimate, low, high = interval
    low, high = min(low, estimate - half_width), max(high, estimate + half_width)
    return Interval(estimate, float(max(low, bounds[0])), float(min(high, bounds[1])))


def compute_percentile_interval(estimate: float, replicates: Any) -> Interval:
    """Return ``estimate`` with the central 95% of its bootstrap ``replicates`` that are defined."""
    values = np.asarray(replicates, dtype=float)
    if np.isnan(estimate) or np.isnan(values).all():
        return Interval(float(estimate), np.nan, np.nan)
    low, high = np.nanquantile(values, [0.025, 0.975]).tolist()
    return Interval(float(estimate), min(low, float(estimate)), max(high, float(estimate)))


def compute_permutation_p_value(observed: float, shuffled: Any) -> float:
    """Return (b + 1) / (B + 1), where b of the B ``shuffled`` scores are at least ``observed``."""
    null_scores = np.asarray(shuffled, dtype=float)
    if nan_count := np.isnan([observed, *null_scores]).sum():
        raise OmicsReproError(f"observed and shuffled must not contain NaN, but hold {nan_count}.")
    return float((np.sum(null_scores >= observed - 1e-12) + 1) / (len(null_scores) + 1))
