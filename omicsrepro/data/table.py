"""The input of pipeline steps: a row per patient, and columns that are grouped by layer."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from omicsrepro.errors import OmicsReproError

Scale = Literal["log2", "linear", "counts", "other"]
"""How a layer's values relate to abundance, which defines a fold change."""

CLINICAL = "clinical"
SEPARATOR = ":"
DEFAULT_LAYER = "features"
_MIN_FLOAT32 = np.finfo(np.float32).smallest_normal
# More prefixes than this are parts of feature names, as in "TP53:p.R175H" or "PC 34:1".
_MAX_LAYER_COUNT = 20
_GENOMIC_POSITION = (
    r"(?i:chr|scaffold|contig)[_-]?[\dIMUVWXYZ][^:]*:"
    r"|(?:\d{1,2}[LRpq]?|[XYM]|MT|[A-Z]{2}_?\d{6,}(?:\.\d+)?):(?:g\.)?\d"
)


@dataclass(frozen=True, eq=False)
class Layer:
    """One layer's float32 matrix. A categorical column holds indices into ``categories``."""

    values: np.ndarray
    features: pd.Index
    scale: Scale = "other"
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, scale: Scale = "other") -> Layer:
        """Return ``frame`` as a layer with the given ``scale``. Text becomes categorical."""
        features = frame.columns.astype(str)
        categories, dtypes = {}, set(frame.dtypes)
        if not all(map(pd.api.types.is_numeric_dtype, dtypes)):
            frame = frame.set_axis(features, axis=1).infer_objects()
            for name in frame.select_dtypes(exclude=["number", "bool"]):
                codes, levels = pd.factorize(frame[name].astype("string"), sort=True)
                frame[name] = np.where(codes < 0, np.nan, codes)
                categories[name] = tuple(levels)
        values = np.ascontiguousarray(frame.to_numpy(dtype=np.float32))
        if dtypes != {values.dtype}:
            validate_no_underflow(frame, values)
        return cls(values, features, scale, categories)

    @property
    def is_present(self) -> np.ndarray:
        """Whether each row has a value. A patient who lacks the layer has none."""
        # The first columns decide most rows, so a wide layer is rarely read in full.
        is_present = ~np.isnan(self.values[:, :8]).all(axis=1)
        for row in np.flatnonzero(~is_present):
            is_present[row] = not np.isnan(self.values[row]).all()
        return is_present

    def to_frame(self, index: pd.Index | None = None) -> pd.DataFrame:
        """Return the layer as a data frame with the given ``index``."""
        frame = pd.DataFrame(self.values, index=index, columns=self.features, copy=False)
        for name, levels in self.categories.items():
            codes = frame[name].fillna(-1).astype(int)
            frame[name] = pd.Categorical.from_codes(codes, pd.Index(levels))
        return frame

    def select_columns(self, columns: np.ndarray) -> Layer:
        """Return the columns at the indices ``columns``, in that order."""
        if np.array_equal(columns, np.arange(len(self.features))):
            return self
        features = self.features[columns]
        categories = {name: self.categories[name] for name in self.categories if name in features}
        return Layer(self.values.take(columns, axis=1), features, self.scale, categories)

    def with_values(self, values: np.ndarray) -> Layer:
        """Return a layer with the same features and the matrix ``values``."""
        return replace(self, values=values)


@dataclass(frozen=True, eq=False)
class Table:
    """Layers with the same rows, stored separately because concatenation would copy them.

    ``table["rna"]`` is a layer as a data frame, and ``table[rows]`` is a table of those rows.
    NumPy and scikit-learn see one matrix.
    """

    layers: Mapping[str, Layer]
    index: pd.Index
    groups: pd.Series | None = None
    """Each row's group, aligned with ``index``. No split may separate the rows of a group."""
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.index), sum(self.feature_counts.values())

    @property
    def feature_counts(self) -> dict[str, int]:
        """The number of features in each layer."""
        return {name: len(layer.features) for name, layer in self.layers.items()}

    @property
    def nbytes(self) -> int:
        return sum(layer.values.nbytes for layer in self.layers.values())

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self.layers[key].to_frame(self.index)
        rows = key
        if isinstance(key, tuple):  # scikit-learn asks for each side of a split as table[rows, ...]
            rows = key[0]
            self._require_whole_groups(rows)
        layers = {
            name: layer.with_values(layer.values[rows]) for name, layer in self.layers.items()
        }
        groups = None if self.groups is None else self.groups.iloc[rows]
        return Table(layers, self.index[rows], groups)

    def _require_whole_groups(self, rows: Any) -> None:
        # A search turns an error in fit or score into a warning, but not an error raised here.
        if self.groups is None:
            return
        is_selected = np.zeros(len(self), dtype=bool)
        is_selected[rows] = True
        is_divided = ~is_selected & self.groups.isin(self.groups[is_selected]).to_numpy()
        if is_divided.any():
            raise OmicsReproError(
                f"This split separates row {self.index[is_divided].tolist()[0]!r} from others of "
                "its group, so its scores would leak. Cross-validate with om.evaluate, or with "
                "cv=StratifiedGroupKFold() and groups=cohort.groups."
            )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.concatenate([layer.values for layer in self.layers.values()], axis=1, dtype=dtype)

    def __repr__(self) -> str:
        counts = ", ".join(f"{name} {count:,}" for name, count in self.feature_counts.items())
        return f"Table({len(self):,} rows; {counts})"

    def map(self, function: Callable[[str, Layer], Layer]) -> Table:
        """Apply ``function`` to each name and layer, and drop the results that have no feature."""
        results = {name: function(name, layer) for name, layer in self.layers.items()}
        layers = {name: layer for name, layer in results.items() if len(layer.features)}
        return replace(self, layers=layers)

    def with_rows(self, matrix: np.ndarray, index: pd.Index) -> Table:
        """Return a table with the same columns, the rows of ``matrix`` and the ids ``index``."""
        parts = np.split(matrix, np.cumsum(list(self.feature_counts.values()))[:-1], axis=1)
        layers = {
            name: layer.with_values(np.ascontiguousarray(part, dtype=np.float32))
            for (name, layer), part in zip(self.layers.items(), parts, strict=True)
        }
        return Table(layers, index)

    def to_frame(self) -> pd.DataFrame:
        """Return one data frame, with columns named like ``rna:ESR1``."""
        frames = [
            self[name].set_axis(name + SEPARATOR + layer.features, axis=1)
            for name, layer in self.layers.items()
        ]
        return pd.concat(frames, axis=1)

    def fingerprint(self) -> str:
        """Return a SHA-256 hash of every value and name."""
        digest = hashlib.sha256(repr(self.index.tolist()).encode())
        for name, layer in self.layers.items():
            digest.update(repr((name, layer.scale, layer.categories)).encode())
            digest.update("\0".join(layer.features.tolist()).encode())
            digest.update(np.ascontiguousarray(layer.values).data)
        return digest.hexdigest()


