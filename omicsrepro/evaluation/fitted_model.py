"""Fitting any estimator to a whole cohort, and predicting new patients with any fitted model."""

import copy
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from omicsrepro.data import rows
from omicsrepro.data.cohort import Cohort
from omicsrepro.data.counts import find_log_cpm_layers
from omicsrepro.data.table import DEFAULT_LAYER, Table, as_table
from omicsrepro.data.tasks import BINARY, MULTICLASS, REGRESSION, SURVIVAL, Task, get_task
from omicsrepro.errors import OmicsReproError
from omicsrepro.evaluation import alignment
from omicsrepro.evaluation.composition import accepts_table, is_survival_estimator
from omicsrepro.evaluation.distribution import (
    find_distribution_problems,
    require_training_distribution,
    summarise_distribution,
)
from omicsrepro.evaluation.fitted_input import get_fitted_steps
from omicsrepro.evaluation.fold import FoldState, PlanNode, apply_step, convert_step_input, fit_step
from omicsrepro.evaluation.loop import Experiment, needs_seed
from omicsrepro.evaluation.protocols import Steps, get_steps, is_method
from omicsrepro.evaluation.training_record import (
    FeatureStatistics,
    TrainingRecord,
    record_training,
)
from omicsrepro.parameter_validation import validate_parameter
from omicsrepro.seeds import derive_seed
from omicsrepro.steps.base import get_layer_columns

_PROBE_ROW_COUNT = 8

type Features = dict[str, pd.Index]


def _delegate_to_final_step(method_name: str) -> Any:
    def call_method(self: FittedPipeline, X: Any) -> Any:
        final_step, get_X = _bind_input(self, *_prepare_patients(self, X), self.training_)
        return getattr(final_step, method_name)(get_X())

    call_method.__name__ = method_name
    call_method.__doc__ = f"Return the last step's ``{method_name}`` for the patients ``X``."
    return available_if(lambda self: hasattr(self.steps_[-1][1], method_name))(call_method)


class FittedPipeline:
    """A user's estimator as ``fit_model`` fitted it. ``X`` is as for ``predict_patients``.

    Attributes:
        steps_: The name and the fitted estimator of each step.
        training_: The ``TrainingRecord``.
    """

    predict = _delegate_to_final_step("predict")
    predict_proba = _delegate_to_final_step("predict_proba")
    decision_function = _delegate_to_final_step("decision_function")
    predict_survival_function = _delegate_to_final_step("predict_survival_function")

    def __init__(self, steps: Steps, cohort: Cohort) -> None:
        table, task = cohort.table, cohort.task
        classes = cohort.classes if task.has_classes else ()
        record = TrainingRecord(str(task), classes, {}, horizon=cohort.get_horizon())
        self.steps_, self.training_ = steps, record_training(record, table, cohort)
        self.distribution_ = summarise_distribution(table)
        self.count_layers_ = find_log_cpm_layers(table)

    def __repr__(self) -> str:
        return f"FittedPipeline({', '.join(repr(step) for _, step in self.steps_[1:])})"


def fit_model(estimator: Any, cohort: Cohort, seed: int = 0) -> Any:
    """Return a copy of ``estimator`` fitted to all of ``cohort``, for saving and validating.

    A pipeline is fitted as in a fold of ``evaluate``. The result records the class names, the
    features and what recognises the training patients.

    Args:
        estimator: As for ``evaluate``. It is not modified.
        cohort: The training patients.
        seed: The seed of every ``random_state`` that is None.

    Returns:
        A fitted method if ``estimator`` is one, and otherwise a ``FittedPipeline``.
    """
    steps = get_steps(estimator)
    Experiment(estimator, cohort, seed=seed, folds=2).validate()
    if is_method(estimator):
        is_unseeded = estimator.random_state is None
        return estimator.but(**{"random_state": seed} if is_unseeded else {}).fit(cohort)
    state, fitted_steps = FoldState(cohort.table, cohort.labels), []
    for name, step in steps:
        unseeded = [key for key, value in step.get_params().items() if needs_seed(key, value)]
        seeds = {key: derive_seed(seed, name, key) for key in unseeded}
        node = PlanNode("", False, name, step, seeds)
        try:
            if name == steps[-1][0]:
                fitted_step = fit_step(state, node)
            else:
                state, fitted_step = apply_step(state, node)
        except (ValueError, TypeError, KeyError) as error:
            raise OmicsReproError(f"Step {name!r} could not be fitted: {error}") from error
        fitted_steps.append((name, fitted_step))
    return FittedPipeline(fitted_steps, cohort)


