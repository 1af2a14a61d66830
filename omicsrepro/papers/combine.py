"""COMBINE (Feng et al. 2023): a dense network for each layer, and a soft vote."""

from collections.abc import Sequence

from omicsrepro import steps
from omicsrepro.neural import DenseClassifier
from omicsrepro.papers.base import Method, Steps
from omicsrepro.papers.settings import assumed, stated
from omicsrepro.steps.base import estimator

READINGS = {
    "before selection": "split-before:variance",
    "before SMOTE": "as-published",
    "after SMOTE": "split-before:classify",
}
"""Where the text might make the train/test split. It has no results, so it makes no claim."""


@estimator
class Combine(Method):
    """Filter, impute and select within each layer; SMOTE; one tanh network per layer; a vote."""

    max_missing: float = stated(0.2, "Maximum missing fraction of a feature", least=0, most=1)
    neighbours: int = assumed(5, "Neighbours averaged to impute a missing value", 10)
    variable_features: int = assumed(2000, "Features per layer kept by variance", 500, 5000)
    selected_features: int = assumed(200, "Features per layer kept by LinearSVC weight", 50, 500)
    svc_penalty: float = assumed(1.0, "LinearSVC's C", 0.001)
    smote_neighbours: int = assumed(5, "SMOTE's neighbours", 2)
    hidden: Sequence[int] = assumed((128, 64), "Units in each hidden layer", (32,), (256, 128, 64))
    epochs: int = assumed(50, "Training epochs", 10, 150)
    batch_size: int = assumed(32, "Batch size", 64)
    learning_rate: float = assumed(0.001, "Adam's learning rate", 0.0003)
    vote: str = stated("soft", "How the layers' networks are fused", choices=("soft", "hard"))
    voters: Sequence[str] = stated((), "Layers that vote; empty means all")

    method_name = "combine"
    folds = 3
    published_split = "smote"

    def _steps(self) -> Steps:
        network = DenseClassifier(
            self.epochs, self.batch_size, self.learning_rate, hidden=self.hidden, activation="tanh"
        )
        return [
            ("filter", steps.DropUninformative(self.max_missing)),
            ("impute", steps.NeighbourImputer(self.neighbours)),
            # The text standardises first, after which every variance is 1.
            ("variance", steps.MostVariable(self.variable_features)),
            ("standardise", steps.Standardise()),
            ("select", steps.SvcSelector(self.selected_features, self.svc_penalty)),
            ("smote", steps.Smote(self.smote_neighbours)),
            ("classify", steps.LateFusion(network, self.vote, self.voters)),
        ]