def as_table(X: Any) -> Table:
    """Convert ``X``, a cohort, a dict of layers, a data frame or an array, to a table.

    A data frame's columns name their layer as ``rna:ESR1`` or ``("rna", "ESR1")``. Any other
    matrix, also one with columns such as ``chr1:123``, is one layer, called ``features``.
    """
    if isinstance(X, Table):
        return X
    if isinstance(getattr(type(X), "table", None), property):
        return X.table
    frames = X if isinstance(X, Mapping) else _split_by_layer(pd.DataFrame(X, copy=False))
    if not frames:
        raise OmicsReproError("X has no features. It needs at least one layer with a column.")
    frames = {name: pd.DataFrame(frame, copy=False) for name, frame in frames.items()}
    index = next(iter(frames.values())).index
    layers = {
        name: Layer.from_frame(align_rows(frame, index, f"Layer {name!r}"))
        for name, frame in frames.items()
    }
    for name, layer in layers.items():
        # An entirely missing column contains no text, whatever its dtype.
        text = [feature for feature, levels in layer.categories.items() if levels]
        if text and name not in (CLINICAL, DEFAULT_LAYER):
            raise OmicsReproError(
                f"Column {text[0]!r} of layer {name!r} holds text, such as "
                f"{layer.categories[text[0]][-1]!r}. Only the layer {CLINICAL!r} may contain "
                "text. Use NaN for a missing value."
            )
    return Table(layers, index)


def _split_by_layer(frame: pd.DataFrame) -> dict[str, pd.DataFrame]:
    columns = frame.columns
    if columns.nlevels == 1:
        names = columns.astype(str)
        has_prefix = names.str.contains(SEPARATOR, regex=False) & ~names.str.match(
            _GENOMIC_POSITION
        )
        prefix_count = names[has_prefix].str.replace(f"{SEPARATOR}.*", "", regex=True).nunique()
        if 2 * has_prefix.sum() <= len(names) or prefix_count > _MAX_LAYER_COUNT:
            return {DEFAULT_LAYER: frame}
        if not has_prefix.all():
            raise OmicsReproError(
                f"Column {columns[~has_prefix][0]!r} names no layer, as the others do. Drop it, or "
                "name it like 'clinical:age'."
            )
        columns = columns.str.split(SEPARATOR, n=1, expand=True)
    layer_names, features = columns.get_level_values(0), columns.get_level_values(1)
    return {
        str(name): frame.loc[:, layer_names == name].set_axis(features[layer_names == name], axis=1)
        for name in layer_names.unique()
    }


def align_rows[T: (pd.DataFrame, pd.Series)](table: T, patient_ids: pd.Index, source: str) -> T:
    """Return ``table`` with its rows in the order of ``patient_ids``.

    Args:
        table: A frame or series with exactly those ids as its index.
        patient_ids: The ids, in the expected order.
        source: The table's name in error messages.
    """
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise OmicsReproError(
            f"{source} must be a pandas object indexed by patient id, not a {type(table).__name__}."
        )
    if table.index.equals(patient_ids):
        return table
    unmatched_ids = patient_ids.symmetric_difference(table.index, sort=False)
    if len(unmatched_ids) or not table.index.is_unique:
        example = f", such as {unmatched_ids[0]!r}" if len(unmatched_ids) else ""
        raise OmicsReproError(
            f"{source} has other patients than the other tables{example}. Every table needs one "
            "row per patient, indexed by patient id. Cohort.from_frames selects the shared ones."
        )
    return table.loc[patient_ids]


def validate_no_underflow(frame: pd.DataFrame, converted: np.ndarray) -> None:
    """Raise if a column of ``frame`` is lost in ``converted``, its values as float32."""
    magnitudes = np.fmax(
        np.fmax.reduce(converted, axis=0, initial=0), -np.fmin.reduce(converted, axis=0, initial=0)
    )
    suspects = frame.iloc[:, magnitudes < _MIN_FLOAT32]
    nonzero_counts = (np.abs(suspects.to_numpy(float, na_value=np.nan)) > 0).sum(axis=0)
    # A few such values among zeros are the rounding errors of a quantifier such as kallisto.
    if (is_lost := nonzero_counts > 0.1 * len(frame)).any():
        raise OmicsReproError(
            f"Every value of column {suspects.columns[is_lost][0]!r} is below {_MIN_FLOAT32:.0e} "
            "in magnitude, which is too small for float32. Multiply the values by a constant, or "
            "take their logarithm."
        )
