"""Cross-validation folds inside a training set, for a step that tunes itself."""

from typing import Any

import numpy as np

from omicsrepro.data import rows
from omicsrepro.errors import OmicsReproError


def make_inner_folds(
    y: Any, fold_count: int, seed: int | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return training and test indices, with groups assigned round-robin in order of their labels.

    The test rows of all folds are scored together, so a fold may lack a class.

    Args:
        y: Encoded labels, with row metadata if rows are grouped or have follow-up.
        fold_count: The maximum number of folds.
        seed: The seed that orders groups with the same labels.
    """
    groups = np.unique(rows.get_row_metadata(y, "group"), return_inverse=True)[1]
    mean_labels = np.bincount(groups, np.asarray(y)) / np.bincount(groups)
    order = np.lexsort((np.random.default_rng(seed).random(len(mean_labels)), mean_labels))
    if len(order) < 2:
        raise OmicsReproError("Inner folds need at least 2 groups of training rows, and y has 1.")
    row_folds = (np.argsort(order) % fold_count)[groups]
    return [
        (np.flatnonzero(row_folds != fold), np.flatnonzero(row_folds == fold))
        for fold in np.unique(row_folds)
    ]
