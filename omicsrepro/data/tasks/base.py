"""What every outcome type defines."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from omicsrepro.data import rows
from omicsrepro.errors import OmicsReproError

type Columns = Mapping[str, np.ndarray]
"""The columns of ``Result.predictions``, or of some of its rows."""


class Metric(NamedTuple):
    """A metric's display name, direction and range."""

    label: str
    higher_is_better: bool = True
    bounds: tuple[float, float] = (0, 1)


class EncodedOutcome(NamedTuple):
    """A cohort's ``outcome``, with NaN where it is unknown, its ``classes`` and ``survival``."""

    values: pd.Series
    classes: tuple[str, ...] = ()
    survival: pd.DataFrame | None = None


class Task(str):
    """An outcome type. It equals its name, so ``cohort.task == "survival"`` works.

    In its methods, ``y`` is ``Cohort.labels`` or some of its rows, and ``columns`` is
    ``Result.predictions`` or a dict of its columns.
    """

    __slots__ = ()

    name: ClassVar[str]
    metrics: ClassVar[Mapping[str, Metric]]
    primary_metric: ClassVar[str]
    """The default metric, for which higher is better."""
    chance: ClassVar[float] = 0.5
    """The primary metric's expected value for predictions that are unrelated to the outcome."""

    has_classes: ClassVar[bool] = False
    has_positive_class: ClassVar[bool] = False
    has_follow_up: ClassVar[bool] = False
    estimator_type: ClassVar[str | None]
    """scikit-learn's ``estimator_type`` tag of a suitable estimator."""
    estimator_metric: ClassVar[str]
    """The metric that, by convention, an estimator's ``score`` returns."""
    label_dtype: ClassVar[type] = int
    variance_inflation: ClassVar[float] = 1.0
    """The factor on a test set's variance that gives a cross-validated score's minimum variance."""
    calibration_link: ClassVar[str] = "logit"
    """``"logit"`` if the calibration of probabilities is assessed, or ``"identity"``."""

    # Phrases for reports and error messages.
    description: ClassVar[str]
    estimator_description: ClassVar[str]
    binarisation_remedy: ClassVar[str] = ""
    score_function_description: ClassVar[str]
    metric_meaning: ClassVar[str]
    null_model_name: ClassVar[str]
    split_description: ClassVar[str]
    score_meaning: ClassVar[str]
    calibration_subject: ClassVar[str]

    def __new__(cls, *_: object) -> Self:
        return super().__new__(cls, cls.name)

    @property
    def primary_label(self) -> str:
        """The display name of the primary metric."""
        return self.metrics[self.primary_metric].label

    def encode_outcome(
        self, outcome: Any, positive: object = None, classes: Any = None
    ) -> EncodedOutcome:
        """Encode ``outcome``, with ``positive`` and ``classes`` as in ``from_frames``."""
        raise NotImplementedError

    def describe_outcome(self, cohort: Any) -> str:
        """Return a summary of the outcome of ``cohort``, such as "46 dead, 133 alive"."""
        raise NotImplementedError

    def describe_degeneracy(self, outcome: pd.Series, classes: Sequence[str]) -> str | None:
        """Describe an encoded ``outcome`` with ``classes`` from which nothing can be learnt."""
        raise NotImplementedError

    def validate_fold_count(self, cohort: Any, fold_count: int) -> None:
        """Raise ``OmicsReproError`` if ``cohort`` is too small for ``fold_count`` test sets."""
        for subject, is_member, min_count in self.list_fold_requirements(cohort):
            groups = cohort.groups
            count = is_member.sum() if groups is None else groups[is_member].nunique()
            if count < min_count * fold_count:
                raise OmicsReproError(
                    f"{subject} has {count} {'patients' if groups is None else 'groups'}, too few "
                    f"for {fold_count} folds: each test set needs at least {min_count}. Use fewer "
                    f"folds{', or exclude or merge the class' if len(cohort.classes) > 2 else ''}."
                )

    def find_outcome_copies(self, values: np.ndarray, outcome: np.ndarray) -> list[int]:
        """Return the indices of the columns of ``values`` that copy or recode ``outcome``."""
        raise NotImplementedError

    def get_target(self, y: pd.Series) -> np.ndarray:
        """Return ``y`` as a scikit-learn or scikit-survival estimator takes it."""
        return y.to_numpy(copy=True)

    def get_numeric_targets(self, y: pd.Series) -> np.ndarray:
        """Return ``y`` as a float matrix, to which a least-squares model can be fitted."""
        return y.to_numpy(float)[:, None]

    def get_strata(self, y: pd.Series) -> np.ndarray:
        """Return an integer for each row of ``y``, which a stratified split balances."""
        return y.to_numpy()

    def get_label_columns(self, y: pd.Series) -> dict[str, np.ndarray]:
        """Return the columns of ``Result.predictions`` that describe the rows of ``y``."""
        return {
            "patient": rows.get_row_metadata(y, "patient"),
            "synthetic": rows.has_role(y, rows.SYNTHETIC),
            "label": y.to_numpy(),
        }

    def get_default_horizon(self, y: pd.Series) -> float | None:
        """Return the median event time of ``y``; None if the task has no follow-up."""
        return None

    def make_null_model(self) -> Any:
        """Return an unfitted estimator that ignores the features."""
        raise NotImplementedError

    def predict(
        self, model: Any, get_X: Callable[[], Any], horizon: float | None = None
    ) -> tuple[dict[str, np.ndarray], bool]:
        """Return a fitted model's prediction columns, and whether they include probabilities.

        Args:
            model: The fitted estimator.
            get_X: Returns the features. It is called for each use, since an estimator may modify
                its input in place.
            horizon: The time at which a survival probability is predicted.
        """
        raise NotImplementedError

    def tabulate_predictions(
        self, columns: Any, class_names: Sequence[str], probabilistic: bool = True
    ) -> pd.DataFrame:
        """Return ``columns`` and ``probabilistic``, from ``predict``, with ``class_names``."""
        raise NotImplementedError

    def compute_metrics(self, columns: Any) -> dict[str, float]:
        """Return each metric of the rows in ``columns``; NaN where it is undefined."""
        raise NotImplementedError

    def score_within(self, columns: Columns, strata: np.ndarray) -> float:
        """Return the primary metric of ``columns``, comparing rows only within their ``strata``."""
        raise NotImplementedError

    def compute_sample_size(self, metric: str, labels: np.ndarray) -> float:
        """Return the number of Bernoulli trials whose mean has the variance of ``metric``.

        Args:
            metric: The metric's name.
            labels: The label of each independent patient.
        """
        return len(labels)

    def compute_influences(self, metric: str, columns: Columns) -> np.ndarray | None:
        """Return a value per row of ``columns``, whose mean has the variance of ``metric``.

        It is None for a proportion, whose variance follows from ``compute_sample_size``.
        """
        raise NotImplementedError

    def get_calibration_data(self, columns: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the observed value, predicted value and weight of each row of ``columns``."""
        label, score = np.asarray(columns["label"], float), np.asarray(columns["score"])
        return label, score, np.ones(len(label))

    def list_fold_requirements(self, cohort: Any) -> list[tuple[str, pd.Series, int]]:
        """Return the name, row mask and minimum count of what every test set must contain."""
        raise NotImplementedError


def call_response_method(model: Any, method_name: str, *arguments: Any) -> np.ndarray:
    """Return the finite floats that ``method_name`` of ``model`` gives for ``arguments``."""
    response = np.asarray(getattr(model, method_name)(*arguments), dtype=float)
    if invalid_count := (~np.isfinite(response)).reshape(len(response), -1).any(axis=1).sum():
        raise OmicsReproError(
            f"{method_name} of {type(model).__name__} returned "
            f"{'NaN' if np.isnan(response).any() else 'infinity'} for {invalid_count} of "
            f"{len(response)} test rows."
        )
    return response[:, 0] if response.shape[1:] == (1,) else response


def list_stratum_masks(strata: np.ndarray) -> list[np.ndarray]:
    """Return a row mask for each distinct value of ``strata``."""
    return [strata == stratum for stratum in np.unique(strata)]


def divide_or_nan(numerator: float, denominator: float) -> float:
    """Return ``numerator / denominator``, or NaN if ``denominator`` is 0."""
    return float(numerator / denominator) if denominator else np.nan
