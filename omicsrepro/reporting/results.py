"""The sections on a chapter's cohort and its main result."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from omicsrepro import display
from omicsrepro.auditing import Audit, verdicts
from omicsrepro.auditing.baselines import MAJORITY
from omicsrepro.auditing.sites import WARNING_VERDICTS
from omicsrepro.auditing.wording import format_list
from omicsrepro.data.cohort import Cohort
from omicsrepro.data.reading.cells import format_count
from omicsrepro.data.reading.report import PRESELECTION_CAVEAT
from omicsrepro.evaluation.protocols import AS_PUBLISHED, LEAKAGE_FREE, partition_steps
from omicsrepro.plots.scores import PROTOCOL_NAMES, plot_holdout_accuracy, plot_roc_and_confusion
from omicsrepro.reporting.comparison import Comparison, pivot_scores, tabulate_scores
from omicsrepro.reporting.formatting import (
    format_cohort_name,
    format_comparison,
    show_failures,
    tabulate_intervals,
)
from omicsrepro.reporting.provenance import is_book_paper, is_user_cohort


def show_takeaways(
    audit: Audit, claimed_accuracy: float | None = None, other_findings: Sequence[str] = ()
) -> None:
    """Show the main findings of an audit, as a list.

    Args:
        audit: The audit of one method on one cohort.
        claimed_accuracy: A paper's claim, to give a verdict on.
        other_findings: Further items of the list, as Markdown.
    """
    published, leakage_free = audit.results[AS_PUBLISHED], audit.results[LEAKAGE_FREE]
    task, baseline = audit.cohort.task, audit.best_baseline()
    lead = leakage_free.minus(audit.baseline_results[baseline])
    signal = {
        "better": "That is better than chance.",
        "worse": "That is worse than chance.",
    }.get(
        verdicts.get_signal_verdict(leakage_free.score(), task.chance),
        "With this many patients we can't tell it from chance.",
    )
    points = [
        f"With test patients set aside before any fitting, the {task.primary_label} is "
        f"**{leakage_free.score()}**, where guessing gives {task.chance:g}. {signal}",
        f"As published, it is **{published.score()}**. With the labels shuffled, so that there is "
        f"nothing to learn, that protocol gives **{audit.shuffled_score(AS_PUBLISHED)[0]:z.2f}**.",
        f"The best simple baseline, picked in hindsight, is *{display.text(baseline)}*, at "
        f"{audit.baseline_results[baseline].score().estimate:.2f}. Leakage-free, "
        f"{format_comparison('the method', 'that baseline', lead, task.primary_label)}.",
    ]
    if audit.site and audit.site.verdict in WARNING_VERDICTS:
        points.insert(2, display.text(audit.site.describe()))
    if claimed_accuracy is not None:
        accuracy = leakage_free.score("accuracy")
        majority_rate = audit.baseline_results[MAJORITY].score("accuracy").estimate
        points.append(
            f"The paper claims an accuracy of {claimed_accuracy:.2f}. Leakage-free it is "
            f"{accuracy}, and always guessing the larger class gives {majority_rate:.2f}. "
            f"Verdict on this cohort: **{verdicts.get_claim_verdict(claimed_accuracy, accuracy)}**."
        )
    points += other_findings
    if is_user_cohort(audit.cohort):
        points.append(PRESELECTION_CAVEAT)
    lines = "\n".join(f"- {point}" for point in points)
    display.say(
        f"On {format_cohort_name(audit.cohort)}, with {len(audit.cohort):,} patients:\n\n{lines}"
    )


def show_design(audit: Audit) -> None:
    """Show what "as published" means in ``audit``, and its numbers of repeats and shuffles."""
    result = audit.results[LEAKAGE_FREE]
    repeats = len(result.records) // result.folds
    if is_book_paper(audit.estimator):
        definition = (
            "is our reading of the authors' text, run on data that differs from theirs. It is not "
            "a rerun of their code"
        )
    else:
        leaky_steps, _ = partition_steps(audit.estimator, AS_PUBLISHED)
        names = format_list([f"*{display.text(name)}*" for name, _ in leaky_steps] or ["none"])
        definition = f"fits these steps on all patients, before the train/test split: {names}"
    display.say(
        f'Brackets hold 95% confidence intervals. "As published" {definition}. This run has '
        f"{format_count(repeats, 'repeat')} of {result.folds}-fold cross-validation "
        f"({audit.side_repeats} for side experiments) and "
        f"{format_count(len(audit.shuffles[LEAKAGE_FREE]), 'shuffle')} of the labels."
    )


def show_cohort(cohort: Cohort) -> None:
    """Show the outcome, notes, patient flow and layers of ``cohort``."""
    outcome = f"The outcome: {display.text(cohort.task.describe_outcome(cohort))}."
    if cohort.task.has_positive_class:
        outcome += f" The positive class is *{display.text(cohort.classes[1])}*."
    notes = "\n".join(f"- {display.text(note)}" for note in cohort.notes)
    if is_user_cohort(cohort):
        notes += f"\n- {PRESELECTION_CAVEAT}"
    display.say(
        f"**{format_cohort_name(cohort)}.** {display.text(cohort.description)} {outcome}\n\n{notes}"
    )
    display.table(cohort.flow_table(), f"Patient flow in {cohort.name}")
    display.table(cohort.layer_table(), f"The layers of {cohort.name}", digits=2)


def show_protocol_scores(
    audit: Audit, claims: Mapping[str, Mapping[str, float]] | None = None
) -> None:
    """Show each protocol's scores and, for two classes, its ROC curve and confusion matrix.

    Args:
        audit: The audit of one method on one cohort.
        claims: A paper's scores by metric, for each column heading.
    """
    published, leakage_free = audit.results[AS_PUBLISHED], audit.results[LEAKAGE_FREE]
    columns: dict[str, Any] = {**(claims or {}), "As published": published}
    if published.synthetic_share:
        columns["As published, real patients"] = published.real_only()
    task = audit.cohort.task
    null_name = task.null_model_name
    null_scores = audit.baseline_results[null_name].fold_scores.mean().to_dict()
    columns |= {"Leakage-free": leakage_free, null_name[0].upper() + null_name[1:]: null_scores}
    scores = pd.concat(
        (tabulate_intervals if isinstance(column, Mapping) else tabulate_scores)(
            column, model="", protocol=name
        )
        for name, column in columns.items()
    )
    table = pivot_scores(scores, list(leakage_free.fold_scores.columns)).droplevel("Model").T
    name = audit.cohort.name
    display.table(table.rename_axis("Metric"), f"Scores on {name}, with 95% intervals")
    if task.has_positive_class:
        display.figure(
            plot_roc_and_confusion(audit.results, audit.cohort.classes),
            f"{name}. Left: ROC curves averaged over folds, with an area of "
            f"{published.score().estimate:.2f} as published and "
            f"{leakage_free.score().estimate:.2f} leakage-free; the band holds the middle 80% of "
            "folds. Right: every test row of the first repeat, synthetic rows included.",
            "A ROC curve and a confusion matrix for each protocol.",
        )
    elif task.has_classes:
        caption = f"Leakage-free confusion matrix on {name}: patients, averaged over repeats"
        display.table(leakage_free.confusion_matrix(), caption, digits=1)
    if published.synthetic_share:
        display.say(
            f"As published, **{published.synthetic_share:.0%} of the test rows are synthetic**. On "
            f"the real patients among them, the score is {published.real_only().score()}. Those "
            "patients still helped to fit the earlier steps, so this is no leakage-free score."
        )
    else:
        display.say("No test row is synthetic under either protocol.")
    notes = pd.concat(
        {PROTOCOL_NAMES[protocol]: result.notes for protocol, result in audit.results.items()}
    )
    if len(notes):
        notes = notes.droplevel(1).rename_axis("Protocol").rename(columns=str.capitalize)
        display.table(notes, f"What had to be adapted, out of {len(leakage_free.records)} folds")


def show_holdout_accuracy(comparison: Comparison, claims: Sequence[float], cohort: Cohort) -> None:
    """Show the distribution of accuracy over single 80/20 splits, averaged over the models.

    Args:
        comparison: Results with ``holdout=True``, by model name and protocol.
        claims: The accuracies that a paper claims.
        cohort: The cohort that was split.
    """
    if show_failures({", ".join(key): result for key, result in comparison.items()}):
        return
    scores = {key: result.fold_scores["accuracy"] for key, result in comparison.items()}
    accuracies = pd.DataFrame(scores).T.groupby(level=1).mean().T
    ranges = accuracies.apply(lambda column: f"{column.min():.2f} to {column.max():.2f}")
    display.figure(
        plot_holdout_accuracy(accuracies, claims),
        f"Accuracy on {format_count(len(accuracies), 'single 80/20 split')} of {cohort.name}.",
        f"Histograms of accuracy: {ranges[AS_PUBLISHED]} as published, {ranges[LEAKAGE_FREE]} "
        "leakage-free.",
    )
    sentences = [
        f"On {format_cohort_name(cohort)}, the random seed alone moves the accuracy from "
        f"{ranges[AS_PUBLISHED]} as published, and from {ranges[LEAKAGE_FREE]} leakage-free."
    ]
    for claim in claims:
        counts = (accuracies >= claim - 1e-9).sum()
        sentences.append(
            f"The claimed {claim:.2f} is reached in {counts[AS_PUBLISHED]} of {len(accuracies)} "
            f"splits as published, and in {counts[LEAKAGE_FREE]} leakage-free."
        )
    display.say(" ".join(sentences))
