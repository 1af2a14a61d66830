"""The results of an audit, and their summary tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from omicsrepro.auditing import biomarkers, layers, verdicts
from omicsrepro.auditing.sites import WARNING_VERDICTS, SiteFindings
from omicsrepro.data.cohort import Cohort
from omicsrepro.errors import FoldError
from omicsrepro.evaluation.intervals import Interval, compute_permutation_p_value
from omicsrepro.evaluation.protocols import AS_PUBLISHED, LEAKAGE_FREE
from omicsrepro.evaluation.result import Result

PROTOCOLS = (AS_PUBLISHED, LEAKAGE_FREE)

ResultOrError = Result | FoldError


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    """The results of every experiment of an audit. Its tables use the task's primary metric."""

    estimator: Any
    cohort: Cohort
    results: Mapping[str, Result]
    """The audited method's results, by protocol."""
    rungs: Mapping[str, ResultOrError]
    """The result for each split position, by the name of the step that follows the split."""
    shuffles: Mapping[str, Sequence[ResultOrError]]
    baseline_results: Mapping[str, Result]
    variants: Mapping[tuple[str, str, str], ResultOrError]
    """The result for each changed setting, by setting, value and protocol."""
    control: ResultOrError | None
    """The positive control, one leakage-free k-fold on ``brca-basal``, for two classes."""
    side_repeats: int
    seed: int = 0
    site: SiteFindings | None = None
    """The comparison with site or batch. None without a variable that has two or more sites."""
    layer_results: Mapping[tuple[str, ...], ResultOrError] = field(default_factory=dict)
    """The leakage-free result with only some layers, by their names."""
    baseline_errors: Mapping[str, FoldError] = field(default_factory=dict)
    """The baselines that could not be fitted."""

    def summary(self) -> pd.DataFrame:
        """Return each protocol's score on all test rows, real patients and shuffled labels."""
        rows = {
            protocol: {
                **result.score()._asdict(),
                "synthetic_share": result.synthetic_share,
                "real_patients": result.real_only().score().estimate,
                "shuffled": self.shuffled_score(protocol).estimate,
                "p_value": self.p_value(protocol),
                "permutations": len(self.shuffles[protocol]),
            }
            for protocol, result in self.results.items()
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("protocol")

    def ladder(self) -> pd.DataFrame:
        """Return the score at each split position, and its change from the previous position."""
        rows: list[tuple[Any, ...]] = []
        previous_step = None
        for step, result in self.rungs.items():
            if isinstance(result, Result):
                real_score = result.real_only().score().estimate
                rows.append((step, previous_step, *result.score(), real_score))
            else:
                rows.append((step, previous_step, *[np.nan] * 4))
            previous_step = step
        columns = ["split_before", "just_passed", *Interval._fields, "real_patients"]
        table = pd.DataFrame(rows, columns=columns).set_index("split_before")
        return table.assign(added=table["estimate"].diff())

    def fitted_shuffles(self, protocol: str) -> list[Result]:
        """Return the results of the permutations that could be fitted under ``protocol``."""
        return [result for result in self.shuffles[protocol] if isinstance(result, Result)]

    def null_scores(self, protocol: str, metric: str | None = None) -> np.ndarray:
        """Return the mean score of each permutation that could be fitted.

        Args:
            protocol: ``"leakage-free"`` or ``"as-published"``.
            metric: A column of ``Result.fold_scores``; by default the primary metric.
        """
        results, metric = self.fitted_shuffles(protocol), metric or self.cohort.task.primary_metric
        return np.array([result.fold_scores[metric].mean() for result in results])

    def shuffled_score(self, protocol: str, metric: str | None = None) -> Interval:
        """Return the mean of ``null_scores``, with their 2.5% and 97.5% quantiles.

        Args:
            protocol: ``"leakage-free"`` or ``"as-published"``.
            metric: A column of ``Result.fold_scores``; by default the primary metric.
        """
        scores = self.null_scores(protocol, metric)
        if not len(scores):
            return Interval(np.nan, np.nan, np.nan)
        return Interval(float(scores.mean()), *np.quantile(scores, [0.025, 0.975]).tolist())

    def observed(self, protocol: str) -> float:
        """Return the test statistic: the first repeat's score, as a permutation is one k-fold.

        Args:
            protocol: ``"leakage-free"`` or ``"as-published"``.
        """
        return self.results[protocol].first(1).score().estimate

    def p_value(self, protocol: str) -> float:
        """Return the permutation p-value. A failed permutation counts as exceeding ``observed``.

        Args:
            protocol: ``"leakage-free"`` or ``"as-published"``.
        """
        if not self.shuffles[protocol]:
            return np.nan
        scores = self.null_scores(protocol)
        failed_scores = np.full(len(self.shuffles[protocol]) - len(scores), np.inf)
        return compute_permutation_p_value(self.observed(protocol), np.r_[scores, failed_scores])

    def baselines(self) -> pd.DataFrame:
        """Return each baseline's score, and the leakage-free method's paired difference from it."""
        rows = {}
        for name, result in self.baseline_results.items():
            difference = self.results[LEAKAGE_FREE].minus(result)
            rows[name] = (*result.score(), *difference, verdicts.get_difference_verdict(difference))
        columns = [*Interval._fields, "lead", "lead_low", "lead_high", "verdict"]
        return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("baseline")

    def best_baseline(self) -> str:
        """Return the name of the baseline with the highest score, a choice made in hindsight."""
        return str(self.baselines()["estimate"].idxmax())

    def assumptions(self) -> pd.DataFrame:
        """Return the score with each assumed setting changed, and its change from the default."""
        rows = []
        for (setting, value, protocol), result in self.variants.items():
            default = self.results[protocol].first(self.side_repeats).score().estimate
            score = result.score() if isinstance(result, Result) else Interval(*[np.nan] * 3)
            rows.append((setting, value, protocol, *score, score.estimate - default))
        columns = ["setting", "value", "protocol", *Interval._fields, "change"]
        return pd.DataFrame(rows, columns=columns)

    def features(self) -> pd.DataFrame:
        """Return each feature's leakage-free selection frequency, on true and permuted labels."""
        shuffled = self.fitted_shuffles(LEAKAGE_FREE)
        return biomarkers.build_feature_table(self.results[LEAKAGE_FREE], shuffled)

    def stable_features(self) -> pd.DataFrame:
        """Return the features selected in at least 80% of the folds, with their signs.

        The columns are ``layer``, ``feature``, ``frequency``, ``selected_by``, and the
        ``correlation`` and ``direction`` of the feature's own association with the outcome.
        """
        return biomarkers.find_stable_features(
            self.cohort, self.results[LEAKAGE_FREE], self.features()
        )

    def layer_contributions(self) -> pd.DataFrame:
        """Return the score with each layer alone, and the paired gain over the other layers."""
        complete = self.results[LEAKAGE_FREE].first(self.side_repeats)
        return layers.tabulate_contributions(self.cohort, complete, self.layer_results)

    def layer_availability(self) -> pd.DataFrame:
        """Return the permutation test of whether having a layer predicts the outcome.

        It has a row for each layer that some patients lack, and p-values that are adjusted for
        the number of such layers.
        """
        return layers.tabulate_availability(self.cohort, self.seed)

    def scores(self) -> pd.DataFrame:
        """Return every score as a tidy table: analysis, model, metric, estimate, low and high."""
        runs: dict[tuple[str, str], ResultOrError] = {
            **{("method", name): result for name, result in self.results.items()},
            **{("baseline", name): result for name, result in self.baseline_results.items()},
            **{("split before", name): result for name, result in self.rungs.items()},
            **{("layers", ", ".join(key)): result for key, result in self.layer_results.items()},
        }
        rows: list[tuple[Any, ...]] = [
            (*key, metric, *result.score(metric))
            for key, result in runs.items()
            if isinstance(result, Result)
            for metric in result.fold_scores
        ]
        if self.site:
            metric, table = self.cohort.task.primary_metric, self.site.table().dropna()
            rows += [("site", name, metric, *score) for name, *score in table.itertuples()]
        return pd.DataFrame(rows, columns=["analysis", "model", "metric", *Interval._fields])

    def __repr__(self) -> str:
        title = f"Audit of {type(self.estimator).__name__} on {self.cohort.name}"
        lines = [title, self.summary().round(3).to_string()]
        if self.site and self.site.verdict in WARNING_VERDICTS:
            lines.append(self.site.describe())
        if warning := layers.describe_availability(self.layer_availability()):
            lines.append(warning)
        return "\n".join(lines)
