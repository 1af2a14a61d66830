"""The association between a categorical variable and an outcome of any type."""

import numpy as np


def compute_explained_variance(targets: np.ndarray, codes: np.ndarray) -> float:
    """Return the adjusted R² of the category means.

    Args:
        targets: The task's numeric targets, one row per patient.
        codes: Each patient's category. The code -1, for a missing value, is a category too.
    """
    centred, counts = targets - targets.mean(axis=0), np.bincount(codes + 1)
    sums = np.array([np.bincount(codes + 1, column) for column in centred.T])
    explained = (sums**2 / np.maximum(counts, 1)).sum() / (centred**2).sum()
    residual_degrees = max(len(codes) - np.count_nonzero(counts), 1)
    return float(1 - (1 - explained) * (len(codes) - 1) / residual_degrees)
