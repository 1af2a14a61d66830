"""A chapter's settings, its example fold, and the results that it saves."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from omicsrepro import display
from omicsrepro.auditing import CONTROL_COHORT, Audit
from omicsrepro.data.cohort import Cohort
from omicsrepro.data.tasks import TASKS
from omicsrepro.errors import FoldError
from omicsrepro.evaluation.protocols import AS_PUBLISHED, LEAKAGE_FREE, Split
from omicsrepro.evaluation.result import Result
from omicsrepro.publishing.headlines import format_headlines
from omicsrepro.publishing.record import KEYS, save_results
from omicsrepro.reporting.comparison import (
    Comparison,
    get_headline_metrics,
    tabulate_comparison,
    tabulate_scores,
)
from omicsrepro.reporting.formatting import tabulate_intervals
from omicsrepro.reporting.provenance import is_user_cohort
from omicsrepro.seeds import derive_seed

_HEADLINE_METRICS = {name for task in TASKS.values() for name in get_headline_metrics(task)}
_SHUFFLED_PROTOCOLS = {AS_PUBLISHED: "shuffled", LEAKAGE_FREE: "leakage-free, shuffled"}


def get_settings(method: Any, variables: Mapping[str, Any]) -> dict[str, Any]:
    """Return the ``variables``, such as ``globals()``, that are settings of ``method``."""
    return {name: variables[name] for name in method.get_declared_settings() if name in variables}


def get_first_split(cohort: Cohort, folds: int, seed: int) -> tuple[Cohort, Cohort]:
    """Return the training and test patients of the first fold that ``evaluate`` would use.

    Args:
        cohort: The patients to split.
        folds: The number of folds.
        seed: As for ``evaluate``.
    """
    split = Split(folds, 0, derive_seed(seed, 0))
    training, test = split.get_indices(cohort.labels)
    patients = cohort.outcome.index
    return cohort.subset(patients[training]), cohort.subset(patients[test])


@dataclass
class ChapterResults:
    """The scores that a chapter stores for the scorecard, and that ``omicsrepro run`` exports.

    Args:
        name: The notebook's file name without ``.ipynb``.
    """

    name: str
    _audits: list[Audit] = field(default_factory=list, init=False)
    _score_tables: list[pd.DataFrame] = field(default_factory=list, init=False)

    def add_audit(self, audit: Audit) -> None:
        """Record the scores, predictions and selected features of ``audit``."""
        self._audits.append(audit)
        cohort_name, task = audit.cohort.name, audit.cohort.task
        metrics = get_headline_metrics(task)
        labels = {"cohort": cohort_name, "model": self.name}
        real_only = {"as-published, real patients": audit.results[AS_PUBLISHED].real_only()}
        for protocol, result in {**audit.results, **real_only}.items():
            self._score_tables.append(tabulate_scores(result, **labels, protocol=protocol))
        for protocol, stored_name in _SHUFFLED_PROTOCOLS.items():
            null = {metric: audit.shuffled_score(protocol, metric) for metric in metrics}
            self._add_scores(tabulate_intervals(null, **labels, protocol=stored_name))
        for baseline, result in audit.baseline_results.items():
            labels = {"cohort": cohort_name, "model": baseline}
            lead = {task.primary_metric: audit.results[LEAKAGE_FREE].minus(result)}
            self._add_scores(tabulate_scores(result, **labels, protocol="baseline"))
            self._add_scores(tabulate_intervals(lead, **labels, protocol="lead over baseline"))
        if audit.site:
            labels = {"cohort": cohort_name, "protocol": "site", "metric": task.primary_metric}
            table = audit.site.table().rename_axis("model").reset_index().assign(**labels)
            self._add_scores(table.assign(verdict=audit.site.verdict))
            lead = {task.primary_metric: audit.site.overall.minus(audit.site.alone)}
            self.add_intervals(audit.cohort, "site alone", "lead over site", lead)
        if isinstance(audit.control, Result):
            labels = {"cohort": cohort_name, "model": f"{self.name} on {CONTROL_COHORT}"}
            self._add_scores(tabulate_scores(audit.control, **labels, protocol=LEAKAGE_FREE))

    def add_claim(
        self, cohort: Cohort, scores: Mapping[str, float], protocol: str = "claimed"
    ) -> None:
        """Record the ``scores``, by metric, that a paper claims on ``cohort``, as ``protocol``."""
        self.add_intervals(cohort, self.name, protocol, scores)

    def add_intervals(
        self, cohort: Cohort, model: str, protocol: str, scores: Mapping[str, Any]
    ) -> None:
        """Record ``scores``, an interval by metric, for ``cohort``, ``model`` and ``protocol``."""
        labels = {"cohort": cohort.name, "model": model, "protocol": protocol}
        self._add_scores(tabulate_intervals(scores, **labels))

    def add_comparison(self, title: str, comparison: Comparison, cohort: Cohort) -> None:
        """Record a ``comparison`` on ``cohort``, with ``title`` before each model's name."""
        scores = tabulate_comparison(comparison)
        models = [f"{title}: {model}" for model in scores["model"]]
        self._add_scores(scores.assign(cohort=cohort.name, model=models))

    def add_readings(
        self, cohort: Cohort, results: Mapping[str, Result | FoldError], shuffled: bool = False
    ) -> None:
        """Record the method's score under each reading of its paper, for the scorecard.

        Args:
            cohort: The cohort that was scored.
            results: The result for each reading, keyed by the name that the scorecard shows.
            shuffled: Whether the results are for shuffled labels.
        """
        protocol = "reading, shuffled" if shuffled else "reading"
        for name, result in results.items():
            if isinstance(result, Result):
                labels = {"cohort": cohort.name, "model": name, "protocol": protocol}
                self._add_scores(tabulate_scores(result, **labels))

    def add_split_positions(
        self,
        cohort: Cohort,
        protocols: Mapping[str, str],
        comparison: Comparison,
        shuffled: Comparison,
    ) -> None:
        """Pass readings that differ in their split to ``add_readings``.

        Args:
            cohort: The cohort that was scored.
            protocols: The protocol for each position of the split, such as "before SMOTE".
            comparison: The results of one model, by its name and the protocol.
            shuffled: The same for shuffled labels.
        """
        names = {protocol: f"split {position}" for position, protocol in protocols.items()}
        for results, is_shuffled in ((comparison, False), (shuffled, True)):
            named = {names[protocol]: result for (_, protocol), result in results.items()}
            self.add_readings(cohort, named, is_shuffled)

    def show_headline(self) -> None:
        """Show the paper's sentence of the scorecard, if the chapter ran on the paper's cohorts."""
        cohorts = [audit.cohort for audit in self._audits]
        counts = {cohort.name: len(cohort) for cohort in cohorts if not is_user_cohort(cohort)}
        scores = pd.concat(self._score_tables).drop_duplicates(KEYS, keep="last")
        scores = scores.assign(chapter=self.name, patients=scores["cohort"].map(counts))
        for headline in format_headlines(scores.dropna(subset="patients")).values():
            display.say(headline)

    def save(self, parameters: Mapping[str, Any]) -> None:
        """Pass the recorded results to ``save_results``, with the notebook's ``parameters``."""
        predictions = {
            (audit.cohort.name, protocol): result.predictions
            for audit in self._audits
            for protocol, result in audit.results.items()
        }
        features = {audit.cohort.name: audit.features() for audit in self._audits}
        save_results(
            self.name,
            [audit.cohort for audit in self._audits],
            parameters,
            pd.concat(self._score_tables).drop_duplicates(KEYS, keep="last"),
            _stack_frames(predictions, ["cohort", "protocol"]) if self._audits else None,
            {"features": _stack_frames(features, ["cohort"])} if self._audits else None,
        )

    def _add_scores(self, scores: pd.DataFrame) -> None:
        self._score_tables.append(scores[scores["metric"].isin(_HEADLINE_METRICS)])


def _stack_frames(frames: Mapping[Any, pd.DataFrame], key_columns: list[str]) -> pd.DataFrame:
    return pd.concat(frames, names=key_columns).reset_index(key_columns).reset_index(drop=True)
