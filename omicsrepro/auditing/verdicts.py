"""The decision rules that map a confidence interval to a verdict."""

from omicsrepro.evaluation.intervals import Interval

MARGIN = 0.05
"""A claim holds if the interval's lower bound is at least the claimed score minus this margin."""

SIGNIFICANCE_LEVEL = 0.05

INCONCLUSIVE = "can't tell with this many patients"


def get_claim_verdict(claimed: float | None, measured: Interval) -> str:
    """Return whether the ``measured`` interval supports the ``claimed`` score."""
    if claimed is None:
        return "no claim to test"
    if measured.high < claimed:
        return "not reached"
    return "holds" if measured.low >= claimed - MARGIN else INCONCLUSIVE


def get_signal_verdict(score: Interval, chance: float = 0.5) -> str:
    """Return whether the interval ``score`` is above, below or spans the level ``chance``."""
    return get_difference_verdict(Interval(*(value - chance for value in score)))


def get_difference_verdict(difference: Interval) -> str:
    """Return whether ``difference``, between two models' scores, is above, below or spans 0."""
    if difference.low > 0:
        return "better"
    return "worse" if difference.high < 0 else INCONCLUSIVE
