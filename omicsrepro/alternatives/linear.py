"""Linear methods that share their first steps, and differ in how they fuse the layers."""

from omicsrepro import steps
from omicsrepro.papers.base import Steps
from omicsrepro.papers.preprocessing import PreprocessedMethod
from omicsrepro.papers.settings import assumed
from omicsrepro.steps.base import estimator
from omicsrepro.steps.kernels import KernelRidgeClassifier


@estimator
class KernelRidge(PreprocessedMethod):
    """The reference baseline: one kernel per layer, equal weights, and no tuning."""

    penalty: float = assumed(1.0, "The ridge penalty", 0.3, 3.0)

    def _steps(self) -> Steps:
        return [*self._get_preprocessing_steps(), ("classify", KernelRidgeClassifier(self.penalty))]


class EarlyFusionLogistic(PreprocessedMethod):
    """One ridge logistic regression on the concatenated layers, so wide layers dominate."""

    def _steps(self) -> Steps:
        return [*self._get_preprocessing_steps(), ("classify", steps.RidgeLogistic())]


class LateFusionLogistic(PreprocessedMethod):
    """A ridge logistic regression for each layer, and the mean of their probabilities."""

    def _steps(self) -> Steps:
        return [
            *self._get_preprocessing_steps(),
            ("classify", steps.LateFusion(steps.RidgeLogistic())),
        ]
