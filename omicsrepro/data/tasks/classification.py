"""Outcomes with two or more classes, encoded as 0, 1, and so on."""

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
from omicsrepro.errors import OmicsReproError


def compute_roc_auc(label: np.ndarray, score: np.ndarray, strata: Any = None) -> float:
    """Return the probability that a row with ``label`` 1 has a higher ``score`` than one with 0.

    A tie counts as half. With ``strata``, only the pairs within a stratum count.
    """
    doubled_count = pair_count = 0
    for mask in [True] if strata is None else list_stratum_masks(strata):
        negatives, positives = np.sort(score[mask & (label == 0)]), score[mask & (label == 1)]
        doubled_count += np.searchsorted(negatives, positives, "left").sum()
        doubled_count += np.searchsorted(negatives, positives, "right").sum()
        pair_count += len(negatives) * len(positives)
    return divide_or_nan(doubled_count, 2 * pair_count)


def _average_defined(values: Sequence[float]) -> float:
    return divide_or_nan(np.nansum(values), np.isfinite(values).sum())


class Classification(Task):
    """What the binary and multiclass tasks share."""

    primary_metric = "roc_auc"
    has_classes = True
    estimator_type = "classifier"
    estimator_description = "a classifier, such as LogisticRegression()"
    estimator_metric = "accuracy"
    score_function_description = "score_func=f_classif"
    null_model_name = "majority class"
    split_description = "stratified by class"

    def describe_degeneracy(self, outcome: pd.Series, classes: Sequence[str]) -> str | None:
        return (
            None if outcome.nunique() > 1 else f"only the class {classes[int(outcome.iloc[0])]!r}"
        )

    def make_null_model(self) -> Any:
        from sklearn.dummy import DummyClassifier

        return DummyClassifier()

    def get_class_columns(self, columns: Any) -> list[Columns]:
        """Return, for each class, ``columns`` as a binary task of that class against the rest."""
        label, predicted = np.asarray(columns["label"]), np.asarray(columns["predicted"])
        return [
            {"label": 1 * (label == code), "score": score, "predicted": 1 * (predicted == code)}
            for code, score in enumerate(self._get_class_scores(columns))
        ]

    def tabulate_predictions(
        self, columns: Any, class_names: Sequence[str], probabilistic: bool = True
    ) -> pd.DataFrame:
        prefix = "probability" if probabilistic else "score"
        scores = dict(zip(class_names, self._get_class_scores(columns), strict=True))
        if self.has_positive_class and not probabilistic:
            del scores[class_names[0]]
        predicted = np.asarray(class_names, object)[columns["predicted"]]
        return pd.DataFrame(
            {"predicted": predicted} | {f"{prefix}_{name}": scores[name] for name in scores}
        )

    def list_fold_requirements(self, cohort: Any) -> list[tuple[str, pd.Series, int]]:
        return [
            (f"The class {name!r}", cohort.outcome == code, 1)
            for code, name in enumerate(cohort.classes)
        ]

    def _get_class_scores(self, columns: Any) -> list[np.ndarray]:
        raise NotImplementedError

    def _predict_classes(
        self, model: Any, get_X: Callable[[], Any]
    ) -> tuple[np.ndarray, np.ndarray, bool]:
        """Return the predicted codes, the best response, and whether that is a probability."""
        method_name = next(
            name
            for name in ("predict_proba", "decision_function", "predict")
            if hasattr(model, name)
        )
        predicted = np.ravel(model.predict(get_X()))
        response = call_response_method(model, method_name, get_X())
        max_code = 1 if self.has_positive_class else validation.MAX_CLASS_COUNT
        if invalid_labels := predicted[~np.isin(predicted, range(max_code + 1))].tolist():
            raise OmicsReproError(
                f"predict of {type(model).__name__} must return "
                f"{'0 or 1' if self.has_positive_class else 'a class code: 0, 1, 2 and so on'}, "
                f"not {invalid_labels[0]!r}. Use a classifier."
            )
        return predicted.astype(int), response, method_name == "predict_proba"


