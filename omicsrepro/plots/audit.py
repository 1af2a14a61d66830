"""Figures of an audit."""

from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from omicsrepro.auditing import Audit, biomarkers
from omicsrepro.evaluation.protocols import AS_PUBLISHED, LEAKAGE_FREE, partition_steps
from omicsrepro.plots.scores import PROTOCOL_NAMES, add_shared_legend, create_panels, plot_intervals
from omicsrepro.plots.style import GREY, INK, PROTOCOL_COLOURS, escape_label

_TOP_FEATURE_COUNT = 15


def plot_ladder(audit: Audit) -> Figure:
    """Plot the score at each position of the split in ``audit``."""
    table, task = audit.ladder(), audit.cohort.task
    fig, (ax,) = create_panels(1, 3.2)
    x = np.arange(len(table))
    steps_before_split = {name for name, _ in partition_steps(audit.estimator, AS_PUBLISHED)[0]}
    colours = [PROTOCOL_COLOURS[LEAKAGE_FREE], *[GREY] * (len(table) - 1)]
    published_index = int(table.index.isin(steps_before_split).sum())
    ax.plot(x, table["estimate"], color=GREY, linewidth=1)
    if published_index:
        colours[published_index] = PROTOCOL_COLOURS[AS_PUBLISHED]
    ax.vlines(x, table["low"], table["high"], colours)
    ax.scatter(x, table["estimate"], 40, colours, zorder=3)
    for index, protocol in ((0, LEAKAGE_FREE), (published_index, AS_PUBLISHED)):
        ax.scatter([], [], 40, colours[index], label=PROTOCOL_NAMES[protocol])
    differs = (table["real_patients"] != table["estimate"]).to_numpy()
    if differs.any():
        real = table["real_patients"][differs]
        ax.scatter(x[differs] + 0.12, real, 40, "white", edgecolors=INK, label="Real patients only")
    ax.axhline(task.chance, color=GREY, linestyle=":", linewidth=1)
    ax.set_xticks(
        x, ["none", *(f"+ {escape_label(step)}" for step in table["just_passed"].iloc[1:])]
    )
    ax.tick_params(axis="x", labelsize=8, rotation=25 if len(table) > 7 else 0)
    ax.set(xlabel="Steps that see the test patients", ylabel=task.primary_label)
    add_shared_legend(fig)
    return fig


def plot_shuffles(audit: Audit) -> Figure:
    """Plot each protocol's null distribution in ``audit``, and its score on the true labels."""
    task = audit.cohort.task
    bins = np.linspace(*task.metrics[task.primary_metric].bounds, 51)
    fig, axes = create_panels(len(audit.results), 2.8, sharex=True, sharey=True)
    for ax, protocol in zip(axes, audit.results, strict=True):
        colour = PROTOCOL_COLOURS["shuffled"]
        sns.histplot(x=audit.null_scores(protocol), bins=bins, color=colour, ax=ax)
        ax.bar([task.chance], [0], color=colour, alpha=0.75, width=0, label="Shuffled labels")
        name = f"True labels, {PROTOCOL_NAMES[protocol].lower()}"
        ax.axvline(audit.observed(protocol), color=PROTOCOL_COLOURS[protocol], lw=2, label=name)
        ax.axvline(task.chance, color=GREY, linestyle=":", linewidth=1)
        ax.set(title=PROTOCOL_NAMES[protocol], xlabel=task.primary_label, ylabel="Shuffles")
        ax.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    scores = [*audit.null_scores(LEAKAGE_FREE), audit.observed(LEAKAGE_FREE)]
    min_score = min(task.chance - 0.15, *scores)
    axes[0].set_xlim(min_score - 0.05, 1.02)
    add_shared_legend(fig)
    return fig


def plot_assumptions(audit: Audit) -> Figure:
    """Plot the score under both protocols for each setting that ``audit`` varied."""
    table = audit.assumptions()
    unchanged = [
        {"model": "as set", "protocol": name, **result.first(audit.side_repeats).score()._asdict()}
        for name, result in audit.results.items()
    ]
    changed = table.assign(model=table["setting"] + ": " + table["value"])
    metric = audit.cohort.task.primary_metric
    scores = pd.concat([pd.DataFrame(unchanged), changed]).assign(metric=metric)
    fig = plot_intervals(scores, [metric])
    for row in unchanged:
        fig.axes[0].axvline(row["estimate"], color=PROTOCOL_COLOURS[row["protocol"]], lw=0.6)
    return fig


def plot_selection_stability(audit: Audit) -> Figure:
    """Plot the selection frequencies and fold agreement in ``audit``, true against shuffled."""
    fig, (left, right) = create_panels(2, 4.0)
    palette = {"True labels": PROTOCOL_COLOURS[LEAKAGE_FREE]}
    palette["Shuffled labels"] = PROTOCOL_COLOURS["shuffled"]
    top_features = audit.features().head(_TOP_FEATURE_COUNT)
    top_features.index = pd.Index(
        [escape_label(f"{row.feature:.20} ({row.layer:.11})") for row in top_features.itertuples()]
    )
    frequencies = top_features.filter(like="frequency").set_axis(
        list(palette)[: 1 + bool(audit.fitted_shuffles(LEAKAGE_FREE))], axis=1
    )
    tidy = frequencies.melt(ignore_index=False).reset_index()
    sns.barplot(tidy, x="value", y="index", hue="variable", palette=palette, errorbar=None, ax=left)
    left.set(xlabel="Share of folds that selected it", ylabel="Feature")
    result_lists = [[audit.results[LEAKAGE_FREE]], audit.fitted_shuffles(LEAKAGE_FREE)]
    # The curves often coincide, so they differ in marker and line style.
    line_styles: list[dict[str, Any]] = [
        {"marker": "o", "ms": 9},
        {"marker": "X", "linestyle": "--"},
    ]
    for colour, line_style, results in zip(
        palette.values(), line_styles, result_lists, strict=True
    ):
        counts = biomarkers.count_fold_agreement(results).melt()
        if len(counts):
            sns.lineplot(
                counts,
                x="variable",
                y="value",
                errorbar=("pi", 95),
                color=colour,
                ax=right,
                **line_style,
            )
    right.set(xlabel="Selected by at least this many folds", ylabel="Features", ylim=(0, None))
    right.set_xticks(range(1, result_lists[0][0].folds + 1))
    add_shared_legend(fig)
    return fig
