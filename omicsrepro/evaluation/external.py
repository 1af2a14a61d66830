"""Scoring a fitted model on a cohort that it has never seen, without refitting it."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from annotated_types import Interval as Bounds
from scipy.special import ndtri, stdtrit

from omicsrepro.data.cohort import Cohort
from omicsrepro.data.fingerprints import find_overlap
from omicsrepro.data.table import CLINICAL, Table
from omicsrepro.data.tasks import get_task
from omicsrepro.data.validation import format_examples
from omicsrepro.errors import OmicsReproError, build_unknown_name_error
from omicsrepro.evaluation import alignment
from omicsrepro.evaluation.distribution import find_distribution_problems, summarise_distribution
from omicsrepro.evaluation.fitted_input import get_fitted_steps, iterate_learnt_arrays
from omicsrepro.evaluation.fitted_model import (
    get_training_record,
    predict_columns,
    select_model_features,
)
from omicsrepro.evaluation.fold import FoldRecord
from omicsrepro.evaluation.intervals import Interval, widen_to_wilson_interval
from omicsrepro.evaluation.result import Result
from omicsrepro.evaluation.training_record import TrainingRecord, record_training
from omicsrepro.parameter_validation import NonNegativeInt, PositiveFloat, validate_parameter

EXTERNAL = "external"
_UNNAMED_CLASSES = ("false", "true"), ("negative", "positive")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExternalResult(Result):
    """A ``Result`` of one fitted model on one cohort, with bootstrap intervals over its groups."""

    features: pd.DataFrame
    """For each layer, the number of the model's features (``training``), of those that the cohort
    has measured (``shared``) and lacks (``absent``), and of the cohort's others (``unused``)."""
    absent_features: Mapping[str, pd.Index]
    """The names of the absent features, by layer."""
    shift: pd.DataFrame
    """Each layer's shift before any rescaling.

    The columns are the median distance between a feature's two means, in
    training standard deviations (``median_shift``); the share of features for which it exceeds 1
    (``shifted_share``); the median ratio of the standard deviations, new to training
    (``spread_ratio``); and whether the layer was ``rescaled``."""
    remarks: tuple[str, ...]
    """What was absent, rescaled or assumed, and what could not be checked."""

    def score(self, metric: str | None = None) -> Interval:
        """Return a metric with its 95% confidence interval.

        Args:
            metric: A row of ``summary()``; by default the task's primary metric.
        """
        if metric in ("calibration_slope", "calibration_intercept"):
            return Interval(*self.calibration().loc[metric.removeprefix("calibration_")])
        metric = self._validate_metric(metric)
        interval = self._expand_interval(super().score(metric), self.task.metrics[metric].bounds)
        if np.isnan(interval.estimate) or self._get_influences(metric) is not None:
            return interval
        # A proportion near 0 or 1 varies too little between resamples.
        return widen_to_wilson_interval(interval, self._compute_sample_size(metric))

    def calibration(self) -> pd.DataFrame:
        """Return the calibration slope (ideally 1) and intercept (ideally 0), with intervals."""
        return self._calibration.copy()

    @cached_property
    def _calibration(self) -> pd.DataFrame:
        table = super().calibration()
        intervals = [self._expand_interval(Interval(*row)) for row in table.to_numpy().tolist()]
        return pd.DataFrame(intervals, table.index)

    def _expand_interval(
        self, interval: Interval, bounds: tuple[float, float] = (-np.inf, np.inf)
    ) -> Interval:
        """Widen a percentile interval, which is too narrow for few groups, as Student's t does."""
        count = self._real_rows["group"].nunique()
        if count < 2:
            return Interval(interval.estimate, *bounds)
        factor = stdtrit(count - 1, 0.975) / ndtri(0.975) * np.sqrt(count / (count - 1))
        estimate = interval.estimate
        limits = np.clip(estimate + factor * (np.array(interval[1:]) - estimate), *bounds)
        return Interval(float(estimate), *limits.tolist())

    def summary(self) -> pd.DataFrame:
        """Return each metric and the calibration's slope and intercept, with 95% intervals."""
        if not self.can_calibrate:
            return super().summary()
        calibration = self.calibration().add_prefix("calibration_", axis=0)
        return pd.concat([super().summary(), calibration]).rename_axis("metric")

    def __repr__(self) -> str:
        suffix = ", simulated" if self.simulated else ""
        score = f"{self.task.primary_label} {self.score()}"
        heading = f"Result({EXTERNAL}{suffix}; {len(self.predictions):,} patients; {score})"
        return "\n- ".join([heading, *self.remarks])


