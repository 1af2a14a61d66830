"""Keeping groups together in the inner cross-validation of any estimator that has a ``cv``."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.model_selection import (
    BaseCrossValidator,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
)
from sklearn.utils.metadata_routing import get_routing_for_object

from omicsrepro.data import rows
from omicsrepro.data.table import Table
from omicsrepro.data.tasks import get_label_task
from omicsrepro.errors import OmicsReproError
from omicsrepro.evaluation.composition import iterate_estimators

_DEFAULT_FOLD_COUNT = 5


@dataclass(eq=False, repr=False)
class GroupedSplitter(BaseCrossValidator):
    """A splitter that never separates a group, even where its caller passes no ``groups``.

    Args:
        splitter: The scikit-learn splitter to apply.
        training_groups: The group of each of the outer fold's training rows.
        has_classes: Whether ``y`` holds classes. Any other ``y`` is one stratum.
    """

    splitter: Any
    training_groups: pd.Series
    has_classes: bool = True

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Any, Any]]:
        """Yield the training and test indices of each split of ``X`` and ``y`` by ``groups``."""
        labels = np.asarray(y) if self.has_classes else np.zeros(len(y), dtype=int)
        codes = pd.factorize(self._get_groups(X, len(labels)) if groups is None else groups)[0]
        if _consumes_groups(self.splitter, "split"):
            yield from self.splitter.split(labels, labels, codes)
            return
        # Any other splitter is applied to the groups, each labelled with its majority class.
        group_labels = pd.crosstab(codes, labels).to_numpy().argmax(axis=1)
        for train, test in self.splitter.split(group_labels, group_labels):
            yield np.flatnonzero(np.isin(codes, train)), np.flatnonzero(np.isin(codes, test))

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits of ``X`` and ``y`` by ``groups``."""
        return len(list(self.split(X, y, groups)))

    def _get_groups(self, X: Any, row_count: int) -> pd.Series:
        if row_count == len(self.training_groups):
            return self.training_groups
        if isinstance(X, pd.DataFrame | Table) and X.index.isin(self.training_groups.index).all():
            return self.training_groups.loc[X.index]
        raise OmicsReproError(
            f"cv of a nested estimator must split by group, but the groups of its {row_count} rows "
            "are unknown, because an enclosing estimator resampled them. Make that estimator a "
            "step of the outermost pipeline, or replace it with one that has no cv."
        )


@contextmanager
def split_by_group(step: Any, X: Any, y: pd.Series) -> Iterator[dict[str, Any]]:
    """Make each ``cv`` in ``step`` split by group, and yield the keyword arguments of its ``fit``.

    Args:
        step: An unfitted estimator, which is modified in place.
        X: Its training features.
        y: Their labels, with row metadata.
    """
    groups, has_classes = rows.get_row_metadata(y, "group"), get_label_task(y).has_classes
    training_groups = pd.Series(groups, X.index if isinstance(X, pd.DataFrame | Table) else None)
    grouped_estimators = []
    for estimator in _list_cross_validating_estimators(step):
        # Without groups, only a splitter that requires them needs any.
        is_needed = not training_groups.is_unique or _consumes_groups(estimator.cv, "split")
        # A method for several outcome types is tagged as a classifier until it is fitted.
        is_needed |= not has_classes and is_classifier(estimator)
        if is_needed and (splitter := _build_splitter(estimator.cv)):
            estimator.set_params(cv=GroupedSplitter(splitter, training_groups, has_classes))
            grouped_estimators.append(estimator)
    # An inner cv is given a subset of the rows, so only metadata routing can tell it their groups.
    is_nested = any(len(_list_cross_validating_estimators(e)) > 1 for e in grouped_estimators)
    if is_nested and _consumes_groups(step, "fit"):
        with config_context(enable_metadata_routing=True):
            yield {"groups": groups}
    else:
        yield {}


def _list_cross_validating_estimators(step: Any) -> list[Any]:
    return [
        estimator
        for estimator in iterate_estimators(step)
        if "cv" in estimator.get_params(deep=False)
    ]


def _consumes_groups(consumer: Any, method_name: str) -> bool:
    return bool(get_routing_for_object(consumer).consumes(method_name, ["groups"]))


def _build_splitter(cv: Any) -> Any:
    """Return the splitter that ``cv`` stands for, or None for explicit indices and "prefit"."""
    if cv is None or isinstance(cv, Integral):
        return StratifiedGroupKFold(_DEFAULT_FOLD_COUNT if cv is None else cv)
    if isinstance(cv, KFold | StratifiedKFold):
        return StratifiedGroupKFold(cv.n_splits, shuffle=cv.shuffle, random_state=cv.random_state)
    if isinstance(cv, Real):
        return StratifiedShuffleSplit(1, test_size=cv, random_state=0)
    return cv if hasattr(cv, "get_n_splits") else None
