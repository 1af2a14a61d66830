"""Neither a layer's units nor its absence in some patients silently removes its signal."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import omicsrepro as om
from omicsrepro import neural, steps
from omicsrepro.alternatives.linear import KernelRidge
from omicsrepro.auditing.baselines import make_logistic_baseline
from omicsrepro.errors import OmicsReproError

COHORT = om.simulate(60, {"rna": 40, "cna": 10}, informative=4, missing=0.05)
LAYERS, Y = dict(COHORT.layers), COHORT.outcome
MODELS = {
    "combine": om.method("combine", variable_features=20, epochs=3, random_state=0),
    "ae-gan": om.method("ae-gan", min_features=20, reduction="pca", gan_steps=10, random_state=0),
    "ecnn-svm": om.method("ecnn-svm", trees=5, selected_features=5, epochs=3, random_state=0),
    "ecnn-svm with PCA": om.method(
        "ecnn-svm", reduction="pca", selected_features=5, model="SVM", random_state=0
    ),
    "recommended": om.method("recommended", variable_features=20, random_state=0),
    "kernel ridge": KernelRidge(),
    "audit baseline": make_logistic_baseline(),
}
# Powers of two, near 1e20, 1e-9 and 1e-25, rescale without rounding.
parametrize_factors = pytest.mark.parametrize("factor", [2.0**66, 2.0**-30, 2.0**-83])


def fit_and_score(model, X):
    model = clone(model).fit(X, Y)
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.decision_function(X)


@parametrize_factors
@pytest.mark.parametrize("name", MODELS)
def test_scores_do_not_depend_on_a_layers_units(name, factor):
    rescaled = LAYERS | {"rna": LAYERS["rna"] * factor}
    expected = fit_and_score(MODELS[name], LAYERS)
    assert_allclose(fit_and_score(MODELS[name], rescaled), expected, atol=2e-3)


@parametrize_factors
@pytest.mark.parametrize("name", ["ecnn-svm", "audit baseline"])
def test_one_feature_may_have_extreme_units(name, factor):
    feature = COHORT.informative["rna"][0]
    rna = LAYERS["rna"].assign(**{feature: LAYERS["rna"][feature] * factor})
    expected = fit_and_score(MODELS[name], LAYERS)
    assert_allclose(fit_and_score(MODELS[name], LAYERS | {"rna": rna}), expected, atol=2e-3)


@pytest.mark.parametrize("factor", [1e20, 1e-25])
@pytest.mark.parametrize(
    "step",
    [
        steps.RidgeLogistic(),
        steps.SvcSelector(),
        steps.Smote(),
        steps.DropLowVariance(),
        steps.DifferentialSelector(),
        neural.DenseClassifier(),
    ],
    ids=repr,
)
def test_a_step_that_depends_on_units_refuses_extreme_ones(step, factor):
    table = steps.MeanImputer().fit_transform(COHORT)
    table = table.map(lambda _, layer: replace(layer, values=layer.values * factor, scale="log2"))
    with pytest.raises(OmicsReproError, match=r"layer 'rna' must be between 1e-15 and 1e\+15"):
        step.fit(table, Y)


def test_combine_uses_a_layer_that_a_third_of_the_patients_lack():
    population = {"layers": {"rna": 50, "cna": 50}, "effect": {"rna": 1.5}}
    training, new = (om.simulate(120, **population, draw=draw) for draw in (0, 1))
    rna = training.layers["rna"].copy()
    rna.iloc[::3] = np.nan
    rna.iloc[:60, 0] = np.nan
    model = om.method("combine", epochs=10, random_state=0)
    model.fit(dict(training.layers) | {"rna": rna}, training.outcome)
    assert list(model.pipeline_["filter"].selected_["rna"]) == list(rna.columns[1:])
    assert model.score(new, new.outcome) > 0.9


def test_a_layer_with_no_usable_feature_is_reported():
    step = steps.DropUninformative().fit(LAYERS | {"cna": LAYERS["cna"] * np.nan})
    assert step.notes_ == [
        "cna: dropped, since every feature is constant or exceeds max_missing=0.2"
    ]
