"""The benchmark's baselines, each in its form for the outcome type."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from omicsrepro.alternatives.benchmark.elastic_net import L1_RATIO, ElasticNetPath
from omicsrepro.data import rows
from omicsrepro.data.table import Table
from omicsrepro.data.tasks import TASKS, Task, get_task
from omicsrepro.steps.base import Seed, TableEstimator, estimator
from omicsrepro.steps.inner_folds import make_inner_folds
from omicsrepro.steps.losses import LOSS_FACTORIES
from omicsrepro.steps.validation import attach_groups

_TREE_COUNT = 300
_INNER_FOLD_COUNT = 5
# Fractions of the smallest penalty that selects no feature.
_RELATIVE_PENALTIES = np.geomspace(0.95, 0.005, 16)
_MAX_NON_IMPROVING_STEPS = 2


@estimator
class Baseline(TableEstimator):
    """A final step for the loop, defined by ``_fit_model`` and ``_predict_scores``.

    Args:
        random_state: The seed of the trees or the inner folds.
    """

    random_state: Seed = None
    tasks = tuple(TASKS)

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model to the features ``X`` and the outcome ``y``."""
        table = self._validate_training_data(X)
        task, classes, labels = self._encode_target(y, len(table))
        self.task_ = str(task)
        if classes is not None:
            self.classes_ = classes
        self.model_ = self._fit_model(table, attach_groups(labels, table), task)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class, the risk or the value of each row of ``X``."""
        scores = self._predict_scores(self._validate_new_data(X))
        return self.classes_[scores.argmax(axis=1)] if scores.ndim == 2 else scores

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class for each row of ``X``."""
        return self._predict_scores(self._validate_new_data(X))

    def _fit_model(self, table: Table, labels: pd.Series, task: Task) -> Any:
        raise NotImplementedError

    def _predict_scores(self, table: Table) -> np.ndarray:
        """Return a matrix of class probabilities, or a vector of risks or values."""
        return getattr(self.model_, "predict_proba", self.model_.predict)(np.asarray(table))


class RandomForest(Baseline):
    """Breiman's defaults. For survival, it splits on log-rank scores: the martingale residuals."""

    def _fit_model(self, table: Table, labels: pd.Series, task: Task) -> Any:
        if task.has_classes:
            model, target = RandomForestClassifier(), labels.to_numpy()
        else:
            max_features = "sqrt" if task.has_follow_up else 1 / 3
            model = RandomForestRegressor(min_samples_leaf=5, max_features=max_features)
            target = task.get_numeric_targets(labels)[:, 0]
        model.set_params(n_estimators=_TREE_COUNT, random_state=self.random_state)
        return model.fit(np.asfortranarray(table), target)


class Xgboost(Baseline):
    """XGBoost on one thread, with its Cox objective for survival.

    It has its defaults, except for 32 histogram bins: 256 take several times as long, and exceed
    the number of patients in most nodes.
    """

    accepts_missing_values = True

    def _fit_model(self, table: Table, labels: pd.Series, task: Task) -> Any:
        from xgboost import XGBClassifier, XGBRegressor

        model, target = XGBClassifier() if task.has_classes else XGBRegressor(), labels.to_numpy()
        if task.has_follow_up:
            # A negative time marks censoring, so no time may be 0.
            time = rows.get_row_metadata(labels, "time") + 1
            model.set_params(objective="survival:cox", base_score=1.0)
            target = np.where(target, time, -time)
        model.set_params(max_bin=32, n_jobs=1, random_state=self.random_state)
        return model.fit(np.asarray(table), target)

    def _predict_scores(self, table: Table) -> np.ndarray:
        if get_task(self.task_).has_follow_up:  # The hazard ratio itself can overflow.
            return self.model_.predict(np.asarray(table), output_margin=True)
        return super()._predict_scores(table)


class TunedElasticNet(Baseline):
    """Equal L1 and L2 terms, with the penalty that has the best likelihood in inner folds."""

    def _fit_model(self, table: Table, labels: pd.Series, task: Task) -> Any:
        self.offset_, self.scale_ = 0.0, 1.0
        if not task.has_classes and not task.has_follow_up:
            self.offset_, self.scale_ = labels.mean(), labels.std() or 1.0
            labels = (labels - self.offset_) / self.scale_
        values, make_loss = np.asarray(table), LOSS_FACTORIES[task]
        output_count = len(self.classes_) if task.has_classes else 1
        path = ElasticNetPath(make_loss(labels), values, output_count)
        folds = [
            ElasticNetPath(make_loss(labels.iloc[train]), values[train], output_count)
            for train, _ in make_inner_folds(labels, _INNER_FOLD_COUNT, self.random_state)
        ]
        penalties = _RELATIVE_PENALTIES * max(path.compute_max_gradients().max(), 1e-3) / L1_RATIO
        losses = []
        for penalty in penalties:
            for fold in folds:
                fold.solve(penalty * len(fold.values) / len(values))
            # The test rows' loss as a difference, because Cox's is not a sum over patients.
            losses.append(
                sum(
                    path.loss(fold.predict(values))[0] - fold.loss(fold.predict(fold.values))[0]
                    for fold in folds
                )
            )
            if len(losses) - 1 - np.argmin(losses) > _MAX_NON_IMPROVING_STEPS:
                break
        for penalty in penalties[: np.argmin(losses) + 1]:
            path.solve(penalty)
        return path

    def _predict_scores(self, table: Table) -> np.ndarray:
        predictors = self.model_.predict(np.asarray(table))
        if get_task(self.task_).has_classes:
            return softmax(predictors, axis=1)
        return self.offset_ + self.scale_ * predictors[:, 0]


@estimator
class BestLayer(Baseline):
    """Fits ``member`` to each layer, and keeps the fit whose held-out ``loss_`` is lowest.

    Args:
        member: A final step that records the loss of its held-out predictions.
    """

    member: Any = None
    accepts_missing_values = True

    def _fit_model(self, table: Table, labels: pd.Series, task: Task) -> Any:
        members = {
            name: clone(self.member)
            .set_params(random_state=self.random_state)
            .fit(Table({name: layer}, table.index), labels)
            for name, layer in table.layers.items()
        }
        layer_name = min(members, key=lambda name: members[name].loss_)
        self.notes_ = [layer_name]
        return members[layer_name]

    def _predict_scores(self, table: Table) -> np.ndarray:
        has_classes = get_task(self.task_).has_classes
        return self.model_.predict_proba(table) if has_classes else self.model_.predict(table)
