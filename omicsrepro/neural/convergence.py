"""Whether synthetic rows resemble the real rows that they imitate. No classifier is scored."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score

CRITERION = {"spread": (0.8, 1.25), "coverage": (0.8, 1.0), "detection": (0.0, 0.8)}
"""The inclusive bounds within which each measure of a converged GAN lies."""

MIN_ROW_COUNT = 6
"""The minimum number of rows on each side, for five neighbours and five folds."""


def compute_spread(real: np.ndarray, synthetic: np.ndarray) -> float:
    """Return the total standard deviation of ``synthetic``, as a ratio to that of ``real``."""
    return float(np.sqrt(synthetic.var(axis=0).sum() / real.var(axis=0).sum()))


def compute_coverage(real: np.ndarray, synthetic: np.ndarray) -> float:
    """Return the fraction of ``real`` rows with a ``synthetic`` one among their 5 neighbours."""
    radii = np.sort(cdist(real, real), axis=1)[:, 5]  # Column 0 is the row itself.
    return float((cdist(real, synthetic).min(axis=1) <= radii).mean())


def score_synthetic_detection(
    real: np.ndarray, synthetic: np.ndarray, seed: int = 0, margin: float = 0.02
) -> float:
    """Return the cross-validated ROC AUC of a forest that separates ``synthetic`` from ``real``.

    A ReLU code is often exactly 0, which a sigmoid never outputs. Both sides are therefore
    clipped to within ``margin`` of 0 and 1. ``seed`` is that of the folds and the forest.
    """
    rows = np.vstack([real, synthetic]).clip(margin, 1 - margin)
    is_synthetic = np.arange(len(rows)) >= len(real)
    forest = RandomForestClassifier(50, random_state=seed)
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    return float(cross_val_score(forest, rows, is_synthetic, cv=folds, scoring="roc_auc").mean())


def split_real_rows(real: np.ndarray, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return two halves of ``real``, drawn with ``seed``: the control of every measure.

    The second half acts as a perfect generator's rows, so it is limited to a sigmoid's range.
    """
    first, second = np.array_split(np.random.default_rng(seed).permutation(real), 2)
    return first, second.clip(1e-4, 1 - 1e-4)


def measure_convergence(real: np.ndarray, synthetic: np.ndarray, seed: int = 0) -> dict[str, float]:
    """Return each measure of ``CRITERION``; NaN for too few rows, or identical real ones.

    Args:
        real: The real rows, scaled to [0, 1].
        synthetic: The synthetic rows. Coverage depends on the ratio of the row counts, so the
            larger side is subsampled to the size of the smaller.
        seed: The seed of the subsample and of the detection test.
    """
    row_count, rng = min(len(real), len(synthetic)), np.random.default_rng(seed)
    real, synthetic = (rng.permutation(side)[:row_count] for side in (real, synthetic))
    if row_count < MIN_ROW_COUNT or not np.ptp(real, axis=0).any():
        return dict.fromkeys(CRITERION, np.nan)
    return {
        "spread": compute_spread(real, synthetic),
        "coverage": compute_coverage(real, synthetic),
        "detection": score_synthetic_detection(real, synthetic, seed),
    }


def has_converged(measures: Mapping[str, float]) -> bool:
    """Return whether all ``measures`` lie within the bounds of ``CRITERION``."""
    return all(low <= measures[name] <= high for name, (low, high) in CRITERION.items())
