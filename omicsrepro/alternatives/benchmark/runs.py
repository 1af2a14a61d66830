"""A run is one model on one cohort, reduced to scores. It holds no patient's data."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.pipeline import Pipeline

from omicsrepro.alternatives.benchmark.design import (
    COHORTS,
    PAPER_METHODS,
    make_models,
    make_pipeline,
)
from omicsrepro.data.catalogue import is_available, load_cohort
from omicsrepro.data.cohort import Cohort
from omicsrepro.errors import FoldError
from omicsrepro.evaluation.compatibility import supports_task
from omicsrepro.evaluation.loop import Experiment, try_experiments, validate_request
from omicsrepro.evaluation.protocols import LEAKAGE_FREE
from omicsrepro.evaluation.result import Result
from omicsrepro.papers import Method

STORED_PATH = Path(__file__).with_name("stored.json")
SHUFFLED = "as-published, shuffled"
USER_MODEL = "your estimator"

type Run = dict[str, Any]

_LOG_ODDS_BIN_WIDTH = 0.25


def get_repeats(patient_count: int, repeats: int | None = None) -> int:
    """Return ``repeats``, or by default 3 if ``patient_count`` is under 200, and otherwise 1.

    A small cohort's score depends more on its folds, and costs less.
    """
    default = 3 if patient_count < 200 else 1
    return default if repeats is None else repeats


def make_experiments(
    cohort: Cohort, repeats: int | None, folds: int, seed: int
) -> dict[tuple[str, str], Experiment]:
    """Return the benchmark's experiments on ``cohort``, by model and protocol.

    Args:
        cohort: The patients.
        repeats: The number of leakage-free k-folds; if None, as ``get_repeats`` gives.
            Shuffled labels get one.
        folds: k.
        seed: The seed of the folds, the models and the shuffle.
    """
    experiments, repeats = {}, get_repeats(len(cohort), repeats)
    for name, (model, inputs) in make_models(cohort).items():
        design: dict[str, Any] = {"seed": seed, "folds": folds, "model_name": name}
        experiments[name, LEAKAGE_FREE] = Experiment(model, inputs, repeats=repeats, **design)
        if name in PAPER_METHODS:
            shuffled = cohort.shuffled(seed)
            experiments[name, SHUFFLED] = Experiment(model, shuffled, "as-published", 1, **design)
    return experiments


def collect_runs(
    cohorts: Sequence[Cohort] = (),
    estimator: Any = None,
    repeats: int | None = None,
    folds: int = 5,
    seed: int = 0,
    n_jobs: int | None = None,
) -> list[Run]:
    """Return the benchmark's runs: the stored ones where they apply, and new ones otherwise.

    Args:
        cohorts: By default, all of the benchmark's.
        estimator: One more model, for each cohort whose outcome type it supports. By default that
            means the cohorts on disk. A bare estimator gets the baselines' preprocessing.
        repeats: As for ``make_experiments``.
        folds: As for ``make_experiments``.
        seed: As for ``make_experiments``.
        n_jobs: As for ``evaluate``.
    """
    stored = load_stored_runs()
    is_stored_design = (folds, seed) == (stored["design"]["folds"], stored["design"]["seed"])
    opened = {cohort.name: cohort for cohort in cohorts}
    runs: list[Run] = []
    experiments: dict[tuple[str, str, str], Experiment] = {}
    for name in list(opened) or COHORTS:
        fingerprint = opened[name].fingerprint() if name in opened else None
        matches = [
            run
            for run in stored["runs"]
            if is_stored_design
            and run["cohort"] == name
            and repeats in (None, get_repeats(run["patients"]))
            and fingerprint in (None, run["sha256"])
        ]
        runs += matches
        if name not in opened and (not matches or (estimator is not None and is_available(name))):
            opened[name] = load_cohort(name)
        if not matches:
            new = make_experiments(opened[name], repeats, folds, seed)
            experiments |= {(name, *key): experiment for key, experiment in new.items()}
    if estimator is not None:
        is_bare = not isinstance(estimator, Method | Pipeline)
        model = make_pipeline(estimator) if is_bare else estimator
        supported = [cohort for cohort in opened.values() if supports_task(model, cohort.task)]
        # With no supported cohort, validation raises the error that gives the remedy.
        for cohort in supported or opened.values():
            count = get_repeats(len(cohort), repeats)
            experiment = Experiment(model, cohort, LEAKAGE_FREE, count, seed, folds)
            validate_request([experiment])
            experiments[cohort.name, USER_MODEL, LEAKAGE_FREE] = experiment
    for (name, model_name, protocol), result in try_experiments(experiments, n_jobs).items():
        runs.append(summarise_run(opened[name], model_name, protocol, result))
    return runs


def summarise_run(cohort: Cohort, model: str, protocol: str, result: Result | FoldError) -> Run:
    """Return the scores of ``result`` as JSON data, or its error.

    Args:
        cohort: The patients.
        model: The model's name.
        protocol: "leakage-free" or ``SHUFFLED``.
        result: What ``try_experiments`` returned.
    """
    run: Run = {
        "cohort": cohort.name,
        "model": model,
        "protocol": protocol,
        "task": str(cohort.task),
        "patients": len(cohort),
        "layers": {name: frame.shape[1] for name, frame in cohort.layers.items()},
    }
    if isinstance(result, FoldError):
        return run | {"error": str(result)}
    metric = cohort.task.primary_metric
    run |= {
        "metric": metric,
        "folds": result.folds,
        "fold_scores": result.fold_scores[metric].round(5).tolist(),
        "scores": result.summary().round(5).T.to_dict("list"),
        "seconds": result.seconds,
    }
    if model.endswith(" layer"):
        notes = (note for record in result.records.values() for note in record.notes)
        run["chosen_layers"] = dict(Counter(text for _, text in notes if text in cohort.layers))
    if model == "recommended" and cohort.task.has_positive_class:
        run["calibration"] = _bin_probabilities(result.predictions)
    return run


def load_stored_runs(path: Path = STORED_PATH) -> dict[str, Any]:
    """Return the full run at ``path``: its ``command``, ``design``, ``machine`` and ``runs``."""
    return json.loads(path.read_text(encoding="utf-8"))


def _bin_probabilities(predictions: pd.DataFrame) -> Mapping[Any, list[float]]:
    """Return the mean log odds, row count and positive count in narrow bins of log odds."""
    log_odds = logit(predictions["score"].clip(1e-6, 1 - 1e-6))
    bins = predictions.assign(log_odds=log_odds).groupby(np.floor(log_odds / _LOG_ODDS_BIN_WIDTH))
    table = bins.agg(
        log_odds=("log_odds", "mean"), count=("label", "size"), positives=("label", "sum")
    )
    return table.round(3).to_dict("list")