class Binary(Classification):
    """Two classes, of which 1 is the positive one."""

    name = "binary"
    metrics = MappingProxyType(
        {
            "accuracy": Metric("accuracy"),
            "balanced_accuracy": Metric("balanced accuracy"),
            "roc_auc": Metric("ROC AUC"),
            "sensitivity": Metric("sensitivity"),
            "specificity": Metric("specificity"),
            "precision": Metric("precision"),
            "f1": Metric("F1"),
            "brier": Metric("Brier score", higher_is_better=False),
        }
    )
    has_positive_class = True
    description = "a two-class outcome"
    metric_meaning = (
        "the probability that a random positive patient is scored above a random negative one"
    )
    score_meaning = "score for the positive class"
    calibration_subject = "probability of the positive class"

    def encode_outcome(
        self, outcome: Any, positive: object = None, classes: Any = None
    ) -> EncodedOutcome:
        return EncodedOutcome(*validation.encode_binary_outcome(outcome, positive))

    def describe_outcome(self, cohort: Any) -> str:
        (negative, positive), count = cohort.classes, int(cohort.outcome.sum())
        return f"{count:,} {positive}, {len(cohort) - count:,} {negative}"

    def find_outcome_copies(self, values: np.ndarray, outcome: np.ndarray) -> list[int]:
        return outcome_copies.find_label_copies(values, outcome)

    def predict(
        self, model: Any, get_X: Callable[[], Any], horizon: float | None = None
    ) -> tuple[dict[str, np.ndarray], bool]:
        predicted, response, probabilistic = self._predict_classes(model, get_X)
        score = response[:, 1] if probabilistic else response
        return {"score": score, "predicted": predicted}, probabilistic

    def compute_metrics(self, columns: Any) -> dict[str, float]:
        """Return each metric of ``columns``. Precision is 0 if no row is predicted positive."""
        label, score, predicted = (np.asarray(columns[n]) for n in ("label", "score", "predicted"))
        tn, fp, fn, tp = np.bincount(2 * label + predicted, minlength=4).tolist()
        sensitivity, specificity = divide_or_nan(tp, tp + fn), divide_or_nan(tn, tn + fp)
        return {
            "accuracy": (tp + tn) / len(label),
            "balanced_accuracy": (sensitivity + specificity) / 2,
            "roc_auc": compute_roc_auc(label, score),
            "sensitivity": sensitivity,
            "specificity": specificity,
            "precision": tp / max(tp + fp, 1),
            "f1": divide_or_nan(2 * tp, 2 * tp + fp + fn),
            "brier": float(np.mean((score - label) ** 2)),
        }

    def score_within(self, columns: Columns, strata: np.ndarray) -> float:
        return compute_roc_auc(columns["label"], columns["score"], strata)

    def compute_sample_size(self, metric: str, labels: np.ndarray) -> float:
        negative_count, positive_count = np.bincount(labels, minlength=2).tolist()
        return {
            "accuracy": len(labels),
            "brier": len(labels),
            "specificity": negative_count,
            "balanced_accuracy": 4 * positive_count * negative_count / len(labels),
            # From the variance of the Mann-Whitney statistic under the null hypothesis.
            "roc_auc": 3 * positive_count * negative_count / (len(labels) + 1),
        }.get(metric, positive_count)

    def compute_influences(self, metric: str, columns: Columns) -> np.ndarray | None:
        return (columns["score"] - columns["label"]) ** 2 if metric == "brier" else None

    def _get_class_scores(self, columns: Any) -> list[np.ndarray]:
        return [1 - np.asarray(columns["score"]), np.asarray(columns["score"])]


BINARY = Binary()


