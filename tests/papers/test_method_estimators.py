"""Every method is an ordinary scikit-learn classifier."""

import pickle
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import omicsrepro as om
from omicsrepro import steps
from omicsrepro.errors import OmicsReproError
from omicsrepro.papers.base import Method
from omicsrepro.papers.settings import assumed, stated
from omicsrepro.steps.base import estimator

if TYPE_CHECKING:
    from numbers import Real

FAST_METHODS = {
    "combine": om.method("combine", epochs=3, random_state=0),
    "ae-gan": om.method(
        "ae-gan", min_features=20, autoencoder_epochs=3, gan_steps=10, random_state=0
    ),
    "ecnn-svm": om.method("ecnn-svm", trees=5, epochs=5, random_state=0),
}
COHORT, NEW_COHORT = (
    om.simulate(size, {"rna": 30, "cna": 20}, 4, 1.5, missing=0.05, clinical=True, draw=size)
    for size in (60, 10)
)
Y = COHORT.outcome
SVM_METHOD = om.method("ecnn-svm", model="SVM", trees=5, random_state=0)


@pytest.fixture(scope="module", params=FAST_METHODS)
def fitted(request):
    return clone(FAST_METHODS[request.param]).fit(COHORT)


def compute_scores(model, X=NEW_COHORT):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.decision_function(X)


def test_a_method_clones_pickles_and_round_trips_its_parameters(fitted):
    assert_array_equal(compute_scores(pickle.loads(pickle.dumps(fitted))), compute_scores(fitted))
    assert_array_equal(compute_scores(clone(fitted).fit(COHORT)), compute_scores(fitted))
    assert not np.array_equal(
        compute_scores(fitted.but(random_state=1).fit(COHORT)), compute_scores(fitted)
    )
    assert type(fitted)().set_params(**fitted.get_params()).get_params() == fitted.get_params()
    with pytest.raises(NotFittedError):
        clone(fitted).predict(NEW_COHORT)


def test_grid_search_refits_the_best_settings(fitted):
    search = GridSearchCV(fitted, {"epochs": [1, 2]}, scoring="roc_auc", cv=2, error_score="raise")
    search.fit(COHORT.table, Y)
    assert_array_equal(
        compute_scores(search), compute_scores(fitted.but(**search.best_params_).fit(COHORT))
    )


@pytest.mark.parametrize("dtype", [str, object, "category"])
def test_text_labels_are_matched_by_id(fitted, dtype):
    names = np.array(["alive", "dead"])
    labels = pd.Series(names[Y], Y.index).astype(dtype)[::-1]
    model = clone(fitted).fit(COHORT, labels)
    assert_array_equal(model.predict(NEW_COHORT), names[fitted.predict(NEW_COHORT)])
    assert_array_equal(compute_scores(model), compute_scores(fitted))


@pytest.mark.parametrize(
    "feature_counts", [[1], [30], [1, 1], [30, 1, 2], [9, 8, 7, 6, 5]], ids=str
)
def test_any_layer_and_feature_counts_are_accepted(fitted, feature_counts):
    cohort = om.simulate(50, {f"layer{i}": count for i, count in enumerate(feature_counts)})
    complete = steps.MeanImputer().fit_transform(cohort)  # A row with no value is refused.
    scores = compute_scores(clone(fitted).fit(cohort), complete)
    assert len(scores) == 50
    assert np.isfinite(scores).all()


def test_a_clinical_layer_alone_is_used(fitted):
    X = {"clinical": COHORT.layers["clinical"]}
    model = clone(fitted).fit(X, Y)
    by_stage = [
        compute_scores(model, {"clinical": X["clinical"].assign(stage=s)}) for s in ("I", "III")
    ]
    assert not np.allclose(*by_stage)


def test_every_input_format_gives_the_same_scores(fitted):
    expected, layers, frame = (
        compute_scores(fitted),
        dict(NEW_COHORT.layers),
        NEW_COHORT.table.to_frame(),
    )
    reordered = {name: layers[name].iloc[:, ::-1].assign(extra=1.0) for name in reversed(layers)}
    inputs = [
        NEW_COHORT.table,
        reordered | {"unseen": layers["rna"]},
        layers | {"cna": layers["cna"][::-1]},
        frame[sorted(frame)],
        pd.concat(layers, axis=1),
    ]
    for X in inputs:
        assert_allclose(compute_scores(fitted, X), expected, atol=1e-6)


def test_a_single_row_scores_as_in_a_batch(fitted):
    frame, expected = NEW_COHORT.table.to_frame(), compute_scores(fitted)
    for row in range(len(frame)):
        assert_allclose(compute_scores(fitted, frame.iloc[[row]]), expected[[row]], atol=1e-4)
    assert_allclose(compute_scores(fitted, frame.iloc[3].to_frame().T), expected[[3]], atol=1e-4)


