"""What a fitted model records of its training cohort, so that nothing later needs that cohort."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd

from omicsrepro.data.cohort import Cohort
from omicsrepro.data.fingerprints import Fingerprints, compute_fingerprints
from omicsrepro.data.table import Layer, Table
from omicsrepro.steps.base import get_layer_columns
from omicsrepro.steps.moments import iterate_column_chunks

QUANTILE_LEVELS = np.array([0.02, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98])
_MAX_QUANTILE_ROWS = 1000


class FeatureStatistics(NamedTuple):
    """The training distribution of each feature of a layer."""

    means: np.ndarray
    """For a categorical feature, the index of its most frequent category."""
    deviations: np.ndarray
    """Standard deviations; NaN for a categorical feature."""
    quantiles: np.ndarray | None = None
    """A row for each of ``QUANTILE_LEVELS``."""


@dataclass(frozen=True, eq=False, repr=False)
class TrainingRecord:
    """A fitted model's outcome, features and provenance. What is unknown is None or empty."""

    task: str
    classes: tuple[str, ...]
    """The class names, in the order of ``predict_proba``."""
    features: dict[str, pd.Index]
    """The features of each layer."""
    has_class_codes: bool = True
    """Whether the training labels were 0, 1 and so on, so that 1 marks the positive class."""
    categories: dict[str, dict[str, tuple[str, ...]]] = field(default_factory=dict)
    """The levels of each categorical feature, by layer."""
    scales: Mapping[str, str] = field(default_factory=dict)
    horizon: float | None = None
    outcome_name: str | None = None
    cohort_name: str | None = None
    cohort_sha256: str | None = None
    patient_count: int | None = None
    simulated: bool = False
    statistics: dict[str, FeatureStatistics] = field(default_factory=dict)
    fingerprints: Fingerprints | None = None

    def __repr__(self) -> str:
        counts = ", ".join(f"{name} {len(features):,}" for name, features in self.features.items())
        return f"TrainingRecord({self.task}; classes {self.classes}; {counts})"


def record_training(record: TrainingRecord, table: Table, source: object = None) -> TrainingRecord:
    """Return ``record`` with what it needs to know of the training rows.

    Args:
        record: The model's task and classes.
        table: The training rows, as the model's first step received them.
        source: The cohort of ``table``. Anything else is ignored.
    """
    layers = table.layers.items()
    record = replace(
        record,
        features=get_layer_columns(table),
        categories={name: dict(layer.categories) for name, layer in layers},
        scales={name: layer.scale for name, layer in layers},
        patient_count=len(table),
        statistics={name: compute_feature_statistics(layer) for name, layer in layers},
        fingerprints=compute_fingerprints(table),
    )
    if not isinstance(source, Cohort):
        return record
    return replace(
        record,
        scales={name: source.scales.get(name, "other") for name in table.layers},
        outcome_name=None if source.outcome.name is None else str(source.outcome.name),
        cohort_name=source.name,
        cohort_sha256=source.fingerprint(),
        simulated=source.simulated,
    )


def compute_feature_statistics(layer: Layer) -> FeatureStatistics:
    """Return the statistics of the observed values of ``layer``; NaN for a feature with none."""
    means, deviations = np.empty((2, len(layer.features)), np.float32)
    quantiles = np.empty((len(QUANTILE_LEVELS), len(layer.features)), np.float32)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for columns in iterate_column_chunks(layer.values):
            values = layer.values[:, columns].astype(float)
            means[columns], deviations[columns] = np.nanmean(values, 0), np.nanstd(values, 0)
            # nanquantile loops over the columns in Python. Sorting puts NaN last.
            ordered = np.sort(values[:: ceil(len(values) / _MAX_QUANTILE_ROWS)], axis=0)
            indices = QUANTILE_LEVELS[:, None] * (~np.isnan(ordered)).sum(axis=0)
            quantiles[:, columns] = np.take_along_axis(ordered, indices.astype(int), axis=0)
    for column in np.flatnonzero(layer.features.isin(list(layer.categories))):
        means[column], deviations[column] = pd.Series(layer.values[:, column]).mode().min(), np.nan
    return FeatureStatistics(means, deviations, quantiles)
