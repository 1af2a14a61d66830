import pickle

import numpy as np
import pytest
from scipy import stats

import omicsrepro as om
from omicsrepro import steps
from omicsrepro.steps.selection import NOTHING_SELECTED

NOISE = om.simulate(100, {"rna": 30, "cna": 30}, informative=0, effect=0, missing=0)
METHOD = om.method("ae-gan", autoencoder_epochs=2, gan_steps=5)


def test_correcting_the_survivors_agrees_with_scipy_and_keeps_more():
    cohort = om.simulate(100, {"rna": 2000}, informative=60, effect=0.7, missing=0)
    values, y = np.asarray(cohort.table, float), cohort.outcome.to_numpy()
    p_values = stats.ttest_ind(values[y == 0], values[y == 1]).pvalue
    differences = np.abs(values[y == 0].mean(axis=0) - values[y == 1].mean(axis=0))
    survivors = np.flatnonzero((p_values < 0.05) & (differences >= np.log2(1.3)))
    expected = survivors[stats.false_discovery_control(p_values[survivors]) <= 0.01]
    selected = {
        correction: steps.DifferentialSelector(fold_change=1.3, at_least=0, correction=correction)
        .fit(cohort, y)
        .learnt_["rna"]
        for correction in ("survivors", "all")
    }
    assert selected["survivors"].tolist() == expected.tolist()
    assert len(selected["all"]) < len(expected) < len(survivors)


@pytest.mark.parametrize("protocol", ["leakage-free", "as-published"])
@pytest.mark.parametrize("name", ["ae-gan", "SMOTE-SVM-RBF", "NMF-GA"])
def test_an_empty_selection_is_reported_and_scores_as_chance(name, protocol):
    model = METHOD.get_baselines().get(name, METHOD)
    result = om.evaluate(model, NOISE, protocol, repeats=1, n_jobs=1)
    assert (result.fold_scores["roc_auc"] == 0.5).all()
    assert result.notes.query("step == 'select'").to_numpy().tolist() == [
        ["select", NOTHING_SELECTED, 5]
    ]
    assert result.selection_frequency.empty
    assert result.synthetic_share == 0
    if name != "NMF-GA":  # Its class weights make the two classes tie.
        assert result.score("accuracy").estimate == pytest.approx(0.7)


def test_fitting_with_an_empty_selection_warns():
    with pytest.warns(UserWarning, match="nothing was selected.*min_features"):
        model = METHOD.but().fit(NOISE)
    assert np.ptp(model.predict_proba(NOISE)[:, 1]) == 0


def test_a_layer_in_which_nothing_passes_is_dropped_with_a_note():
    cohort = om.simulate(100, {"rna": 30, "cna": 30}, {"rna": 5, "cna": 0}, effect=2, missing=0)
    selector = METHOD.pipeline()["select"]
    assert selector.fit_transform(cohort, cohort.outcome).feature_counts == {"rna": 5}
    assert selector.notes_ == ["cna: dropped, since no feature passed"]


@pytest.mark.parametrize("route", ["t-test", "panel"])
def test_both_routes_of_the_paper_count_as_stated(route):
    assert "changed" not in om.method("ae-gan", selection=route).settings()["source"].tolist()


def test_gan_settings_reach_the_gan_and_no_other_step():
    settings = {"gan_beta_1": 0.7, "gan_learning_rate": 0.02, "gan_batch_size": 8}
    pipeline = om.method("ae-gan", **settings).pipeline()
    gan, classifier = pipeline["balance"], pipeline["classify"]
    assert (gan.beta_1, gan.learning_rate, gan.batch_size) == (0.7, 0.02, 8)
    assert (classifier.learning_rate, classifier.batch_size) == (0.001, 32)


def test_a_method_pickled_without_the_newer_settings_keeps_its_behaviour():
    method = om.method("ae-gan", batch_size=64, learning_rate=0.002)
    names = "correction", "gan_batch_size", "gan_learning_rate", "gan_beta_1"
    for name in names:
        delattr(method, name)
    loaded = pickle.loads(pickle.dumps(method))
    assert [getattr(loaded, name) for name in names] == ["all", 64, 0.002, 0.9]
