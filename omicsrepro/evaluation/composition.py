"""Inspecting estimators that contain other estimators."""

from collections.abc import Iterator
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from omicsrepro.evaluation.protocols import flatten_pipeline
from omicsrepro.steps.base import TableEstimator


def iterate_estimators(value: Any) -> Iterator[Any]:
    """Yield every estimator in ``value``, including those in parameters and parameter grids.

    The contents of a ``FrozenEstimator`` are skipped, since they are never fitted.
    """
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from iterate_estimators(item)
    elif hasattr(value, "get_params") and not isinstance(value, type):
        yield value
        if not isinstance(value, FrozenEstimator):
            yield from iterate_estimators(value.get_params(deep=False))


def contains_estimator(step: Any, estimator_class: Any) -> bool:
    """Return whether ``step`` is, or contains, an instance of ``estimator_class``."""
    return any(isinstance(estimator, estimator_class) for estimator in iterate_estimators(step))


def list_final_path(step: Any) -> list[Any]:
    """Return the steps of ``step`` in order, with pipelines and searches replaced by their own."""
    if isinstance(step, Pipeline):
        return [s for _, child in flatten_pipeline("", step) for s in list_final_path(child)]
    is_search = hasattr(step, "refit") and hasattr(step, "estimator")
    return list_final_path(step.estimator) if is_search else [step]


def is_survival_estimator(step: Any) -> bool:
    """Return whether ``step`` is fitted to scikit-survival's structured array of follow-up."""
    if isinstance(step, TableEstimator | Pipeline) or not hasattr(step, "predict"):
        return False
    is_in_library = any(cls.__module__.startswith("sksurv.") for cls in type(step).__mro__)
    method_names = {"predict_survival", "predict_survival_function"}
    return is_in_library or not method_names.isdisjoint(dir(step))


def accepts_table(step: Any) -> bool:
    """Return whether ``step`` is a ``TableEstimator``, or passes its input directly to one."""
    if isinstance(step, TableEstimator):
        return True
    if isinstance(step, Pipeline):
        return any(accepts_table(child) for _, child in flatten_pipeline("", step)[:1])
    if members := getattr(step, "estimators", None):
        # These two may address columns by name, which needs a data frame.
        needs_frame = contains_estimator(step, ColumnTransformer | FunctionTransformer)
        return not needs_frame and any(accepts_table(member[-1]) for member in members)
    return hasattr(step, "estimator") and accepts_table(step.estimator)
