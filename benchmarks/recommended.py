"""The recommended method on simulated outcomes. `benchmarks.cohorts` scores it on real ones."""

import argparse

import pandas as pd

import omicsrepro as om
from benchmarks.design_trials import score_trials
from benchmarks.measurement import (
    print_table,
)
from omicsrepro.alternatives.linear import KernelRidge

FIRST_UNUSED_SEED = 4
"""The design was chosen on the trials of the seeds below this."""


def report_design_trials(seed_count: int) -> None:
    """Print the mean scores of the design trials, for ``seed_count`` unused seeds."""
    models = {
        "recommended": om.method("recommended"),
        "kernel ridge": KernelRidge(),
        "no trees": om.method("recommended", trees=0),
    }
    seeds = range(FIRST_UNUSED_SEED, FIRST_UNUSED_SEED + seed_count)
    scores = pd.concat(score_trials(models, seed).assign(seed=seed) for seed in seeds)
    keys = ["features", "signal", "patients", "seed"]
    table = scores.pivot(index=keys, columns="model", values="roc_auc")
    table["Brier skill"] = scores[scores["model"] == "recommended"].set_index(keys)["brier_skill"]
    table["fraction 0.01 behind"] = table["recommended"] < table["kernel ridge"] - 0.01
    rows = {", ".join(key): group.mean().to_dict() for key, group in table.groupby(keys[:2])}
    print_table(
        f"ROC AUC on new patients in {len(table)} trials", rows | {"all": table.mean().to_dict()}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="the number of seeds")
    report_design_trials(parser.parse_args().seeds)


if __name__ == "__main__":
    main()
