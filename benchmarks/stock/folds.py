"""Stock cross-validation over joblib workers, on the folds that omicsrepro uses."""

import warnings
from typing import Any

import joblib
import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from omicsrepro.seeds import derive_seed


def compute_fold_aucs(
    name: str, method: Any, cohort: Any, repeats: int, workers: int
) -> list[float]:
    layers = {
        layer: frame if layer == "clinical" else frame.to_numpy()
        for layer, frame in cohort.layers.items()
    }
    y = cohort.outcome.to_numpy()
    splitters = [
        StratifiedKFold(method.folds, shuffle=True, random_state=derive_seed(0, repeat))
        for repeat in range(repeats)
    ]
    splits = [split for splitter in splitters for split in splitter.split(y, y)]
    with joblib.parallel_config("loky", n_jobs=workers, inner_max_num_threads=1):
        return joblib.Parallel(batch_size=1)(
            joblib.delayed(_compute_fold_auc)(
                name, method, layers, dict(cohort.scales), y, split, seed
            )
            for seed, split in enumerate(splits)
        )


def _compute_fold_auc(
    name: str, method: Any, layers: Any, scales: Any, y: np.ndarray, split: Any, seed: int
) -> float:
    from benchmarks.stock import methods, networks

    train, test = split
    layer_splits = {
        layer: (values.take(train, axis=0), values.take(test, axis=0))
        for layer, values in layers.items()
    }
    networks.reset_session(seed)
    with warnings.catch_warnings(action="ignore"):
        scores = methods.FOLD_SCORERS[name](method, layer_splits, scales, y[train], seed)
    return float(roc_auc_score(y[test], scores))
