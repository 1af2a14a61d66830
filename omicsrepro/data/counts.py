"""Recognising and normalising raw sequencing counts."""

from collections.abc import Container
from math import ceil

import numpy as np

from omicsrepro.data.table import CLINICAL, Layer, Table

_MIN_FEATURE_COUNT = 20
_SAMPLE_SHAPE = 200, 5000


def is_count_matrix(values: np.ndarray) -> bool:
    """Return whether ``values``, with a row per patient, are raw counts."""
    row_step, column_step = (ceil(n / k) for n, k in zip(values.shape, _SAMPLE_SHAPE, strict=True))
    sample = values[::row_step, ::column_step]
    positive = sample[sample > 0]
    return bool(
        values.shape[1] >= _MIN_FEATURE_COUNT
        and positive.size
        # The expected counts of RSEM and Salmon are fractional for genes that share reads.
        and np.mean(positive % 1 == 0) >= 0.5
        # Calls, genotypes, copy numbers and percentages are smaller.
        and positive.max() > 100
        and np.quantile(positive, 0.95) > 20
        # Intensities are larger, and every float32 above 2**23 is an integer.
        and np.median(positive) < 100_000
        and np.nanmin(values) >= 0
    )


def compute_log_cpm(counts: np.ndarray) -> np.ndarray:
    """Return log2(CPM + 1) of each row of ``counts``. A row without reads becomes missing."""
    result = np.empty_like(counts, dtype=np.float32)
    for output, row in zip(result, counts, strict=True):
        library_size = np.nansum(row, dtype=float) or np.nan
        output[:] = np.log2(row.astype(float) * 1e6 / library_size + 1)
    return result


def find_count_layers(table: Table) -> list[str]:
    """Return the names of the omics layers of ``table`` whose values are raw counts."""
    return [
        name
        for name, layer in table.layers.items()
        if name != CLINICAL and not layer.categories and is_count_matrix(layer.values)
    ]


def find_log_cpm_layers(table: Table) -> list[str]:
    """Return the names of the layers of ``table`` whose values are log2(CPM + 1)."""
    with np.errstate(over="ignore"):
        return [
            name
            for name, layer in table.layers.items()
            if _has_cpm_sum(layer.values[np.flatnonzero(layer.is_present)[:10]])
        ]


def _has_cpm_sum(values: np.ndarray) -> bool:
    return bool(np.isclose(np.nansum(np.exp2(values) - 1, axis=1), 1e6, 1e-4).any())


def normalise_counts(table: Table, layer_names: Container[str]) -> Table:
    """Return ``table`` with log2(CPM + 1) in those of ``layer_names`` that contain counts."""

    def normalise_layer(name: str, layer: Layer) -> Layer:
        if name not in layer_names or not (positive := layer.values[layer.values > 0]).size:
            return layer
        is_counts = np.mean(positive % 1 == 0) >= 0.5 and not (layer.values < 0).any()
        return layer.with_values(compute_log_cpm(layer.values)) if is_counts else layer

    return table.map(normalise_layer)
