"""Tracing the columns that a pipeline selects back to the cohort's features."""

from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from omicsrepro.data.table import SEPARATOR
from omicsrepro.evaluation.composition import contains_estimator, iterate_estimators
from omicsrepro.evaluation.protocols import flatten_pipeline, is_method
from omicsrepro.steps import DropUninformative, UseLayers
from omicsrepro.steps.base import Selector, TableEstimator

UNTRACEABLE_NOTE = (
    "its selection is not reported: earlier steps derive new columns or lack get_feature_names_out"
)
_UNNAMED_LAYER = "features"
_SCORE_ATTRIBUTES = ("scores_", "variances_", "feature_importances_", "coef_")


class FeatureTrace(NamedTuple):
    """What a fitted step did to the columns. Features are named like ``rna:ESR1``."""

    sources: list[str]
    """The feature in each output column, or "" for a derived column. Empty if unknown."""
    selected: list[str] | None = None
    """The selected features, best first. None if the step is no selector."""


def get_selected_features(name: str, step: Any, is_in_method: bool = False) -> list[str] | None:
    """Return the features that a fitted ``TableEstimator`` selects, or None if it is no selector.

    Args:
        name: The step's name. A step named ``select`` always counts as a selector.
        step: The fitted step or method.
        is_in_method: Whether it belongs to a method, whose unsupervised filters are preprocessing.
    """
    if is_method(step):
        selections = (
            get_selected_features(child_name, child, is_in_method=True)
            for child_name, child in reversed(step.pipeline_.steps)
            if isinstance(child, TableEstimator)
        )
        return next(filter(None, selections), None)
    is_filter = isinstance(step, UseLayers | DropUninformative) or (
        is_in_method and not step.requires_labels
    )
    if (is_filter and name != "select") or not (selected := getattr(step, "selected_", None)):
        return None
    return format_feature_names(selected)


def format_feature_names(features_by_layer: dict[str, pd.Index]) -> list[str]:
    """Return the names in ``features_by_layer``, each prefixed with its layer."""
    return [
        f"{layer}{SEPARATOR}{feature}"
        for layer, features in features_by_layer.items()
        for feature in features.tolist()
    ]


def group_by_layer(names: list[str]) -> dict[str, list[str]]:
    """Return the features of each layer, from ``names`` like ``rna:ESR1``. Skip derived columns."""
    features_by_layer: dict[str, list[str]] = {}
    for name in dict.fromkeys(filter(None, names)):
        layer, _, feature = name.partition(SEPARATOR)
        features_by_layer.setdefault(layer, []).append(feature)
    return features_by_layer


def trace_features(name: str, step: Any, sources: list[str], output: Any = None) -> FeatureTrace:
    """Return the features that the fitted ``step`` outputs and selects.

    Args:
        name: The step's name.
        step: A transformer, sampler, classifier, pipeline or hyperparameter search.
        sources: The feature in each of its input columns.
        output: What it returned for the training rows, if known.
    """
    step = step.estimator if isinstance(step, FrozenEstimator) else step
    step = getattr(step, "best_estimator_", step)
    if hasattr(step, "fit_resample"):
        return FeatureTrace(sources)
    if isinstance(step, Pipeline):
        selected = None
        for child_name, child in flatten_pipeline(name, step):
            sources, child_selected = trace_features(child_name, child, sources)
            if selected is None or any(child_selected or ()):
                selected = child_selected
        return FeatureTrace(sources, selected)
    if isinstance(step, TableEstimator):
        return _trace_table_estimator(name, step, sources)
    if hasattr(step, "get_support"):
        return _trace_selector(step, sources)
    output_sources = _get_output_sources(step, sources, output)
    is_subset = all(output_sources) and 0 < len(output_sources) < len(sources)
    has_selector = contains_estimator(step, Selector) or any(
        hasattr(estimator, "get_support") for estimator in iterate_estimators(step)
    )
    # An imputer drops empty columns, which is no selection.
    if has_selector or (is_subset and not hasattr(step, "missing_values")):
        return FeatureTrace(output_sources, output_sources)
    return FeatureTrace(output_sources)


def _trace_table_estimator(name: str, step: Any, sources: list[str]) -> FeatureTrace:
    selected = get_selected_features(name, step)
    columns = getattr(step, "columns_", {})
    if list(columns) == [_UNNAMED_LAYER]:
        source_by_name = dict(zip(format_feature_names(columns), sources, strict=False))
        selected = selected and [source_by_name.get(feature, "") for feature in selected]
        return FeatureTrace(_get_output_sources(step, sources), selected)
    has_output_names = hasattr(step, "get_feature_names_out")
    return FeatureTrace(step.get_feature_names_out().tolist() if has_output_names else [], selected)


def _trace_selector(selector: Any, sources: list[str]) -> FeatureTrace:
    support = np.asarray(selector.get_support())
    if len(support) != len(sources):
        return FeatureTrace([], [])
    output_sources = [sources[index] for index in np.flatnonzero(support)]
    model = getattr(selector, "estimator_", None)
    scores = np.zeros(len(sources))
    for owner, attribute in product((selector, model), _SCORE_ATTRIBUTES):
        # RFE refits its model to the selected columns, so it has no score for the others.
        if np.size(values := getattr(owner, attribute, ())) in (len(sources), support.sum()):
            scores = np.ravel(np.abs(values) if attribute == "coef_" else values)
            break
    ranking = np.argsort(
        -(scores[support] if len(scores) == len(sources) else scores), kind="stable"
    )
    return FeatureTrace(output_sources, [output_sources[index] for index in ranking])


def _get_output_sources(step: Any, sources: list[str], output: Any = None) -> list[str]:
    placeholders = [f"x{index}" for index in range(len(sources))]
    input_names = list(getattr(step, "feature_names_in_", placeholders))
    source_by_name = dict(zip(input_names, sources, strict=False)) | {
        name: name for name in sources
    }
    output_names = getattr(output, "columns", [])
    # A composite has the method even if one of its parts does not, and then raises.
    with suppress(AttributeError):
        output_names = step.get_feature_names_out(input_names) if sources else []

    def find_source(name: str) -> str:
        # ColumnTransformer and FeatureUnion prefix each name with "transformer__".
        while name and name not in source_by_name:
            name = name.partition("__")[2]
        return source_by_name.get(name, "")

    return [find_source(str(name)) for name in output_names]
