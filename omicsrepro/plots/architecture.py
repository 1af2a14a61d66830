"""A Keras model as a diagram, drawn from its own graph."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from omicsrepro.plots.scores import create_panels
from omicsrepro.plots.style import BLUE, GREY, INK, escape_label

_NAMES = {"InputLayer": "Input", "relu": "ReLU"}
_BOX_WIDTH = 30  # In characters of a monospaced font.


def plot_architecture(models: Mapping[str, Any]) -> Figure:
    """Plot each model's operations from top to bottom, with output shapes and weight counts.

    Args:
        models: Built Keras models, functional or sequential, keyed by panel title. A nested model
            is drawn as one operation; pass it separately to show its layers.
    """
    graphs = {title: _list_operations(model) for title, model in models.items()}
    row_count = max(map(len, graphs.values()))
    fig, axes = create_panels(len(models), 0.52 * row_count + 0.5)
    for ax, (title, operations) in zip(axes, graphs.items(), strict=True):
        _draw_operations(ax, operations)
        ax.set(xlim=(-1, 1), ylim=(row_count - 0.5, -0.6))
        ax.set_title(f"{escape_label(title)}\n{models[title].count_params():,} weights", size=10)
        ax.axis("off")
    return fig


def _list_operations(model: Any) -> list[Any]:
    if hasattr(model, "operations"):
        return model.operations
    return [model.layers[0].input._keras_history.operation, *model.layers]


def _draw_operations(ax: Axes, operations: list[Any]) -> None:
    boxes: dict[int, tuple[int, Any]] = {}
    for row, operation in enumerate(operations):
        has_weights = bool(getattr(operation, "weights", ()))
        style = {"facecolor": "#DCEBF5" if has_weights else "#F3F3F3", "edgecolor": GREY}
        box = ax.annotate(
            "\n".join(line.center(_BOX_WIDTH) for line in _describe_operation(operation)),
            (0, row),
            ha="center",
            va="center",
            family="monospace",
            size=8,
            bbox={"boxstyle": "round,pad=0.25", **style},
        )
        inputs = operation.input if isinstance(operation.input, list) else [operation.input]
        for source_row, source in (boxes[id(tensor)] for tensor in inputs if id(tensor) in boxes):
            is_skip = source_row < row - 1
            arrow = {"arrowstyle": "-|>", "color": BLUE if is_skip else INK, "shrinkA": 2}
            if is_skip:
                arrow["connectionstyle"] = "arc3,rad=-0.5"
            end, start = ((1.02, 0.5), (1.02, 0.5)) if is_skip else ((0.5, 1), (0.5, 0))
            ax.annotate("", end, start, xycoords=box, textcoords=source, arrowprops=arrow)
        boxes[id(operation.output)] = row, box


def _describe_operation(operation: Any) -> tuple[str, str]:
    config = operation.get_config()
    parts = [type(operation).__name__.lstrip("_"), config.get("activation"), config.get("rate")]
    if hasattr(operation, "layers"):
        parts = [operation.name]
    shape = " × ".join(f"{size:,}" for size in operation.output.shape[1:])
    weight_count = operation.count_params() if getattr(operation, "weights", ()) else 0
    return (
        ", ".join(_NAMES.get(part, str(part)) for part in parts if part not in (None, "linear")),
        f"output {shape}" + (f"; {weight_count:,} weights" if weight_count else ""),
    )
