"""The first steps that the recommended method shares with its baselines."""

from collections.abc import Sequence

from omicsrepro import steps
from omicsrepro.papers.base import Method, Steps
from omicsrepro.papers.settings import assumed
from omicsrepro.steps.base import estimator


@estimator
class PreprocessedMethod(Method):
    """A method that first imputes, keeps the most variable features and standardises them."""

    variable_features: int = assumed(5000, "Features per layer kept by variance", 1000, 20000)
    layers: Sequence[str] = assumed((), "Layers to use; empty means all")

    def _get_preprocessing_steps(self) -> Steps:
        return [
            ("impute", steps.MeanImputer()),
            ("variance", steps.MostVariable(self.variable_features)),
            ("standardise", steps.Standardise()),
            *self._get_layer_steps(),
        ]

    def _get_layer_steps(self) -> Steps:
        # These come last, so that models of different layers share the other steps.
        return [("layers", steps.UseLayers(self.layers))] if self.layers else []
