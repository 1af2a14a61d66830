"""A numeric outcome."""

from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from omicsrepro.data import outcome_copies, validation
from omicsrepro.data.tasks.base import (
    Columns,
    EncodedOutcome,
    Metric,
    Task,
    call_response_method,
    divide_or_nan,
    list_stratum_masks,
)

_MIN_TEST_COUNT = 3
"""The correlation of two points is always 1 or -1."""
_MAX_STRATUM_COUNT, _MIN_STRATUM_SIZE = 5, 10


def _subtract_mean(values: np.ndarray) -> np.ndarray:
    shifted = values - values[0]  # Constant values become exactly 0, without rounding error.
    return shifted - shifted.mean()


def _compute_correlation(label: np.ndarray, score: np.ndarray) -> float:
    """Return the correlation of centred values: 0 for constant scores, NaN for constant labels."""
    label_norm, score_norm = np.linalg.norm(label), np.linalg.norm(score)
    return float(np.clip(divide_or_nan(label @ score, label_norm * (score_norm or 1)), -1, 1))


class Regression(Task):
    """A number, stored as a float."""

    name = "regression"
    metrics = MappingProxyType(
        {
            "pearson_r": Metric("Pearson's r", bounds=(-1, 1)),
            "r2": Metric("R²", bounds=(-np.inf, 1)),
            "rmse": Metric("root mean squared error", higher_is_better=False, bounds=(0, np.inf)),
            "mae": Metric("mean absolute error", higher_is_better=False, bounds=(0, np.inf)),
        }
    )
    primary_metric = "pearson_r"
    chance = 0.0
    estimator_type = "regressor"
    label_dtype = float
    # Without signal, each pair of patients counts twice: either one trains while the other tests.
    # That gives 2; the rest is a margin, chosen on small simulated cohorts.
    variance_inflation = 3.0
    calibration_link = "identity"
    description = "a numeric outcome"
    estimator_description = "a regressor, such as Ridge()"
    binarisation_remedy = "split the values at a threshold chosen beforehand"
    metric_meaning = "the correlation between the predicted and the observed values"
    estimator_metric = "r2"
    score_function_description = "score_func=f_regression"
    null_model_name = "training mean"
    split_description = "stratified by quantile of the outcome"
    score_meaning = "predicted value"
    calibration_subject = "value of the outcome"

    def encode_outcome(
        self, outcome: Any, positive: object = None, classes: Any = None
    ) -> EncodedOutcome:
        return EncodedOutcome(validation.convert_numeric_outcome(outcome))

    def describe_outcome(self, cohort: Any) -> str:
        return f"mean {cohort.outcome.mean():.3g}, SD {cohort.outcome.std():.3g}"

    def describe_degeneracy(self, outcome: pd.Series, classes: Sequence[str]) -> str | None:
        return None if outcome.nunique() > 1 else f"only the value {outcome.iloc[0]:g}"

    def find_outcome_copies(self, values: np.ndarray, outcome: np.ndarray) -> list[int]:
        return outcome_copies.find_monotonic_copies(values, outcome)

    def get_strata(self, y: pd.Series) -> np.ndarray:
        stratum_count = np.clip(len(y) // _MIN_STRATUM_SIZE, 1, _MAX_STRATUM_COUNT)
        return (y.rank(method="first").to_numpy(int) - 1) * stratum_count // len(y)

    def make_null_model(self) -> Any:
        from sklearn.dummy import DummyRegressor

        return DummyRegressor()

    def predict(
        self, model: Any, get_X: Callable[[], Any], horizon: float | None = None
    ) -> tuple[dict[str, np.ndarray], bool]:
        values = call_response_method(model, "predict", get_X())
        return {"score": values, "predicted": values}, False

    def tabulate_predictions(
        self, columns: Any, class_names: Sequence[str], probabilistic: bool = True
    ) -> pd.DataFrame:
        return pd.DataFrame({"predicted": np.asarray(columns["predicted"])})

    def compute_metrics(self, columns: Any) -> dict[str, float]:
        label, score = np.asarray(columns["label"]), np.asarray(columns["score"])
        deviations, errors = _subtract_mean(label), score - label
        correlation = _compute_correlation(deviations, _subtract_mean(score))
        return {
            "pearson_r": correlation if len(label) >= _MIN_TEST_COUNT else np.nan,
            "r2": 1 - divide_or_nan(errors @ errors, deviations @ deviations),
            "rmse": float(np.sqrt(np.mean(errors**2))),
            "mae": float(np.mean(np.abs(errors))),
        }

    def score_within(self, columns: Columns, strata: np.ndarray) -> float:
        label, score = (
            np.concatenate([_subtract_mean(columns[name][m]) for m in list_stratum_masks(strata)])
            for name in ("label", "score")
        )
        return _compute_correlation(label, score)

    def compute_influences(self, metric: str, columns: Columns) -> np.ndarray | None:
        # These are the first-order terms of each metric's expansion in the rows (delta method).
        errors = columns["score"] - columns["label"]
        label, score = _subtract_mean(columns["label"]), _subtract_mean(columns["score"])
        variance, mean_squared_error = label.var() or 1, np.mean(errors**2) or 1
        label, score = label / np.sqrt(variance), score / (score.std() or 1)
        return {
            "pearson_r": label * score - np.mean(label * score) * (label**2 + score**2) / 2,
            "r2": (mean_squared_error * label**2 - errors**2) / variance,
            "rmse": errors**2 / (2 * np.sqrt(mean_squared_error)),
            "mae": np.abs(errors),
        }[metric]

    def list_fold_requirements(self, cohort: Any) -> list[tuple[str, pd.Series, int]]:
        return [("The cohort", cohort.outcome.notna(), _MIN_TEST_COUNT)]


REGRESSION = Regression()
