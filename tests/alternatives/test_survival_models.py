from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from sklearn.base import is_classifier
from sksurv.linear_model import CoxPHSurvivalAnalysis

import omicsrepro as om
from omicsrepro.alternatives import survival


@pytest.fixture
def cohort():
    """Return a cohort whose hazard depends on one feature, with independent censoring."""
    base = om.simulate(150, {"rna": 8, "cna": 4}, effect=0, missing=0)
    rng = np.random.default_rng(0)
    event_time = rng.exponential(2000 * np.exp(-1.5 * base.layers["rna"]["rna_1"]))
    censoring_time = rng.uniform(0, 4000, len(base))
    follow_up = {
        "time": np.minimum(event_time, censoring_time),
        "event": event_time < censoring_time,
    }
    return replace(base, survival=pd.DataFrame(follow_up, base.outcome.index)).to_survival()


@pytest.mark.parametrize("penalty", [0.3, 30.0])
def test_cox_maximises_the_penalised_partial_likelihood_with_tied_times(cohort, penalty):
    cohort = replace(cohort, survival=cohort.survival.round({"time": -2}))
    model = survival.Cox(penalties=[penalty]).fit(cohort)
    table = model.pipeline_[:-1].transform(cohort)
    scaled = np.hstack(
        [layer.values / (2 * len(layer.features)) ** 0.5 for layer in table.layers.values()]
    )
    time, event = cohort.survival["time"].to_numpy(), cohort.survival["event"].to_numpy()

    def compute_loss(coefficients):
        risk = scaled @ coefficients
        terms = [np.log(np.exp(risk[time >= time[i]]).sum()) - risk[i] for i in event.nonzero()[0]]
        return sum(terms) + penalty / 2 * coefficients @ coefficients

    expected = scaled @ optimize.minimize(compute_loss, np.zeros(scaled.shape[1])).x
    np.testing.assert_allclose(model.decision_function(cohort), expected, atol=1e-3)


def test_concordance_is_high_on_signal_and_chance_when_shuffled(cohort):
    def compute_mean_concordance(study):
        result = om.evaluate(survival.Cox(), study, repeats=1, n_jobs=1)
        assert len(result.predictions) == len(study)
        return result.score("concordance").estimate

    assert compute_mean_concordance(cohort) > 0.75
    assert np.mean(
        [compute_mean_concordance(cohort.shuffled(seed)) for seed in range(4)]
    ) == pytest.approx(0.5, abs=0.07)


def test_follow_up_of_a_test_patient_does_not_change_the_scores_of_that_fold(cohort):
    changed = cohort.survival.copy()
    changed.loc[cohort.outcome.idxmax(), "time"] = 1e5
    before, after = (
        om.evaluate(survival.Cox(), study, repeats=1, n_jobs=1).predictions.set_index("patient")
        for study in (cohort, replace(cohort, survival=changed))
    )
    is_same_fold = before["fold"] == before.loc[cohort.outcome.idxmax(), "fold"]
    pd.testing.assert_series_equal(before["score"][is_same_fold], after["score"][is_same_fold])
    assert not np.allclose(before.loc[~is_same_fold, "score"], after.loc[~is_same_fold, "score"])


def test_each_rule_labels_the_four_kinds_of_patient():
    time, event = [100, 100, 1825, 3000], [True, False, False, True]
    labels = [survival.binarise_follow_up(time, event, rule, 1825) for rule in survival.LABEL_RULES]
    np.testing.assert_array_equal(labels, [[1, np.nan, 0, 0], [1, 1, 0, 0], [1, 0, 0, 1]])


def test_kaplan_meier_and_concordance_match_manual_calculations(import_notebook):
    follow_up = pd.DataFrame({"time": [1.0, 2, 3, 4], "event": [True, False, True, False]})
    curve = import_notebook("survival").fit_kaplan_meier(follow_up)
    assert curve.evaluate(range(5)).tolist() == [1, 0.75, 0.75, 0.375, 0.375]
    assert survival.compute_concordance(*follow_up.T.to_numpy(float), [3.0, 4, 2, 1]) == 0.75


