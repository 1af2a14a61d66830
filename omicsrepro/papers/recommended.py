"""The recommended method. It is frozen: its chapter lists the cohorts that it was designed on."""

from collections.abc import Sequence

from omicsrepro import steps
from omicsrepro.papers.base import Steps
from omicsrepro.papers.preprocessing import PreprocessedMethod
from omicsrepro.papers.settings import assumed
from omicsrepro.steps.base import estimator
from omicsrepro.steps.blend import RidgeBlend


@estimator
class Recommended(PreprocessedMethod):
    """Ridge regression with a learnt weight for each layer, averaged with extra trees.

    It takes any outcome type, needs no tuning, and uses the layers that each patient has.
    Features are replaced by their ranks. Probabilities are calibrated, and nothing is oversampled:
    the decision threshold of ``predict`` is the training prevalence. The fitted
    :class:`~omicsrepro.steps.blend.RidgeBlend` is ``pipeline_[-1]``.
    """

    trust_spread: float = assumed(
        1.2, "Prior standard deviation of the layers' log weights", 0.0, 2.0, least=0, most=10
    )
    shortlists: Sequence[int] = assumed(
        (4, 16, 64, 256), "Features in each sparse model", most=5000
    )
    shortlist_prior: float = assumed(
        0.5, "The sparse models' prior weight in the blend", 0.0, least=0, most=1
    )
    inner_folds: int = assumed(5, "Inner cross-validation folds", 10, least=2)
    reported_features: int = assumed(50, "Features of largest weight that count as selected")
    ranks: bool = assumed(True, "Whether features are rank-normalised, or only standardised", False)
    trees: int = assumed(RidgeBlend.trees, "Extra trees; 0 gives a linear model", 0, least=0)

    method_name = "recommended"
    published_split = "select"
    tasks = RidgeBlend.tasks
    uses_available_layers = True

    def _steps(self) -> Steps:
        blend = RidgeBlend(
            self.trust_spread,
            self.shortlists,
            self.shortlist_prior,
            self.inner_folds,
            self.reported_features,
            trees=self.trees,
        )
        # One step selects and classifies; a Result records the features of the step named "select".
        return [*self._get_preprocessing_steps(), ("select", blend)]

    def _get_preprocessing_steps(self) -> Steps:
        if not self.ranks:
            return super()._get_preprocessing_steps()
        return [
            ("variance", steps.MostVariableObserved(self.variable_features)),
            ("standardise", steps.RankNormalise()),
            ("impute", steps.MeanImputer(keep_absent_layers=True)),
            *self._get_layer_steps(),
        ]
