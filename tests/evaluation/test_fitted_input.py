"""Estimators that are already fitted when they are given to ``evaluate``."""

import pickle

import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import omicsrepro as om
from omicsrepro.evaluation.fitted_input import validate_fitted_state

# The two cohorts have the same patient ids and feature names.
COHORT, OTHER_COHORT = (om.simulate(40, {"rna": 12}, missing=0, draw=draw) for draw in (0, 1))
MODELS = {
    "recommended": om.method("recommended"),
    "combine": om.method("combine", epochs=1, selected_features=3),
    "ae-gan": om.method("ae-gan", min_features=20, autoencoder_epochs=1, gan_steps=1, epochs=1),
    "ecnn-svm": om.method("ecnn-svm", model="SVM", trees=3, selected_features=3),
    "classifier": LogisticRegression(),
    "seeded forest": RandomForestClassifier(3, random_state=0),
    "pipeline": make_pipeline(SimpleImputer(), RandomForestClassifier(3)),
    "search": GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2),
}


def fit_model(model, cohort):
    return clone(model).fit(cohort.table.to_frame(), cohort.outcome)


def evaluate_model(model):
    return om.evaluate(model, COHORT, repeats=1, n_jobs=1, folds=2)


@pytest.mark.parametrize("name", MODELS)
def test_only_the_training_cohort_is_accepted(name):
    model = pickle.loads(pickle.dumps(fit_model(MODELS[name], COHORT)))
    validate_fitted_state(model, COHORT)
    subset, wider = COHORT.subset(COHORT.outcome.index[1:]), om.simulate(40, {"rna": 13})
    for cohort in (OTHER_COHORT, subset, wider):
        with pytest.raises(om.OmicsReproError, match="fitted on other data"):
            validate_fitted_state(model, cohort)


@pytest.mark.parametrize(
    "run", [om.evaluate, om.audit, lambda model, cohort: om.compare({"a": model}, cohort)]
)
def test_the_error_names_the_remedies(run):
    model = om.method("recommended").fit(OTHER_COHORT)
    with pytest.raises(om.OmicsReproError, match=r"om\.validate_external.*predict_proba.*clone"):
        run(model, COHORT)


def test_a_method_fitted_on_the_same_cohort_equals_an_unfitted_one():
    fitted = om.method("recommended").fit(COHORT)
    pd.testing.assert_frame_equal(
        evaluate_model(fitted).predictions, evaluate_model(clone(fitted)).predictions
    )


def test_an_audit_runs_its_permutations_with_a_fitted_model():
    model = fit_model(LogisticRegression(), COHORT)
    audit = om.audit(model, COHORT, repeats=1, permutations=1, n_jobs=1, control=False)
    assert len(audit.null_scores("leakage-free")) == 1


@pytest.mark.parametrize("name", ["recommended", "pipeline"])
def test_a_frozen_classifier_is_refused(name):
    with pytest.raises(om.OmicsReproError, match=r"FrozenEstimator.*validate_external"):
        evaluate_model(FrozenEstimator(fit_model(MODELS[name], OTHER_COHORT)))


@pytest.mark.parametrize(
    ("step", "wrap"),
    [
        (SelectKBest(k=2), lambda frozen: make_pipeline(frozen, LogisticRegression())),
        (PCA(2), lambda frozen: make_pipeline(frozen, LogisticRegression())),
        (LogisticRegression(), CalibratedClassifierCV),
    ],
)
def test_a_frozen_step_is_accepted_unless_it_was_fitted_on_the_cohort(step, wrap):
    assert (
        len(evaluate_model(wrap(FrozenEstimator(fit_model(step, OTHER_COHORT)))).predictions) == 40
    )
    with pytest.raises(om.OmicsReproError, match="every test set would leak"):
        evaluate_model(wrap(FrozenEstimator(fit_model(step, COHORT))))
