"""Figures of fitted steps that several chapters draw."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

from omicsrepro.data import rows
from omicsrepro.plots.scores import add_shared_legend, create_panels
from omicsrepro.plots.style import (
    CLASS_COLOURS,
    GREY,
    INK,
    ORIGIN_COLOURS,
    PALETTE,
    escape_label,
    get_layer_colours,
)

_MAX_PANEL_COUNT = 6


def _create_titled_panels(names: Iterable[str]) -> tuple[Figure, list[tuple[str, Axes]]]:
    titles = list(names)[:_MAX_PANEL_COUNT]
    fig, axes = create_panels(len(titles), 2.8)
    for name, ax in zip(titles, axes, strict=True):
        ax.set_title(escape_label(name))
    return fig, list(zip(titles, axes, strict=True))


def plot_feature_ranking(selector: Any, score_name: str, log_scale: bool = False) -> Figure:
    """Plot each layer's feature scores by rank, with the selected features coloured.

    Args:
        selector: A fitted selector of ``omicsrepro.steps``.
        score_name: The label of the y axis.
        log_scale: Whether the y axis is logarithmic, where all scores are positive.
    """
    fig, layers = _create_titled_panels(selector.scores_ or selector.learnt_)
    colours = get_layer_colours(selector.learnt_)
    for name, ax in layers:
        scores = np.sort(selector.scores_.get(name, []))[::-1]
        ranks, selected = np.arange(1, len(scores) + 1), slice(len(selector.learnt_[name]))
        ax.plot(ranks, scores, color=GREY)
        if len(scores):
            sns.lineplot(x=ranks[selected], y=scores[selected], color=colours[name], lw=3, ax=ax)
            ax.set(xscale="log", yscale="log" if log_scale and scores[-1] > 0 else "linear")
        ax.set(xlabel="Rank of feature", ylabel=score_name)
    return fig


def _fit_projection(X: Any, y: Any) -> Callable[[Any], np.ndarray]:
    """Return a projection on the class mean difference and the residuals' first component."""
    values, labels = np.asarray(X), np.asarray(y)
    centre = values.mean(axis=0)
    mean_difference = values[labels == 1].mean(axis=0) - values[labels == 0].mean(axis=0)
    mean_difference /= np.linalg.norm(mean_difference) or 1
    residuals = values - centre
    residuals -= np.outer(residuals @ mean_difference, mean_difference)
    first_component = np.linalg.svd(residuals, full_matrices=False).Vh[0]
    return lambda X_new: (
        (np.asarray(X_new) - centre) @ np.column_stack([mean_difference, first_component])
    )


def _draw_points(ax: Axes, points: np.ndarray, colour: str, name: str, marker: str = "o") -> None:
    if len(points):
        x, y = points.T
        sns.scatterplot(
            x=x, y=y, color=colour, label=name, marker=marker, s=22, alpha=0.8, lw=0, ax=ax
        )
    ax.set(xlabel="Along the line between class means", ylabel="Widest axis across it")


def plot_class_separation(
    training: tuple[Any, Any], test: tuple[Any, Any], classes: Sequence[str]
) -> Figure:
    """Plot the real patients on two axes that are fitted to the training rows.

    Args:
        training: The training rows, as ``(X, y)``.
        test: The test rows, as ``(X, y)``.
        classes: The names of the negative and the positive class.
    """
    project = _fit_projection(*training)
    fig, axes = create_panels(2, 3.2, sharex=True, sharey=True)
    for ax, title, (X, y) in zip(axes, ("Training", "Test"), (training, test), strict=True):
        is_real = ~rows.has_role(y, rows.SYNTHETIC)
        for value, marker in enumerate("o^"):
            points = project(X)[is_real & (np.asarray(y) == value)]
            _draw_points(
                ax, points, CLASS_COLOURS[value], " " + escape_label(classes[value]), marker
            )
        ax.set_title(f"{title} patients")
    add_shared_legend(fig)
    return fig


def describe_class_separation(training: tuple[Any, Any], test: tuple[Any, Any]) -> str:
    """Return a sentence on ``plot_class_separation`` of the ``training`` and ``test`` rows."""
    project, aucs = _fit_projection(*training), []
    for X, y in (training, test):
        is_real = ~rows.has_role(y, rows.SYNTHETIC)
        aucs.append(roc_auc_score(np.asarray(y)[is_real], project(X)[is_real, 0]))
    return (
        f"The horizontal axis separates the training patients with a ROC AUC of {aucs[0]:.2f}, "
        f"and the test patients with {aucs[1]:.2f}."
    )


def plot_synthetic_rows(resampled: Mapping[str, tuple[Any, pd.Series]]) -> Figure:
    """Plot the real and synthetic rows of ``resampled``, a sampler's ``(X, y)`` by title."""
    fig, axes = create_panels(len(resampled), 3.4, sharex=True, sharey=True)
    for ax, (title, (X, y)) in zip(axes, resampled.items(), strict=True):
        is_synthetic = rows.has_role(y, rows.SYNTHETIC)
        is_minority = (y == y[~is_synthetic].value_counts().idxmin()).to_numpy()
        points = _fit_projection(np.asarray(X)[~is_synthetic], y[~is_synthetic])(X)
        _draw_points(ax, points[~is_synthetic & ~is_minority], "#CFCFCF", "Real, larger class")
        _draw_points(
            ax, points[~is_synthetic & is_minority], ORIGIN_COLOURS["real"], "Real, smaller class"
        )
        _draw_points(ax, points[is_synthetic], ORIGIN_COLOURS["synthetic"], "Synthetic", "X")
        ax.set_title(title)
    add_shared_legend(fig)
    return fig


def plot_training_curves(
    histories: Mapping[str, pd.DataFrame], loss_name: str, mark_best: bool = False
) -> Figure:
    """Plot each network's losses during training.

    Args:
        histories: Each network's ``history_``, by title.
        loss_name: The label of the y axis.
        mark_best: Whether to mark the epoch with the lowest validation loss.
    """
    fig, networks = _create_titled_panels(histories)
    for name, ax in networks:
        history = histories[name].rename(columns=str.capitalize)
        sns.lineplot(history, palette=list(PALETTE[2 : 2 + history.shape[1]]), ax=ax)
        if mark_best:
            best_epoch = history["Validation"].idxmin()
            ax.axvline(best_epoch, color=INK, linestyle=":", linewidth=1, label="Weights kept")
        ax.set(xlabel=str(history.index.name).capitalize(), ylabel=loss_name, ylim=(0, None))
    add_shared_legend(fig)
    return fig
