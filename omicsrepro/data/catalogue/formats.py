"""Reading a pinned source file as a table with one row per patient."""

import gzip
import warnings
from pathlib import Path
from typing import Any

import pandas as pd


def read_table(
    path: Path,
    *,
    index: str | None = None,
    transpose: bool = False,
    ids: str | None = None,
    features: str | None = None,
    group: str | None = None,
) -> pd.DataFrame:
    """Return the table in ``path``, indexed by patient id. Of repeated ids, the first row is kept.

    Args:
        path: An R data file, a MOFA model (``.hdf5``), a GCT file, a CSV file or tab-separated
            text.
        index: The column of the ids. By default, the first column, or R's row names.
        transpose: Whether the patients are the columns of a text file.
        ids: A regular expression whose group extracts the patient id from each id.
        features: A regular expression that selects the columns which it matches in full. Its group
            is the feature's name.
        group: The sample group of a MOFA model.
    """
    if path.suffix == ".RData":
        table = _convert_r_object(read_r_object(path))
    elif path.suffix == ".hdf5":
        table = _read_mofa_expression(path, group)
    elif ".gct" in path.suffixes:
        table = _read_gct(path)
    else:
        separator = "," if ".csv" in path.suffixes else "\t"
        table = pd.read_csv(path, sep=separator, index_col=0, low_memory=False)
    table = table.set_index(index) if index else table
    table = table.T if transpose else table
    table.index, table.columns = table.index.astype("str"), table.columns.astype("str")
    if ids:
        table.index = table.index.str.extract(ids, expand=False)
    if features:
        names = table.columns.str.extract(f"^(?:{features})$", expand=False)
        table = table.loc[:, names.notna()].set_axis(names.dropna(), axis=1)
    return table[~table.index.duplicated()]


def read_r_object(path: Path) -> Any:
    """Return the only object in the R data file ``path``."""
    import rdata

    with warnings.catch_warnings():
        # A tibble is then read as a data frame, and an S4 object as a namespace of its slots.
        warnings.filterwarnings("ignore", "Missing constructor for R class")
        (content,) = rdata.read_rda(path).values()
    return content


def _convert_r_object(content: Any) -> pd.DataFrame:
    """Return a data frame as it is, and an ExpressionSet with its features named ``type:name``."""
    if isinstance(content, pd.DataFrame):
        return content
    annotations = content.featureData.data
    names = (annotations["name"] + "_" + annotations["subtype"]).fillna(
        annotations.index.to_series()
    )
    return content.assayData["exprs"].to_pandas().set_axis(annotations["type"] + ":" + names).T


def _read_mofa_expression(path: Path, group: str | None) -> pd.DataFrame:
    import h5py

    with h5py.File(path) as model:
        samples, genes = model[f"samples/{group}"].asstr()[:], model["features/RNA"].asstr()[:]
        return pd.DataFrame(model[f"data/RNA/{group}"][:], samples, genes)


def _read_gct(path: Path) -> pd.DataFrame:
    """Return a GCT 1.3 matrix by ``geneSymbol``, with the rows of a repeated symbol averaged."""
    with gzip.open(path, "rt", encoding="utf-8") as stream:
        stream.readline()
        _, sample_count, _, annotation_count = map(int, stream.readline().split())
        table = pd.read_csv(
            stream, sep="\t", skiprows=range(1, annotation_count + 1), low_memory=False
        )
    return table.iloc[:, -sample_count:].groupby(table["geneSymbol"], sort=False).mean().T
