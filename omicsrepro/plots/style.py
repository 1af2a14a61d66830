"""The figures' style. Colours are Okabe and Ito's and Paul Tol's colour-blind-safe sets."""

from collections.abc import Iterable
from itertools import cycle

import seaborn as sns

BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, GREY, INK = "#CC79A7", "#56B4E9", "#8C8C8C", "#222222"
PALETTE = (BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION, GREY, INK)

PROTOCOL_COLOURS = {
    "claimed": INK,
    "as-published": VERMILION,
    "shuffled": PURPLE,
    "leakage-free": BLUE,
    "baseline": GREY,
    "recommended": GREEN,
}
CLASS_COLOURS = (SKY, ORANGE)
"""The negative class, then the positive: the order of ``Cohort.classes``."""
ORIGIN_COLOURS = {"real": "#332288", "synthetic": "#44AA99"}
LAYER_COLOURS = {
    "rna": "#117733",
    "methylation": "#882255",
    "cna": "#DDCC77",
    "mirna": "#88CCEE",
    "clinical": "#332288",
}
_OTHER_LAYER_COLOURS = ("#CC6677", "#44AA99", "#999933", "#AA4499")

WIDTH = 7.5
"""Inches: the width of the book's text column."""


def get_layer_colours(layers: Iterable[str]) -> dict[str, str]:
    """Return a colour for each of ``layers``; those in ``LAYER_COLOURS`` have a fixed one."""
    other_colours = cycle(_OTHER_LAYER_COLOURS)
    return {layer: LAYER_COLOURS.get(layer) or next(other_colours) for layer in layers}


def escape_label(value: object) -> str:
    """Return ``value`` as a label in which dollar signs do not start Matplotlib's mathtext."""
    return str(value).replace("$", r"\$")


def use_style() -> None:
    """Apply the book's style to every later figure."""
    sns.set_theme(
        style="ticks",
        palette=list(PALETTE),
        font="DejaVu Sans",  # Matplotlib ships it, so figures match on every machine.
        rc={
            "figure.figsize": (WIDTH, 3.4),
            "figure.constrained_layout.use": True,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.linewidth": 0.8,
            "axes.titlesize": 11,
            "axes.labelsize": 10,
            "font.size": 10,
            "xtick.labelsize": 9,
            "ytick.labelsize": 9,
            "xtick.major.width": 0.8,
            "ytick.major.width": 0.8,
            "legend.fontsize": 9,
            "legend.title_fontsize": 9,
            "legend.frameon": False,
            "grid.color": "#E6E6E6",
            "image.cmap": "viridis",
        },
    )