class Multiclass(Classification):
    """Three or more unordered classes. A macro average is over the classes in the test set."""

    name = "multiclass"
    metrics = MappingProxyType(
        {
            "accuracy": Metric("accuracy"),
            "balanced_accuracy": Metric("balanced accuracy"),
            "roc_auc": Metric("macro ROC AUC"),
            "f1": Metric("macro F1"),
            "brier": Metric("Brier score", higher_is_better=False, bounds=(0, 2)),
        }
    )
    description = "a multiclass outcome"
    binarisation_remedy = "compare one class with the rest"
    metric_meaning = (
        "the probability that a random patient of a class is scored above a random other patient "
        "for that class, averaged over the classes"
    )
    score_meaning = "score for the predicted class"
    calibration_subject = "probability that the predicted class is correct"

    def encode_outcome(
        self, outcome: Any, positive: object = None, classes: Any = None
    ) -> EncodedOutcome:
        return EncodedOutcome(*validation.encode_multiclass_outcome(outcome, classes))

    def describe_outcome(self, cohort: Any) -> str:
        counts = np.bincount(cohort.outcome, minlength=len(cohort.classes))
        return ", ".join(f"{n:,} {name}" for n, name in zip(counts, cohort.classes, strict=True))

    def find_outcome_copies(self, values: np.ndarray, outcome: np.ndarray) -> list[int]:
        return outcome_copies.find_class_copies(values, outcome)

    def get_numeric_targets(self, y: pd.Series) -> np.ndarray:
        return np.eye(y.max() + 1)[y.to_numpy()]

    def predict(
        self, model: Any, get_X: Callable[[], Any], horizon: float | None = None
    ) -> tuple[dict[str, np.ndarray], bool]:
        predicted, scores, probabilistic = self._predict_classes(model, get_X)
        if not hasattr(model, "classes_"):
            raise OmicsReproError(f"{type(model).__name__} must set classes_ when it is fitted.")
        if scores.ndim == 1:
            scores = np.eye(len(model.classes_))[predicted]
        is_pairwise = not probabilistic and getattr(model, "decision_function_shape", "") == "ovo"
        if is_pairwise or scores.shape[1] != len(model.classes_):
            raise OmicsReproError(
                f"{type(model).__name__} must give one score for each of {len(model.classes_)} "
                "classes, not one for each pair. Use decision_function_shape='ovr'."
            )
        columns = {"score": scores[np.arange(len(scores)), predicted], "predicted": predicted}
        return columns | {f"score_{code}": s for code, s in enumerate(scores.T)}, probabilistic

    def compute_metrics(self, columns: Any) -> dict[str, float]:
        by_class = [BINARY.compute_metrics(part) for part in self.get_class_columns(columns)]
        return {
            "accuracy": float(np.mean(np.asarray(columns["label"]) == columns["predicted"])),
            "balanced_accuracy": _average_defined([scores["sensitivity"] for scores in by_class]),
            "roc_auc": _average_defined([scores["roc_auc"] for scores in by_class]),
            "f1": _average_defined([scores["f1"] for scores in by_class]),
            "brier": sum(scores["brier"] for scores in by_class),
        }

    def score_within(self, columns: Columns, strata: np.ndarray) -> float:
        parts = self.get_class_columns(columns)
        return _average_defined([BINARY.score_within(part, strata) for part in parts])

    def compute_sample_size(self, metric: str, labels: np.ndarray) -> float:
        counts = np.unique_counts(labels).counts
        if metric in ("accuracy", "brier"):
            return len(labels)
        if metric != "roc_auc":
            return len(counts) ** 2 / np.sum(1 / counts)
        # Scores sum to 1, so the AUCs of k classes vary like k - 1 independent ones.
        sizes = 3 * counts * np.maximum(len(labels) - counts, 1) / (len(labels) + 1)
        return len(counts) * (len(counts) - 1) / np.sum(1 / sizes)

    def compute_influences(self, metric: str, columns: Columns) -> np.ndarray | None:
        if metric != "brier":
            return None
        parts = self.get_class_columns(columns)
        return np.sum([(part["score"] - part["label"]) ** 2 for part in parts], axis=0)

    def get_calibration_data(self, columns: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        is_correct = np.asarray(columns["label"]) == np.asarray(columns["predicted"])
        return super().get_calibration_data({"label": is_correct, "score": columns["score"]})

    def _get_class_scores(self, columns: Any) -> list[np.ndarray]:
        return [np.asarray(columns[name]) for name in columns if name.startswith("score_")]


MULTICLASS = Multiclass()
