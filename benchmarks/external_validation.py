"""The coverage of the bootstrap intervals of ``validate_external``.

    python -m benchmarks.external_validation [--runs 150] [--resamples 200] [--seed 0]

One model is fitted for each outcome type. Its true scores are those on a large simulated
population, from which every run draws a new external cohort. In the grouped design each patient
has 1 to 5 identical rows, the strongest dependence that a group can have.
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd

import omicsrepro as om
from benchmarks.statistics import MIN_COVERAGE, MODEL_CLASSES, simulate_cohort
from omicsrepro.data.tasks import TASKS
from omicsrepro.evaluation.calibration import compute_calibration

TRAINING_COUNT, POPULATION_COUNT, EFFECT = 200, 10_000, 0.5
DESIGNS = {"30 patients": (30, 1), "100 patients": (100, 1), "40 groups": (40, 5)}


def measure_coverage(task: str, runs: int, resamples: int, seed: int) -> pd.DataFrame:
    """Return the share of intervals that contain the true value, by metric and design."""
    training, population = (
        simulate_cohort(task, count, EFFECT, seed, draw)
        for draw, count in enumerate([TRAINING_COUNT, POPULATION_COUNT])
    )
    model = om.fit_model(MODEL_CLASSES[task](), training)
    result = om.validate_external(model, population, resamples=resamples)
    calibration = pd.Series(compute_calibration(result.task, result.predictions))
    truth = pd.concat([result.fold_scores.iloc[0], calibration.add_prefix("calibration_")])
    rng, coverage = np.random.default_rng(seed), {}
    for design, (group_count, max_size) in DESIGNS.items():
        is_covered = []
        for run in range(runs):
            patients = rng.choice(POPULATION_COUNT, group_count, replace=False)
            rows = patients.repeat(rng.integers(1, max_size + 1, group_count))
            predictions = result.predictions.iloc[rows].reset_index(drop=True)
            sample = replace(
                result,
                predictions=predictions.assign(patient=predictions.index),
                groups=pd.Series(rows),
                seed=run,
            )
            summary = sample.summary()
            is_covered.append(truth.between(summary["low"], summary["high"]))
        coverage[design] = pd.DataFrame(is_covered).mean()
    return pd.DataFrame(coverage)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=150)
    parser.add_argument("--resamples", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_args())
    coverage = pd.concat({task: measure_coverage(task, **options) for task in TASKS})
    print("Coverage of 95% intervals, on simulated cohorts")
    print(coverage.round(3).to_string())
    values = coverage.to_numpy()
    print(f"Mean {values.mean():.3f}, minimum {values.min():.3f}.")
    print(f"{(values < MIN_COVERAGE).sum()} of {values.size} are below {MIN_COVERAGE:.0%}.")


if __name__ == "__main__":
    main()
