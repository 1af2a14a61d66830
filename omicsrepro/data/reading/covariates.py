"""Clinical features, and the rules that reject a column which follows from the outcome."""

import numpy as np
import pandas as pd

from omicsrepro.data.reading.cells import mask_missing_codes
from omicsrepro.data.reading.names import is_follow_up_column, is_id_column
from omicsrepro.data.reading.tables import ClinicalTable, Outcome
from omicsrepro.errors import OmicsReproError

_MIN_ROWS_TO_DETECT_LEAK = 20
_MAX_LEVEL_COUNT = 10
_MIN_LEVEL_SIZE = 5


def build_covariates(
    clinical: ClinicalTable,
    names: tuple[str, ...],
    roles: dict[str, str],
    outcome: Outcome,
    site: pd.Series | None,
    notes: list[str],
) -> pd.DataFrame | None:
    """Return the clinical features. ``roles`` describes the outcome's and site's columns."""
    features, summaries = {}, {}
    for column in map(clinical.find_column, names):
        if column in roles:
            raise _build_feature_error(column, roles[column])
        if column in (clinical.id_column, clinical.patient_column) or is_id_column(column):
            raise _build_feature_error(column, "an identifier")
        if is_follow_up_column(column):
            raise _build_feature_error(
                column, "named like a follow-up column (rename it if it is known at baseline)"
            )
        values = clinical.parse_column(column)
        features[column] = values if values.dtype == "str" else mask_missing_codes(values, notes)
        if reason := _explain_outcome_leak(features[column], outcome):
            raise _build_feature_error(column, reason)
        if site is not None and _is_recoding(values, site):
            raise _build_feature_error(column, f"a recoding of the site {site.name!r}")
        distinct_count, is_text = values.nunique(), values.dtype == "str"
        if not distinct_count:
            raise _build_feature_error(column, "missing for every patient")
        if is_text and distinct_count > max(10, 0.9 * values.count()):
            raise _build_feature_error(column, "distinct for nearly every row, like an identifier")
        summaries[column] = (
            f"{column!r} ({f'{distinct_count} categories' if is_text else 'numeric'})"
        )
    if not features:
        return None
    notes.append(f"Clinical features: {', '.join(summaries.values())}.")
    return pd.DataFrame(features)


def _explain_outcome_leak(values: pd.Series, outcome: Outcome) -> str | None:
    """Return how a column's content, whatever its name, shows that it follows from the outcome."""
    if len(values) < _MIN_ROWS_TO_DETECT_LEAK:
        return None
    labels, survival, is_regression = outcome.labels, outcome.survival, outcome.task == "regression"
    class_columns = (
        [] if is_regression else [labels] if survival is None else [labels, survival["event"]]
    )
    if any(np.ptp(values.isna().groupby(classes).mean()) > 0.8 for classes in class_columns):
        return "missing for nearly all of one class only"
    if outcome.task == "multiclass" and _has_large_levels(values) and _determines(labels, values):
        return "constant within each class, like a grouping of the outcome"
    if is_regression and _is_derived_from(values, labels):
        return "derived from the outcome"
    if survival is not None and _is_derived_from(values, survival["time"]):
        return "derived from the follow-up time"
    return None


def _has_large_levels(values: pd.Series) -> bool:
    """Return whether a column has few levels, two of which are too large to align by chance."""
    counts = values.value_counts()
    return 1 < len(counts) <= _MAX_LEVEL_COUNT and counts.iloc[1] >= _MIN_LEVEL_SIZE


def _determines(keys: pd.Series, values: pd.Series) -> bool:
    return values.groupby(keys).nunique().max() == 1


def _is_recoding(values: pd.Series, site: pd.Series) -> bool:
    is_large = len(site) >= _MIN_ROWS_TO_DETECT_LEAK and site[values.notna()].nunique() > 1
    return is_large and _determines(site, values) and _determines(values, site)


def _is_derived_from(values: pd.Series, target: pd.Series) -> bool:
    """Return whether ``values`` bins, rescales or ranks like the numbers in ``target``."""
    for levels in (values[target.notna()], values[target.notna()].isna()):
        if _has_large_levels(levels):
            ranges = target.groupby(levels).agg(["min", "max"]).sort_values(["min", "max"])
            if (ranges["min"].to_numpy()[1:] > ranges["max"].to_numpy()[:-1]).all():
                return True
    if values.dtype == "str" or values.nunique() <= _MAX_LEVEL_COUNT:
        return False
    # The time to another event equals the follow-up time, in some unit, if neither occurred.
    ratios = np.log((values / target).where(lambda ratio: (ratio > 0) & np.isfinite(ratio)))
    is_proportional = ratios.round(2).value_counts().max() > 0.4 * len(values)
    return is_proportional or abs(values.corr(target, method="spearman")) > 0.95


def _build_feature_error(column: str, reason: str) -> OmicsReproError:
    return OmicsReproError(
        f"{column!r} cannot be a feature: it is {reason}. Remove it from clinical (--clinical)."
    )
