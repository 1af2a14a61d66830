"""The benchmark's cohorts and models."""

from typing import Any

from sklearn.pipeline import Pipeline

from omicsrepro import steps
from omicsrepro.alternatives.benchmark import baselines
from omicsrepro.auditing.baselines import make_clinical_baseline
from omicsrepro.data.cohort import Cohort
from omicsrepro.papers import Recommended, method
from omicsrepro.steps.ridge import TunedRidge

COHORTS = (
    *("blca-tmb", "brca-basal", "brca-menopause", "brca-survival"),
    *("cll-ighv", "colon-msi", "surgical-infection", "target-os"),
    *("brca-pam50", "cptac-brca", "ibd-prism"),
    *("gdsc-nutlin", "labor-onset"),
    *("glioma-survival", "kirc-survival", "luad-survival"),
)
"""In alphabetical order of outcome type, and then of name."""
DESIGN_COHORTS = COHORTS[::2]
"""The half on which the recommended method was designed."""

PAPER_METHODS = ("combine", "ae-gan", "ecnn-svm")
BASELINES = (
    *("tuned ridge", "tuned elastic net", "random forest", "XGBoost"),
    *("best single layer", "clinical only"),
)


def make_pipeline(final_step: Any) -> Pipeline:
    """Return ``final_step`` after the baselines' imputation, variance filter and scaling."""
    return Pipeline(
        [
            ("impute", steps.MeanImputer()),
            ("variance", steps.MostVariable(Recommended.variable_features)),
            ("standardise", steps.Standardise()),
            ("classify", final_step),
        ]
    )


def make_models(cohort: Cohort) -> dict[str, tuple[Any, Cohort]]:
    """Return each model that applies to ``cohort``, with the cohort that holds its features."""
    *preprocessing, (_, blend) = Recommended().pipeline().steps
    variance = ("variance", steps.MostVariableObserved(Recommended.variable_features))
    models = {
        "recommended": Recommended(),
        "tuned ridge": make_pipeline(TunedRidge()),
        "tuned elastic net": make_pipeline(baselines.TunedElasticNet()),
        "random forest": make_pipeline(baselines.RandomForest()),
        "XGBoost": Pipeline([variance, ("classify", baselines.Xgboost())]),
        "best single layer": make_pipeline(baselines.BestLayer(member=TunedRidge())),
        **{name: method(name) for name in PAPER_METHODS if cohort.task in method(name).tasks},
        "recommended, one layer": Pipeline(
            [*preprocessing[1:], ("classify", baselines.BestLayer(member=blend))]
        ),
        "recommended, no trees": Recommended(trees=0),
        "recommended, no ranks": Recommended(ranks=False),
    }
    clinical = make_clinical_baseline(cohort)
    pairs = {name: (model, cohort) for name, model in models.items()}
    return pairs | ({"clinical only": clinical} if clinical else {})
