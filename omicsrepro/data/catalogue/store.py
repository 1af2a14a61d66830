"""Converted tables on disk: one file per cohort, written atomically and without pickle."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from omicsrepro.data.validation import build_omics_frame
from omicsrepro.errors import OmicsReproError
from omicsrepro.filesystem import write_atomically

PATIENTS = "patients"


def save_tables(path: Path, tables: Mapping[str, pd.DataFrame]) -> None:
    """Save ``tables`` to ``path``: numeric layers, and a table ``patients`` of any dtypes."""
    arrays = {PATIENTS: np.frombuffer(tables[PATIENTS].to_parquet(), dtype=np.uint8)}
    for name in tables.keys() - {PATIENTS}:
        with np.errstate(invalid="ignore"):  # R's NA is a signalling NaN.
            arrays[f"values/{name}"] = np.ascontiguousarray(tables[name], dtype=np.float32)
        arrays[f"rows/{name}"] = tables[name].index.to_numpy(str)
        arrays[f"columns/{name}"] = tables[name].columns.to_numpy(str)
    try:
        with write_atomically(path) as staged_path:
            np.savez(staged_path, allow_pickle=False, **arrays)
    except OSError as error:
        raise OmicsReproError(
            f"Could not save {path}: {error}. Set OMICSREPRO_DATA to another directory."
        ) from error


def load_tables(path: Path) -> dict[str, pd.DataFrame]:
    """Return the tables that ``save_tables`` wrote to ``path``."""
    with path.open("rb") as file, np.load(file) as arrays:
        tables = {PATIENTS: pd.read_parquet(io.BytesIO(arrays[PATIENTS].tobytes()))}
        for key in arrays:
            kind, _, name = key.partition("/")
            if kind == "values":
                rows, columns = pd.Index(arrays[f"rows/{name}"]), arrays[f"columns/{name}"]
                tables[name] = build_omics_frame(arrays[key], rows, pd.Index(columns))
    return tables