def predict_patients(model: Any, X: Any, *, rescale: bool = False) -> pd.DataFrame:
    """Return a fitted model's predictions, indexed by patient id.

    For classes, the columns are ``predicted``, a class name, and ``probability_NAME`` for each
    class (``score_NAME`` if the model gives no probabilities). For survival they are ``risk`` and,
    if the model estimates it, ``survival_probability`` at ``horizon``. For regression there is
    ``predicted``. An absent layer or feature counts as missing, with a warning.

    Args:
        model: As for ``validate_external``.
        X: A cohort, a dict of layers with patients as rows, or a data frame with columns named
            like ``rna:ESR1``.
        rescale: Whether a layer far outside the training distribution is mapped to the training
            quantiles, as ``validate_external`` does, instead of being refused.

    Raises:
        OmicsReproError: If a layer lacks most of its features, or a patient has no value.
    """
    record = get_training_record(model)
    table, absent = _prepare_patients(model, X, validate_parameter("rescale", rescale, bool))
    columns, probabilistic = predict_columns(model, table, absent, record, record.horizon)
    predictions = get_task(record.task).tabulate_predictions(columns, record.classes, probabilistic)
    return predictions.set_axis(table.index.to_flat_index().rename("patient"))


def get_training_record(model: Any) -> TrainingRecord:
    """Return the task, class names, features and provenance of a fitted model.

    Args:
        model: As for ``validate_external``. If neither ``fit_model`` nor a method's ``fit`` of
            this version made it, the record has only what its attributes show.
    """
    if isinstance(record := getattr(model, "training_", None), TrainingRecord):
        return record
    if not isinstance(model, BaseEstimator) or not hasattr(model, "predict"):
        raise OmicsReproError(
            "model must be a fitted method or scikit-learn estimator, not "
            f"{type(model).__name__}. Open a model file with om.load_model."
        )
    steps = [step for _, step in get_fitted_steps(model)]
    try:
        check_is_fitted(steps[-1])
    except NotFittedError:
        raise OmicsReproError(
            f"model must be fitted, and this {type(model).__name__} is not. Fit it to the training "
            "cohort with om.fit_model(model, cohort)."
        ) from None
    classes = tuple(map(str, getattr(model, "classes_", ())))
    task: Task = SURVIVAL if is_survival_estimator(steps[-1]) else REGRESSION
    if classes:
        task = MULTICLASS if len(classes) > 2 else BINARY
    task = get_task(getattr(steps[-1], "task_", task))
    record = TrainingRecord(
        str(task),
        classes if task.has_classes else (),
        getattr(steps[0], "columns_", None) or _split_column_names(model),
        has_class_codes=np.array_equal(getattr(model, "classes_", ()), range(len(classes))),
    )
    return replace(record, statistics=_read_scaler_statistics(model, steps))


def select_model_features(model: Any, X: Any, record: TrainingRecord) -> Table:
    """Return the features of ``X`` that ``model``, whose ``record`` is given, was fitted on."""
    if not record.features:
        raise OmicsReproError(
            "model was fitted on an array, so its features have no names to match. Fit it with "
            "om.fit_model, or pass training=COHORT to om.validate_external."
        )
    table = alignment.select_shared_features(X, record, getattr(model, "count_layers_", ()))
    is_empty = ~np.any([layer.is_present for layer in table.layers.values()], axis=0)
    if is_empty.any():
        raise OmicsReproError(
            f"{is_empty.sum()} patient(s), such as {table.index[is_empty].tolist()[0]!r}, have no "
            "value in any of the model's features. Drop those rows."
        )
    return table


def predict_columns(
    model: Any, table: Table, absent: Features, record: TrainingRecord, horizon: float | None
) -> tuple[dict[str, np.ndarray], bool]:
    """Return ``Task.predict`` of ``model`` on ``table``, whose ``absent`` features are NaN."""
    final_step, get_X = _bind_input(model, table, absent, record)
    task = get_task(record.task)
    return task.predict(_ClassCoder(final_step) if task.has_classes else final_step, get_X, horizon)


def predict_probe_rows(model: Any) -> np.ndarray:
    """Return the scores of a few fixed rows, to compare two copies of ``model``; maybe none."""
    record, rng = get_training_record(model), np.random.default_rng(0)
    if not record.features:
        count = getattr(model, "n_features_in_", 0)
        record = replace(record, features={DEFAULT_LAYER: pd.RangeIndex(count).astype(str)})
    table = alignment.add_absent_features(Table({}, pd.RangeIndex(_PROBE_ROW_COUNT)), record)
    for name, layer in table.layers.items():
        means, deviations, _ = record.statistics.get(name, (0, 1, None))
        noise = rng.uniform(size=layer.values.shape) * np.nan_to_num(deviations)
        layer.values[:] = means + noise
    with suppress(ValueError, TypeError), warnings.catch_warnings(action="ignore"):
        return predict_columns(model, table, {}, record, record.horizon)[0]["score"]
    return np.empty(0)  # A user's step may reject such rows.


