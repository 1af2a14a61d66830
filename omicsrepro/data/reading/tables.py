"""The types that pass between the reader's stages, and the limits on their size."""

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from omicsrepro.data.cohort import FlowStep
from omicsrepro.data.reading.cells import (
    MISSING_NUMBERS,
    fold_case,
    format_location,
    format_names,
    infer_decimal_mark,
    is_number,
    parse_numbers,
    to_strings,
)
from omicsrepro.data.reading.names import find_name, is_id_column, normalize_id, normalize_name
from omicsrepro.data.table import Scale
from omicsrepro.data.validation import build_omics_frame
from omicsrepro.errors import OmicsReproError

# The papers' largest layer is 395,007 features by 723 patients.
LIMITS = {
    "bytes": 50_000_000_000,
    "bytes in a workbook": 500_000_000,
    "bytes of settings": 1_000_000,
    "files": 200_000,
    "characters in a line": 200_000_000,
    "values": 2_500_000_000,
    "rows or columns": 5_000_000,
    "ids": 100_000,
    "cells": 50_000_000,
}
CONFLICT_SEPARATOR = "\x1f"
"""Joins the conflicting values of an id's rows. They are an error only if the column is used."""
DUPLICATE_COLUMN_MARKER = " (column "
_MAX_NUMERIC_CATEGORIES = 10
_COPY_BLOCK_COLUMNS = 512


def check_limit(unit: str, amount: float, source: str) -> None:
    if amount > LIMITS[unit]:
        raise OmicsReproError(
            f"{source} exceeds the reader's limit of {LIMITS[unit]:,} {unit}. Save a subset with "
            "the patients and features that you need."
        )


def check_shape(row_count: float, column_count: int, source: str) -> None:
    check_limit("rows or columns", max(row_count, column_count), source)
    check_limit("values", row_count * column_count, source)


@dataclass
class ReadLog:
    """What every stage reports; it becomes ``Cohort.flow`` and ``Cohort.notes``."""

    flow: list[FlowStep] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def record_exclusion(self, criterion: str, excluded_ids: Sequence[str], reason: str) -> None:
        if len(excluded_ids):
            self.flow.append(FlowStep(criterion, self.flow[-1].patients - len(excluded_ids)))
            self.notes.append(
                f"Excluded {len(excluded_ids):,} {reason}: {format_names(excluded_ids)}."
            )

    def format_flow(self) -> str:
        return "; ".join(f"{step}: {count:,}" for step, count in self.flow)


class SampleFormat(NamedTuple):
    """A format in which the GDC or TARGET stores one sample per file."""

    layer: str
    name_pattern: str
    value_columns: tuple[str, ...]
    """Candidates in order of preference; empty for a file without a header."""
    transform: Literal["log2 CPM", "log2", "none"]


@dataclass(frozen=True)
class TableFile:
    """A discovered file, with what its name, first lines and metadata state about it."""

    path: Path
    role: Literal["clinical", "table", "matrix", "long", "per-sample", "sheet", "mudata"] = "table"
    """A ``table`` is a layer if it is in long format, and otherwise clinical."""
    layer: str = ""
    is_default: bool = True
    """Whether the layer is read when the ``layers`` option is not set."""
    is_layer: bool = False
    """Whether its name or ``cohort.yml`` states that it is a layer."""
    scale: Scale | None = None
    patients: Literal["rows", "columns"] | None = None
    decimal: str | None = None
    sheet: str | None = None
    columns: Mapping[str, str | list[str]] | None = None
    """For a table of several layers, the patterns of each layer's column names."""
    sample_format: SampleFormat | None = None
    layout: Layout | None = None

    @property
    def name(self) -> str:
        return self.path.name


