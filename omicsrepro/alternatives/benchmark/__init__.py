"""The benchmark of every method on real cohorts: its design, its runs and its stored results."""

# ruff: noqa: F401
from omicsrepro.alternatives.benchmark.design import (
    BASELINES,
    COHORTS,
    DESIGN_COHORTS,
    PAPER_METHODS,
    make_models,
)
from omicsrepro.alternatives.benchmark.runs import (
    SHUFFLED,
    USER_MODEL,
    collect_runs,
    load_stored_runs,
)
from omicsrepro.alternatives.benchmark.summaries import (
    compute_mean_difference,
    fit_calibration_slope,
    tabulate_runs,
)
