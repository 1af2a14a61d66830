"""The benchmark's baselines against reference implementations, and its stored run."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import ElasticNet, LogisticRegression
from sklearn.svm import SVC
from sksurv.linear_model import CoxnetSurvivalAnalysis

import omicsrepro as om
from benchmarks import cohorts as runner
from omicsrepro.alternatives import benchmark
from omicsrepro.alternatives.benchmark import runs
from omicsrepro.alternatives.benchmark.elastic_net import ElasticNetPath
from omicsrepro.data.catalogue import is_available
from omicsrepro.data.tasks import TASKS
from omicsrepro.steps.losses import LOSS_FACTORIES

STORED = runner.read_runs(runs.STORED_PATH)
SLICE = [
    *(("brca-survival", model) for model in ("recommended", "tuned elastic net", "ecnn-svm")),
    *(("cll-ighv", model) for model in ("XGBoost", "best single layer", "combine", "ae-gan")),
    *(("ibd-prism", model) for model in ("recommended", "tuned ridge")),
    *(("kirc-survival", model) for model in ("recommended", "random forest", "clinical only")),
    ("labor-onset", "recommended"),
]


@pytest.mark.parametrize("task", ["regression", "survival", "multiclass"])
def test_elastic_net_matches_the_reference(task):
    cohort = om.simulate(80, {"rna": 30}, task=task, informative=5, effect=0.8, missing=0)
    values = np.asarray(om.steps.Standardise().fit_transform(cohort.table))
    output_count = 3 if task == "multiclass" else 1
    path = ElasticNetPath(LOSS_FACTORIES[task](cohort.labels), values, output_count)
    path.solve(8.0, tolerance=1e-4)
    reference = {
        "regression": ElasticNet(8 / 80, l1_ratio=0.5, tol=1e-8),
        "survival": CoxnetSurvivalAnalysis(alphas=[8 / 80], l1_ratio=0.5),
        "multiclass": LogisticRegression(
            C=1 / 8, l1_ratio=0.5, solver="saga", tol=1e-6, max_iter=5000, random_state=0
        ),
    }[task].fit(values.astype(float), cohort.target)
    expected = reference.coef_.T if task == "multiclass" else reference.coef_.reshape(-1, 1)
    assert 0 < np.count_nonzero(expected) < expected.size
    np.testing.assert_allclose(path.coef, expected, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_every_baseline_finds_a_signal_and_the_best_layer_is_the_informative_one(task):
    layers = {"rna": 20, "methylation": 20}
    cohort = om.simulate(120, layers, task=task, informative=5, effect={"methylation": 1.5})
    for name, (model, inputs) in benchmark.make_models(cohort).items():
        if name not in (*benchmark.PAPER_METHODS, "clinical only"):  # The latter has no signal.
            result = om.evaluate(model, inputs, repeats=1, folds=2, n_jobs=1)
            run = runs.summarise_run(cohort, name, "leakage-free", result)
            assert result.score().estimate > 0.65, name
            assert not name.endswith("layer") or run["chosen_layers"] == {"methylation": 2}


def test_stored_run_has_every_model_on_every_cohort_and_no_failure():
    for name in benchmark.COHORTS:
        found = {key[1:] for key in STORED if key[0] == name}
        models = {"recommended", *benchmark.BASELINES} - {"clinical only"}
        expected = {(model, "leakage-free") for model in models}
        if STORED[name, "recommended", "leakage-free"]["task"] == "binary":
            protocols = "leakage-free", benchmark.SHUFFLED
            expected |= {(m, protocol) for m in benchmark.PAPER_METHODS for protocol in protocols}
        assert expected <= found
    assert [key for key, run in STORED.items() if "error" in run] == []


@pytest.mark.slow
@pytest.mark.parametrize(("name", "model"), SLICE)
def test_a_slice_of_the_stored_run_is_reproduced(name, model):
    if not is_available(name):
        pytest.skip(f"needs `omicsrepro data fetch {name}`")
    cohort, stored = om.load_cohort(name), STORED[name, model, "leakage-free"]
    experiment = runs.make_experiments(cohort, **runner.DESIGN | {"repeats": 1})[
        model, "leakage-free"
    ]
    actual = om.try_experiments({"": experiment}, n_jobs=1)[""].fold_scores[stored["metric"]]
    # Trained networks differ between processors.
    tolerance = 0.05 if model in benchmark.PAPER_METHODS else 0.01
    assert np.mean(np.abs(actual - stored["fold_scores"][:5])) < tolerance


def test_stored_runs_need_no_cohort(monkeypatch):
    monkeypatch.setattr(runs, "load_cohort", pytest.fail)
    assert len(benchmark.collect_runs()) == len(STORED)


def test_a_bare_estimator_is_added_on_the_supported_cohorts_on_disk(monkeypatch):
    monkeypatch.setattr(runs, "is_available", lambda name: name == "brca-survival")
    table = benchmark.tabulate_runs(benchmark.collect_runs(estimator=SVC(), n_jobs=1))
    (own,) = table[table["model"] == benchmark.USER_MODEL].itertuples()
    assert (own.cohort, len(own.fold_scores)) == ("brca-survival", 15)
    interval, count = benchmark.compute_mean_difference(table, benchmark.USER_MODEL, "tuned ridge")
    assert count == 1 and interval.low < interval.estimate < interval.high


def test_other_folds_are_not_served_from_the_stored_run():
    with pytest.raises(om.OmicsReproError, match="folds"):
        benchmark.collect_runs([om.load_cohort("brca-survival")], folds=1)


def test_binned_calibration_slope_recovers_overconfidence():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(0, 1.5, 20_000)
    predictions = pd.DataFrame(
        {"score": expit(2 * log_odds), "label": rng.random(20_000) < expit(log_odds)}
    )
    bins = pd.DataFrame(runs._bin_probabilities(predictions))
    assert benchmark.fit_calibration_slope(bins) == pytest.approx(0.5, abs=0.03)


def test_the_runner_resumes(tmp_path, monkeypatch, capsys):
    output_path = tmp_path / "runs.json"
    command = ["", "--cohorts", "brca-survival", "--models", "clinical only", "--jobs", "1"]
    monkeypatch.setattr(sys, "argv", [*command, "--out", str(output_path)])
    monkeypatch.setenv("OMICSREPRO_PROGRESS", "0")
    runner.main()
    runner.main()
    assert capsys.readouterr().out.count("CPU s per fold") == 1
    (run,) = json.loads(output_path.read_text())["runs"]
    expected = STORED["brca-survival", "clinical only", "leakage-free"]["fold_scores"]
    assert run["fold_scores"] == pytest.approx(expected, abs=0.01)
