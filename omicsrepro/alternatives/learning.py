"""Learning curves: a model's score as a function of the number of training patients."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from imblearn.pipeline import Pipeline
from sklearn.base import clone

from omicsrepro.data import rows
from omicsrepro.data.cohort import Cohort
from omicsrepro.data.table import Table, as_table
from omicsrepro.evaluation.compatibility import validate_task
from omicsrepro.evaluation.intervals import Interval
from omicsrepro.evaluation.loop import compare
from omicsrepro.evaluation.protocols import get_steps
from omicsrepro.parameter_validation import PositiveInt, Proportion, validate_parameter
from omicsrepro.steps.base import Seed, TableEstimator, estimator
from omicsrepro.steps.validation import attach_groups, encode_target

_FOLD_COUNT = 5
_MIN_CLASS_SIZE = 3


@estimator
class StratifiedSubsampler(TableEstimator):
    """Keep a stratified subset of the training groups. The subsets of one seed are nested.

    Args:
        fraction: The fraction of each stratum's groups to keep.
        random_state: The seed that shuffles the groups.
    """

    fraction: Proportion = 0.2
    random_state: Seed = None
    accepts_categories = True
    accepts_missing_values = True

    def fit(self, X: Any, y: Any) -> Self:
        """Compute the row mask ``is_kept_`` from the labels ``y`` and the groups of ``X``."""
        table = self._validate_training_data(X)
        task, _, labels = encode_target(y, len(table))
        groups = rows.get_row_metadata(attach_groups(labels, table), "group")
        rng = np.random.default_rng(self.random_state)
        strata = pd.Series(task.get_strata(labels)).groupby(groups).max()
        kept_groups = [
            rng.permutation(members.index)[: round(self.fraction * len(members))]
            for _, members in strata.groupby(strata)
        ]
        self.is_kept_ = np.isin(groups, np.concatenate(kept_groups))
        return self

    def fit_resample(self, X: Any, y: Any) -> tuple[Table, pd.Series]:
        """Return the rows of ``X`` and ``y`` that are in the subset."""
        is_kept = self.fit(X, y).is_kept_
        return as_table(X)[is_kept], attach_groups(y, X)[is_kept]


def learning_curve(
    models: Mapping[str, Any],
    cohort: Cohort,
    patients: Sequence[int],
    repeats: int = 2,
    seed: int = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Return each model's leakage-free score at each training set size, and at the full size.

    The score is the primary metric of the cohort's task. Only each fold's training set is
    subsampled, so every size is tested on the same patients.

    Args:
        models: The estimators, by name.
        cohort: The patients.
        patients: The approximate training set sizes. A size is skipped if it exceeds a fold's
            training set, or leaves fewer than 3 patients or groups in a class, 3 events, or 9
            patients with a numeric outcome.
        repeats: The number of five-fold cross-validations.
        seed: The seed of the folds, the subsets and every unset ``random_state``.
        n_jobs: The number of worker processes, as in ``evaluate``.

    Returns:
        A row per model and size, with the columns ``model``, ``patients``, ``estimate``, and the
        95% interval's ``low`` and ``high``.
    """
    sizes = validate_parameter("patients", list(patients), list[PositiveInt])
    max_size = round(len(cohort) * (_FOLD_COUNT - 1) / _FOLD_COUNT)
    cohort = cohort.drop_empty_classes()
    for model in models.values():
        validate_task(model, cohort.task)
    groups = cohort.outcome.index.to_series() if cohort.groups is None else cohort.groups
    min_size = max(
        _MIN_CLASS_SIZE * min_count * len(cohort) / max(groups[is_member].nunique(), 1)
        for _, is_member, min_count in cohort.task.list_fold_requirements(cohort)
    )
    sizes = sorted({size for size in sizes if min_size <= size < max_size} | {max_size})
    pipelines = {
        (name, size): Pipeline(
            [("keep", StratifiedSubsampler(size / max_size)), *get_steps(clone(model))[1:]]
        )
        for name, model in models.items()
        for size in sizes
    }
    results = compare(
        pipelines, cohort, repeats=repeats, seed=seed, n_jobs=n_jobs, folds=_FOLD_COUNT
    )
    records = [(*key, *result.score()) for key, result in results.items()]
    return pd.DataFrame(records, columns=["model", "patients", *Interval._fields])
