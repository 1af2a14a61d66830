"""The baseline models with which a method is compared."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd
from sklearn.pipeline import Pipeline

from omicsrepro.data.cohort import Cohort
from omicsrepro.data.table import CLINICAL
from omicsrepro.errors import OmicsReproError, build_unknown_name_error
from omicsrepro.parameter_validation import validate_parameter
from omicsrepro.steps import MeanImputer, RidgeLogistic, Standardise
from omicsrepro.steps.ridge import TunedRidge

MAJORITY, CLINICAL_ONLY, LOGISTIC = "majority class", "clinical only", "penalised logistic"
TUNED_RIDGE = "tuned ridge"

type Baseline = tuple[Any, Cohort]
"""An estimator, and the cohort that holds its features."""


def make_logistic_baseline() -> Pipeline:
    """Return an untuned L2 logistic regression on every feature."""
    return Pipeline([*_make_preprocessing_steps(), ("classify", RidgeLogistic())])


def make_ridge_baseline() -> Pipeline:
    """Return a ridge model of every feature, for any outcome type, tuned inside the fold."""
    return Pipeline([*_make_preprocessing_steps(), ("classify", TunedRidge())])


def make_clinical_baseline(cohort: Cohort) -> Baseline | None:
    """Return the tuned ridge on the clinical variables of ``cohort``, or None if it has none."""
    clinical = cohort.layers.get(CLINICAL) if cohort.covariates is None else cohort.covariates
    if clinical is None or clinical.empty:
        return None
    return make_ridge_baseline(), replace_layers(cohort, clinical)


def make_category_baseline(cohort: Cohort, categories: pd.DataFrame) -> Baseline:
    """Return a tuned ridge on the ``categories`` of the patients of ``cohort``, such as sites."""
    # Indicators are not standardised, so the penalty shrinks the rare categories most.
    pipeline = Pipeline([("impute", MeanImputer()), ("classify", TunedRidge())])
    return pipeline, replace_layers(cohort, categories)


def replace_layers(cohort: Cohort, variables: pd.DataFrame) -> Cohort:
    """Return a copy of ``cohort`` whose only layer, ``clinical``, holds ``variables``."""
    return replace(cohort, layers={CLINICAL: variables})


def get_clinical_columns(cohort: Cohort) -> dict[str, pd.Series]:
    """Return the annotations, covariates and clinical features of ``cohort``, by column name."""
    tables = cohort.annotations, cohort.covariates, cohort.layers.get(CLINICAL)
    return {
        str(name): column for table in tables if table is not None for name, column in table.items()
    }


def make_simple_baselines(
    cohort: Cohort, variables: Mapping[str, str | Sequence[str]] | None = None
) -> dict[str, Baseline]:
    """Return each baseline's estimator and input cohort, by name.

    Args:
        cohort: The patients. Without clinical variables, the clinical baseline is omitted.
        variables: The clinical column or columns of each additional baseline, by its name.
    """
    featureless = replace_layers(cohort, pd.DataFrame({"constant": 0.0}, cohort.outcome.index))
    baselines = {cohort.task.null_model_name: (cohort.task.make_null_model(), featureless)}
    if clinical_baseline := make_clinical_baseline(cohort):
        baselines[CLINICAL_ONLY] = clinical_baseline
    if cohort.task.has_positive_class:
        baselines[LOGISTIC] = make_logistic_baseline(), cohort
    baselines[TUNED_RIDGE] = make_ridge_baseline(), cohort

    validate_parameter("baselines", variables, Mapping[str, str | Sequence[str]] | None)
    columns = get_clinical_columns(cohort)
    for name, selection in (variables or {}).items():
        column_names = [selection] if isinstance(selection, str) else selection
        if name in (*baselines, CLINICAL_ONLY) or not column_names:
            raise OmicsReproError(
                f"baselines[{name!r}] must list at least one column, under a name that no "
                f"built-in baseline has, and lists {selection!r}."
            )
        for column_name in column_names:
            if column_name not in columns:
                raise build_unknown_name_error("clinical column", column_name, columns)
        frame = pd.DataFrame({column_name: columns[column_name] for column_name in column_names})
        baselines[name] = make_ridge_baseline(), replace_layers(cohort, frame)
    return baselines


def _make_preprocessing_steps() -> list[tuple[str, Any]]:
    return [("impute", MeanImputer()), ("standardise", Standardise())]