def validate_external(
    model: Any,
    cohort: Cohort,
    *,
    training: Cohort | None = None,
    classes: Mapping[str, str] | None = None,
    rescale: str = "auto",
    horizon: float | None = None,
    resamples: int = 1000,
    seed: int = 0,
) -> ExternalResult:
    """Score a fitted model on the patients of another cohort. The model is never refitted.

    Features and classes are matched by name. An absent feature or layer counts as missing.

    Args:
        model: A fitted method, the result of ``fit_model`` or ``load_model``, or a fitted
            scikit-learn, imbalanced-learn or scikit-survival estimator.
        cohort: The new patients, with an outcome of the model's type.
        training: The training cohort, for a model that has no record of it: an estimator that
            you fitted yourself, or a method that an earlier version pickled.
        classes: The model's name for each class that ``cohort`` names differently.
        rescale: Which layers are mapped to their training quantiles, feature by feature.
            ``"auto"``: those that ``predict`` would refuse as far outside the training
            distribution. ``"always"``: every omics layer too. ``"never"``: none.
        horizon: For survival, the time of the Brier score and of the calibration; by default the
            cohort's ``horizon`` if it has one, or else the model's.
        resamples: The number of bootstrap resamples of the patients, or of the cohort's groups.
        seed: The seed of the resamples.

    Raises:
        OmicsReproError: If a patient was in training, or the cohort has another outcome type, a
            class that the model lacks, or none of its features.
    """
    validate_parameter("rescale", rescale, Literal["auto", "always", "never"])
    validate_parameter("classes", classes, Mapping[str, str] | None)
    validate_parameter("horizon", horizon, PositiveFloat | None)
    validate_parameter("resamples", resamples, Annotated[int, Bounds(ge=100, le=100_000)])
    validate_parameter("seed", seed, NonNegativeInt)
    record, distribution = _complete_record(model, cohort, training)
    remarks, cautions = list[str](), list[str]()
    labels, class_names = _match_outcome(cohort, record, classes or {}, remarks)
    shared = select_model_features(model, cohort, record)
    _require_new_patients(model, shared, record, remarks, cautions)
    features, absent_features = _compare_features(shared, cohort, record, remarks, cautions)
    table = alignment.add_absent_features(shared, record)
    shift = alignment.measure_shift(table, record)
    table, rescaled = _rescale_layers(table, record, distribution, rescale, remarks, cautions)

    task = get_task(record.task)
    if task.has_follow_up:
        horizon = horizon or cohort.horizon or record.horizon or cohort.get_horizon()
    absent = alignment.find_absent_features(shared, record)
    columns, probabilistic = predict_columns(model, table, absent, record, horizon)
    if task.has_positive_class and class_names == record.classes[::-1]:
        columns = {"score": probabilistic - columns["score"], "predicted": 1 - columns["predicted"]}
    for caution in cautions:
        warnings.warn(caution, stacklevel=2)
    return ExternalResult(
        pd.DataFrame({"repeat": 0, "fold": 0, **task.get_label_columns(labels), **columns}),
        EXTERNAL,
        1,
        probabilistic,
        {(0, 0): FoldRecord(tuple((EXTERNAL, text) for text in cautions + remarks))},
        cohort.simulated,
        cohort.groups,
        task,
        class_names if task.has_classes else cohort.classes,
        bootstrap_count=resamples,
        seed=seed,
        features=features,
        absent_features=absent_features,
        shift=shift.assign(rescaled=shift.index.isin(rescaled)),
        remarks=(*cautions, *remarks),
    )


def find_training_patients(
    model: Any, cohort: Cohort, *, training: Cohort | None = None
) -> pd.Index:
    """Return the ids of the patients of ``cohort`` whom ``validate_external`` would refuse.

    Args:
        model: As for ``validate_external``.
        cohort: The patients to look for.
        training: As for ``validate_external``.
    """
    record = _complete_record(model, cohort, training)[0]
    if record.fingerprints is None:
        raise OmicsReproError("model has no record of its patients. Pass training=COHORT.")
    overlap = find_overlap(record.fingerprints, select_model_features(model, cohort, record))
    return cohort.outcome.index[overlap.by_id | overlap.by_values]


