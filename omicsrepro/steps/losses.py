"""The negative log-likelihood of each outcome type, as a function of linear predictors."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from omicsrepro.data import rows

type Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""Maps linear predictors, one row per patient, to a negative log-likelihood and its gradient."""


def _make_softmax_loss(labels: pd.Series) -> Loss:
    indices = np.arange(len(labels)), labels.to_numpy()

    def compute_loss(predictors: np.ndarray) -> tuple[float, np.ndarray]:
        log_probabilities = predictors - np.logaddexp.reduce(predictors, axis=1, keepdims=True)
        gradient = np.exp(log_probabilities)
        gradient[indices] -= 1
        return -log_probabilities[indices].sum(), gradient

    return compute_loss


def _make_squared_loss(labels: pd.Series) -> Loss:
    values = labels.to_numpy()[:, None]
    return lambda predictors: (np.square(predictors - values).sum() / 2, predictors - values)


def _make_cox_loss(labels: pd.Series) -> Loss:
    """Return Cox's partial likelihood, with Breslow's method for tied times."""
    time = rows.get_row_metadata(labels, "time")
    order = np.argsort(time)
    time, event, ranks = time[order], labels.to_numpy(bool)[order], np.argsort(order)
    first_tied, last_tied = time.searchsorted(time), time.searchsorted(time, "right") - 1

    def compute_loss(predictors: np.ndarray) -> tuple[float, np.ndarray]:
        risk = predictors[order, 0]
        log_risk_sum = np.logaddexp.accumulate(risk[::-1])[::-1][first_tied]
        log_hazard = np.logaddexp.accumulate(np.where(event, -log_risk_sum, -np.inf))[last_tied]
        return (log_risk_sum - risk)[event].sum(), (np.exp(risk + log_hazard) - event)[ranks, None]

    return compute_loss


LOSS_FACTORIES: dict[str, Callable[[pd.Series], Loss]] = {
    "binary": _make_softmax_loss,
    "multiclass": _make_softmax_loss,
    "survival": _make_cox_loss,
    "regression": _make_squared_loss,
}
