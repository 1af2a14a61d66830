"""Format results as text and as tidy tables."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from omicsrepro import display
from omicsrepro.auditing import verdicts
from omicsrepro.auditing.wording import format_difference
from omicsrepro.data.cohort import Cohort
from omicsrepro.errors import FoldError
from omicsrepro.evaluation.intervals import Interval


def format_cohort_name(cohort: Cohort) -> str:
    """Return the name of ``cohort`` as Markdown, labelled if the cohort is simulated."""
    needs_label = cohort.simulated and "simulated" not in cohort.name
    return f"*{display.text(cohort.name)}*" + (" (simulated)" if needs_label else "")


def format_comparison(
    first: str, second: str, difference: Interval, metric_label: str = "ROC AUC"
) -> str:
    """Return a sentence on ``difference``: ``metric_label`` of ``first`` minus of ``second``."""
    verdict = verdicts.get_difference_verdict(difference)
    if verdict == verdicts.INCONCLUSIVE:
        sentence = f"we can't tell {first} from {second} with this many patients"
    else:
        sentence = f"{first} is {verdict} than {second}"
    return f"{sentence}: the difference in {metric_label} is {format_difference(difference)}"


def show_failures(results: Mapping[str, object]) -> bool:
    """Show each ``FoldError`` in ``results`` under its key, and return whether there is one."""
    errors = {name: result for name, result in results.items() if isinstance(result, FoldError)}
    for name, error in errors.items():
        display.say(f"**No score ({display.text(name)}).** {display.text(error)}")
    return bool(errors)


def tabulate_intervals(intervals: Mapping[str, Any], **labels: str) -> pd.DataFrame:
    """Return a tidy table with one row per metric.

    Args:
        intervals: An ``Interval``, or only an estimate, for each metric.
        labels: Constant columns, such as ``model`` and ``protocol``.
    """
    rows = [
        {
            **labels,
            "metric": metric,
            **(score._asdict() if isinstance(score, Interval) else {"estimate": score}),
        }
        for metric, score in intervals.items()
    ]
    return pd.DataFrame(rows, columns=[*labels, "metric", *Interval._fields]).astype(
        dict.fromkeys(Interval._fields, float)
    )


def format_score(row: Any) -> str:
    """Return the estimate and any interval in ``row``, a tuple of a tidy table, as text."""
    if pd.isna(row.estimate):
        return "–"
    if getattr(row, "metric", "") == "variance":
        return f"{row.estimate:.4f}"
    return (
        f"{row.estimate:.2f}"
        if pd.isna(row.low)
        else str(Interval(row.estimate, row.low, row.high))
    )
