"""An elastic net for any outcome type. scikit-learn has no Cox form, and its SAGA takes minutes."""

from dataclasses import dataclass

import numpy as np

from omicsrepro.steps.losses import Loss

L1_RATIO = 0.5
_MAX_ITERATIONS = 300
_TOLERANCE = 0.02
"""The largest violation of the optimality conditions, as a fraction of the L1 penalty."""


@dataclass
class ElasticNetPath:
    """Minimises ``loss`` plus an elastic-net penalty, starting from the previous solution.

    Args:
        loss: The negative log-likelihood of the rows of ``values``.
        values: Standardised features.
        output_count: The number of linear predictors per row.
    """

    loss: Loss
    values: np.ndarray
    output_count: int

    def __post_init__(self) -> None:
        self.coef = np.zeros((self.values.shape[1], self.output_count))
        self.intercept, self.features = np.zeros(self.output_count), np.arange(0)

    def predict(self, values: np.ndarray) -> np.ndarray:
        """Return the linear predictors of the rows of ``values``."""
        return values[:, self.features] @ self.coef[self.features] + self.intercept

    def compute_max_gradients(self) -> np.ndarray:
        """Return each feature's largest absolute derivative of the loss."""
        gradient = self.loss(self.predict(self.values))[1].astype(np.float32)
        return np.abs(gradient.T @ self.values).max(axis=0)

    def solve(self, penalty: float, tolerance: float = _TOLERANCE) -> None:
        """Solve for ``penalty`` on a working set, which grows until no feature would enter it."""
        threshold, gradients = L1_RATIO * penalty, self.compute_max_gradients()
        self.features = np.flatnonzero(self.coef.any(axis=1))
        while True:
            gradients[self.features] = 0
            entering = np.flatnonzero(gradients > threshold)
            entering = entering[np.argsort(-gradients[entering])[: len(self.features) + 100]]
            self.features = np.r_[self.features, entering]
            self._solve_working_set(penalty, tolerance)
            gradients = self.compute_max_gradients()
            if np.delete(gradients, self.features).max(initial=0) <= threshold * (1 + tolerance):
                return

    def _solve_working_set(self, penalty: float, tolerance: float) -> None:
        """Run accelerated proximal gradient descent, with backtracking and adaptive restarts."""
        design = np.c_[np.ones(len(self.values)), self.values[:, self.features]]
        is_penalised = (np.arange(design.shape[1]) > 0)[:, None]
        l1, l2 = penalty * L1_RATIO * is_penalised, penalty * (1 - L1_RATIO) * is_penalised
        current = point = np.vstack([self.intercept, self.coef[self.features]])
        step, age = 4 / len(design), 0
        for _ in range(_MAX_ITERATIONS):
            value, gradient = self.loss(design @ point)
            gradient = design.T @ gradient
            while True:
                moved = point - step * gradient
                updated = (moved - np.clip(moved, -step * l1, step * l1)) / (1 + step * l2)
                change = updated - point
                bound = value + np.vdot(gradient, change) + np.vdot(change, change) / (2 * step)
                if self.loss(design @ updated)[0] <= bound + 1e-9:
                    break
                step /= 2
            age = 0 if np.vdot(change, updated - current) < 0 else age + 1
            point, current = updated + age / (age + 3) * (updated - current), updated
            if np.abs(change).max() <= tolerance * step * min(penalty * L1_RATIO, len(design)):
                break
            step *= 1.1
        self.intercept, self.coef[self.features] = current[0], current[1:]