def test_an_unseen_category_and_a_missing_layer_give_finite_scores(fitted):
    changes = {"clinical": NEW_COHORT.layers["clinical"].assign(stage="IV")}
    changes["cna"] = NEW_COHORT.layers["cna"] * np.nan
    assert np.isfinite(compute_scores(fitted, dict(NEW_COHORT.layers) | changes)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.drop(columns="rna:rna_3"), "lacks 1 .* 'rna_3'"),
        (lambda frame: frame.filter(regex="^(rna|clinical)"), "no layer 'cna'"),
        (lambda frame: frame.assign(**{"rna:rna_3": np.inf}), "'rna_3' .* infinity"),
        (lambda frame: frame.assign(**{"rna:rna_3": "high"}), "'rna_3'"),
        (lambda frame: frame[:0], "no patients"),
    ],
)
def test_invalid_new_patients_are_refused(fitted, change, message):
    with pytest.raises(OmicsReproError, match=message):
        fitted.predict(change(NEW_COHORT.table.to_frame()))


def test_inputs_are_never_mutated(fitted):
    X, y = {name: frame.copy() for name, frame in COHORT.layers.items()}, Y.copy()
    fingerprint = COHORT.fingerprint()
    clone(fitted).fit(X, y).predict(X)
    om.evaluate(fitted, COHORT, "as-published", repeats=1, n_jobs=1, holdout=True)
    assert all(X[name].equals(frame) for name, frame in COHORT.layers.items())
    assert y.equals(Y)
    assert COHORT.fingerprint() == fingerprint


def test_a_method_may_end_a_pipeline_that_is_evaluated():
    rna = om.Cohort.from_frames({"rna": COHORT.layers["rna"]}, Y)
    nested = om.evaluate(
        make_pipeline(steps.UseLayers(["rna"]), SVM_METHOD), COHORT, n_jobs=1, repeats=1
    )
    standalone = om.evaluate(SVM_METHOD, rna, n_jobs=1, repeats=1)
    assert_allclose(nested.predictions["score"], standalone.predictions["score"])


def test_an_array_must_have_the_training_feature_count():
    values = COHORT.layers["rna"].to_numpy()
    model = clone(SVM_METHOD).fit(values, Y.tolist())
    assert model.score(values, Y) > 0.8
    with pytest.raises(OmicsReproError, match="X has 31 features"):
        model.predict(np.column_stack([np.arange(60), values]))


def test_a_column_of_labels_is_matched_by_id():
    model = clone(SVM_METHOD).fit(COHORT, Y.to_frame()[::-1])
    assert_array_equal(compute_scores(model), compute_scores(clone(SVM_METHOD).fit(COHORT)))
    assert model.score(COHORT, Y[::-1]) == np.mean(model.predict(COHORT) == Y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed"),
        ("outcome", "one column of labels"),
        (np.eye(2)[Y], "one column of labels"),
        (Y[1:], "59 labels for 60"),
        (Y * 0, "two values, and has 1"),
        (np.arange(60) % 3, "two values, and has 3"),
        (Y.where(Y.index != Y.index[0]), "labels are missing"),
        (Y.rename({Y.index[0]: "unknown"}), "has no label"),
    ],
)
def test_invalid_labels_are_refused(y, message):
    with pytest.raises(OmicsReproError, match=message):
        clone(SVM_METHOD).fit(COHORT.table, y)


def test_a_column_without_a_layer_and_text_in_an_omics_layer_are_refused():
    with pytest.raises(OmicsReproError, match="'patient'"):
        clone(SVM_METHOD).fit(COHORT.table.to_frame().reset_index(), Y)
    rna = COHORT.layers["rna"].astype({"rna_3": object})
    rna.iloc[0, 2] = "n.d."
    with pytest.raises(OmicsReproError, match="'rna_3'"):
        clone(SVM_METHOD).fit({"rna": rna}, Y)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("ecnn_svm", {}, "Did you mean 'ecnn-svm'"),
        ("combine", {"epoch": 3}, "Did you mean 'epochs'"),
        ("combine", {"vote": "sofft"}, "Did you mean 'soft'"),
        ("combine", {"epochs": 0}, "epochs must be greater than 0, not 0"),
        *[
            ("combine", {"epochs": value}, "epochs must be a valid int")
            for value in (2.5, "3", True)
        ],
        ("combine", {"max_missing": -1}, "max_missing must be greater than or equal to 0"),
        ("combine", {"max_missing": 20}, "max_missing must be less than or equal to 1"),
        ("combine", {"max_missing": np.nan}, "max_missing must be a finite number"),
        ("combine", {"max_missing": None}, "max_missing must be a valid number"),
        ("combine", {"hidden": 64}, "hidden must be .*Sequence, not 64"),
        ("combine", {"hidden": ()}, r"hidden=\(\) is invalid: .* at least 1 item"),
        ("combine", {"hidden": (64, 0)}, r"hidden\[1\] must be greater than 0"),
        ("combine", {"hidden": "64"}, "hidden='64' is invalid"),
        ("combine", {"voters": "rna"}, "voters='rna' is invalid"),
        ("ae-gan", {"panel": [7157]}, r"panel\[0\] must be a valid string"),
        ("ae-gan", {"random_state": np.random.RandomState(0)}, "random_state must be"),
    ],
)
def test_invalid_settings_are_refused_at_construction(name, settings, message):
    with pytest.raises(OmicsReproError, match=message):
        om.method(name, **settings)