def _prepare_patients(model: Any, X: Any, rescale: bool = False) -> tuple[Table, Features]:
    """Return ``X`` with the model's features, and the absent ones, after checking its range."""
    record = get_training_record(model)
    shared = select_model_features(model, X, record)
    for name, text in alignment.describe_absent_features(shared, record).items():
        if 0 < 2 * shared.feature_counts.get(name, 0) < len(record.features[name]):
            raise OmicsReproError(
                f"Layer {name!r} has only {shared.feature_counts[name]:,} of the model's "
                f"{len(record.features[name]):,} features, and needs at least half. Name them as "
                "in training, omit the layer, or fit a model to the features that both have."
            )
        warnings.warn(text, stacklevel=3)
    table = alignment.add_absent_features(shared, record)
    distribution = getattr(model, "distribution_", {})
    for problem in find_distribution_problems(table, distribution) if rescale else ():
        if problem.is_systematic:
            table = alignment.map_to_training_quantiles(
                table, record, problem.layer, problem.feature
            )
    require_training_distribution(table, distribution)
    return table, alignment.find_absent_features(shared, record)


def _bind_input(
    model: Any, table: Table, absent: Features, record: TrainingRecord
) -> tuple[Any, Callable[[], Any]]:
    """Return the estimator that predicts for ``model``, and a function that gives its input."""
    if is_method(model):  # It imputes by itself, and its input is already checked and normalised.
        unchecked = copy.copy(model)
        unchecked.distribution_, unchecked.count_layers_ = {}, []
        return unchecked, lambda: table
    table = alignment.impute_training_means(table, record, absent, impute_all=False)
    try:
        return _bind_imputed_input(model, table)
    except ValueError as error:
        if not np.isnan(table).any():
            raise OmicsReproError(f"model cannot predict these patients: {error}") from error
    try:
        table = alignment.impute_training_means(table, record, absent, impute_all=True)
        return _bind_imputed_input(model, table)
    except ValueError as error:
        raise OmicsReproError(
            "model cannot predict these patients, who have missing values or absent features: "
            f"{str(error).splitlines()[0]} Pass training=COHORT to om.validate_external, so that "
            "the training means are imputed, or start the pipeline with an imputer."
        ) from error


def _bind_imputed_input(model: Any, table: Table) -> tuple[Any, Callable[[], Any]]:
    """Like ``_bind_input``, but raise ``ValueError`` if the model rejects ``table``."""
    X: Any = table
    y = rows.attach_row_metadata(np.zeros(len(table), int))
    if isinstance(model, FittedPipeline):
        for _, step in model.steps_[:-1]:
            if not hasattr(step, "fit_resample"):
                X = step.transform(convert_step_input(step, X, y))
        model = model.steps_[-1][1]
    elif not accepts_table(model):
        X = table[DEFAULT_LAYER] if list(table.layers) == [DEFAULT_LAYER] else table.to_frame()
        names = getattr(model, "feature_names_in_", None)
        X = np.asarray(table) if names is None else X[list(names)]
    model.predict(convert_step_input(model, X, y))
    return model, lambda: convert_step_input(model, X, y)


class _ClassCoder:
    """A view of a fitted classifier whose ``predict`` returns indices into ``classes_``."""

    def __init__(self, classifier: Any) -> None:
        self.classifier = classifier

    def __getattr__(self, name: str) -> Any:
        return getattr(self.classifier, name)

    def predict(self, X: Any) -> np.ndarray:
        predicted = np.ravel(self.classifier.predict(X))
        return pd.Index(getattr(self.classifier, "classes_", [0, 1])).get_indexer(predicted)


def _split_column_names(model: Any) -> dict[str, pd.Index]:
    names = list(getattr(model, "feature_names_in_", ()))
    return get_layer_columns(as_table(pd.DataFrame(0.0, [0], names))) if names else {}


def _read_scaler_statistics(model: Any, steps: list[Any]) -> dict[str, FeatureStatistics]:
    """Return the training means and deviations, if a ``StandardScaler`` of the input has them."""
    scaler = next(step for step in steps if not isinstance(step, SimpleImputer))
    names = list(getattr(model, "feature_names_in_", ()))
    if not isinstance(scaler, StandardScaler) or np.shape(scaler.var_) != (len(names),):
        return {}
    table = as_table(pd.DataFrame([scaler.mean_, np.sqrt(scaler.var_)], columns=names))
    return {name: FeatureStatistics(*layer.values) for name, layer in table.layers.items()}
