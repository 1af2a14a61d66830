"""What the book says of each method and protocol, on simulated cohorts."""

from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_validate

import omicsrepro as om
from omicsrepro.data import rows
from omicsrepro.evaluation.fold import PlanNode
from omicsrepro.evaluation.protocols import Split, get_split_points, partition_steps
from omicsrepro.neural.estimators import NetworkClassifier
from omicsrepro.papers import ae_gan, combine, ecnn_svm

FAST_METHODS = {
    "combine": om.method("combine", variable_features=30, selected_features=10, epochs=3),
    "ae-gan": om.method("ae-gan", min_features=20, autoencoder_epochs=3, gan_steps=10, epochs=3),
    "ecnn-svm": om.method("ecnn-svm", trees=5, selected_features=10, epochs=5),
}
BASELINES = FAST_METHODS["ae-gan"].get_baselines() | FAST_METHODS["ecnn-svm"].get_baselines()
COHORT = om.simulate(60, {"rna": 40, "cna": 20}, informative=4, missing=0.05, clinical=True)
parametrize_methods = pytest.mark.parametrize("name", FAST_METHODS)


def perturb_patients(cohort, patients):
    """Return the cohort with these patients' values, categories and labels all changed."""
    layers = {name: frame.copy() for name, frame in cohort.layers.items()}
    for name in ("rna", "cna"):
        layers[name].loc[patients] = 3 - 5 * layers[name].loc[patients].fillna(0)
        layers[name].loc[patients, f"{name}_1"] = np.nan
    clinical = layers["clinical"] = layers["clinical"].astype({"stage": str})
    clinical.loc[patients, ["age", "stage"]] = 18, "0"
    outcome = cohort.outcome.mask(cohort.outcome.index.isin(patients), 1 - cohort.outcome)
    return replace(cohort, layers=layers, outcome=outcome)


@pytest.mark.parametrize("name", FAST_METHODS | BASELINES)
def test_held_out_patients_change_no_fitted_state(name, monkeypatch):
    # Folds are stratified, so they are fixed here: changed labels would give different folds.
    split_indices = np.arange(15, 60), np.arange(15)
    monkeypatch.setattr(Split, "get_indices", lambda self, y: split_indices)
    fitted, clone_step = [], PlanNode.clone_step
    monkeypatch.setattr(
        PlanNode, "clone_step", lambda node: fitted.append(clone_step(node)) or fitted[-1]
    )
    model = (FAST_METHODS | BASELINES)[name]

    def evaluate_holdout(cohort):
        fitted.clear()
        result = om.evaluate(model, cohort, repeats=1, n_jobs=1, holdout=True)
        assert len(fitted) == len(model.pipeline())
        return [joblib.hash(step) for step in fitted], result.predictions["score"]

    states, scores = evaluate_holdout(COHORT)
    same_states, new_scores = evaluate_holdout(perturb_patients(COHORT, COHORT.outcome.index[:10]))
    assert states == same_states
    assert_allclose(scores[10:], new_scores[10:], atol=1e-5)
    other_states, _ = evaluate_holdout(perturb_patients(COHORT, COHORT.outcome.index[-10:]))
    assert states[-1] != other_states[-1]


@parametrize_methods
def test_the_loop_agrees_with_cross_validate(name):
    model = FAST_METHODS[name].but(random_state=0)
    result = om.evaluate(model, COHORT, repeats=1, n_jobs=1)
    tested = [
        COHORT.outcome.index.isin(ids) for _, ids in result.predictions.groupby("fold")["patient"]
    ]
    folds = [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tested]
    metrics = ["accuracy", "roc_auc"]
    expected = cross_validate(
        model, COHORT.table, COHORT.outcome, cv=folds, scoring=metrics, error_score="raise"
    )
    assert len(folds) == (3 if name == "combine" else 5)
    for metric in metrics:
        assert_allclose(result.fold_scores[metric], expected[f"test_{metric}"])