def test_settings_report_the_source_of_each_value():
    model = om.method("combine", epochs=7, hidden=[128, 64])
    sources = model.settings()["source"]
    assert sources[["max_missing", "hidden", "epochs"]].tolist() == ["stated", "assumed", "changed"]
    assert ("hidden", (32,)) in model.alternatives()
    assert ("hidden", (32,)) not in model.but(hidden=[32]).alternatives()


ALL_MODELS = (
    FAST_METHODS | FAST_METHODS["ae-gan"].get_baselines() | FAST_METHODS["ecnn-svm"].get_baselines()
)


@pytest.mark.parametrize("name", ALL_MODELS)
def test_every_alternative_changes_the_pipeline(name):
    def describe_steps(model):
        return [(type(step), str(step.get_params())) for _, step in model.pipeline().steps]

    model = ALL_MODELS[name]
    alternatives = model.alternatives()
    assert alternatives
    assert [
        key for key, other in alternatives.items() if describe_steps(other) == describe_steps(model)
    ] == []


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("combine", {"vote": "hard", "voters": ["rna", "cna"]}),
        *[("ae-gan", {"balance": balance}) for balance in ("smote", "adasyn", "weights", "none")],
        ("ae-gan", {"reduction": "pca", "validation_fraction": 0}),
        ("ecnn-svm", {"layout": "positions", "layers": ["cna"], "scaling": "range"}),
        ("ecnn-svm", {"reduction": "pca", "validation_fold": 4}),
    ],
    ids=str,
)
def test_each_variant_runs_and_differs_from_its_method(name, settings):
    scores = compute_scores(FAST_METHODS[name].but(**settings).fit(COHORT))
    assert np.isfinite(scores).all()
    assert not np.allclose(scores, compute_scores(clone(FAST_METHODS[name]).fit(COHORT)))


def test_the_panel_route_keeps_the_panel_genes_that_vary():
    genes = {"rna_1": "GATA3", "rna_2": "PTEN", "rna_3": "TP53", "cna_1": "ERBB2"}
    X = {name: frame.rename(columns=genes) for name, frame in COHORT.layers.items()}
    X["rna"]["PTEN"] *= 0.01
    selected = FAST_METHODS["ae-gan"].but(selection="panel").fit(X, Y).pipeline_["select"].selected_
    assert {name: list(features) for name, features in selected.items()} == {
        "rna": ["GATA3"],
        "cna": ["ERBB2"],
    }


@estimator
class UserMethod(Method):
    """A method declared with string annotations."""

    penalty: "float" = stated(1, "The ridge penalty", most=10)  # noqa: UP037
    sizes: "Sequence[int]" = assumed((2, 4), "Feature counts", least=2)  # noqa: UP037
    depth: "int | None" = assumed(None, "Maximum depth", 3)  # noqa: UP037
    rate: "Real" = assumed(0.5, "A rate whose type is undefined at run time")  # noqa: UP037
    shrink: bool = stated(False, "Whether to shrink")

    def _steps(self):
        return [("impute", steps.MeanImputer()), ("classify", steps.RidgeLogistic(self.penalty))]


def test_a_user_method_accepts_the_values_that_its_annotations_allow():
    model = UserMethod().but(penalty=0.5, sizes=[2], depth=3, rate=2.0, shrink=True)
    assert model.fit(COHORT).pipeline_["classify"].C == 0.5


@pytest.mark.parametrize("settings", [{"penalty": 11}, {"sizes": [1]}, {"depth": 0}, {"rate": "1"}])
def test_a_user_method_validates_its_settings_at_fit(settings):
    with pytest.raises(OmicsReproError, match=f"^{next(iter(settings))}.* must be"):
        UserMethod(**settings).fit(COHORT)


def test_a_docstring_lists_own_and_inherited_settings():
    assert UserMethod.__doc__.startswith("A method declared with string annotations.\n\nArgs:\n")
    assert "\n    penalty: The ridge penalty (stated).\n" in UserMethod.__doc__
    for model in (om.method("recommended"), *ALL_MODELS.values()):
        assert all(f"\n    {name}: " in model.__doc__ for name in model.get_params())
