"""The table that pipeline steps receive."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from omicsrepro import OmicsReproError, simulate
from omicsrepro.data.table import as_table


@pytest.mark.parametrize("rows", [[5, 0, 3], slice(2, 6), np.arange(8) % 3 == 0])
def test_groups_follow_rows_and_are_not_hashed(rows):
    cohort = simulate(patients=8)
    groups = pd.Series(list("aabbccdd"), cohort.outcome.index)
    table = replace(cohort, groups=groups).table

    selected = table[rows].map(lambda _, layer: layer.select_columns(np.arange(2)))

    pd.testing.assert_series_equal(selected.groups, groups[selected.index])
    assert table.fingerprint() == cohort.table.fingerprint()
    assert cohort.table[rows].groups is None


@pytest.mark.parametrize(
    "columns",
    [
        [f"chr{number}:123" for number in range(1, 23)],
        ["chr1:100-200", "chrX:5", "chrUn_KI270302v1:9", "age"],
        ["1:123:A:G", "X:55:C:T", "2L:40"],
        ["NC_000001.11:g.123A>G", "scaffold_12:500"],
        [f"GENE{number}:p.R175H" for number in range(30)],
    ],
)
def test_a_colon_in_a_feature_name_does_not_define_a_layer(columns):
    table = as_table(pd.DataFrame(np.ones((2, len(columns))), columns=columns))
    assert table["features"].columns.tolist() == columns


def test_a_layer_prefix_defines_a_layer():
    columns = ["rna:ESR1", "rna:7157", "cna:chr1:123", "chromatin:1"]
    table = as_table(pd.DataFrame(np.ones((2, 4)), columns=columns))
    assert table.feature_counts == {"rna": 2, "cna": 1, "chromatin": 1}
    assert table.to_frame().columns.tolist() == columns


def test_an_array_that_float32_would_zero_raises():
    with pytest.raises(OmicsReproError, match="too small for float32"):
        as_table(np.full((3, 2), 1e-60))
