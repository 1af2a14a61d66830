"""A right-censored time to an event. The label is the event, and the time is row metadata."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from omicsrepro.data import follow_up, rows, validation
from omicsrepro.data.tasks.base import (
    Columns,
    EncodedOutcome,
    Metric,
    Task,
    call_response_method,
    divide_or_nan,
    list_stratum_masks,
)
from omicsrepro.errors import OmicsReproError


class Survival(Task):
    """A time to an event or to censoring."""

    name = "survival"
    metrics = MappingProxyType(
        {
            "concordance": Metric("concordance"),
            "brier": Metric("Brier score at the horizon", higher_is_better=False),
        }
    )
    primary_metric = "concordance"
    has_follow_up = True
    estimator_type = None
    description = "a survival outcome"
    estimator_description = "a survival model, such as scikit-survival's CoxnetSurvivalAnalysis()"
    binarisation_remedy = "label each patient by the status at a horizon"
    metric_meaning = (
        "the probability that, of two patients whose order of events is known, the earlier has "
        "the higher predicted risk"
    )
    estimator_metric = "concordance"
    score_function_description = "a score_func whose y has the fields event and time"
    null_model_name = "Kaplan-Meier estimate"
    split_description = "stratified by event status"
    score_meaning = "predicted risk"
    calibration_subject = "probability of the event by the horizon"

    def encode_outcome(
        self, outcome: Any, positive: object = None, classes: Any = None
    ) -> EncodedOutcome:
        if not isinstance(outcome, pd.DataFrame):
            raise OmicsReproError(
                "With task='survival', outcome must be a DataFrame with the columns 'time' and "
                f"'event', indexed by patient id, not a {type(outcome).__name__}."
            )
        survival = validation.convert_survival_table(outcome, "outcome")
        events = survival["event"].astype(float).where(survival["time"].notna())
        return EncodedOutcome(events, ("censored", "event"), survival)

    def describe_outcome(self, cohort: Any) -> str:
        count = int(cohort.outcome.sum())
        return f"{count:,} event{'s' * (count != 1)}, {len(cohort) - count:,} censored"

    def describe_degeneracy(self, outcome: pd.Series, classes: Sequence[str]) -> str | None:
        return None if outcome.any() else "no patient with an event"

    def find_outcome_copies(self, values: np.ndarray, outcome: np.ndarray) -> list[int]:
        return []  # Every cohort is screened for copies of its follow-up.

    def get_target(self, y: pd.Series) -> np.ndarray:
        target = np.empty(len(y), [("event", bool), ("time", float)])
        target["event"], target["time"] = y.to_numpy(bool), rows.get_row_metadata(y, "time")
        return target

    def get_numeric_targets(self, y: pd.Series) -> np.ndarray:
        """Return the martingale residuals of ``y``: observed minus expected events."""
        time, event = rows.get_row_metadata(y, "time"), y.to_numpy(float)
        return (event - follow_up.compute_cumulative_hazard(time, event, time))[:, None]

    def get_label_columns(self, y: pd.Series) -> dict[str, np.ndarray]:
        return super().get_label_columns(y) | {"time": rows.get_row_metadata(y, "time")}

    def get_default_horizon(self, y: pd.Series) -> float | None:
        return float(np.median(rows.get_row_metadata(y, "time")[y.to_numpy(bool)]))

    def make_null_model(self) -> Any:
        from omicsrepro.data.tasks.kaplan_meier import KaplanMeier

        return KaplanMeier()

    def predict(
        self, model: Any, get_X: Callable[[], Any], horizon: float | None = None
    ) -> tuple[dict[str, np.ndarray], bool]:
        model, get_X = _unwrap_model(model, get_X)
        # scikit-survival marks the estimators whose prediction is a time, not a risk.
        sign = 1 if getattr(model, "_predict_risk_score", True) else -1
        columns = {"score": sign * call_response_method(model, "predict", get_X())}
        if horizon is None:
            return columns, False
        columns["horizon"] = np.full(len(columns["score"]), float(horizon))
        survival = _predict_survival(model, get_X, horizon)
        if survival is not None:
            columns["event_probability"] = 1 - survival
        return columns, survival is not None

    def tabulate_predictions(
        self, columns: Any, class_names: Sequence[str], probabilistic: bool = True
    ) -> pd.DataFrame:
        table = pd.DataFrame({"risk": np.asarray(columns["score"])})
        if "event_probability" in columns:
            table["horizon"] = np.asarray(columns["horizon"])
            table["survival_probability"] = 1 - np.asarray(columns["event_probability"])
        return table

    def compute_metrics(self, columns: Any) -> dict[str, float]:
        time, event, risk = columns["time"], columns["label"], columns["score"]
        scores = {"concordance": follow_up.compute_concordance(time, event, risk)}
        if "event_probability" in columns:
            observed, predicted, weights = self.get_calibration_data(columns)
            # The weights' mean is 1, unless the follow-up ends in censoring before the horizon.
            is_defined = np.isclose(weights.mean(), 1)
            loss = float(np.mean(weights * (observed - predicted) ** 2))
            scores["brier"] = loss if is_defined else np.nan
        return scores

    def score_within(self, columns: Columns, strata: np.ndarray) -> float:
        counts = [
            follow_up.count_concordant_pairs(*(columns[n][m] for n in ("time", "label", "score")))
            for m in list_stratum_masks(strata)
        ]
        return divide_or_nan(*np.sum(counts, axis=0))

    def compute_sample_size(self, metric: str, labels: np.ndarray) -> float:
        # Under the null hypothesis and without censoring, the variance of C is 1 / (9 n).
        return 9 / 4 * labels.sum() if metric == "concordance" else len(labels)

    def compute_influences(self, metric: str, columns: Columns) -> np.ndarray | None:
        if metric != "brier":
            return None
        observed, predicted, weights = self.get_calibration_data(columns)
        return weights * (observed - predicted) ** 2

    def get_calibration_data(self, columns: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        time, event = np.asarray(columns["time"]), np.asarray(columns["label"], bool)
        horizon = np.asarray(columns["horizon"])[0]
        weights = follow_up.compute_censoring_weights(time, event, horizon)
        return 1.0 * (event & (time <= horizon)), np.asarray(columns["event_probability"]), weights

    def list_fold_requirements(self, cohort: Any) -> list[tuple[str, pd.Series, int]]:
        return [("The event", cohort.outcome == 1, 1)]


def _unwrap_model(model: Any, get_X: Callable[[], Any]) -> tuple[Any, Callable[[], Any]]:
    """Return the final estimator in searches and pipelines, which hide its survival methods."""
    if hasattr(model, "best_estimator_"):
        return _unwrap_model(model.best_estimator_, get_X)
    if not isinstance(steps := getattr(model, "steps", None), list):
        return model, get_X

    def get_transformed_X() -> Any:
        X = get_X()
        for _, step in steps[:-1]:
            X = step.transform(X) if hasattr(step, "transform") else X
        return X

    return _unwrap_model(steps[-1][1], get_transformed_X)


def _predict_survival(model: Any, get_X: Callable[[], Any], horizon: float) -> np.ndarray | None:
    """Return each row's probability of no event by ``horizon``, if ``model`` estimates one."""
    if hasattr(model, "predict_survival"):
        return call_response_method(model, "predict_survival", get_X(), horizon)
    if hasattr(model, "predict_survival_function"):
        # scikit-survival raises ValueError if the model's settings fit no baseline hazard.
        with suppress(ValueError):
            curves = model.predict_survival_function(get_X())
            return np.array(
                [
                    curve(min(horizon, curve.x[-1])) if horizon >= curve.x[0] else 1.0
                    for curve in curves
                ]
            )
    return None


SURVIVAL = Survival()
