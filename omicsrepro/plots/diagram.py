"""A pipeline as a diagram, with the position of each protocol's split."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from omicsrepro.evaluation.protocols import AS_PUBLISHED, LEAKAGE_FREE, partition_steps
from omicsrepro.plots.scores import PROTOCOL_NAMES, create_panels
from omicsrepro.plots.style import GREY, INK, PROTOCOL_COLOURS


def plot_pipeline(method: Any, descriptions: Mapping[str, str]) -> Figure:
    """Plot a pipeline's steps in their published order, from top to bottom.

    Args:
        method: A method or a pipeline.
        descriptions: A line of text for each step, by step name.
    """
    before, after = partition_steps(method, AS_PUBLISHED)
    names = [name for name, _ in before + after]
    fig, (ax,) = create_panels(1, 0.42 * len(names) + 0.4)
    for row, name in enumerate(names):
        box = {"boxstyle": "round,pad=0.3", "facecolor": "#F3F3F3", "edgecolor": GREY}
        ax.text(0.085, row, f"{name:^11}", ha="center", va="center", family="monospace", bbox=box)
        ax.text(0.19, row, descriptions[name], va="center", color=INK)
    ax.annotate(
        "",
        (0.085, len(names) - 0.2),
        (0.085, -0.7),
        arrowprops={"arrowstyle": "-|>", "color": GREY},
        zorder=0,
    )
    for protocol, split_index in ((LEAKAGE_FREE, 0), (AS_PUBLISHED, len(before))):
        colour = PROTOCOL_COLOURS[protocol]
        ax.hlines(split_index - 0.5, 0, 0.79, colour, linestyle="--")
        text = f"{PROTOCOL_NAMES[protocol]} split"
        ax.text(0.8, split_index - 0.5, text, va="center", color=colour, weight="bold")
    ax.set(xlim=(0, 1), ylim=(len(names) - 0.1, -0.8))
    ax.axis("off")
    return fig
