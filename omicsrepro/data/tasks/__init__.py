"""The outcome types. Each owns its encoding, strata, predictions, metrics and wording."""

from typing import Any

import pandas as pd

from omicsrepro.data import validation
from omicsrepro.data.tasks.base import Metric as Metric
from omicsrepro.data.tasks.base import Task
from omicsrepro.data.tasks.classification import BINARY, MULTICLASS
from omicsrepro.data.tasks.regression import REGRESSION
from omicsrepro.data.tasks.survival import SURVIVAL
from omicsrepro.errors import OmicsReproError, build_unknown_name_error

TASKS: dict[str, Task] = {str(task): task for task in (BINARY, MULTICLASS, SURVIVAL, REGRESSION)}


def get_task(name: str) -> Task:
    """Return the task called ``name``."""
    if not isinstance(name, str) or name not in TASKS:
        raise build_unknown_name_error("task", name, TASKS)
    return TASKS[name]


def get_label_task(y: pd.Series) -> Task:
    """Return the task of the encoded labels ``y``, which are rows of ``Cohort.labels``."""
    if y.index.nlevels > 1 and "time" in y.index.names:
        return SURVIVAL
    if y.dtype.kind == "f":
        return REGRESSION
    return MULTICLASS if y.max() > 1 else BINARY


def infer_task(outcome: Any, positive: object = None) -> Task:
    """Return the task of ``outcome`` and ``positive``, the arguments of ``Cohort.from_frames``.

    Raises:
        OmicsReproError: If the values are numbers that could be either classes or measurements.
    """
    if isinstance(outcome, pd.DataFrame) and {"time", "event"} <= set(outcome.columns):
        return SURVIVAL
    validation.validate_series(outcome, "outcome")
    values = validation.normalize_labels(outcome).dropna().drop_duplicates()
    if positive is not None or len(values) <= 2:
        return BINARY
    numbers = pd.to_numeric(values, errors="coerce").dropna()
    if isinstance(outcome.dtype, pd.CategoricalDtype) or 2 * len(numbers) <= len(values):
        return MULTICLASS
    if len(numbers) > validation.MAX_NUMERIC_CATEGORIES and (numbers % 1 != 0).any():
        return REGRESSION
    raise OmicsReproError(
        f"outcome has {len(values):,} distinct values, {validation.format_examples(values, 8)}, "
        "which could be classes or measurements. Specify task='multiclass' or task='regression'. "
        "For two classes, recode it with NaN for an unknown outcome."
    )
