"""Plain-text phrases for numbers and lists."""

from collections.abc import Iterable

from omicsrepro.evaluation.intervals import Interval


def format_difference(difference: Interval) -> str:
    """Return ``difference`` with signs, as in ``+0.03 (−0.02 to +0.08)``."""
    return "{:+z.2f} ({:+z.2f} to {:+z.2f})".format(*difference).replace("-", "−")


def format_interval(interval: Interval) -> str:
    """Return ``interval`` with typographic minus signs, as in ``0.03 (−0.02 to 0.08)``."""
    return str(interval).replace("-", "−")


def format_metric_name(label: str) -> str:
    """Return ``label`` with its article, as in "the concordance" but "Pearson's r"."""
    return label if "'s " in label else f"the {label}"


def format_time(time: float) -> str:
    """Return ``time`` with four significant digits, and no exponent."""
    return f"{float(f'{time:.4g}'):,g}"


def format_list(items: Iterable[str]) -> str:
    """Return ``items`` joined as in ``a, b and c``."""
    *leading, last = items
    return f"{', '.join(leading)} and {last}" if leading else last
