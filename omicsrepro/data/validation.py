"""Validating a user's frames, and converting them to a cohort's storage types."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from omicsrepro.data.table import SEPARATOR, validate_no_underflow
from omicsrepro.errors import OmicsReproError, build_unknown_name_error

_BLOCK_CELL_COUNT = 8_000_000
MAX_NUMERIC_CATEGORIES = 10
MAX_CLASS_COUNT = 50
_UNKNOWN_LABEL = re.compile(
    r"|-?9+|-\d{2,}|n ?[adekx]|x+|nan|<na>|null|unk\w*|missing.*|pending.*|awaiting.*|lost.*|lt?fu"
    r"|withdr.*|tb[acd]|refused|declined|indetermin.*|inconclusive|equivocal|ambiguous|discrepancy"
    r"|no (data|info|follow|answer|record|result).*|(do not|don t) know"
    r"|(not ?|un)(known|appl|assess|done|evalua|determin|specif|record|stated|tested|collect"
    r"|document|perform|provid|avail|report|classif|defin|clear|certain|sure).*"
)


def build_omics_frame(values: np.ndarray, patients: pd.Index, features: Any) -> pd.DataFrame:
    """Return a frame over one C-ordered float32 array, which a table can use without a copy.

    Args:
        values: A matrix with a row for each patient.
        patients: The patient ids.
        features: The column names.
    """
    values = np.ascontiguousarray(values, dtype=np.float32)
    return pd.DataFrame(values, index=patients, columns=features, copy=False)


def format_examples(values: Iterable[object], max_count: int = 3) -> str:
    """Return the first ``max_count`` of ``values``, quoted, for a message."""
    quoted = [repr(str(value)) for value in values]
    return ", ".join(quoted[:max_count]) + (", …" if len(quoted) > max_count else "")


def validate_layers(frames: Mapping[str, pd.DataFrame]) -> None:
    """Raise unless ``frames`` maps valid layer names to frames with unique column names."""
    if not isinstance(frames, Mapping) or not frames:
        raise OmicsReproError(
            'frames must be a non-empty dict of layers, such as {"rna": rna_frame}.'
        )
    for name, frame in frames.items():
        if not isinstance(name, str) or not name.strip() or SEPARATOR in name:
            raise OmicsReproError(
                f"A layer name must be a non-empty string without {SEPARATOR!r}, not {name!r}."
            )
        validate_columns(frame, f"Layer {name!r}")


def validate_columns(frame: pd.DataFrame, source: str) -> None:
    """Raise unless ``frame``, which messages call ``source``, has unique column names."""
    if not isinstance(frame, pd.DataFrame):
        raise OmicsReproError(
            f"{source} must be a pandas DataFrame indexed by patient id, not a "
            f"{type(frame).__name__}."
        )
    if frame.columns.nlevels > 1 or frame.shape[1] == 0:
        raise OmicsReproError(f"{source} needs at least one column, and one level of column names.")
    names = frame.columns.astype(str)
    if names.hasnans:
        raise OmicsReproError(f"{source} has a column without a name. Name it or drop it.")
    if not names.is_unique:
        raise OmicsReproError(
            f"{source} has duplicate column names: "
            f"{format_examples(names[names.duplicated()].unique())}. Drop or rename them."
        )


def validate_series(series: pd.Series, name: str) -> None:
    """Raise unless ``series``, the argument of the parameter ``name``, is a pandas Series."""
    if not isinstance(series, pd.Series):
        raise OmicsReproError(
            f"{name} must be one column, as a pandas Series indexed by patient id, not a "
            f"{type(series).__name__}: rows are matched by id, never by position."
        )


def get_patient_ids(table: pd.DataFrame | pd.Series, source: str) -> pd.Index:
    """Return the index as stripped strings, so that 7, "7" and "7 " are one patient.

    Args:
        table: A frame or series that is indexed by patient id.
        source: The table's name in error messages.
    """
    if table.index.nlevels > 1:
        raise OmicsReproError(f"{source} has a MultiIndex. Index it by the patient id alone.")
    ids = pd.Index(normalize_labels(table.index.to_series()))
    if ids.hasnans:
        raise OmicsReproError(f"{source} has a row without a patient id. Set its id or drop it.")
    if not ids.is_unique:
        raise OmicsReproError(
            f"{source} has duplicate patient ids: {format_examples(ids[ids.duplicated()].unique())}"
            ". Keep one row per patient, or give each sample its own id and pass the patient ids "
            "as groups."
        )
    return ids


def find_row_indices(
    table: pd.DataFrame | pd.Series, patient_ids: pd.Index, source: str
) -> np.ndarray:
    """Return each patient's row index in ``table``, or -1.

    Args:
        table: A frame or series that is indexed by patient id.
        patient_ids: The outcome's ids, as ``get_patient_ids`` returns them.
        source: The table's name in error messages.
    """
    table_ids = get_patient_ids(table, source)
    rows = table_ids.get_indexer(patient_ids)
    if (rows >= 0).any():
        return rows
    remedy = "Index both by the same patient ids."
    if isinstance(table, pd.DataFrame) and table.columns.astype(str).isin(patient_ids).any():
        remedy = "Its column names are patient ids: transpose it with .T."
    raise OmicsReproError(
        f"{source} shares no patient id with the outcome: its ids are "
        f"{format_examples(table_ids[:4])}, and the outcome's are "
        f"{format_examples(patient_ids[:4])}. {remedy}"
    )


def _normalize_label(value: object) -> str | None:
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    return str(value).strip() or None


def normalize_labels(values: pd.Series) -> pd.Series:
    """Return stripped strings, with blanks as missing values and 1.0 as "1"."""
    return values.astype(object).map(_normalize_label, na_action="ignore").astype("str")


def is_unknown_label(label: str) -> bool:
    """Return whether ``label``, such as "unk", "[Not Available]" or "-99", means "unknown"."""
    words = re.sub(r"[\s_.,/\\'’#?()\[\]]+|[-–—](?!\d)", " ", label.lower())
    return label != "-" and bool(_UNKNOWN_LABEL.fullmatch(" ".join(words.split())))


def encode_binary_outcome(
    outcome: pd.Series, positive: object
) -> tuple[pd.Series, tuple[str, str]]:
    """Return the outcome as 1, 0 or missing, and the names of the classes 0 and 1.

    Args:
        outcome: Two distinct values, and missing values.
        positive: The value of the positive class; optional for 0 and 1, or False and True.
    """
    validate_series(outcome, "outcome")
    labels = normalize_labels(outcome)
    values = sorted(labels.dropna().unique())
    if len(values) != 2:
        raise OmicsReproError(
            f"outcome must have exactly 2 distinct values, and has {len(values)}: "
            f"{format_examples(values, 8) or 'all are missing'}. Recode it as two classes, with "
            "NaN for an unknown outcome, or specify task='multiclass' or task='regression'."
        )
    is_boolean = values in (["0", "1"], ["False", "True"])
    if positive is None and not is_boolean:
        raise OmicsReproError(
            f"outcome has the values {values[0]!r} and {values[1]!r}. Specify the positive class, "
            f"such as positive={values[1]!r}."
        )
    positive_label = values[1] if positive is None else _normalize_label(positive)
    if is_boolean and positive in (0, 1):
        positive_label = values[positive == 1]
    if positive_label not in values:
        raise build_unknown_name_error("positive class", positive, values)
    negative_label = values[0] if positive_label == values[1] else values[1]
    if is_unknown_label(negative_label):
        raise OmicsReproError(
            f"outcome has the value {negative_label!r}, which denotes an unknown outcome and not "
            "a class. Replace it with NaN. If it is a class, recode the outcome as 0 and 1."
        )
    classes = (negative_label, str(positive_label))
    if is_boolean and positive_label == values[1]:
        classes = ("negative", "positive")
    return labels.map({negative_label: 0, positive_label: 1}), classes


def encode_multiclass_outcome(
    outcome: pd.Series, names: Sequence[str] | None = None
) -> tuple[pd.Series, tuple[str, ...]]:
    """Return ``outcome`` as class codes or missing, and its values in the codes' order.

    If ``names`` includes every value, it gives that order, and may add classes without patients.
    """
    validate_series(outcome, "outcome")
    labels = normalize_labels(outcome)
    classes = sorted(labels.dropna().unique())
    if names is not None and set(classes) <= set(names):
        classes = list(dict.fromkeys(names))
    elif isinstance(outcome.dtype, pd.CategoricalDtype):
        classes = labels.iloc[np.argsort(outcome.cat.codes.to_numpy())].dropna().unique().tolist()
    elif pd.to_numeric(pd.Series(classes), errors="coerce").notna().all():
        classes.sort(key=float)
    if not 3 <= len(classes) <= MAX_CLASS_COUNT:
        raise OmicsReproError(
            f"A multiclass outcome must have 3 to {MAX_CLASS_COUNT} classes, and outcome has "
            f"{len(classes):,}: {format_examples(classes, 8) or 'all are missing'}. Use "
            "task='binary' for two classes, and task='regression' for measurements."
        )
    for index, name in enumerate(classes):
        # One or two letters, such as "NK" or "X", are as likely to abbreviate a class.
        is_abbreviation = name.isalpha() and len(name) < 3 and name.upper() != "NA"
        if is_unknown_label(name) and not is_abbreviation and not (name == "9" and "8" in classes):
            raise OmicsReproError(
                f"outcome has the value {name!r}, which denotes an unknown outcome and not a "
                "class. Replace it with NaN. If it is a class, rename it."
            )
        if variants := [other for other in classes[:index] if other.lower() == name.lower()]:
            raise OmicsReproError(
                f"outcome has the values {variants[0]!r} and {name!r}, which differ only in case. "
                "Spell each class one way, and different classes differently."
            )
    return labels.map({name: code for code, name in enumerate(classes)}), tuple(classes)


def convert_numeric_outcome(outcome: pd.Series) -> pd.Series:
    """Return ``outcome`` as finite floats, and NaN where it is unknown."""
    validate_series(outcome, "outcome")
    labels = outcome if is_numeric_dtype(outcome) else normalize_labels(outcome)
    values = pd.to_numeric(labels, errors="coerce").astype(float)
    if len(invalid := labels[labels.notna().to_numpy() & ~np.isfinite(values.to_numpy())]):
        raise OmicsReproError(
            f"With task='regression', outcome must hold finite numbers, not "
            f"{str(invalid.iloc[0])!r} for patient {str(invalid.index[0])!r}. Use NaN for an "
            "unknown outcome."
        )
    if values.nunique() < 3:
        raise OmicsReproError(
            f"With task='regression', outcome must have at least 3 distinct values, and has "
            f"{values.nunique()}. Use task='binary' for two classes."
        )
    return values


def convert_omics_layer(
    frame: pd.DataFrame, rows: np.ndarray, index: pd.Index, source: str
) -> pd.DataFrame:
    """Return rows of ``frame`` as finite float32 values, converted in blocks to limit memory.

    Args:
        frame: The layer as the user gave it.
        rows: The row indices to select; -1 gives a row of missing values.
        index: The patient ids of those rows.
        source: The layer's name in error messages.
    """
    features = frame.columns.astype(str)
    dtypes = set(frame.dtypes)
    is_aligned = np.array_equal(rows, np.arange(len(frame)))
    if is_aligned and dtypes == {np.dtype(np.float32)} and frame.to_numpy().flags.c_contiguous:
        layer = frame.set_axis(index).set_axis(features, axis=1)
    else:
        values = np.empty((len(rows), len(features)), dtype=np.float32)
        block_width = max(1, _BLOCK_CELL_COUNT // len(frame))
        for start in range(0, len(features), block_width):
            columns = slice(start, start + block_width)
            block = frame.iloc[:, columns].take(np.where(rows < 0, rows.max(), rows))
            if not all(map(is_numeric_dtype, dtypes)):
                block = block.apply(_parse_numbers, source=source)
            with np.errstate(over="ignore"):  # _validate_finite reports an overflow.
                values[:, columns] = block.to_numpy(np.float32, na_value=np.nan)
            validate_no_underflow(block, values[:, columns])
        values[rows < 0] = np.nan
        layer = build_omics_frame(values, index, features)
    _validate_finite(layer, source)
    return layer


def _parse_numbers(column: pd.Series, source: str) -> pd.Series:
    if is_numeric_dtype(column):
        return column
    labels = normalize_labels(column)
    numbers = pd.to_numeric(labels, errors="coerce")
    text = labels[numbers.isna() & labels.notna()]
    if len(text):
        raise OmicsReproError(
            f"{source} has text in column {column.name!r}: {text.iloc[0]!r} for patient "
            f"{str(text.index[0])!r}. Use numbers, with NaN for a missing value. Patient ids "
            'belong in the index, and categorical features in the layer "clinical".'
        )
    return numbers


def _validate_finite(frame: pd.DataFrame, source: str) -> None:
    for patient, row in zip(frame.index, frame.to_numpy(np.float32), strict=True):
        if np.isinf(row).any():
            raise OmicsReproError(
                f"{source} has a value that is infinite or too large for float32 in column "
                f"{frame.columns[np.isinf(row).argmax()]!r}, for patient {str(patient)!r}. If it "
                "is the logarithm of 0, use log2(x + 1); if it is unknown, use NaN."
            )


def convert_clinical_table(frame: pd.DataFrame, source: str, outcome_name: object) -> pd.DataFrame:
    """Return ``frame`` with numeric columns as float32 and the others as categorical.

    Args:
        frame: The clinical layer or the covariates.
        source: The table's name in error messages.
        outcome_name: The name of the outcome's column, which ``frame`` must not contain.
    """
    if isinstance(outcome_name, str) and outcome_name in frame.columns:
        raise OmicsReproError(
            f"{source} contains the outcome column {outcome_name!r}, which would leak the labels. "
            "Drop that column."
        )
    table = pd.DataFrame(
        {str(name): _convert_clinical_column(frame[name], source) for name in frame}
    )
    _validate_finite(table.select_dtypes("number"), source)
    return table


def _convert_clinical_column(column: pd.Series, source: str) -> pd.Series:
    if column.dtype.kind in "mM":
        raise OmicsReproError(
            f"{source} has dates or durations in column {column.name!r}. Drop it, or convert it "
            "to a number such as an age."
        )
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    labels = normalize_labels(column)
    numbers = pd.to_numeric(labels, errors="coerce")
    is_continuous = numbers.nunique() > MAX_NUMERIC_CATEGORIES
    if is_numeric_dtype(column) or numbers.count() == labels.count() or is_continuous:
        numbers = _parse_numbers(column, source)
        with np.errstate(over="ignore"):
            converted = numbers.astype(np.float32)
        validate_no_underflow(numbers.to_frame(), converted.to_numpy()[:, None])
        return converted
    return labels.astype("category")


def convert_survival_table(survival: pd.DataFrame, source: str = "survival") -> pd.DataFrame:
    """Return ``survival`` as a float ``time``, missing if either is, and a boolean ``event``.

    Messages call the table ``source``.
    """
    if not {"time", "event"} <= set(survival.columns):
        raise OmicsReproError(
            f"{source} must have the columns 'time' (days) and 'event', not "
            f"{format_examples(survival.columns)}."
        )
    time = survival["time"]
    if time.dtype.kind == "m":
        time = time / pd.Timedelta(days=1)
    time = _parse_numbers(time, source).astype(float)
    event = survival["event"]
    if not is_bool_dtype(event) and not event.dropna().isin([0, 1]).all():
        raise OmicsReproError(
            "The column 'event' must be 1 or True for an event and 0 or False for "
            f"censoring, not {format_examples(event.dropna().unique())}."
        )
    if len(invalid_ids := time.index[(time < 0) | np.isinf(time)]):
        raise OmicsReproError(
            f"{source}['time'] is negative or infinite for {format_examples(invalid_ids)}."
        )
    return pd.DataFrame({"time": time.where(event.notna()), "event": event.isin([1, True])})
