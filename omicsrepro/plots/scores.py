"""Figures of scores. Each is made from predictions, or from a tidy table of intervals."""

import math
from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix, roc_curve

from omicsrepro.data.tasks import BINARY, TASKS
from omicsrepro.evaluation.result import Result
from omicsrepro.plots.style import GREY, PROTOCOL_COLOURS, WIDTH, escape_label

METRIC_NAMES = {
    name: metric.label[0].upper() + metric.label[1:]
    for task in (*TASKS.values(), BINARY)  # Where tasks share a metric, the binary label is used.
    for name, metric in task.metrics.items()
} | {"variance": "Variance of accuracy"}
_CHANCE_LEVELS = {task.primary_metric: task.chance for task in TASKS.values()}
PROTOCOL_NAMES = {
    "claimed": "Claimed",
    "as-published": "As published",
    "shuffled": "As published, labels shuffled",
    "leakage-free": "Leakage-free",
    "baseline": "Best simple baseline",
    "recommended": "Recommended method",
}
_MARKERS = dict(zip(PROTOCOL_NAMES, "*sXoD^", strict=True))


def create_panels(count: int, height: float = 3.0, **options: object) -> tuple[Figure, list[Axes]]:
    """Return a figure as wide as the text, and its axes, with up to three panels per row.

    Args:
        count: The number of panels.
        height: The height of each row, in inches.
        options: Passed to ``plt.subplots``.
    """
    column_count = min(count, 3)
    row_count = math.ceil(count / column_count)
    fig, grid = plt.subplots(
        row_count, column_count, figsize=(WIDTH, height * row_count), squeeze=False, **options
    )  # type: ignore[call-overload]
    for unused_ax in grid.flat[count:]:
        unused_ax.remove()
    return fig, list(grid.flat[:count])


def draw_intervals(ax: Axes, scores: pd.DataFrame, rows: Sequence[str]) -> None:
    """Draw tidy ``scores`` of one metric on ``ax``, with the models in the order of ``rows``."""
    protocols = [name for name in PROTOCOL_NAMES if name in set(scores["protocol"])]
    # The marks of a row are spread around its centre.
    positions = {}
    for model, row_scores in scores.groupby("model"):
        present = [name for name in protocols if name in set(row_scores["protocol"])]
        for index, protocol in enumerate(present):
            offset = (index - (len(present) - 1) / 2) * min(0.72 / len(present), 0.36)
            positions[model, protocol] = rows.index(model) + offset
    for protocol in protocols:
        subset = scores[scores["protocol"] == protocol]
        y = [positions[model, protocol] for model in subset["model"]]
        colour, size = PROTOCOL_COLOURS[protocol], 90 if protocol == "claimed" else 30
        ax.hlines(y, subset["low"], subset["high"], colour, linewidth=1.4)
        ax.scatter(
            subset["estimate"],
            y,
            size,
            colour,
            marker=_MARKERS[protocol],
            label=PROTOCOL_NAMES[protocol],
            zorder=3,
        )
    for row in range(0, len(rows), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="#F3F3F3", linewidth=0, zorder=0)
    ax.set_yticks(range(len(rows)), map(escape_label, rows))
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def add_shared_legend(fig: Figure, columns: int = 3) -> None:
    """Replace the panels' legends with one above ``fig``, in ``columns`` columns."""
    entries: dict[str, Artist] = {}
    for ax in fig.axes:
        handles, names = ax.get_legend_handles_labels()
        entries |= dict(zip(names, handles, strict=True))
        if (legend := ax.get_legend()) is not None:
            legend.remove()
    fig.legend(list(entries.values()), list(entries), loc="outside upper center", ncols=columns)


def plot_intervals(scores: pd.DataFrame, metrics: Sequence[str] = ("roc_auc",)) -> Figure:
    """Plot tidy ``scores``, with a row per model and a panel for each of ``metrics``."""
    rows = list(dict.fromkeys(scores["model"]))
    height = 1.1 + len(rows) * max(0.3, 0.15 * scores["protocol"].nunique())
    fig, axes = create_panels(len(metrics), height, sharey=True)
    for ax, metric in zip(axes, metrics, strict=True):
        draw_intervals(ax, scores[scores["metric"] == metric], rows)
        ax.set_xlabel(METRIC_NAMES[metric])
        ax.locator_params("x", nbins=6, steps=[1, 2, 5, 10])
        if metric in _CHANCE_LEVELS:
            ax.axvline(_CHANCE_LEVELS[metric], color=GREY, linestyle=":", linewidth=1)
    add_shared_legend(fig, columns=3)
    return fig


def plot_roc_and_confusion(results: Mapping[str, Result], classes: Sequence[str]) -> Figure:
    """Plot each protocol's mean ROC curve, and its confusion matrix for the first repeat.

    Args:
        results: The result of each protocol.
        classes: The names of the negative and the positive class.
    """
    fig = plt.figure(figsize=(WIDTH, 4.2))
    axes = fig.subplot_mosaic([["roc", name] for name in results], width_ratios=[1.7, 1])
    rates = np.linspace(0, 1, 201)
    names = [escape_label(name).replace(" ", "\n", 1) for name in classes]
    for protocol, result in results.items():
        colour, title = PROTOCOL_COLOURS[protocol], PROTOCOL_NAMES[protocol]
        curves = [
            np.interp(rates, *roc_curve(fold["label"], fold["score"])[:2])
            for _, fold in result.predictions.groupby(["repeat", "fold"])
        ]
        axes["roc"].fill_between(
            rates, *np.quantile(curves, [0.1, 0.9], axis=0), color=colour, alpha=0.15, linewidth=0
        )
        mean = np.r_[0, np.mean(curves, axis=0)]
        name = f"{title}, AUC {result.score().estimate:.2f}"
        sns.lineplot(
            x=np.r_[0, rates], y=mean, estimator=None, color=colour, label=name, ax=axes["roc"]
        )
        predictions = result.first(1).predictions
        sns.heatmap(
            confusion_matrix(predictions["label"], predictions["predicted"]),
            annot=True,
            fmt="d",
            vmin=0,
            cmap=sns.light_palette(colour, as_cmap=True),
            cbar=False,
            xticklabels=names,
            yticklabels=names,
            ax=axes[protocol],
        )
        axes[protocol].set(title=title, xlabel="Predicted", ylabel="True")
        axes[protocol].tick_params(labelsize=8, rotation=0, length=0)
    axes["roc"].plot([0, 1], [0, 1], ":", color=GREY)
    axes["roc"].set(xlabel="False positive rate", ylabel="True positive rate")
    axes["roc"].legend(loc="lower right")
    return fig


def plot_holdout_accuracy(accuracies: pd.DataFrame, claims: Sequence[float]) -> Figure:
    """Plot a histogram of ``accuracies`` (a column per protocol), with lines at ``claims``."""
    fig, (ax,) = create_panels(1, 2.8)
    bins = np.arange(1.0125, accuracies.min(axis=None) - 0.03, -0.025)[::-1]
    for protocol, values in accuracies.items():
        colour, name = PROTOCOL_COLOURS[protocol], PROTOCOL_NAMES[protocol]
        sns.histplot(x=values.to_numpy(), bins=bins, color=colour, alpha=0.6, label=name, ax=ax)
    for claim in claims:
        ax.axvline(claim, color=PROTOCOL_COLOURS["claimed"], linestyle="--", label="Claimed")
    ax.set(xlabel="Accuracy on one 80/20 split", ylabel="Splits")
    ax.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    add_shared_legend(fig)
    return fig
