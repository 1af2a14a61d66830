"""Statistics across the cohorts of the benchmark."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.linear_model import LogisticRegression

from omicsrepro.alternatives.benchmark.runs import Run
from omicsrepro.evaluation.intervals import Interval, compute_corrected_interval


def tabulate_runs(runs: Iterable[Run]) -> pd.DataFrame:
    """Return a row for each of ``runs`` that succeeded, with its primary metric's interval."""
    return pd.DataFrame(
        run
        | Interval(*run["scores"][run["metric"]])._asdict()
        | {"features": sum(run["layers"].values())}
        for run in runs
        if "error" not in run
    )


def compute_mean_difference(table: pd.DataFrame, first: str, second: str) -> tuple[Interval, int]:
    """Return the mean difference of two models, and the number of cohorts that have both.

    The 95% interval is Student's across cohorts. For one cohort, it comes from the paired folds.

    Args:
        table: The rows of ``tabulate_runs`` for one protocol.
        first: A model's name.
        second: The name of the model whose score is subtracted.
    """
    pairs = table[table["model"] == first].merge(table[table["model"] == second], on="cohort")
    if pairs.empty:
        return Interval(np.nan, np.nan, np.nan), 0
    if len(pairs) == 1:
        pair = pairs.iloc[0]
        differences = pd.Series(np.subtract(pair["fold_scores_x"], pair["fold_scores_y"])).dropna()
        return compute_corrected_interval(differences, pair["folds_x"], (-2, 2)), 1
    differences = pairs["estimate_x"] - pairs["estimate_y"]
    mean, half_width = differences.mean(), stats.t.ppf(0.975, len(pairs) - 1) * differences.sem()
    return Interval(mean, mean - half_width, mean + half_width), len(pairs)


def fit_calibration_slope(bins: pd.DataFrame) -> float:
    """Return the slope of a logistic regression on predicted log odds, from runs' ``bins``."""
    log_odds, labels = np.tile(bins["log_odds"], 2)[:, None], np.repeat([1, 0], len(bins))
    counts = np.r_[bins["positives"], bins["count"] - bins["positives"]]
    return float(LogisticRegression(C=np.inf).fit(log_odds, labels, counts).coef_[0, 0])