def _complete_record(model: Any, cohort: Any, training: Any) -> tuple[TrainingRecord, Any]:
    """Return the model's record and distribution summaries, from ``training`` if it has none."""
    for name, value in {
        "cohort": cohort,
        "training": cohort if training is None else training,
    }.items():
        if not isinstance(value, Cohort):
            raise OmicsReproError(
                f"{name} must be a Cohort, not {type(value).__name__}. Create one with "
                "load_cohort, read_cohort or Cohort.from_frames."
            )
    record, distribution = get_training_record(model), getattr(model, "distribution_", None)
    if training is None or (record.cohort_sha256 and record.fingerprints):
        return record, distribution or {}
    table = training.table
    if record.features:
        table = alignment.add_absent_features(
            select_model_features(model, training, record), record
        )
    if _is_unnamed(record.classes) and len(training.classes) == len(record.classes):
        record = replace(record, classes=training.classes)
    record = replace(record, horizon=record.horizon or training.get_horizon())
    return record_training(record, table, training), distribution or summarise_distribution(table)


def _is_unnamed(classes: tuple[str, ...]) -> bool:
    names = tuple(name.casefold().removesuffix(".0") for name in classes)
    return names in (*_UNNAMED_CLASSES, tuple(map(str, range(len(names)))))


def _match_outcome(
    cohort: Cohort, record: TrainingRecord, renamed: Mapping[str, str], remarks: list[str]
) -> tuple[pd.Series, tuple[str, ...]]:
    """Return the labels of ``cohort`` for the model, and the class names that they index."""
    task = get_task(record.task)
    if task != cohort.task and not (task.has_classes and cohort.task.has_classes):
        remedy = "Read the cohort with the task and the outcome of the training cohort"
        remedy += ", or pass cohort.to_survival()." if task.has_follow_up else "."
        raise OmicsReproError(
            f"model predicts {task.description}, but cohort has {cohort.task.description}. {remedy}"
        )
    if not task.has_classes:
        if problem := task.describe_degeneracy(cohort.outcome, cohort.classes):
            raise OmicsReproError(f"cohort has {problem}, so the model cannot be scored on it.")
        return cohort.labels, record.classes
    for name in renamed.keys() - cohort.classes:
        raise build_unknown_name_error("key of classes", name, cohort.classes)
    model_names, names = record.classes, [renamed.get(name, name) for name in cohort.classes]
    # A cohort's classes may be named by numbers, whereas other numbers are probably codes.
    is_comparable = {*names} == {*model_names} or (record.cohort_name and {*names} & {*model_names})
    if (
        _is_unnamed(model_names)
        and len(names) == len(model_names)
        and not (is_comparable or renamed)
    ):
        pairs = ", ".join(map("{!r} as {!r}".format, model_names, names, strict=True))
        remarks.append(f"The model's classes have no names, so they were taken in order: {pairs}.")
        return cohort.labels, cohort.classes
    # Labels that were text in training mark no class as positive, so the cohort's choice holds.
    if task.has_positive_class and not record.has_class_codes and (*names,) == model_names[::-1]:
        return cohort.labels, tuple(names)
    codes = {name.casefold(): code for code, name in enumerate(model_names)}
    codes |= {name: code for code, name in enumerate(model_names)}
    labels = cohort.labels.map(
        lambda code: codes.get(names[code], codes.get(names[code].casefold()))
    )
    if unknown := [names[code] for code in cohort.labels[labels.isna().to_numpy()].unique()]:
        raise OmicsReproError(
            f"cohort has {labels.isna().sum():,} patients of the classes {unknown}, and the model "
            f"knows only {list(model_names)}. If those are other names for the model's classes, "
            f"pass classes={{{unknown[0]!r}: MODEL_CLASS}}. Otherwise exclude the patients with "
            "cohort.subset, and report that you did."
        )
    labels = labels.astype(int)
    if labels.nunique() < 2:
        raise OmicsReproError(
            f"cohort must have at least 2 of the model's classes, but has only "
            f"{model_names[labels.iloc[0]]!r}. om.predict_patients predicts without scoring."
        )
    if absent := [name for code, name in enumerate(model_names) if code not in labels.array]:
        remarks.append(
            f"The cohort has no patient of the classes {absent}. The model can still predict them, "
            "and the macro ROC AUC and balanced accuracy average over the other classes."
        )
    return labels, model_names


