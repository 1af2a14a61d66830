import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_predict
from sksurv.linear_model import CoxPHSurvivalAnalysis

import omicsrepro as om
from omicsrepro.data import rows
from omicsrepro.steps.inner_folds import make_inner_folds
from omicsrepro.steps.ridge import TunedRidge


def fit_model(task, feature_count, effect=1.0):
    cohort = om.simulate(60, {"rna": feature_count}, 5, effect, missing=0, task=task)
    model = TunedRidge(random_state=0).fit(cohort.table, cohort.labels)
    return model, np.asarray(cohort.table, float), cohort


@pytest.mark.parametrize("feature_count", [8, 100])
class TestReferenceImplementations:
    @pytest.mark.parametrize(("task", "factor"), [("binary", 2), ("multiclass", 1)])
    def test_probabilities_match_logistic_regression(self, task, factor, feature_count):
        model, X, cohort = fit_model(task, feature_count)
        reference = LogisticRegression(C=factor / model.penalty_, tol=1e-8, max_iter=1000)
        expected = reference.fit(X, cohort.target).predict_proba(X)
        assert model.predict_proba(cohort.table) == pytest.approx(expected, abs=2e-3)

    def test_values_match_ridge(self, feature_count):
        model, X, cohort = fit_model("regression", feature_count)
        expected = Ridge(model.penalty_).fit(X, cohort.target).predict(X)
        assert model.predict(cohort.table) == pytest.approx(expected, abs=2e-3)

    def test_survival_matches_cox_regression(self, feature_count):
        model, X, cohort = fit_model("survival", feature_count)
        reference = CoxPHSurvivalAnalysis(model.penalty_).fit(X, cohort.target)
        horizon = cohort.get_horizon()
        expected = [curve(horizon) for curve in reference.predict_survival_function(X)]
        assert model.coef_[:, 0] == pytest.approx(reference.coef_, abs=2e-3)
        assert model.predict_survival(cohort.table, horizon) == pytest.approx(expected, abs=5e-3)


def test_the_penalty_minimises_the_inner_folds_error():
    model, X, cohort = fit_model("regression", 20, effect=2.0)
    folds = make_inner_folds(cohort.labels, 5, 0)
    errors = [
        np.square(
            cross_val_predict(Ridge(penalty), X, cohort.target, cv=folds) - cohort.target
        ).sum()
        for penalty in model.penalty_ * np.logspace(-1, 1, 5)
    ]
    assert np.argmin(errors) == 2
    assert model.loss_ == pytest.approx(errors[2] / 2 / cohort.outcome.var(), rel=1e-3)


def test_inner_folds_keep_groups_whole():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 2)
    X, y = rng.normal(size=(40, 200))[groups], pd.Series(rng.normal(size=40)[groups])
    grouped = TunedRidge(random_state=0).fit(X, rows.attach_row_metadata(y, groups))
    assert grouped.loss_ == pytest.approx(len(y) / 2, rel=0.25)


def test_constant_features_predict_the_prevalence():
    model = TunedRidge().fit(np.ones((20, 2)), [0] * 15 + [1] * 5)
    assert model.predict_proba(np.ones((1, 2)))[0] == pytest.approx([0.75, 0.25], abs=1e-3)
