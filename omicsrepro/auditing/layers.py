"""What each layer adds to a score, and whether having a layer predicts the outcome."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from omicsrepro.auditing import verdicts
from omicsrepro.auditing.association import compute_explained_variance
from omicsrepro.data.cohort import Cohort
from omicsrepro.data.permutation import draw_permutation
from omicsrepro.errors import FoldError
from omicsrepro.evaluation.intervals import Interval, compute_permutation_p_value
from omicsrepro.evaluation.result import Result
from omicsrepro.seeds import derive_seed

AVAILABILITY_PERMUTATION_COUNT = 999


def list_layer_subsets(cohort: Cohort) -> list[tuple[str, ...]]:
    """Return each layer of ``cohort`` alone and all but each layer; nothing for a single layer."""
    subsets = [
        subset for name in cohort.layers for subset in ((name,), _get_other_layers(cohort, name))
    ]
    return list(dict.fromkeys(subsets)) if len(cohort.layers) > 1 else []


def keep_layers(cohort: Cohort, names: tuple[str, ...]) -> Cohort:
    """Return ``cohort`` with only the layers in ``names``."""
    return replace(cohort, layers={name: cohort.layers[name] for name in names})


def mask_other_layers(cohort: Cohort, names: tuple[str, ...]) -> Cohort:
    """Return ``cohort`` with one patient's values in every row of the layers not in ``names``."""
    layers, has_layer = dict(cohort.layers), cohort.has_layer
    for name in layers.keys() - set(names):
        rows = np.full(len(cohort), has_layer[name].argmax())
        layers[name] = layers[name].iloc[rows].set_axis(cohort.outcome.index)
    return replace(cohort, layers=layers)


def tabulate_contributions(
    cohort: Cohort, complete: Result, results: Mapping[tuple[str, ...], Result | FoldError]
) -> pd.DataFrame:
    """Return each layer's score alone, and its paired gain; NaN where a model failed.

    Args:
        cohort: The patients.
        complete: The result with every layer.
        results: The result for each of ``list_layer_subsets``, on the same folds.
    """
    undefined, rows = Interval(*[np.nan] * 3), {}
    for name in cohort.layers if results else ():
        alone, without = results[name,], results[_get_other_layers(cohort, name)]
        rows[name] = (
            *(alone.score() if isinstance(alone, Result) else undefined),
            *(complete.minus(without) if isinstance(without, Result) else undefined),
        )
    columns = ["alone", "alone_low", "alone_high", "gain", "gain_low", "gain_high"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("layer")


def tabulate_availability(cohort: Cohort, seed: int) -> pd.DataFrame:
    """Test whether having each incomplete layer is related to the outcome.

    The statistic is the outcome's variance that having the layer explains. Each p-value compares
    it with the maximum over the layers, which controls the family-wise error rate.

    Args:
        cohort: The patients. Permutations respect their groups.
        seed: The seed of the permutations.
    """
    has_layer = cohort.has_layer
    has_layer = has_layer.loc[:, ~has_layer.all()]
    table = (~has_layer).sum().to_frame("absent_count").rename_axis("layer")
    if table.empty:
        return table.assign(explained_variance=np.nan, p_value=np.nan)
    targets, codes = cohort.task.get_numeric_targets(cohort.labels), has_layer.to_numpy(int).T

    def compute_statistics(row_indices: np.ndarray) -> list[float]:
        return [compute_explained_variance(targets[row_indices], column) for column in codes]

    rng = np.random.default_rng(derive_seed(seed, "availability"))
    null_maxima = [
        max(compute_statistics(draw_permutation(targets, cohort.groups, rng)))
        for _ in range(AVAILABILITY_PERMUTATION_COUNT)
    ]
    observed = compute_statistics(np.arange(len(cohort)))
    return table.assign(
        explained_variance=np.maximum(observed, 0),
        p_value=[compute_permutation_p_value(value, null_maxima) for value in observed],
    )


def describe_availability(table: pd.DataFrame) -> str:
    """Return a warning if ``table``, from ``tabulate_availability``, has a significant layer."""
    p_values = table["p_value"][table["p_value"] <= verdicts.SIGNIFICANCE_LEVEL]
    layers = ", ".join(f"{name}, p = {p_value:.3f}" for name, p_value in p_values.items())
    return layers and (
        f"Having a layer predicts the outcome ({layers}), so a model can score from which "
        "measurements were made."
    )


def _get_other_layers(cohort: Cohort, name: str) -> tuple[str, ...]:
    return tuple(other for other in cohort.layers if other != name)
