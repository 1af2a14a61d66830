"""Detection of new patients whose values are far outside the training distribution.

The thresholds separate other units or another transformation from an ordinary batch effect.
"""

from typing import NamedTuple

import numpy as np

from omicsrepro.data.table import CLINICAL, Layer, Table
from omicsrepro.errors import OmicsReproError
from omicsrepro.steps.moments import iterate_column_chunks

_MIN_TRAINING_ROWS = 10
_MIN_VALUE_COUNT = 30
_RANGE_MARGIN = 0.25
"""How far a feature's training range is extended at each end, as a fraction of its length."""
_MAX_MAGNITUDE_RATIO = 3.0


class Summary(NamedTuple):
    """The training distribution of an omics layer, or of one clinical feature."""

    lower_bounds: np.ndarray
    upper_bounds: np.ndarray
    """Each feature's extended range; NaN if the feature is constant."""
    log_magnitudes: np.ndarray
    """Each feature's mean log absolute value, over its non-zero values."""
    log_ratio_range: np.ndarray
    """The minimum and maximum of ``_compute_log_ratios``; empty if too few rows have one."""
    negative_fractions: np.ndarray
    """The minimum and median, over rows, of the fraction of values that are negative."""


class Problem(NamedTuple):
    """A layer, or one clinical feature, that is far outside its training distribution."""

    layer: str
    feature: str | None
    description: str
    is_systematic: bool
    """Whether it concerns the whole batch, and not single patients."""

    def __str__(self) -> str:
        subject = "Layer" if self.feature is None else f"Feature {self.feature!r} of layer"
        return (
            f"{subject} {self.layer!r} is far outside the training distribution: {self.description}"
        )


type Summaries = dict[tuple[str, str | None], tuple[np.ndarray, ...]]
"""The fields of a ``Summary``, by layer and clinical feature. Plain tuples suit any serialiser."""


def summarise_distribution(table: Table) -> Summaries:
    """Return what ``require_training_distribution`` needs to know of the training ``table``."""
    summaries: Summaries = {}
    for name, layer in table.layers.items():
        # Clinical features have separate units, and so do the columns beside categorical ones.
        is_mixed = name == CLINICAL or layer.categories
        for feature in layer.features.drop(list(layer.categories)) if is_mixed else [None]:
            values = _select_observed_rows(layer, feature)[1]
            if len(values) >= _MIN_TRAINING_ROWS:
                summaries[name, feature] = tuple(_summarise_values(values))
    return summaries


def require_training_distribution(table: Table, summaries: Summaries) -> None:
    """Raise ``OmicsReproError`` if a layer of ``table`` is far from its training ``summaries``."""
    for problem in find_distribution_problems(table, summaries):
        remedy = "Give it the units and the transformation (such as log2) of the training data."
        if problem.is_systematic:
            remedy += (
                " For a cohort from another platform, om.validate_external measures how the model "
                "does with the layer rescaled, and om.predict_patients with rescale=True "
                "(--rescale) predicts that way."
            )
        raise OmicsReproError(f"{problem}. {remedy}")


def find_distribution_problems(table: Table, summaries: Summaries) -> list[Problem]:
    """Return the layers and clinical features of ``table`` that are far from ``summaries``."""
    problems = []
    for (name, feature), fields in summaries.items():
        # EncodeCategories reports text in a column that was numeric.
        if name not in table.layers or feature in table.layers[name].categories:
            continue
        is_observed, values = _select_observed_rows(table.layers[name], feature)
        summary = Summary(*fields)
        batch_problem, row_problem = _check_range(
            values, summary, table.index[is_observed].tolist()
        )
        batch_problem = (
            _check_magnitude(values, summary) or batch_problem or _check_sign(values, summary)
        )
        if description := batch_problem or row_problem:
            problems.append(Problem(name, feature, description, bool(batch_problem)))
    return problems


