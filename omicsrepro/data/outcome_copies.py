"""Finding features that copy or recode the outcome or the follow-up.

Only deterministic relations count, so a strong predictor is never a copy. A cheap comparison of
pairs of rows selects the candidates, which are then tested on all rows.
"""

import numpy as np
from scipy.special import gammaln
from scipy.stats import spearmanr

_PAIR_COUNT = 32
_MAX_LEVEL_COUNT = 10
_MIN_ROW_COUNT = 10
_MIN_CORRELATION = 0.995
_MIN_RANK_CORRELATION = 0.99
_MAX_CHANCE_PROBABILITY = 0.01


def find_class_copies(values: np.ndarray, labels: np.ndarray) -> list[int]:
    """Return the indices of the columns of ``values`` that recode some classes of ``labels``."""
    classes = np.unique(labels)
    columns = [column for code in classes for column in find_label_copies(values, labels == code)]
    # A column that merges several classes separates no single one, but is constant in each.
    is_constant = np.ones(values.shape[1], dtype=bool)
    for code in classes:
        sample = values[np.flatnonzero(labels == code)[:_PAIR_COUNT]]
        is_constant &= np.fmax.reduce(sample) == np.fmin.reduce(sample)
    for column in np.flatnonzero(is_constant).tolist():
        feature = values[:, [column]]
        merged = np.isin(labels, labels[feature[:, 0] == np.nanmax(feature)])
        columns += [column] * len(find_label_copies(feature, merged))
    return columns


def _compute_log_orderings(values: np.ndarray) -> float:
    """Return the logarithm of the number of distinct permutations of ``values``."""
    return gammaln(len(values) + 1) - gammaln(np.unique_counts(values).counts + 1).sum()


def find_label_copies(values: np.ndarray, labels: np.ndarray) -> list[int]:
    """Return the indices of the columns of ``values`` that copy or recode the binary ``labels``."""
    rows, labels = np.arange(len(values)), labels.astype(bool)
    if len(rows) < _MIN_ROW_COUNT or labels.all() or not labels.any():
        return []
    positives, negatives = (
        values[members[np.linspace(0, len(members) - 1, _PAIR_COUNT).astype(int)]]
        for members in (rows[labels], rows[~labels])
    )
    sample = np.vstack([positives, negatives])
    sample.sort(axis=0)
    level_counts = 1 + (sample[1:] > sample[:-1]).sum(axis=0)
    is_discrete = level_counts <= min(_MAX_LEVEL_COUNT, len(rows) // 4)
    is_ordered = ~(positives > negatives).any(axis=0) | ~(positives < negatives).any(axis=0)
    is_candidate = (is_discrete | is_ordered) & ~(positives == negatives).any(axis=0)
    is_candidate &= ~np.isnan(sample[0])
    min_evidence = np.log(max(int(is_discrete.sum()), 1) / _MAX_CHANCE_PROBABILITY)
    return [
        column
        for column in np.flatnonzero(is_candidate).tolist()
        if _is_label_copy(values[:, column], labels, min_evidence)
    ]


def _is_label_copy(feature: np.ndarray, labels: np.ndarray, min_evidence: float) -> bool:
    """Return whether the feature's levels, missingness or linear trend determine ``labels``."""
    is_observed = ~np.isnan(feature)
    if _determines_labels(is_observed, labels, min_evidence):
        return True
    feature, labels = feature[is_observed], labels[is_observed]
    if len(feature) < _MIN_ROW_COUNT or np.ptp(feature) == 0 or labels.all() or not labels.any():
        return False
    if len(np.unique(feature)) <= _MAX_LEVEL_COUNT:
        return _determines_labels(feature, labels, min_evidence)
    is_improbable = _compute_log_orderings(labels) > min_evidence
    return is_improbable and abs(np.corrcoef(feature, labels)[0, 1]) > _MIN_CORRELATION


def _determines_labels(levels: np.ndarray, labels: np.ndarray, min_evidence: float) -> bool:
    """Return whether each level has one label, with a chance below ``exp(-min_evidence)``."""
    if np.isin(levels[labels], levels[~labels]).any():
        return False
    log_pure_labellings = (len(np.unique(levels)) - 1) * np.log(2)
    return _compute_log_orderings(labels) - log_pure_labellings > min_evidence


def find_monotonic_copies(values: np.ndarray, target: np.ndarray) -> list[int]:
    """Return the indices of the columns of ``values`` that are monotonic in ``target``."""
    if len(values) < _MIN_ROW_COUNT:
        return []
    sorted_rows, pair_count = np.argsort(target), len(values) // 2
    columns = np.arange(values.shape[1])
    sign_counts = np.zeros((2, len(columns)), dtype=int)
    for start in range(0, pair_count, _PAIR_COUNT):
        pairs = np.arange(start, min(start + _PAIR_COUNT, pair_count))
        earlier, later = (
            values[np.ix_(sorted_rows[i], columns)] for i in (pairs, pairs - pair_count)
        )
        sign_counts += [(later > earlier).sum(axis=0), (later < earlier).sum(axis=0)]
        is_candidate = sign_counts.min(axis=0) <= pair_count // 50
        columns, sign_counts = columns[is_candidate], sign_counts[:, is_candidate]
    min_evidence = np.log(values.shape[1] / _MAX_CHANCE_PROBABILITY)
    return [
        column
        for column in columns[sign_counts.max(axis=0) > 2 + 10 * sign_counts.min(axis=0)]
        if _is_monotonic_copy(values[:, column], target, min_evidence)
    ]


def _is_monotonic_copy(feature: np.ndarray, target: np.ndarray, min_evidence: float) -> bool:
    """Return whether the feature is a monotonic function of ``target``, such as rounded years."""
    feature, target = feature[~np.isnan(feature)], target[~np.isnan(feature)]
    if np.ptp(target) == 0 or _compute_log_orderings(feature) < min_evidence:
        return False
    steps = np.diff(feature[np.argsort(target)])
    is_monotonic = bool((steps >= 0).all() or (steps <= 0).all())
    return is_monotonic or abs(spearmanr(feature, target).statistic) > _MIN_RANK_CORRELATION
