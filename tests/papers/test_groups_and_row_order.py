"""A method keeps each row's group and label, however it is fitted."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold
from sklearn.pipeline import make_pipeline

import omicsrepro as om
from omicsrepro import steps
from omicsrepro.data import rows
from omicsrepro.errors import OmicsReproError
from omicsrepro.steps.blend import RidgeBlend

MODEL = om.method("recommended", random_state=0)
GRID = {"trust_spread": [0.5, 1.2]}
NOISE, NEW_COHORT = (om.simulate(40, {"rna": 200}, effect=0, missing=0, draw=i) for i in (0, 1))


def make_paired_cohort():
    """Return a cohort of pure noise, with two similar samples per patient."""
    indices = np.tile(np.arange(40), 2)
    ids = pd.Index([f"sample {i}" for i in range(80)])
    rna = NOISE.layers["rna"].iloc[indices].set_axis(ids)
    rna += np.random.default_rng(0).normal(0, 0.1, rna.shape)
    outcome = NOISE.outcome.iloc[indices].set_axis(ids)
    return om.Cohort.from_frames({"rna": rna}, outcome, groups=pd.Series(indices, ids))


PAIRED = make_paired_cohort()


def test_a_table_gives_fit_the_same_groups_as_its_cohort():
    expected = clone(MODEL).fit(PAIRED).predict_proba(NEW_COHORT)
    actual = clone(MODEL).fit(PAIRED.table, PAIRED.outcome).predict_proba(NEW_COHORT)
    ungrouped = clone(MODEL).fit(PAIRED.table.to_frame(), PAIRED.outcome).predict_proba(NEW_COHORT)
    assert_array_equal(actual, expected)
    assert actual[:, 1].std() < 0.6 * ungrouped[:, 1].std()


def test_steps_outside_a_method_use_the_groups_of_a_table():
    _, y = steps.SetAsideValidation(random_state=0).fit_resample(PAIRED.table, PAIRED.outcome)
    is_validation = rows.has_role(y, rows.VALIDATION)
    assert not set(PAIRED.groups[is_validation]) & set(PAIRED.groups[~is_validation])
    pipeline = make_pipeline(steps.Standardise(), RidgeBlend()).fit(PAIRED.table, PAIRED.outcome)
    assert_allclose(pipeline[-1].trust_, MODEL.but(ranks=False).fit(PAIRED).pipeline_[-1].trust_)


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_a_search_whose_folds_split_groups_is_refused(scoring):
    search = GridSearchCV(MODEL, GRID, scoring=scoring, cv=2)
    with pytest.raises(OmicsReproError, match=r"its group, .* cv=StratifiedGroupKFold\(\)"):
        search.fit(PAIRED.table, PAIRED.outcome)


def test_a_grouped_search_scores_noise_at_chance_and_refits_with_groups():
    search = GridSearchCV(MODEL, GRID, scoring="roc_auc", cv=StratifiedGroupKFold(3))
    search.set_params(return_train_score=True, error_score="raise")
    search.fit(PAIRED.table, PAIRED.outcome, groups=PAIRED.groups)
    expected = MODEL.but(**search.best_params_).fit(PAIRED)
    assert search.best_score_ < 0.75
    assert_array_equal(search.predict_proba(NEW_COHORT), expected.predict_proba(NEW_COHORT))


def test_later_samples_of_training_patients_can_be_predicted_as_a_cohort():
    is_first = np.arange(80) < 40
    model = clone(MODEL).fit(PAIRED.subset(is_first))
    assert len(model.predict(PAIRED.subset(~is_first))) == 40


X, Y = NOISE.layers["rna"].reset_index(drop=True), NOISE.outcome.reset_index(drop=True)


@pytest.mark.parametrize("shuffled", ["X", "y"])
def test_ids_from_0_to_n_are_matched_by_id(shuffled):
    order = np.random.default_rng(0).permutation(40)
    features, labels = (X.iloc[order], Y) if shuffled == "X" else (X, Y.iloc[order])
    aligned_labels = Y[features.index].to_numpy()
    model, expected = clone(MODEL).fit(features, labels), clone(MODEL).fit(features, aligned_labels)
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))
    assert model.score(features, labels) == model.score(features, aligned_labels)


def test_rows_without_ids_are_matched_by_position():
    expected = clone(MODEL).fit(X, Y).pipeline_[-1].coef_
    reversed_ids = Y.set_axis(Y.index[::-1])
    for features, labels in [(X.to_numpy(), reversed_ids), (X, NOISE.outcome), (NOISE.table, Y)]:
        assert_array_equal(clone(MODEL).fit(features, labels).pipeline_[-1].coef_, expected)


def test_ids_that_overlap_in_part_are_refused():
    with pytest.raises(OmicsReproError, match=r"Patient 0 has no label .* y.to_numpy\(\)"):
        clone(MODEL).fit(X, Y.set_axis(Y.index + 1))