def test_breast_cohort_includes_censored_patients(import_notebook):
    cohort = om.load_cohort("brca-survival", censored="short-term").to_survival()
    curve = import_notebook("survival").fit_kaplan_meier(cohort.survival)
    assert len(cohort) == 612
    assert 1 - curve.evaluate(1825) == pytest.approx(0.15, abs=0.01)


def test_patients_without_follow_up_are_excluded_and_counted(cohort):
    incomplete = cohort.survival.assign(time=cohort.survival["time"].iloc[3:])
    assert replace(cohort, task="binary", survival=incomplete).to_survival().flow[-1][1] == 147
    with pytest.raises(om.OmicsReproError, match="every patient's time"):
        replace(cohort, survival=incomplete)


def test_cox_is_no_classifier(cohort):
    model = om.method("cox").fit(cohort)
    assert not is_classifier(model)
    assert not hasattr(model, "classes_") and not hasattr(model, "predict_proba")
    np.testing.assert_array_equal(model.predict(cohort), model.decision_function(cohort))
    with pytest.raises(om.OmicsReproError, match=r"cox requires a survival.*to_survival\(\)"):
        om.evaluate(om.method("cox"), om.simulate(40))


def test_survival_probabilities_are_those_of_scikit_survival(cohort):
    X = cohort.layers["rna"] - cohort.layers["rna"].mean()
    model = survival.RidgeCox(penalties=[1e-6]).fit(X, cohort.target)
    curves = CoxPHSurvivalAnalysis().fit(X, cohort.target).predict_survival_function(X)
    np.testing.assert_allclose(model.predict_survival(X, 900), [f(900) for f in curves], atol=1e-3)


def test_follow_up_as_a_frame_or_a_structured_array_gives_the_fit_of_the_cohort(cohort):
    model = survival.Cox(random_state=0)
    expected = model.fit(cohort).predict_survival(cohort)
    for y in (cohort.survival.iloc[::-1], cohort.target):
        np.testing.assert_allclose(model.fit(cohort.table, y).predict_survival(cohort), expected)
        assert model.score(cohort.table, y) > 0.75


def test_invalid_input_raises_an_error_that_names_the_cause(cohort):
    with pytest.raises(om.OmicsReproError, match="no follow-up times"):
        survival.Cox().fit(replace(cohort, task="binary", survival=None))
    with pytest.raises(om.OmicsReproError, match="requires a survival outcome"):
        survival.Cox().fit(cohort.table, cohort.outcome)
    with pytest.raises(om.OmicsReproError, match="horizon within the follow-up"):
        survival.YesNo(horizon=1e6).fit(cohort)
    for event in ([False, False], [False, True]):
        assert np.isnan(survival.compute_concordance([1.0, 2.0], event, [0.0, 1.0]))


@pytest.mark.filterwarnings("error")
def test_a_tiny_penalty_on_wide_data_gives_finite_scores_that_order_the_training_events():
    wide = om.simulate(40, {"rna": 200})
    risk = survival.Cox(penalties=[1e-5]).fit(wide).decision_function(wide)
    assert survival.compute_concordance(wide.survival["time"], wide.survival["event"], risk) > 0.99


def test_concordance_counts_tied_risks_as_half_and_skips_tied_events():
    time, event = [1.0, 1.0, 1.0, 2.0], [True, True, False, False]
    assert survival.compute_concordance(time, event, [3.0, 1.0, 1.0, 2.0]) == 2.5 / 4


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (survival.RidgeCox(penalties=[]), r"penalties=\[\] is invalid"),
        (survival.RidgeCox(penalties=[1.0, -1.0]), r"penalties\[1\] must be greater than 0"),
        (survival.RelabelledRidge(horizon=0), "horizon must be greater than 0"),
        (survival.RelabelledRidge(rule="censored"), "rule 'censored'"),
        (survival.YesNo(rule="censored"), "rule 'censored'"),
    ],
)
def test_invalid_parameter_raises_an_error_that_names_it(cohort, model, message):
    with pytest.raises(om.OmicsReproError, match=message):
        model.fit(cohort, None)