def _require_new_patients(
    model: Any, table: Table, record: TrainingRecord, remarks: list[str], cautions: list[str]
) -> None:
    if record.fingerprints is None:
        if _has_learnt_means(model, table):
            raise OmicsReproError(
                "model was fitted on cohort: one of its steps holds this cohort's feature means. "
                "Give patients whom the model has never seen, or cross-validate with om.evaluate."
            )
        cautions.append(
            "The model has no record of its training patients, so whether some of them are in this "
            "cohort could not be checked. Pass training=COHORT, or fit it with om.fit_model."
        )
        return
    overlap = find_overlap(record.fingerprints, table)
    reasons = [
        f"{format_examples(table.index[mask])} by {reason}"
        for reason, mask in {"id or group": overlap.by_id, "values": overlap.by_values}.items()
        if mask.any()
    ]
    if reasons:
        raise OmicsReproError(
            f"{np.sum(overlap.by_id | overlap.by_values):,} of the {len(table):,} patients of "
            f"cohort were in the training data, recognised as: {'; '.join(reasons)}. Their scores "
            "would not be external. om.find_training_patients(model, cohort) lists them: exclude "
            "them with cohort.subset. If two people share an id, rename one."
        )
    if overlap.coincidence_count:
        remarks.append(
            f"{overlap.coincidence_count:,} patients have the serial number of a training patient "
            "or group, but unrelated values, so they count as other people."
        )


def _has_learnt_means(model: Any, table: Table) -> bool:
    """Return whether an imputer or a scaler of ``model`` holds the feature means of ``table``."""
    matrices = [layer.values for layer in alignment.drop_empty_features(table).layers.values()]
    means = [np.nanmean(matrix, axis=0, dtype=float) for matrix in matrices]
    # Features that were standardised by cohort have the mean 0 in every cohort.
    means = [values for values in (*means, np.hstack(means)) if np.ptp(values) > 1e-3]
    return any(
        learnt.shape == values.shape and np.allclose(learnt, values, rtol=1e-4, atol=1e-5)
        for _, step in get_fitted_steps(model)
        for _, learnt in iterate_learnt_arrays(step)
        for values in means
    )


def _compare_features(
    shared: Table, cohort: Cohort, record: TrainingRecord, remarks: list[str], cautions: list[str]
) -> tuple[pd.DataFrame, dict[str, pd.Index]]:
    """Return ``ExternalResult.features`` and ``absent_features``."""
    shared = alignment.drop_empty_features(shared)
    counts, absent_features = {}, alignment.find_absent_features(shared, record)
    for name, features in record.features.items():
        absent_count = len(absent_features.get(name, ()))
        shared_count = len(features) - absent_count
        unused = cohort.layers[name].columns.difference(features) if name in cohort.layers else ()
        counts[name] = len(features), shared_count, absent_count, len(unused)
    for name, text in alignment.describe_absent_features(shared, record).items():
        is_mostly_absent = 0 < counts[name][1] < counts[name][2]
        (cautions if is_mostly_absent else remarks).append(text)
    columns = ["training", "shared", "absent", "unused"]
    features = pd.DataFrame(list(counts.values()), pd.Index(list(counts), name="layer"), columns)
    return features, absent_features


def _rescale_layers(
    table: Table,
    record: TrainingRecord,
    distribution: Any,
    rescale: str,
    remarks: list[str],
    cautions: list[str],
) -> tuple[Table, list[str]]:
    """Return ``table`` as ``rescale`` specifies, and the names of the rescaled layers."""
    targets: dict[tuple[str, str | None], str] = {}
    for problem in find_distribution_problems(table, distribution):
        if problem.is_systematic and rescale != "never":
            targets[problem.layer, problem.feature] = f"{problem}."
        else:
            cautions.append(f"{problem}. It was scored as it is; predict would refuse it.")
    for name, layer in table.layers.items():
        if rescale == "always" and name != CLINICAL and layer.is_present.any():
            targets[name, None] = f"Layer {name!r} was rescaled on request."
    for (name, feature), reason in targets.items():
        table = alignment.map_to_training_quantiles(table, record, name, feature)
        (cautions if rescale == "auto" else remarks).append(
            f"{reason} Its values were mapped to the training quantiles by their ranks in this "
            "cohort, without the outcome. That also removes any true difference in level between "
            "the cohorts, which affects calibration."
        )
    return table, [name for name, _ in targets]
