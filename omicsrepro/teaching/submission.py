"""The simulated study that lab 3 referees. Students: reading this file spoils the lab."""

import numpy as np
import pandas as pd

from omicsrepro.data.simulator import simulate

GENE_COUNT = 2000


def submitted() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the manuscript's sample sheet and its read counts."""
    return simulate_study(
        160, effect=0.5, repeat_count=60, plate_bias=0.6, treated_fraction=0.7, draw=0
    )


def new_patients() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the sample sheet and read counts of new patients from the same population."""
    return simulate_study(1000, effect=0.5, draw=1)


def simulate_study(
    patient_count: int,
    *,
    effect: float = 0,
    repeat_count: int = 0,
    plate_bias: float = 0,
    treated_fraction: float = 0,
    draw: int = 2,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return a simulated sample sheet and read counts, with the given flaws.

    Args:
        patient_count: The number of patients.
        effect: The true effect size, in 20 genes.
        repeat_count: The number of patients sequenced twice.
        plate_bias: How much likelier a patient who relapses is to be on the second plate.
        treated_fraction: The fraction of relapsed patients whose later treatment is in the sheet.
        draw: The index of the random sample of patients.
    """
    cohort = simulate(patient_count, {"gene": GENE_COUNT}, 20, {"gene": effect}, 0.25, 0, draw=draw)
    assert cohort.covariates is not None
    rng, relapse = np.random.default_rng(draw), cohort.outcome.to_numpy()
    patient_table = pd.DataFrame(
        {
            "donor": rng.permutation(patient_count) + 1000,
            "age": cohort.covariates["age"].to_numpy(dtype=int),
            "stage": cohort.covariates["stage"].cat.codes.to_numpy(dtype=int) + 1,
            "lines_of_therapy": 1 + relapse * (rng.random(patient_count) < treated_fraction),
            "plate": 1 + (rng.random(patient_count) < 0.5 + plate_bias * (relapse - 0.5)),
            "relapse": relapse,
        }
    )
    row_indices = rng.permutation(np.r_[np.arange(patient_count), np.arange(repeat_count)])
    samples = patient_table.iloc[row_indices].set_axis(
        pd.RangeIndex(1, len(row_indices) + 1).map("S{:04d}".format)
    )
    values = cohort.layers["gene"].to_numpy()[row_indices]
    values = values + rng.normal(0, 0.3, values.shape)
    values[:, ::10] += 1.5 * (samples[["plate"]].to_numpy() - 1.5)
    counts = np.round(2 ** (8 + values)).astype(int)
    return samples, pd.DataFrame(counts, samples.index, cohort.layers["gene"].columns)
