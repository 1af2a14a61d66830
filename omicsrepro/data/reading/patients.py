"""New patients, without an outcome: their ids, and their alignment with the training features."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from omicsrepro.data.cohort import Cohort
from omicsrepro.data.reading.cells import (
    fold_case,
    format_names,
    mask_missing_codes,
    normalize_text,
)
from omicsrepro.data.reading.names import (
    SUMMARY_PATTERN,
    infer_sample_type,
    is_id_column,
    parse_sample_id,
)
from omicsrepro.data.reading.tables import (
    ClinicalTable,
    MatchedStudy,
    Matrix,
    SampleMatrix,
    TextTable,
)
from omicsrepro.data.table import CLINICAL
from omicsrepro.errors import OmicsReproError


class Patients(dict[str, pd.DataFrame]):
    """A frame for each layer, which ``predict`` accepts, and ``notes`` on how they were read."""

    notes: tuple[str, ...] = ()


class Schema(NamedTuple):
    """What a training cohort or a fitted model expects of new patients."""

    features: Mapping[str, pd.Index]
    categories: Mapping[str, Sequence[Any]]
    """The levels of each categorical clinical feature."""
    classes: Sequence[str]
    allows_absent: bool
    """Whether a layer or a feature may be absent, which the model then reports."""

    @property
    def compares_sample_types(self) -> bool:
        """Whether the classes are sample types, so that normal samples are to be predicted too."""
        sample_types = set(map(infer_sample_type, self.classes)) - {None}
        return len(sample_types) > 1

    @property
    def omics_layers(self) -> tuple[str, ...]:
        return tuple(name for name in self.features if name != CLINICAL)


def get_schema(like: Any) -> Schema:
    """Return the schema of a cohort, a fitted model or a model's training record."""
    if isinstance(like, Cohort):
        clinical = like.layers.get(CLINICAL, pd.DataFrame()).select_dtypes(exclude="number")
        categories = {name: column.dropna().unique() for name, column in clinical.items()}
        features = {name: layer.columns for name, layer in like.layers.items()}
        return Schema(features, categories, like.classes, False)
    record = getattr(like, "training_", like)
    if not hasattr(record, "features"):
        raise OmicsReproError(
            "like must be the training cohort or a model that was fitted on it, not "
            f"{type(like).__name__}."
        )
    return Schema(record.features, record.categories.get(CLINICAL, {}), record.classes, True)


def build_id_table(matrices: Mapping[str, Matrix], schema: Schema) -> TextTable:
    """Return a clinical table of the ids on each matrix's axis that lacks the schema's features."""
    rows: dict[object, list[str]] = {}
    for layer, matrix in matrices.items():
        features = set(schema.features[layer].str.lower())
        axes = [matrix.header, *(column.cells for column in matrix.text_columns)]
        counts = [len(features & {name.strip().lower() for name in axis}) for axis in axes]
        if not any(counts):
            raise _build_absent_features_error(matrix.source, schema.features[layer])
        row_ids = max(matrix.text_columns, key=lambda column: is_id_column(column.name)).cells
        ids = matrix.header if max(counts) > counts[0] else row_ids
        ids = [text for text in map(normalize_text, ids) if not re.fullmatch(SUMMARY_PATTERN, text)]
        rows |= {parse_sample_id(text): [text] for text in ids if text}
    return TextTable("the layers", ["id"], list(rows.values()))


def build_patients(study: MatchedStudy, schema: Schema, notes: list[str]) -> Patients:
    """Return the study's patients with the layers, features and categories of ``schema``."""
    patients, clinical = Patients(), study.clinical
    for name, expected in schema.features.items():
        if name == CLINICAL:
            present = [column for column in expected if clinical.has_column(column)]
            if len(present) < len(expected):
                raise OmicsReproError(
                    f"The new patients lack the clinical features "
                    f"{format_names(expected.drop(present), 20)}. Add them to clinical.csv, with "
                    "the ids; a value that is unknown may be empty."
                )
            columns = {c: _align_covariate(clinical, c, schema, notes) for c in expected}
            patients[name] = pd.DataFrame(columns)
        elif layer := study.layers.get(name):
            features = _align_features(layer, expected, schema.allows_absent, notes)
            patients[name] = layer.copy_rows(
                study.row_indices[name], clinical.cells.index, features
            )
        elif not schema.allows_absent:
            raise OmicsReproError(f"The new patients lack the layer {name!r}. Add {name}.csv.")
    patients.notes = tuple(notes)
    return patients


def _build_absent_features_error(source: str, names: Sequence[str] | pd.Index) -> OmicsReproError:
    return OmicsReproError(
        f"{source} lacks features of the cohort: {format_names(names)}. Process the new patients "
        "as the cohort was; a feature that was not measured may be empty."
    )


def _align_features(
    layer: SampleMatrix, expected: pd.Index, allows_absent: bool, notes: list[str]
) -> pd.Series:
    exact_indices = {name: index for index, name in layer.features.items()}
    folded_indices = {name.lower(): index for name, index in exact_indices.items()}
    indices = {name: exact_indices.get(name, folded_indices.get(name.lower())) for name in expected}
    absent = [name for name, index in indices.items() if index is None]
    if len(absent) == len(expected) or (absent and not allows_absent):
        raise _build_absent_features_error(layer.source, absent)
    present = expected.drop(absent)
    features = pd.Series(present, [indices[name] for name in present])
    if extra := layer.features.drop(features.index).tolist():
        notes.append(f"{layer.source}: excluded {format_names(extra)}, which the cohort lacks.")
    return features


def _align_covariate(
    clinical: ClinicalTable, name: str, schema: Schema, notes: list[str]
) -> pd.Series:
    column = clinical.find_column(name)
    if name not in schema.categories:
        return mask_missing_codes(clinical.parse_numbers(column), notes)
    spellings = {fold_case(str(value)): str(value) for value in schema.categories[name]}
    values = clinical.parse_categories(column)
    if unseen := [value for value in values.dropna().unique() if fold_case(value) not in spellings]:
        notes.append(f"In {column!r}, the cohort has no patient with {format_names(unseen)}.")
    values = values.map(lambda value: spellings.get(fold_case(value), value), na_action="ignore")
    return values.astype("str")
