import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Ridge, RidgeClassifier

import omicsrepro as om
from omicsrepro.alternatives.learning import StratifiedSubsampler, learning_curve
from omicsrepro.alternatives.linear import KernelRidge
from omicsrepro.alternatives.survival import Cox
from omicsrepro.data import rows
from omicsrepro.publishing.execution import execute_notebook
from omicsrepro.publishing.sources import find_notebook


def test_subsets_are_stratified_and_nested_and_split_no_group():
    groups = np.arange(200) // 2
    X, y = (
        pd.DataFrame({"row": range(200)}),
        rows.attach_row_metadata((groups < 30).astype(int), groups),
    )
    subsets = [
        StratifiedSubsampler(fraction, random_state=0).fit_resample(X, y) for fraction in (0.2, 0.5)
    ]
    assert [(len(table), labels.sum()) for table, labels in subsets] == [(40, 12), (100, 30)]
    assert set(subsets[0][0].index) < set(subsets[1][0].index)
    assert set(np.bincount(groups[subsets[0][0].index])) == {0, 2}


def test_curve_rises_to_the_cross_validated_score_and_skips_invalid_sizes():
    cohort = om.simulate(200, effect=0.45)
    curve = learning_curve({"ridge": KernelRidge()}, cohort, [4, 20, 500], repeats=1, n_jobs=1)
    expected = om.evaluate(KernelRidge(), cohort, repeats=1, n_jobs=1).score().estimate
    assert curve["patients"].tolist() == [20, 160]
    assert curve["estimate"][1] == pytest.approx(expected)
    assert curve["estimate"][0] < expected - 0.1


@pytest.mark.parametrize(
    ("task", "model"),
    [("multiclass", RidgeClassifier(100)), ("regression", Ridge(100)), ("survival", Cox())],
)
def test_curve_of_any_task_rises_to_its_primary_metric(task, model):
    cohort = om.simulate(150, {"rna": 100}, effect=0.6, missing=0, task=task)
    curve = learning_curve({"model": model}, cohort, [3, 20], repeats=1, n_jobs=1)
    expected = om.evaluate(model, cohort, repeats=1, n_jobs=1).score().estimate
    assert curve["patients"].tolist() == [20, 120]
    assert curve["estimate"][1] == pytest.approx(expected, abs=0.01)
    assert curve["estimate"][0] < expected - 0.03


def test_half_width_matches_the_standard_deviation_of_simulated_test_sets(import_notebook):
    rng = np.random.default_rng(0)
    # Hanley and McNeil's formula is exact for exponential scores; these have a ROC AUC of 0.75.
    positives, negatives = rng.exponential(3, (4000, 30)), rng.exponential(1, (4000, 70))
    aucs = stats.mannwhitneyu(positives, negatives, axis=1).statistic / 2100
    half_width = import_notebook("sample-size").compute_half_width(0.75, 0.3, 100)
    assert half_width == pytest.approx(1.96 * aucs.std(), rel=0.04)


def test_required_test_size_is_the_smallest_that_reaches_the_precision(import_notebook):
    notebook = import_notebook("sample-size")
    size = notebook.find_test_size(0.75, 0.3, 0.05)
    assert notebook.compute_half_width(0.75, 0.3, size) <= 0.05
    assert notebook.compute_half_width(0.75, 0.3, size - 1) > 0.05


@pytest.mark.slow
@pytest.mark.parametrize(("name", "value"), [("true_auc", 75), ("prevalence", 0), ("precision", 0)])
def test_chapter_rejects_a_parameter_outside_the_domain_of_the_formula(name, value):
    with pytest.raises(om.OmicsReproError, match=f"{name} must be .*, not {value}"):
        execute_notebook(find_notebook("sample-size"), {name: value})


@pytest.mark.parametrize("size", [0, -20, 2.5])
def test_curve_rejects_a_size_that_is_not_a_positive_integer(size):
    with pytest.raises(om.OmicsReproError, match=rf"patients\[1\] must be .*, not {size}"):
        learning_curve({"ridge": KernelRidge()}, om.simulate(40), [20, size])
