"""Final estimators that need no neural network."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.utils import Tags

from omicsrepro.data.table import Table
from omicsrepro.parameter_validation import PositiveFloat
from omicsrepro.steps.base import Seed, TableEstimator, estimator
from omicsrepro.steps.projection import compute_gram_factor
from omicsrepro.steps.validation import attach_groups, encode_binary_labels


class TableClassifier(ClassifierMixin, TableEstimator):
    """A classifier, by default of two classes, of which ``classes_[1]`` is the positive one."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = "multiclass" in self.tasks
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Fitted classifiers that were pickled without classes_ had the labels 0 and 1.
        super().__setstate__(
            ({"classes_": np.array([0, 1])} if "columns_" in state else {}) | state
        )

    def _validate_labelled_data(self, X: Any, y: Any) -> tuple[Table, pd.Series]:
        """Return ``X`` as a table and ``y`` as 0 and 1, and record the columns and classes."""
        table = self._validate_training_data(X)
        self.classes_, labels = encode_binary_labels(y, len(table))
        return table, attach_groups(labels, table)


class BinaryClassifier(TableClassifier):
    """A classifier defined by ``fit`` and ``_predict_probability``, for the positive class."""

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each class for each row of ``X``."""
        probability = self._predict_probability(self._validate_new_data(X)).astype(float)
        return np.column_stack([1 - probability, probability])

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted class of each row of ``X``."""
        is_positive = self.predict_proba(X)[:, 1] > self._get_decision_threshold()
        return self.classes_[is_positive.astype(int)]

    def _get_decision_threshold(self) -> float:
        return 0.5

    def _predict_probability(self, table: Table) -> np.ndarray:
        raise NotImplementedError


@estimator
class RidgeLogistic(BinaryClassifier):
    """Logistic regression with an L2 penalty, fitted on the Gram factor of wide data.

    Args:
        C: scikit-learn's ``C``, for up to 100 standardised features. With more, it shrinks in
            proportion, so that the prior variance of the prediction does not grow with them.
    """

    C: PositiveFloat = 1.0

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the coefficients to the features ``X`` and the labels ``y``."""
        table, labels = self._validate_labelled_data(X, y)
        values = np.asarray(table)
        coordinates, eigenvalues = compute_gram_factor(values)
        model = LogisticRegression(C=self.C / max(values.shape[1] / 100, 1), max_iter=1000)
        model.fit(coordinates, labels.to_numpy())
        self.coef_ = (coordinates @ (model.coef_[0] / eigenvalues)).astype(np.float32) @ values
        self.intercept_ = model.intercept_[0]
        return self

    def _predict_probability(self, table: Table) -> np.ndarray:
        return expit(np.asarray(table) @ self.coef_ + self.intercept_)


@estimator
class BoostedTrees(BinaryClassifier):
    """XGBoost with its default settings, on one thread.

    Args:
        random_state: XGBoost's seed.
    """

    random_state: Seed = None
    accepts_missing_values = True

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the trees to the features ``X`` and the labels ``y``."""
        from xgboost import XGBClassifier

        table, labels = self._validate_labelled_data(X, y)
        booster = XGBClassifier(n_jobs=1, random_state=self.random_state)
        self.booster_ = booster.fit(np.asarray(table), labels.to_numpy())
        return self

    def _predict_probability(self, table: Table) -> np.ndarray:
        return self.booster_.predict_proba(np.asarray(table))[:, 1]