@dataclass(frozen=True)
class TextTable:
    """A parsed table whose cells are all text."""

    source: str
    header: list[str]
    rows: list[list[str]]
    separator: str = "\t"
    decimal: str | None = None
    is_optional: bool = False
    """Whether to skip the table if it shares no id with the others."""

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The cells under unique column names, without empty unnamed or duplicate columns."""
        columns: dict[str, list[str]] = {}
        names_by_key: dict[str, str] = {}
        for number, (name, *cells) in enumerate(zip(self.header, *self.rows, strict=True), 1):
            if not name and not any(cells):
                continue
            name = name or f"Unnamed: {number}"
            if fold_case(name) in names_by_key:
                if columns[names_by_key[fold_case(name)]] == cells:
                    continue
                name = f"{name}{DUPLICATE_COLUMN_MARKER}{number})"
            names_by_key[fold_case(name)] = name
            columns[name] = cells
        return pd.DataFrame(columns, dtype=object)

    def has_column(self, name: str | None) -> bool:
        """Return whether ``name`` is a column of the table or, if it is wide, of its transpose."""
        row_names = [row[0] for row in self.rows] if len(self.rows) < len(self.header) else []
        names = map(normalize_name, [*self.header[:999], *row_names])
        return name is not None and normalize_name(name) in filter(None, names)

    def get_column(self, name: str) -> pd.Series:
        return self.frame[find_name(f"column in {self.source}:", name, self.frame)]

    @cached_property
    def candidate_ids(self) -> set[str]:
        """The normalized cells of every column that could hold sample ids."""
        ids: set[str] = set()
        for index, (name, *cells) in enumerate(zip(self.header, *self.rows, strict=True)):
            is_distinct = 2 * len(set(cells)) > len(cells)
            if (
                index == 0
                or is_id_column(name)
                or (is_distinct and not is_number(to_strings(cells)).any())
            ):
                ids.update(normalize_id(c) for c in set(cells) if c.lower() not in MISSING_NUMBERS)
        return ids

    def transpose(self) -> TextTable:
        header, *rows = map(list, zip(self.header, *self.rows, strict=True))
        return replace(self, header=header, rows=rows)


class Layout(NamedTuple):
    preview: TextTable
    """The header and the first rows."""
    header_line: int = 0
    """The line on which the header ends, counted from 1."""
    preamble: Sequence[list[str]] = ()
    """The rows above the header."""
    annotation_count: int = 0
    """The number of columns after the first that the file declares to be annotations."""


class TextColumn(NamedTuple):
    name: str
    cells: list[str]

    def parse(self, source: str, row_names: list[str]) -> np.ndarray:
        """Return the cells as numbers."""
        cells = to_strings(self.cells)
        mark = infer_decimal_mark(cells, "\t", f"{source}, column {self.name!r}")
        return parse_numbers(
            cells, lambda row: format_location(source, row_names[row], self.name), mark
        )


@dataclass(frozen=True)
class Matrix:
    """A parsed numeric table, in the file's orientation."""

    source: str
    values: np.ndarray
    """float32, with a column for each name in ``header``."""
    header: list[str]
    text_columns: list[TextColumn]
    notes: list[str] = field(default_factory=list)
    scale: Scale | None = None
    patients: str | None = None
    sample_types: Sequence[int | None] = ()
    """For each row, the sample type code that a sample sheet states."""

    @cached_property
    def candidate_ids(self) -> set[str]:
        """Every normalized row or column name that could be a sample id."""
        axes = [self.header, [self.text_columns[0].name], *(c.cells for c in self.text_columns)]
        names = {name for axis in axes if len(axis) <= LIMITS["ids"] for name in axis}
        return set(map(normalize_id, names)) - {""}


class Study(NamedTuple):
    """What every format is parsed into."""

    tables: list[TextTable]
    matrices: dict[str, Matrix]


@dataclass(frozen=True)
class SampleMatrix:
    """A layer with one row per sample."""

    source: str
    values: np.ndarray
    """A view with a row for each of ``ids``, and a column for every feature of the file."""
    ids: list[str]
    features: pd.Series
    """The names of the features to keep, indexed by their columns in ``values``."""
    scale: Scale | None
    sample_types: Sequence[int | None]

    def copy_rows(
        self, rows: np.ndarray, patient_ids: pd.Index, features: pd.Series
    ) -> pd.DataFrame:
        """Return a C-ordered copy, made in blocks that fit the CPU cache. Row -1 is all NaN."""
        columns = features.index.to_numpy()
        values = np.empty((len(rows), len(columns)), np.float32)

        def copy_block(start: int) -> None:
            block = columns[start : start + _COPY_BLOCK_COLUMNS]
            selector = slice(block[0], block[-1] + 1) if (np.diff(block) == 1).all() else block
            values[:, start : start + len(block)] = self.values[:, selector][rows]

        with ThreadPoolExecutor(4) as executor:
            list(executor.map(copy_block, range(0, len(columns), _COPY_BLOCK_COLUMNS)))
        values[rows < 0] = np.nan
        return build_omics_frame(values, patient_ids, pd.Index(features.array))


