from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics
from sklearn.dummy import DummyClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

import omicsrepro as om
from omicsrepro.errors import OmicsReproError
from omicsrepro.evaluation.intervals import (
    Interval,
    compute_corrected_interval,
    compute_permutation_p_value,
    widen_to_wilson_interval,
)

COHORT = om.simulate(60, {"rna": 10}, informative=3, missing=0)


@pytest.fixture(scope="module")
def results():
    models = {"bayes": GaussianNB(), "svm": SVC(), "majority": DummyClassifier()}
    return om.compare(models, COHORT, repeats=2, n_jobs=1)


@pytest.mark.parametrize("threshold", [-1, 0.5, 2])
def test_metrics_are_those_of_scikit_learn(threshold):
    rng = np.random.default_rng(0)
    label = rng.integers(2, size=40)
    score = np.round(0.2 * label + 0.8 * rng.random(40), 1)
    predicted = (score > threshold).astype(int)
    columns = {"label": label, "score": score, "predicted": predicted}
    assert COHORT.task.compute_metrics(columns) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(label, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(label, predicted),
            "roc_auc": metrics.roc_auc_score(label, score),
            "sensitivity": metrics.recall_score(label, predicted),
            "specificity": metrics.recall_score(label, predicted, pos_label=0),
            "precision": metrics.precision_score(label, predicted, zero_division=0),
            "f1": metrics.f1_score(label, predicted),
            "brier": metrics.brier_score_loss(label, score),
        }
    )


def test_one_k_fold_gets_the_nadeau_bengio_interval():
    scores = np.array([0.6, 0.7, 0.65, 0.8, 0.55])
    error = scores.std(ddof=1) * np.sqrt(1 / 5 + 1 / 4)
    assert_allclose(
        compute_corrected_interval(scores, 5), [0.66, *stats.t.interval(0.95, 4, 0.66, error)]
    )


def test_repeats_do_not_count_as_new_patients():
    scores = np.tile([0.6, 0.7, 0.65, 0.8, 0.55], 1000)
    half_width = 1.96 * scores.std() * np.sqrt(1 / 5 + 1 / 4)
    assert compute_corrected_interval(scores, 5).high == pytest.approx(0.66 + half_width, abs=1e-3)


def test_intervals_stay_in_bounds_and_one_score_gives_the_full_range():
    assert (
        compute_corrected_interval([0, 1, 1], 3)[1:]
        == compute_corrected_interval([0.7], 5)[1:]
        == (0, 1)
    )


@pytest.mark.parametrize("successes", [0, 13, 20])
def test_equal_fold_scores_get_the_wilson_interval(successes):
    wilson = stats.binomtest(successes, 20).proportion_ci(method="wilson")
    assert_allclose(
        widen_to_wilson_interval(Interval(*[successes / 20] * 3), 20)[1:], wilson, atol=1e-6
    )


def test_a_permutation_p_value_counts_ties_and_is_never_zero():
    assert compute_permutation_p_value(0.1 + 0.2, [0.2, 0.3, 0.4]) == 3 / 4
    assert compute_permutation_p_value(0.9, [0.5] * 19) == 1 / 20
    assert compute_permutation_p_value(0.9, [0.5, np.inf]) == 2 / 3
    with pytest.raises(OmicsReproError, match="NaN"):
        compute_permutation_p_value(np.nan, [0.5] * 19)


def test_scores_are_computed_in_each_fold_and_then_averaged(results):
    folds = results["bayes"].predictions.groupby(["repeat", "fold"])
    aucs = [metrics.roc_auc_score(fold["label"], fold["score"]) for _, fold in folds]
    summary = results["bayes"].summary()
    assert list(summary) == ["estimate", "low", "high"]
    assert summary.loc["roc_auc", "estimate"] == pytest.approx(np.mean(aucs))
    assert summary.eval("0 <= low < estimate < high <= 1").all()
    assert "simulated" in repr(results["bayes"])


def test_only_probabilities_get_a_brier_score(results):
    assert "brier" in results["bayes"].summary().index
    with pytest.raises(OmicsReproError, match="Unknown metric 'brier'"):
        results["bayes"].minus(results["svm"], "brier")


def test_undefined_precision_is_counted_and_constant_scores_have_a_wide_interval(results):
    majority = results["majority"]
    assert majority.undefined_precision == majority.notes["folds"].item() == 10
    assert majority.score("precision").estimate == 0
    assert majority.score().low < 0.4 < 0.6 < majority.score().high
    assert majority.selection_frequency.empty


def test_a_difference_is_paired_by_fold(results):
    bayes, svm = results["bayes"], results["svm"]
    difference = bayes.minus(svm)
    assert difference.estimate == pytest.approx(bayes.score().estimate - svm.score().estimate)
    assert_allclose(svm.minus(bayes), -np.array(difference)[[0, 2, 1]])
    for other in (svm.first(1), om.evaluate(SVC(), COHORT, repeats=2, seed=1, n_jobs=1)):
        with pytest.raises(OmicsReproError, match="cannot be paired"):
            bayes.minus(other)


def test_a_zero_difference_has_a_nonzero_interval_width(results):
    upper_limit = stats.binomtest(0, 60).proportion_ci(method="wilson").high
    assert_allclose(
        results["svm"].minus(results["svm"], "accuracy"), [0, -upper_limit, upper_limit]
    )


def test_a_constant_brier_score_has_the_sampling_error_of_the_prevalence(results):
    estimate, low, high = results["majority"].score("brier")
    prevalences = stats.binomtest(18, 60).proportion_ci(method="wilson")
    assert estimate == pytest.approx(0.3 * 0.7, abs=0.005)
    assert low < prevalences.low * (1 - prevalences.low) < 0.25 < high


def test_the_rows_of_a_group_count_as_one_patient():
    cohort = om.simulate(200, {"rna": 5}, effect=20, missing=0)
    groups = pd.Series(np.arange(200) // 10, cohort.outcome.sort_values().index)
    cohort = replace(cohort, groups=groups[cohort.outcome.index])
    interval = om.evaluate(GaussianNB(), cohort, repeats=1, n_jobs=1).score("accuracy")
    wilson = stats.binomtest(20, 20).proportion_ci(method="wilson")
    assert_allclose(interval, [1, *wilson], atol=1e-6)


def test_among_scores_a_subset_of_rows(results):
    result = results["bayes"]
    table, excluded_id = result.predictions, COHORT.outcome.index[0]
    assert len(result.among(table["patient"] != excluded_id).predictions) == 118
    with pytest.raises(OmicsReproError, match="In 10 of 10 folds"):
        result.among(table["label"] == 1)
    for mask in (COHORT.outcome == 1, table["label"], [excluded_id]):
        with pytest.raises(OmicsReproError, match="each of the 120 rows"):
            result.among(mask)
