"""Any table, saved in any ordinary way, is read back exactly; any other gets a clear error."""

import csv
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from omicsrepro.data.reading import delimited, read_cohort
from omicsrepro.errors import OmicsReproError

deterministic = settings(derandomize=True, database=None, deadline=None, max_examples=100)
IDS = st.from_regex(r"0[0-9]{3}|P[a-z0-9é<=,;\"_]{1,4}9", fullmatch=True)
GENES = st.from_regex(r"G[A-Z0-9,;|'\"#-]{1,5}1", fullmatch=True)
WRITE_VARIANTS = st.fixed_dictionaries(
    {
        "sep": st.sampled_from(",;\t"),
        "decimal": st.sampled_from(".,"),
        "na_rep": st.sampled_from(["", "NA", "nan", "[Not Available]"]),
        "lineterminator": st.sampled_from(["\n", "\r\n"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        "index_label": st.sampled_from([False, "", "id"]),
    }
)


@deterministic
@given(
    ids=st.lists(IDS, min_size=6, max_size=14, unique=True),
    genes=st.lists(GENES, min_size=2, max_size=12, unique=True),
    variant=WRITE_VARIANTS,
    preamble=st.sampled_from(["", "\ufeff", "Our study\n\n", "# a comment\n"]),
    transposed=st.booleans(),
    block=st.sampled_from([1, 50, 5000]),
    seed=st.integers(0, 999),
)
def test_round_trip(ids, genes, variant, preamble, transposed, block, seed):
    rng = np.random.default_rng(seed)
    shape = len(ids), len(genes)
    table = pd.DataFrame(rng.normal(size=shape) * 10.0 ** rng.integers(-8, 8, shape), ids, genes)
    table.iloc[:, 1:] = table.iloc[:, 1:].mask(rng.random(shape)[:, 1:] < 0.1)
    outcome = pd.Series(np.arange(len(ids)) % 2, pd.Index(ids, name="id"), name="y")
    shuffled = table.iloc[rng.permutation(len(ids))]
    text = preamble + (shuffled.T if transposed else shuffled).to_csv(**variant)
    with (
        tempfile.TemporaryDirectory() as directory,
        patch.object(delimited, "BLOCK_CHARACTERS", block),
        patch.object(delimited, "PREVIEW_LINES", 7),
    ):
        outcome.to_csv(Path(directory, "clinical.csv"))
        Path(directory, "rna.csv").write_bytes(text.encode())
        cohort = read_cohort(directory, "y")
    assert cohort.outcome.to_dict() == outcome.to_dict()
    assert list(cohort.layers["rna"]) == genes
    np.testing.assert_array_equal(cohort.layers["rna"], table.to_numpy(np.float32))


@settings(deterministic, max_examples=300)
@given(
    name=st.sampled_from(["clinical.csv", "rna.csv"]),
    edits=st.lists(
        st.tuples(st.integers(0, 70), st.integers(0, 60), st.text(',;\t\n" #.p1e-\0é', max_size=4)),
        min_size=1,
        max_size=3,
    ),
)
def test_corrupt_file_raises_only_omicsrepro_error(name, edits):
    files = {
        "clinical.csv": "id,y,age\n" + "".join(f"p{n},{n % 2},{n}\n" for n in range(8)),
        "rna.csv": "id,a,b\n" + "".join(f"p{n},{n}.5,{n}\n" for n in range(8)),
    }
    for start, length, text in edits:
        files[name] = files[name][:start] + text + files[name][start + length**2 // 40 :]
    with tempfile.TemporaryDirectory() as directory, suppress(OmicsReproError):
        for file, text in files.items():
            Path(directory, file).write_bytes(text.encode())
        cohort = read_cohort(directory, "y", clinical="age")
        assert cohort.layers["rna"].index.equals(cohort.outcome.index)