def _select_observed_rows(layer: Layer, feature: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the rows that have a value, and those rows of the feature or the layer."""
    values = layer.values if feature is None else layer.values[:, layer.features == feature]
    is_observed = ~np.isnan(np.fmax.reduce(values, axis=1))
    return is_observed, values if is_observed.all() else values[is_observed]


def _summarise_values(values: np.ndarray) -> Summary:
    minima, maxima = np.fmin.reduce(values).astype(float), np.fmax.reduce(values).astype(float)
    margins = np.where(maxima > minima, _RANGE_MARGIN * (maxima - minima), np.nan)
    log_magnitudes = np.empty(values.shape[1], np.float32)
    for columns in iterate_column_chunks(values):
        logs = _compute_log_magnitudes(values[:, columns])
        with np.errstate(invalid="ignore"):
            log_magnitudes[columns] = np.nansum(logs, axis=0) / np.isfinite(logs).sum(axis=0)
    log_ratios = _compute_log_ratios(values, log_magnitudes)
    has_range = len(log_ratios) >= _MIN_TRAINING_ROWS
    negative_fractions = (values < 0).sum(axis=1) / np.isfinite(values).sum(axis=1)
    return Summary(
        minima - margins,
        maxima + margins,
        log_magnitudes,
        np.quantile(log_ratios, [0, 1]) if has_range else np.empty(0),
        np.quantile(negative_fractions, [0, 0.5]),
    )


def _compute_log_magnitudes(values: np.ndarray) -> np.ndarray:
    return np.log(np.abs(values), out=np.full_like(values, np.nan), where=values != 0)


def _compute_log_ratios(values: np.ndarray, log_magnitudes: np.ndarray) -> np.ndarray:
    """Return the mean log ratio to the training magnitudes, for each row with enough values."""
    sums, counts = np.zeros((2, len(values)))
    for columns in iterate_column_chunks(values):
        log_ratios = _compute_log_magnitudes(values[:, columns]) - log_magnitudes[columns]
        sums += np.nansum(log_ratios, axis=1)
        counts += np.isfinite(log_ratios).sum(axis=1)
    has_enough = counts >= min(_MIN_VALUE_COUNT, values.shape[1] / 2)
    return sums[has_enough] / counts[has_enough]


def _check_magnitude(values: np.ndarray, summary: Summary) -> str | None:
    """Describe a batch whose values are several times larger or smaller than any training row's."""
    log_ratios = _compute_log_ratios(values, summary.log_magnitudes)
    if not len(log_ratios) or not len(summary.log_ratio_range):
        return None
    (minimum, maximum), median = summary.log_ratio_range, np.median(log_ratios)
    # Where magnitudes vary widely, as in copy number, a small batch needs a wider margin.
    margin = max(np.log(_MAX_MAGNITUDE_RATIO), 2 * (maximum - minimum) / np.sqrt(len(log_ratios)))
    if minimum - margin <= median <= maximum + margin:
        return None
    return f"its values are typically {np.exp(median):.3g} times those of training"


def _check_range(
    values: np.ndarray, summary: Summary, patients: list[object]
) -> tuple[str | None, str | None]:
    """Describe a batch, or else a row, with most of its values outside the training ranges."""
    counts = (np.isfinite(values) & np.isfinite(summary.lower_bounds)).sum(axis=1)
    outside_counts = ((values < summary.lower_bounds) | (values > summary.upper_bounds)).sum(axis=1)
    if counts.sum() >= _MIN_VALUE_COUNT and 2 * outside_counts.sum() > counts.sum():
        return f"{outside_counts.sum() / counts.sum():.0%} of its values are out of range", None
    for row in np.flatnonzero((counts >= _MIN_VALUE_COUNT) & (2 * outside_counts > counts)):
        fraction = outside_counts[row] / counts[row]
        return None, f"{fraction:.0%} of the values of patient {patients[row]!r} are out of range"
    return None, None


def _check_sign(values: np.ndarray, summary: Summary) -> str | None:
    """Describe a positive batch where training was centred, as when log ratios are unlogged."""
    minimum, median = summary.negative_fractions
    # A few patients may all resemble the most extreme training row; ten do not.
    expects_negatives = minimum >= 0.2 or (median >= 0.1 and len(values) >= 10)
    if not expects_negatives or np.isfinite(values).sum() < _MIN_VALUE_COUNT:
        return None
    if (values <= 0).any():
        return None
    return f"all its values are positive, and {median:.0%} were negative in training"