@parametrize_methods
def test_noise_scores_chance_when_leakage_free_and_well_above_it_as_published(name):
    scores = {"leakage-free": [], "as-published": []}
    # Without a floor, ae-gan selects nothing from noise.
    model = om.method(name, **({"min_features": 20, "gan_steps": 250} if name == "ae-gan" else {}))
    for seed in range(2):
        noise = om.simulate(100, {"rna": 1000, "cna": 1000}, effect=0, seed=seed)
        for protocol, estimates in scores.items():
            result = om.evaluate(model, noise, protocol, repeats=1, n_jobs=1)
            estimates.append(result.score().estimate)
    # Over two cohorts of this size, a chance AUC has a standard deviation of about 0.06.
    assert np.mean(scores["leakage-free"]) == pytest.approx(0.5, abs=0.15)
    assert np.mean(scores["as-published"]) > 0.75


@parametrize_methods
def test_simulated_signal_is_found(name):
    cohort = om.simulate(120, {"rna": 400, "cna": 400}, informative=15, effect=1.5)
    result = om.evaluate(om.method(name), cohort, repeats=1, n_jobs=1)
    assert result.score().estimate > 0.85
    informative = [
        (layer, feature) for layer, names in cohort.informative.items() for feature in names
    ]
    assert result.selection_frequency.reindex(informative, fill_value=0).mean() > 0.8


@pytest.mark.parametrize("protocol", ["leakage-free", "as-published"])
def test_one_seed_gives_the_same_predictions_for_any_n_jobs(protocol):
    compared = om.compare(FAST_METHODS, COHORT, protocol, repeats=2, seed=4, n_jobs=2, folds=2)
    for name, model in FAST_METHODS.items():
        evaluated = om.evaluate(model, COHORT, protocol, repeats=2, seed=4, n_jobs=1, folds=2)
        pd.testing.assert_frame_equal(
            evaluated.predictions, compared[name].predictions, check_exact=True
        )


@pytest.mark.parametrize("name", ["ae-gan", "ecnn-svm"])
def test_networks_validate_on_real_training_patients(name, monkeypatch):
    fit_labels, fit = [], NetworkClassifier.fit
    monkeypatch.setattr(
        NetworkClassifier, "fit", lambda *call: fit_labels.append(call[2]) or fit(*call)
    )
    result = om.evaluate(FAST_METHODS[name], COHORT, repeats=1, n_jobs=1, holdout=True)
    [y] = fit_labels
    validation_patients = set(
        rows.get_row_metadata(y, "patient")[rows.has_role(y, rows.VALIDATION)]
    )
    assert len(validation_patients) == 10
    assert validation_patients < set(COHORT.outcome.index) - set(result.predictions["patient"])
    assert rows.has_role(y, rows.SYNTHETIC).sum() > 10


@parametrize_methods
def test_synthetic_rows_are_tested_only_after_a_sampler_and_always_marked(name):
    points = get_split_points(FAST_METHODS[name])
    sampler = points.index("balance" if name == "ae-gan" else "smote")
    for index, point in enumerate(points):
        result = om.evaluate(
            FAST_METHODS[name], COHORT, f"split-before:{point}", 1, n_jobs=1, folds=2
        )
        tested, real = result.predictions, result.real_only().predictions
        assert_array_equal(tested["synthetic"], ~tested["patient"].isin(COHORT.outcome.index))
        assert_array_equal(real["label"], COHORT.outcome[real["patient"]])
        assert tested["patient"].is_unique
        assert (result.synthetic_share > 0) == (index > sampler)


@pytest.mark.parametrize(
    ("name", "paper", "steps_after_split"),
    [
        ("combine", combine, ["smote", "classify"]),
        ("ae-gan", ae_gan, ["validation", "classify"]),
        ("ecnn-svm", ecnn_svm, ["validation", "network", "classify"]),
    ],
)
def test_each_paper_splits_where_its_text_does(name, paper, steps_after_split):
    model = om.method(name)
    assert [step for step, _ in partition_steps(model, "as-published")[1]] == steps_after_split
    assert partition_steps(model, "leakage-free")[0] == []
    split_indices = {
        len(partition_steps(model, protocol)[0]) for protocol in paper.READINGS.values()
    }
    assert len(split_indices) == len(paper.READINGS)