@dataclass(frozen=True)
class ClinicalTable:
    """The joined clinical tables, with one row per id. Columns are converted on demand."""

    cells: pd.DataFrame
    """Text, with "" for missing values, indexed by id."""
    origins: dict[str, TextTable]
    """The table that each column came from."""
    id_column: str
    patient_column: str | None = None

    @property
    def source(self) -> str:
        return self.origins[self.id_column].source

    def has_column(self, name: str) -> bool:
        return normalize_name(name) in map(normalize_name, self.cells.columns)

    def locate_column(self, column: str) -> str:
        return f"{self.origins[column].source}, column {column!r}"

    def find_column(self, name: str) -> str:
        column = find_name("clinical column", name, self.cells.columns)
        prefix = fold_case(column) + DUPLICATE_COLUMN_MARKER
        if any(fold_case(other).startswith(prefix) for other in self.cells.columns):
            raise OmicsReproError(
                f"{self.origins[column].source} has two columns named {column!r}, with different "
                "values. Rename one."
            )
        return column

    def parse_categories(self, column: str) -> pd.Series:
        """Return the column as text, with the most frequent spelling of each value."""
        cells = self._get_consistent_cells(column)
        counts = Counter(cells)
        spellings: dict[str, str | None] = {}
        for cell in sorted(counts, key=lambda cell: (-counts[cell], len(cell), cell)):
            spellings.setdefault(fold_case(cell).rstrip("."), cell or None)
        if "+" not in spellings:
            spellings |= dict.fromkeys(("-", "–", "—"))
        values = [spellings[fold_case(cell).rstrip(".")] for cell in cells]
        return pd.Series(values, cells.index, "str", column)

    def parse_numbers(self, column: str) -> pd.Series:
        cells, table = to_strings(self._get_consistent_cells(column)), self.origins[column]
        location = self.locate_column(column)
        mark = table.decimal or infer_decimal_mark(cells, table.separator, location)
        values = parse_numbers(cells, lambda row: f"{location}, id {self.cells.index[row]!r}", mark)
        return pd.Series(values, self.cells.index, name=column)

    def parse_column(self, column: str) -> pd.Series:
        """Return numbers if the column is a measurement, and categories otherwise."""
        cells = set(self._get_consistent_cells(column))
        is_numeric = is_number(to_strings(c for c in cells if fold_case(c) not in MISSING_NUMBERS))
        if is_numeric.sum() > _MAX_NUMERIC_CATEGORIES or (is_numeric.all() and len(is_numeric)):
            return self.parse_numbers(column)
        return self.parse_categories(column)

    def parse_annotation(self, column: str) -> pd.Series:
        """Return the parsed column, or its text if it holds ids or cannot be parsed."""
        try:
            if not is_id_column(column) and column != self.id_column:
                return self.parse_column(column)
        except OmicsReproError:
            pass
        cells = self.cells[column].astype("str").str.replace(CONFLICT_SEPARATOR, " | ")
        return cells.where(cells != "")

    def _get_consistent_cells(self, column: str) -> pd.Series:
        for row_id, cell in self.cells[column].items():
            if CONFLICT_SEPARATOR in cell:
                raise OmicsReproError(
                    f"{self.origins[column].source} has several rows for {row_id!r} that conflict "
                    f"in {column!r}: {format_names(cell.split(CONFLICT_SEPARATOR))}. Keep the "
                    "correct row, or give each sample its own id."
                )
        return self.cells[column]


@dataclass(frozen=True)
class MatchedStudy:
    """The clinical table and the layers, aligned row by row."""

    clinical: ClinicalTable
    layers: dict[str, SampleMatrix]
    row_indices: dict[str, np.ndarray]
    """For each layer, its row for each row of the clinical table; -1 for an absent patient."""

    def filter_rows(
        self, mask: pd.Series, criterion: str, reason: str, log: ReadLog
    ) -> MatchedStudy:
        is_kept, cells = mask.to_numpy(), self.clinical.cells
        log.record_exclusion(criterion, cells.index[~is_kept].tolist(), reason)
        row_indices = {name: rows[is_kept] for name, rows in self.row_indices.items()}
        return MatchedStudy(replace(self.clinical, cells=cells[is_kept]), self.layers, row_indices)


class Outcome(NamedTuple):
    """The encoded outcome of a ``MatchedStudy``."""

    task: str
    labels: pd.Series
    """Class indices, events or measurements; its name is the outcome's column."""
    classes: tuple[str, ...]
    survival: pd.DataFrame | None
    time_columns: list[str]
