"""The survival model without features. It is apart so that cohorts need no scikit-learn import."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from omicsrepro.data.follow_up import compute_kaplan_meier


class KaplanMeier(BaseEstimator):
    """Predicts the same risk and survival probability for every patient."""

    def fit(self, X: Any, y: np.ndarray) -> Self:
        """Store the follow-up ``y``, which has the fields event and time. ``X`` is ignored."""
        self.time_, self.event_ = y["time"], y["event"]
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return a risk of 0 for each row of ``X``."""
        return np.zeros(len(X))

    def predict_survival(self, X: Any, horizon: float) -> np.ndarray:
        """Return the training patients' survival at ``horizon`` for each row of ``X``."""
        return np.full(len(X), compute_kaplan_meier(self.time_, self.event_, horizon))
