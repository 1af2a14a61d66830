"""Refusing a fitted estimator whose cross-validation would not measure what the caller expects.

scikit-learn estimators keep no record of their training data. So the first steps are refitted to
the cohort, and their learnt values are compared with those of the given estimator.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from omicsrepro.data.cohort import Cohort
from omicsrepro.errors import OmicsReproError
from omicsrepro.evaluation.composition import iterate_estimators
from omicsrepro.evaluation.fold import FoldState, PlanNode, apply_step, fit_and_predict, fit_step
from omicsrepro.evaluation.protocols import Steps, flatten_pipeline, get_steps
from omicsrepro.steps import EncodeCategories

_VALIDATION_REMEDY = (
    "To score the fitted model on new patients, use om.validate_external(model, cohort), or take "
    "its predictions from model.predict_proba(cohort); a scikit-learn pipeline takes "
    "cohort.table.to_frame(). To cross-validate the method, pass an unfitted copy: "
    "sklearn.base.clone(model)."
)
_TOLERANCE = 1e-3


def validate_fitted_state(estimator: Any, cohort: Cohort) -> None:
    """Raise ``OmicsReproError`` if cross-validation would discard a fit, or leak through one.

    Args:
        estimator: A method, pipeline or classifier, fitted or not.
        cohort: The cohort on which it is to be cross-validated.
    """
    final_step = get_steps(estimator)[-1][1]
    if isinstance(final_step, FrozenEstimator):
        raise OmicsReproError(
            "estimator must be trainable, but it ends in a FrozenEstimator, which no fold can "
            f"refit. Unwrap it. {_VALIDATION_REMEDY}"
        )
    for step in iterate_estimators(estimator):
        if isinstance(step, FrozenEstimator) and _is_fitted_on(step.estimator, cohort):
            raise OmicsReproError(
                f"estimator contains a frozen {type(step.estimator).__name__} that was fitted on "
                f"cohort {cohort.name!r}, so every test set would leak into it. Unwrap it."
            )
    if _is_fitted(get_fitted_steps(estimator)[-1][1]) and not _is_fitted_on(estimator, cohort):
        raise OmicsReproError(
            f"estimator is already fitted, and refitting it to cohort {cohort.name!r} does not "
            "reproduce that fit: it was fitted on other data, or its first step is random. "
            f"Cross-validation would discard the fit and retrain. {_VALIDATION_REMEDY}"
        )


def get_fitted_steps(estimator: Any) -> Steps:
    """Return the steps of ``estimator``, with a fitted search or method replaced by its own."""
    steps = []
    for name, step in flatten_pipeline("classify", estimator):
        inner = vars(step).get("best_estimator_", vars(step).get("pipeline_"))
        steps += [(name, step)] if inner is None else get_fitted_steps(inner)
    return steps


def _is_fitted(step: Any) -> bool:
    # Some of scikit-survival's estimators set their fitted attributes to None when constructed.
    names = [name for name, value in vars(step).items() if value is not None]
    return any(name.endswith("_") and not name.startswith("_") for name in names)


def _is_fitted_on(estimator: Any, cohort: Cohort) -> bool:
    state = FoldState(EncodeCategories().fit_transform(cohort.table), cohort.labels)
    steps, has_evidence = get_fitted_steps(estimator), False
    for index, (name, step) in enumerate(steps, start=1):
        # Random steps need not be reproducible, and they include all the slow ones.
        if has_evidence and any(key.endswith("random_state") for key in step.get_params()):
            break
        node = PlanNode("", False, name, step, {})
        expected = dict(iterate_learnt_arrays(step))
        try:
            if index == len(steps) and hasattr(step, "predict"):
                refitted = fit_step(state, node)
                # The state of a tree or a booster is opaque, but its predictions are not.
                state = FoldState(state.X, state.y, state.X, state.y)
                expected["scores"] = fit_and_predict(state, node, step).predictions["score"]
                actual = {"scores": fit_and_predict(state, node, refitted).predictions["score"]}
            else:
                state, refitted = apply_step(state, node)
                actual = {}
        except Exception:  # The step rejects this cohort's columns, so it was fitted on others.
            return False
        actual |= iterate_learnt_arrays(refitted)
        for path in expected.keys() & actual.keys():
            if not _are_close(expected[path], actual[path]):
                return False
            has_evidence = True
    return has_evidence


def iterate_learnt_arrays(value: Any, path: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """Yield each floating-point array among the fitted attributes in ``value``, with its path."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size:
        yield path, value
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from iterate_learnt_arrays(item, f"{path}/{key}")
    elif hasattr(value, "get_params"):
        learnt = {name: item for name, item in vars(value).items() if name.endswith("_")}
        yield from iterate_learnt_arrays(learnt, path)


def _are_close(expected: np.ndarray, actual: np.ndarray) -> bool:
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return expected.shape == actual.shape and np.allclose(
        expected, actual, rtol=_TOLERANCE, atol=_TOLERANCE**2 * scale, equal_nan=True
    )
