"""Estimators with their own cross-validation, on a cohort with several rows per patient."""

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from sklearn import model_selection
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import RFECV, SequentialFeatureSelector
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import omicsrepro as om
from omicsrepro.data import rows
from omicsrepro.steps.blend import RidgeBlend

GROUP_COUNT = 30
GROUPS = pd.Series(np.repeat(np.arange(GROUP_COUNT), 2), [f"s{i}" for i in range(2 * GROUP_COUNT)])
NOISE = np.random.default_rng(0).normal(size=(GROUP_COUNT, 2))[GROUPS]
FEATURES = pd.DataFrame(NOISE + GROUPS.to_numpy()[:, None], GROUPS.index, ["a", "b"])
COHORT = om.Cohort.from_frames({"rna": FEATURES}, (GROUPS % 3 == 0).astype(int), groups=GROUPS)


class SplitGroupDetector(ClassifierMixin, BaseEstimator):
    """Raises if it is fitted on one of a group's two identical rows without the other."""

    def __init__(self, unused=0):
        self.unused = unused

    def fit(self, X, y):
        row_counts = np.unique(np.asarray(X), axis=0, return_counts=True)[1]
        assert (row_counts == 2).all(), "A group was split."
        self.classes_, self.coef_ = np.unique(y), np.arange(1.0, X.shape[1] + 1)[None]
        return self

    def predict_proba(self, X):
        probability = np.asarray(X)[:, 0] % 1
        return np.column_stack([1 - probability, probability])

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def make_search(estimator=None, grid=None, cv=3):
    estimator = SplitGroupDetector() if estimator is None else estimator
    return GridSearchCV(estimator, grid or {}, cv=cv, error_score="raise")


def evaluate_model(model, cohort=COHORT, protocol="leakage-free", **options):
    return om.evaluate(model, cohort, protocol, **{"repeats": 1, "n_jobs": 1, "folds": 2} | options)


DETECTOR = SplitGroupDetector()
SHUFFLED = model_selection.StratifiedKFold(3, shuffle=True)
STACK = StackingClassifier([("a", DETECTOR)], GaussianNB(), cv=SHUFFLED)
MODELS = {
    "integer": make_search(cv=4),
    "default": make_search(cv=None),
    "shuffled": make_search(cv=SHUFFLED),
    "group splitter": make_search(cv=model_selection.GroupKFold(3)),
    "shuffle split": make_search(cv=model_selection.StratifiedShuffleSplit(2, test_size=0.4)),
    "repeated": make_search(cv=model_selection.RepeatedStratifiedKFold(n_splits=2, n_repeats=2)),
    "leave one out": make_search(cv=model_selection.LeaveOneOut()),
    "randomised": model_selection.RandomizedSearchCV(
        DETECTOR, {"unused": [0, 1]}, n_iter=2, cv=SHUFFLED, error_score="raise"
    ),
    "halving": model_selection.HalvingGridSearchCV(
        DETECTOR, {}, resource="unused", max_resources=2, cv=4, error_score="raise"
    ),
    "after an array step": make_pipeline(SimpleImputer(), make_search(cv=SHUFFLED)),
    "calibration": CalibratedClassifierCV(DETECTOR, cv=SHUFFLED),
    "threshold": model_selection.TunedThresholdClassifierCV(DETECTOR, cv=0.4),
    "stacking": STACK,
    "voting": VotingClassifier([("a", make_search(cv=SHUFFLED))], voting="soft"),
    "selector": make_pipeline(RFECV(DETECTOR, cv=SHUFFLED), GaussianNB()),
    "sequential": make_pipeline(
        SequentialFeatureSelector(DETECTOR, n_features_to_select=1, cv=SHUFFLED), GaussianNB()
    ),
    "selector in a search": make_search(
        make_pipeline(SimpleImputer(), RFECV(DETECTOR, cv=SHUFFLED), GaussianNB())
    ),
    "stacking in a search": make_search(STACK),
}


@pytest.mark.parametrize("name", MODELS)
def test_inner_folds_keep_groups_together(name):
    assert len(evaluate_model(MODELS[name]).predictions) == len(COHORT)


def test_the_detector_fails_when_groups_are_split():
    with pytest.raises(AssertionError, match="A group was split"):
        make_search(cv=model_selection.KFold(3, shuffle=True)).fit(FEATURES, COHORT.outcome)


def test_a_search_does_not_choose_the_model_that_memorises_groups():
    search = make_search(KNeighborsClassifier(), {"n_neighbors": [1, 15]}, SHUFFLED)
    memorising, tuned = (
        evaluate_model(model, folds=5).score("brier").estimate
        for model in (KNeighborsClassifier(1), search)
    )
    assert tuned < 0.3 < 0.4 < memorising


METHOD = om.method("recommended", inner_folds=2)


@pytest.mark.parametrize(
    "model",
    [
        make_search(METHOD, cv=2),
        make_search(make_pipeline(SimpleImputer(), METHOD), cv=2),
        VotingClassifier([("a", METHOD), ("b", GaussianNB())], voting="soft"),
    ],
    ids=["search", "search with an array step", "voting"],
)
def test_a_wrapped_method_is_fitted_with_the_groups(model, monkeypatch):
    group_sizes, fit = set(), RidgeBlend.fit

    def record_and_fit(self, X, y):
        group_sizes.update(pd.Series(rows.get_row_metadata(y, "group")).value_counts())
        return fit(self, X, y)

    monkeypatch.setattr(RidgeBlend, "fit", record_and_fit)
    evaluate_model(model)
    assert group_sizes == {2}


def test_a_search_over_one_candidate_equals_the_method():
    method = METHOD.but(random_state=0)
    expected = evaluate_model(make_pipeline(method)).predictions
    pd.testing.assert_frame_equal(evaluate_model(make_search(method, cv=2)).predictions, expected)


def test_a_cv_after_a_nested_sampler_is_refused():
    sampler = SMOTE(k_neighbors=1, sampling_strategy=0.6)
    model = VotingClassifier([("a", make_pipeline(sampler, make_search(GaussianNB())))])
    with pytest.raises(om.OmicsReproError, match="must split by group"):
        evaluate_model(model)


def test_the_seed_determines_the_shuffle_of_an_inner_splitter(monkeypatch):
    monkeypatch.setenv("OMICSREPRO_CACHE", "off")
    model, cohort = CalibratedClassifierCV(GaussianNB(), cv=SHUFFLED), om.simulate(60, missing=0)
    first, second = (evaluate_model(model, cohort).predictions for _ in range(2))
    pd.testing.assert_frame_equal(first, second)
    assert SHUFFLED.random_state is None
