"""The cohorts on which the recommended method was designed. None has a paper's outcome."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import brier_score_loss, roc_auc_score

import omicsrepro as om
from omicsrepro.seeds import derive_seed

TEST_PATIENT_COUNT = 400
FEATURE_COUNTS = {"rna": 2000, "methylation": 2000, "cna": 500}
SIMULATED_SIGNALS: dict[str, dict[str, Any]] = {
    "sparse": {"informative": 5, "effect": {"rna": 0.7}},
    "moderate": {"informative": 40, "effect": {"rna": 0.35, "methylation": 0.2}},
    "dense": {"informative": 400, "effect": dict.fromkeys(FEATURE_COUNTS, 0.11)},
    "one useful layer": {"informative": 200, "effect": {"cna": 0.2}},
    "clinical": {"informative": 200, "effect": {"rna": 0.12, "clinical": 0.8}, "clinical": True},
}
SEMI_SYNTHETIC_SIGNALS = {
    "sparse": {"rna": (3, 0.5)},
    "moderate": {"rna": (30, 0.2), "methylation": (30, 0.35)},
    "dense": {"rna": (2000, 0.2), "methylation": (2000, 0.2), "mirna": (200, 0.1)},
    "one useful layer": {"methylation": (500, 0.6)},
    "weak": {"rna": (500, 0.15), "mirna": (50, 0.1)},
    "clinical": {"rna": (500, 0.2), "clinical": (2, 0.25)},
}
"""For each layer, the number of causal features and the fraction of variance that they explain."""


class Trial(NamedTuple):
    """A training set, and a test set from the same population."""

    features: str
    signal: str
    training: om.Cohort
    test: om.Cohort


def generate_trials(seed: int = 0) -> Iterator[Trial]:
    """Yield simulated cohorts, real features with simulated outcomes, and ``brca-basal`` splits."""
    for signal, factor_count, size in product(SIMULATED_SIGNALS, (0, 10), (60, 150, 600)):
        settings = SIMULATED_SIGNALS[signal] | {"layers": FEATURE_COUNTS, "factors": factor_count}
        settings["seed"] = derive_seed(seed, signal, factor_count, size)
        training = om.simulate(size, **settings)
        test = om.simulate(TEST_PATIENT_COUNT, **settings, draw=1)
        yield Trial("correlated" if factor_count else "independent", signal, training, test)
    basal = om.load_cohort("brca-basal")
    for signal, size in product(SEMI_SYNTHETIC_SIGNALS, (60, 100, 150, 250, 400)):
        rng = np.random.default_rng(derive_seed(seed, signal, size))
        cohort = simulate_outcome(basal, SEMI_SYNTHETIC_SIGNALS[signal], rng)
        yield Trial("breast", signal, *split_cohort(cohort, size, rng))
    for size in (60, 150):
        rng = np.random.default_rng(derive_seed(seed, size))
        yield Trial("breast", "basal subtype", *split_cohort(basal, size, rng))


def simulate_outcome(
    cohort: om.Cohort, effects: Mapping[str, tuple[int, float]], rng: np.random.Generator
) -> om.Cohort:
    """Return ``cohort`` with the top quartile of a noisy weighted sum as its positive class."""
    layers = dict(cohort.layers)
    if "clinical" in effects:
        values = rng.standard_normal((len(cohort), 12))
        layers["clinical"] = pd.DataFrame(values, cohort.outcome.index).add_prefix("variable ")
    liability = rng.standard_normal(len(cohort))
    liability *= np.sqrt(1 - sum(variance for _, variance in effects.values()))
    for name, (feature_count, variance) in effects.items():
        causal_features = layers[name].sample(feature_count, axis=1, random_state=rng)
        centred = (causal_features - causal_features.mean()).fillna(0).to_numpy()
        weighted_sum = centred @ rng.standard_normal(feature_count)
        liability += weighted_sum * np.sqrt(variance / weighted_sum.var())
    outcome = pd.Series(liability > np.quantile(liability, 0.75), cohort.outcome.index, int)
    return replace(cohort, layers=layers, outcome=outcome, name="simulated", simulated=True)


def split_cohort(
    cohort: om.Cohort, training_size: int, rng: np.random.Generator
) -> tuple[om.Cohort, om.Cohort]:
    """Return ``training_size`` random patients, and the others."""
    is_training = rng.permutation(len(cohort)) < training_size
    return cohort.subset(is_training), cohort.subset(~is_training)


def score_trials(models: Mapping[str, Any], seed: int = 0) -> pd.DataFrame:
    """Return each model's test ROC AUC in each trial, and its Brier skill if it has probabilities.

    Brier skill is the relative reduction in Brier score from predicting the training prevalence.
    """
    rows = []
    for features, signal, training, test in generate_trials(seed):
        for name, model in models.items():
            fitted = model.but(random_state=seed).fit(training)
            row = {"features": features, "signal": signal, "patients": len(training), "model": name}
            if hasattr(fitted, "predict_proba"):
                scores = fitted.predict_proba(test)[:, 1]
                baseline = np.mean((training.outcome.mean() - test.outcome) ** 2)
                row["brier_skill"] = 1 - brier_score_loss(test.outcome, scores) / baseline
            else:
                scores = fitted.decision_function(test)
            rows.append(row | {"roc_auc": roc_auc_score(test.outcome, scores)})
    return pd.DataFrame(rows)
