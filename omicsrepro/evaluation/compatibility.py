"""Whether an estimator suits an outcome type, decided before any fold is fitted."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from omicsrepro.data.tasks import SURVIVAL, TASKS, Task, get_task
from omicsrepro.errors import OmicsReproError
from omicsrepro.evaluation.composition import is_survival_estimator, list_final_path
from omicsrepro.evaluation.protocols import get_steps
from omicsrepro.steps.base import TableEstimator
from omicsrepro.steps.validation import validate_supported_task

_ESTIMATOR_TYPE_BY_SCORE_FUNCTION = {
    **dict.fromkeys(("f_classif", "chi2", "mutual_info_classif"), "classifier"),
    **dict.fromkeys(("f_regression", "r_regression", "mutual_info_regression"), "regressor"),
}


def supports_task(estimator: Any, task: str) -> bool:
    """Return whether ``estimator``, a method or a pipeline, can be fitted for ``task``."""
    try:
        validate_task(estimator, get_task(task))
    except OmicsReproError:
        return False
    return True


def validate_task(estimator: Any, task: Task) -> None:
    """Raise ``OmicsReproError``, with the remedy, if ``estimator`` does not suit ``task``."""
    get_steps(estimator)
    *steps, final_step = list_final_path(estimator)
    validate_supported_task(final_step, _list_final_step_tasks(final_step), task)
    for step in steps:
        if isinstance(step, TableEstimator):
            validate_supported_task(step, step.tasks, task)
        elif problem := _describe_unsuitable_step(step, task):
            raise OmicsReproError(
                f"{type(step).__name__} cannot be fitted to {task.description}: {problem}."
            )


def _list_final_step_tasks(step: Any) -> list[str]:
    if isinstance(step, TableEstimator):
        return list(step.tasks)
    if is_survival_estimator(step):
        return [SURVIVAL]
    kind = get_tags(step).estimator_type if isinstance(step, BaseEstimator) else None
    # An estimator that declares no type is trusted.
    return [name for name, task in TASKS.items() if kind in (None, task.estimator_type)]


def _describe_unsuitable_step(step: Any, task: Task) -> str | None:
    if task.has_classes:
        return None
    if hasattr(step, "fit_resample") and (task.has_follow_up or hasattr(step, "sampling_strategy")):
        return "it resamples by class. Remove the step"
    function_name = getattr(getattr(step, "score_func", None), "__name__", "")
    estimator_type = _ESTIMATOR_TYPE_BY_SCORE_FUNCTION.get(function_name, task.estimator_type)
    if estimator_type != task.estimator_type:
        return f"its score_func is {function_name}. Use {task.score_function_description}"
    return None
