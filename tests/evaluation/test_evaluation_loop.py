"""The loop with users' own pipelines, on simulated cohorts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from imblearn import FunctionSampler
from imblearn.combine import SMOTEENN, SMOTETomek
from imblearn.over_sampling import ADASYN, SMOTE, RandomOverSampler
from imblearn.pipeline import Pipeline, make_pipeline
from imblearn.under_sampling import RandomUnderSampler, TomekLinks
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import pipeline as sklearn_pipeline
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, StandardScaler
from sklearn.svm import SVC

import omicsrepro as om
from omicsrepro import steps
from omicsrepro.errors import FoldError, OmicsReproError
from omicsrepro.evaluation.fold import PlanNode
from omicsrepro.evaluation.loop import Experiment, try_experiments
from omicsrepro.neural import DenseClassifier

COHORT = om.simulate(60, {"rna": 12, "cna": 6}, informative=3, effect=0.8, missing=0)
FRAME, Y = COHORT.table.to_frame(), COHORT.outcome
LOGISTIC = LogisticRegression()


@pytest.fixture(autouse=True)
def _disable_cache(_empty_cache, monkeypatch):
    monkeypatch.setenv("OMICSREPRO_CACHE", "off")


def evaluate_model(model, cohort=COHORT, protocol="leakage-free", **options):
    return om.evaluate(model, cohort, protocol, **{"repeats": 1, "n_jobs": 1} | options)


def get_split_indices(result):
    tested = [
        Y.index.isin(ids) for _, ids in result.predictions.groupby(["repeat", "fold"]).patient
    ]
    return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tested]


class FirstColumn(ClassifierMixin, BaseEstimator):
    """Scores a row by its first value, which identifies the row."""

    def fit(self, X, y):
        return self

    def decision_function(self, X):
        return np.asarray(X)[:, 0]

    def predict(self, X):
        return (self.decision_function(X) > 0).astype(int)


def make_layer_transformer(**transformers):
    return make_column_transformer(
        *[
            (transformer, make_column_selector(f"^{layer}:"))
            for layer, transformer in transformers.items()
        ]
    )


PIPELINES = {
    "bare": LOGISTIC,
    "no probabilities": make_pipeline(StandardScaler(), SelectKBest(k=4), SVC()),
    "sampler": make_pipeline(SMOTE(random_state=0), PCA(3), LOGISTIC),
    "two samplers": make_pipeline(SMOTE(random_state=0), TomekLinks(), GaussianNB()),
    "columns": make_pipeline(make_layer_transformer(rna=PCA(2), cna="passthrough"), LOGISTIC),
    "union": make_pipeline(sklearn_pipeline.make_union(PCA(2), SelectKBest(k=2)), LOGISTIC),
    "nested": sklearn_pipeline.make_pipeline(
        sklearn_pipeline.make_pipeline(StandardScaler(), PCA(5)),
        sklearn_pipeline.make_pipeline(PCA(3), LOGISTIC),
    ),
    "passthrough": Pipeline([("a", "passthrough"), ("b", None), ("c", LOGISTIC)]),
    "sparse": make_pipeline(KBinsDiscretizer(3, strategy="uniform"), LOGISTIC),
    "sparse sampler": make_pipeline(
        FunctionTransformer(sparse.csr_array), SMOTE(random_state=0), LOGISTIC
    ),
    "frames": make_pipeline(
        StandardScaler().set_output(transform="pandas"),
        make_layer_transformer(cna=PCA(2)),
        LOGISTIC,
    ),
    "lambda": make_pipeline(
        FunctionTransformer(lambda X: X.filter(like="rna:") ** 3), GaussianNB()
    ),
    "lists": make_pipeline(FunctionTransformer(lambda X: X.to_numpy().tolist()), GaussianNB()),
    "search outside": GridSearchCV(
        make_pipeline(SelectKBest(), GaussianNB()), {"selectkbest__k": [1, 9]}, cv=2
    ),
    "search inside": make_pipeline(PCA(5), GridSearchCV(SVC(), {"C": [0.1, 10]}, cv=2)),
    "vote": VotingClassifier([("a", LOGISTIC), ("b", GaussianNB())], voting="soft"),
    "table step first": make_pipeline(steps.MostVariable(4), SimpleImputer(), LOGISTIC),
    "third-party step first": make_pipeline(
        PCA(4), steps.Smote(random_state=0), steps.RidgeLogistic()
    ),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_a_pipeline_scores_as_in_cross_validate(name):
    fingerprint = COHORT.fingerprint()
    result = evaluate_model(PIPELINES[name], folds=3)
    metrics = ["accuracy", "balanced_accuracy", "roc_auc", "f1"]
    expected = cross_validate(
        PIPELINES[name],
        FRAME.copy(),
        Y,
        cv=get_split_indices(result),
        scoring=metrics,
        error_score="raise",
    )
    for metric in metrics:
        assert_allclose(result.fold_scores[metric], expected[f"test_{metric}"])
    assert COHORT.fingerprint() == fingerprint


@pytest.mark.parametrize("protocol", ["leakage-free", "as-published"])
def test_compare_matches_evaluate_for_each_model(protocol):
    results = om.compare(PIPELINES, COHORT, protocol, repeats=1, n_jobs=2, folds=2)
    for name, result in results.items():
        expected = evaluate_model(PIPELINES[name], protocol=protocol, folds=2)
        pd.testing.assert_frame_equal(result.predictions, expected.predictions, obj=name)


def test_an_in_place_step_does_not_affect_other_models():
    models = {copy: make_pipeline(StandardScaler(copy=copy), LOGISTIC) for copy in (False, True)}
    results = om.compare(models | {"raw": FirstColumn()}, COHORT, repeats=1, n_jobs=1)
    raw = results["raw"].predictions
    assert_array_equal(raw["score"], FRAME.iloc[:, 0][raw["patient"]])
    assert_allclose(*(results[copy].predictions["score"] for copy in models), atol=1e-5)


def test_steps_that_differ_only_in_a_function_are_not_shared():
    models = {
        sign: make_pipeline(FunctionTransformer(lambda X, sign=sign: sign * X), FirstColumn())
        for sign in (1, -1)
    }
    results = om.compare(models, COHORT, repeats=1, n_jobs=1)
    assert_array_equal(results[1].predictions["score"], -results[-1].predictions["score"])


def test_as_published_fits_all_but_the_last_step_on_every_patient():
    result = evaluate_model(make_pipeline(SelectKBest(k=3), LOGISTIC), protocol="as-published")
    leaked = SelectKBest(k=3).fit_transform(FRAME, Y)
    expected = cross_validate(
        LOGISTIC, leaked, Y, cv=get_split_indices(result), scoring="neg_brier_score"
    )
    assert_allclose(result.fold_scores["brier"], -expected["test_score"], atol=1e-6)


def test_each_repeat_tests_every_patient_once_in_new_stratified_folds():
    table = evaluate_model(GaussianNB(), repeats=3).predictions
    assert list(table) == ["repeat", "fold", "patient", "synthetic", "label", "score", "predicted"]
    folds = table.pivot(index="patient", columns="repeat", values="fold")
    assert folds.count().tolist() == [60] * 3
    assert not folds.T.duplicated().any()
    assert set(table.groupby(["repeat", "fold"])["label"].sum()) == {3, 4}
    assert_array_equal(table["label"], Y[table["patient"]])


def test_a_holdout_tests_a_fifth():
    result = evaluate_model(GaussianNB(), repeats=3, holdout=True)
    assert result.predictions.groupby("repeat").size().tolist() == [12] * 3


def test_the_seed_determines_the_folds_and_every_unset_random_state():
    forest = make_pipeline(SMOTE(), RandomForestClassifier(3))
    first, repeated, other = (evaluate_model(forest, seed=seed).predictions for seed in (1, 1, 2))
    assert first.equals(repeated)
    assert not first["patient"].equals(other["patient"])
    assert evaluate_model(forest, seed=1, repeats=2).first(1).predictions.equals(first)
    assert forest[-1].random_state is None
    assert not hasattr(forest[-1], "classes_")


@pytest.mark.parametrize(
    "samplers",
    [
        [SMOTE()],
        [ADASYN()],
        [SMOTETomek()],
        [SMOTEENN()],
        [RandomOverSampler()],
        [RandomOverSampler(shrinkage=0.5)],
        [RandomUnderSampler()],
        [SMOTE(), FunctionSampler(func=lambda X, y: (X[::-1], y[::-1]))],
        [SMOTE(sampling_strategy=0.7), RandomUnderSampler(), steps.RemoveTomekLinks()],
        [steps.Smote(), TomekLinks(sampling_strategy="all"), steps.UseLayers(["rna"])],
    ],
    ids=lambda samplers: "+".join(type(sampler).__name__ for sampler in samplers),
)
def test_row_metadata_is_preserved_by_any_sampler(samplers):
    model = make_pipeline(*samplers, FirstColumn())
    assert evaluate_model(model).predictions["patient"].sort_values().tolist() == Y.index.tolist()
    result = evaluate_model(model, protocol="as-published", folds=2)
    tested, real = result.predictions, result.real_only().predictions
    assert_array_equal(real["score"], FRAME.iloc[:, 0][real["patient"]])
    assert_array_equal(real["label"], Y[real["patient"]])
    assert tested["patient"].is_unique
    assert tested["label"].mean() > 0.4
    synthetic = tested[tested["synthetic"]]
    assert synthetic.empty == isinstance(samplers[0], RandomUnderSampler)
    assert (synthetic["label"] == 1).all()


def test_validation_rows_never_reach_a_third_party_sampler():
    sizes = []

    class RecordingSmote(SMOTE):
        def fit_resample(self, X, y):
            sizes.append(len(y))
            return super().fit_resample(X, y)

    evaluate_model(
        make_pipeline(steps.SetAsideValidation(0.25), RecordingSmote(), LOGISTIC), holdout=True
    )
    assert sizes == [36]


def test_a_subclass_of_a_network_gets_validation_rows_and_stops_early(monkeypatch):
    class UserNetwork(DenseClassifier):
        pass

    networks, clone_step = [], PlanNode.clone_step
    monkeypatch.setattr(
        PlanNode, "clone_step", lambda node: networks.append(clone_step(node)) or networks[-1]
    )
    noise = om.simulate(60, {"rna": 40}, effect=0, missing=0)
    predictions = []
    for network_class in (DenseClassifier, UserNetwork):
        network = network_class(epochs=300, patience=2)
        model = Pipeline([("validation", steps.SetAsideValidation(0.25)), ("classify", network)])
        predictions.append(evaluate_model(model, noise, holdout=True).predictions)
    assert type(networks[-1]) is UserNetwork
    assert len(networks[-1].history_["validation"]) < 300
    pd.testing.assert_frame_equal(*predictions)


def test_a_subclass_of_a_selector_reports_its_features():
    class UserSelector(steps.SvcSelector):
        pass

    expected, actual = (
        evaluate_model(Pipeline([("select", selector), ("classify", LOGISTIC)])).selection_frequency
        for selector in (steps.SvcSelector(3), UserSelector(3))
    )
    assert actual.sum() == pytest.approx(6)
    pd.testing.assert_series_equal(actual, expected)


def test_fewer_smote_neighbours_are_recorded():
    imbalanced = om.simulate(50, {"rna": 5}, prevalence=0.1, missing=0)
    notes = evaluate_model(make_pipeline(steps.Smote(), LOGISTIC), imbalanced).notes
    assert ["smote", "used 3 of 5 neighbours", 5] in notes.to_numpy().tolist()


@pytest.mark.parametrize("protocol", ["leakage-free", "as-published"])
@pytest.mark.parametrize("mixed", [False, True], ids=["one label a group", "mixed groups"])
def test_a_group_is_never_in_two_folds(protocol, mixed):
    groups = pd.Series(np.arange(60) // 3, (Y if mixed else Y.sort_values()).index)[Y.index]
    cohort = om.Cohort.from_frames(COHORT.layers, Y, groups=groups)
    result = evaluate_model(make_pipeline(SMOTE(), GaussianNB()), cohort, protocol, repeats=3)
    tested = result.real_only().predictions
    assert len(tested) == 180
    assert (tested.groupby(["repeat", tested["patient"].map(groups)])["fold"].nunique() == 1).all()


def test_a_user_pipeline_gets_categories_as_columns():
    cohort = om.simulate(60, {"rna": 2}, effect={"clinical": 3}, clinical=True, missing=0)
    stage = FunctionTransformer(lambda X: X[["clinical:stage=I", "clinical:stage=III"]])
    assert evaluate_model(make_pipeline(stage, LOGISTIC), cohort).score().estimate > 0.85


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_pipeline(SMOTE(k_neighbors=20), LOGISTIC), "5 of 5 folds.*'smote'.*n_neighbors"),
        (make_pipeline(FunctionTransformer(lambda X: X * np.nan), LOGISTIC), "NaN"),
        (
            make_pipeline(FunctionTransformer(lambda X: X * np.nan), FirstColumn()),
            "'firstcolumn' failed: decision_function of FirstColumn returned NaN for 12 of 12 test",
        ),
        (make_pipeline(steps.UseLayers(["rnaseq"]), LOGISTIC), "Did you mean 'rna'"),
    ],
)
def test_a_failed_fold_names_its_step_and_cause(model, message):
    with pytest.raises(FoldError, match=message):
        evaluate_model(model)


def test_one_failed_fold_is_not_dropped_and_other_models_finish():
    def raise_for_first_patient(X):
        if len(X) < 20 and Y.index[0] in X.index:
            raise ArithmeticError("this patient")
        return X

    models = {
        "failing": make_pipeline(FunctionTransformer(raise_for_first_patient), LOGISTIC),
        "plain": LOGISTIC,
    }
    with pytest.raises(FoldError, match=r"failing: 1 of 5 folds.*ArithmeticError: this patient"):
        om.compare(models, COHORT, repeats=1, n_jobs=1)
    results = try_experiments(
        {name: Experiment(model, COHORT, repeats=1) for name, model in models.items()}, 1
    )
    assert [type(result) for result in results.values()] == [FoldError, om.Result]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"protocol": "leakage_free"}, "Did you mean 'leakage-free'"),
        ({"protocol": "split-before:clasify"}, "Did you mean 'split-before:classify'"),
        *[({"protocol": value}, "Unknown protocol") for value in (None, ["as-published"])],
        *[({"repeats": value}, "repeats must be") for value in (0, 1.5, "2", True, None)],
        ({"repeats": 10**9}, "the limit is"),
        *[({"seed": value}, "seed must be") for value in (-1, None)],
        *[({"n_jobs": value}, "n_jobs must be") for value in (0, "2")],
        ({"folds": 1}, "folds must be"),
        ({"folds": 19}, "'positive' has 18 patients"),
        ({"cohort": FRAME}, "cohort must be a Cohort"),
        ({"cohort": replace(COHORT, groups=Y)}, "has 1 groups"),
        *[
            ({"model": value}, "estimator must be a scikit-learn classifier")
            for value in ("combine", None, PCA(), len)
        ],
        ({"model": LogisticRegression}, r"such as LogisticRegression\(\)"),
        ({"model": sklearn_pipeline.make_pipeline(np.log1p, LOGISTIC)}, "FunctionTransformer"),
        ({"model": Pipeline([("a", PCA(9)), ("a", PCA(2)), ("b", SVC())])}, "2 are 'a'"),
    ],
)
def test_invalid_arguments_are_refused(arguments, message):
    with pytest.raises(OmicsReproError, match=message):
        evaluate_model(**{"model": clone(LOGISTIC)} | arguments)
