"""Stage 4: resolve the sample ids. Join the clinical tables, and orient each matrix by its ids."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from omicsrepro.data.reading.cells import (
    MISSING_VALUES,
    fold_case,
    format_count,
    format_names,
    is_missing_number,
    is_number,
    normalize_text,
    to_strings,
)
from omicsrepro.data.reading.names import (
    DECOY_COLUMN,
    SUMMARY_PATTERN,
    SampleId,
    count_shared_ids,
    extract_id,
    find_name,
    is_clinical_column,
    is_feature_annotation,
    is_id_column,
    is_patient_column,
    is_unnamed_column,
    normalize_id,
    normalize_name,
    parse_sample_id,
)
from omicsrepro.data.reading.settings import Settings
from omicsrepro.data.reading.tables import (
    CONFLICT_SEPARATOR,
    LIMITS,
    ClinicalTable,
    Matrix,
    SampleMatrix,
    Study,
    TextColumn,
    TextTable,
    check_limit,
)
from omicsrepro.errors import OmicsReproError

_DECOY_ROW = r"(?i)(REV|CON|DECOY)__.*"
# Decimals, negative numbers, dates, and the conflicting values of merged rows.
_NOT_AN_ID = rf"-?\d*[.,]\d+$|-\d|\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}\b|.*{CONFLICT_SEPARATOR}"
_GENE_FAMILIES = {"mar": "MARCH", "mrz": "MARCH", "sep": "SEPT", "oct": "OCT", "dec": "DEC"}
_MONTH_NAMES = {"03": "mar", "09": "sep", "10": "oct", "12": "dec"}
_DATE = (
    r"(?i)(?P<day>\d\d?)[-./ ]+(?P<month>mar|mrz|sep|oct|dec)t?\.?(?:[-./ ]\d{2,4})?"
    r"|(?P<month2>mar|sep|oct|dec)[- ](?P<day2>\d\d)"
    r"|(?P<year>\d{4})-(?P<month3>03|09|10|12)-(?P<day3>\d\d)(?:[ T]00:00:00)?"
)
# MARC1 and MARCH1 both become the first of March, and MARC2 and MARCH2 the second.
_AMBIGUOUS_GENES = {"MARCH1", "MARCH2"}


def resolve_samples(
    study: Study, settings: Settings, notes: list[str]
) -> tuple[ClinicalTable, dict[str, SampleMatrix]]:
    """Return the joined clinical table, and each layer with one row per sample."""
    if not study.tables:
        for matrix in study.matrices.values():
            if (outcome := settings.options.outcome) in matrix.header:
                raise OmicsReproError(
                    f"{matrix.source} has the outcome {outcome!r}, but is read as a layer. In "
                    f"cohort.yml, set 'layer: clinical' for it under files; or, if it also holds "
                    "features, name them under columns."
                )
        raise OmicsReproError(
            f"{settings.name} has no clinical table. Add one, such as clinical.csv, with a column "
            "of patient ids and a column for the outcome. Rows are never matched by position."
        )
    known_ids = set().union(*(table.candidate_ids for table in study.tables))
    matrices = {name: _extract_ids(m, known_ids, notes) for name, m in study.matrices.items()}
    layer_ids = set().union(*(matrix.candidate_ids for matrix in matrices.values()))
    if id_column := settings.options.id_column:
        columns = dict.fromkeys(name for table in study.tables for name in table.header)
        id_column = find_name("id column", id_column, columns)

    def rank_table(table: ClinicalTable) -> tuple[object, ...]:
        """Prefer a table of samples as the one to which the others are joined."""
        ids = table.cells.index
        lists_samples = table.patient_column or any(parse_sample_id(i).sample_type for i in ids)
        shared_count = count_shared_ids(ids, layer_ids)
        is_chosen = table.id_column == id_column
        is_required = not table.origins[table.id_column].is_optional
        size = shared_count, table.cells.shape[1]
        return is_chosen, shared_count > 0, is_required, bool(lists_samples), size

    tables = [_index_table(table, layer_ids, id_column, notes) for table in study.tables]
    clinical, *others = sorted(tables, key=rank_table, reverse=True)
    if settings.patient_column:
        clinical = replace(clinical, patient_column=clinical.find_column(settings.patient_column))
    for other in others:
        clinical = _join_tables(clinical, other, notes)
    if not settings.patient_column:
        patient_column = _infer_patient_column(clinical, settings.options.site or "")
        clinical = replace(clinical, patient_column=patient_column)
    return clinical, {name: _orient_matrix(m, clinical, notes) for name, m in matrices.items()}


def _extract_ids(matrix: Matrix, known_ids: set[str], notes: list[str]) -> Matrix:
    """If no name is an id, replace the names that contain one, such as file paths, by that id."""
    if matrix.candidate_ids & known_ids:
        return matrix
    (name, row_names), *others = matrix.text_columns
    for axis in sorted((matrix.header, row_names), key=len):
        ids = [extract_id(text, known_ids) for text in axis[: LIMITS["ids"]]]
        counts = Counter(filter(None, ids))
        if len(counts) < 3 or len(ids) < len(axis):
            continue
        sample_id, count = counts.most_common(1)[0]
        examples = format_names([text for text, i in zip(axis, ids, strict=True) if i == sample_id])
        if count > 1 and not parse_sample_id(sample_id).sample_type:
            raise OmicsReproError(
                f"{matrix.source} has several samples for {sample_id!r}: {examples}. Keep one, or "
                "use the full names as the ids of the clinical table."
            )
        notes.append(f"{matrix.source}: extracted ids from names: {sample_id!r} from {examples}.")
        names = [extracted or text for text, extracted in zip(axis, ids, strict=True)]
        if axis is matrix.header:
            return replace(matrix, header=names)
        return replace(matrix, text_columns=[TextColumn(name, names), *others])
    return matrix


def _index_table(
    table: TextTable, layer_ids: set[str], id_column: str | None, notes: list[str]
) -> ClinicalTable:
    frame = table.frame
    column, shared_count = _find_id_column(frame, layer_ids, id_column)
    if not shared_count and 2 * count_shared_ids(table.header[1:], layer_ids) > frame.shape[1]:
        frame = table.transpose().frame
        column = frame.columns[0]
        notes.append(f"{table.source}: patients are columns.")
    check_limit("ids", frame[column].nunique(), table.source)
    frame = frame.map(lambda cell: "" if cell.casefold() in MISSING_VALUES else cell).astype(object)
    notes.append(
        f"{table.source}: {format_count(len(frame), 'row')} and "
        f"{format_count(frame.shape[1], 'column')}, with the ids in {column!r}."
    )
    if unnamed_count := int((frame[column] == "").sum()):
        notes.append(
            f"{table.source}: excluded {format_count(unnamed_count, 'row')} without an id."
        )
        frame = frame[frame[column] != ""]
    if frame.empty:
        raise OmicsReproError(f"{table.source} has no ids in {column!r}. Set id_column.")
    cells = _merge_duplicate_rows(frame, column, table.source, notes)
    patient_column = _find_patient_column(cells.drop(columns=column))
    return ClinicalTable(cells, dict.fromkeys(cells, table), column, patient_column)


def _find_id_column(
    frame: pd.DataFrame, layer_ids: set[str], id_column: str | None
) -> tuple[str, int]:
    """Return the column that shares most ids with the layers, and the number that it shares."""
    first_index = int(is_unnamed_column(frame.columns[0]))  # A saved index may precede the ids.
    candidates = {
        name: set(frame[name])
        for index, name in enumerate(frame)
        if name == id_column
        or index <= first_index
        or is_id_column(name)
        or not is_number(to_strings(set(frame[name]))).any()
    }
    counts = {name: count_shared_ids(ids, layer_ids) for name, ids in candidates.items()}

    def rank_column(name: str) -> tuple[object, ...]:
        values, has_id_name = candidates[name], is_id_column(name)
        if 2 * counts[name] <= max(counts.values()):
            return name == id_column, False, is_patient_column(name), has_id_name
        is_row_index = is_unnamed_column(name) and all(map(str.isdigit, values))
        is_plausible = not is_row_index and (has_id_name or len(values) == len(frame))
        ids = set(map(parse_sample_id, values))
        granularity = len(ids), any(sample.sample_type for sample in ids)
        return name == id_column, True, is_plausible, counts[name], granularity, has_id_name

    best = max(candidates, key=rank_column)
    return best, counts[best]


def _find_patient_column(cells: pd.DataFrame) -> str | None:
    """Return the column that assigns samples to patients. A two-valued column is a flag."""
    candidates = [
        name
        for name in cells
        if (is_patient_column(name) or normalize_name(name) in ("id", "submitter id"))
        and cells[name].nunique() > 2
    ]
    return max(
        candidates, key=lambda name: (is_patient_column(name), -cells[name].nunique()), default=None
    )


def _infer_patient_column(clinical: ClinicalTable, site: str) -> str | None:
    """Return the column, whatever its name, whose repeated values identify patients."""
    cells = clinical.cells.drop(columns=clinical.id_column)
    named = clinical.patient_column or _find_patient_column(cells)
    has_groups = named and not cells.loc[cells[named] != "", named].is_unique
    if has_groups or parse_sample_id(cells.index[0]).is_barcode:
        return named
    columns = [c for c in cells if not is_clinical_column(c) and fold_case(c) != fold_case(site)]
    candidates = [column for column in columns if _has_patient_ids(cells, column)]
    return max(candidates, key=lambda column: cells[column].nunique(), default=named)


def _has_patient_ids(cells: pd.DataFrame, column: str) -> bool:
    """Return whether a column forms many small groups that are unlikely to be categories."""
    is_filled = cells[column] != ""
    cells = cells[is_filled]
    values, sizes = cells[column].astype("str"), cells[column].value_counts()
    if not 2 < len(sizes) < len(cells) <= 10 * len(sizes) or values.str.match(_NOT_AN_ID).any():
        return False
    if is_id_column(column):
        return True
    if len(sizes) < 5 or is_filled.mean() < 0.9:
        return False
    if (sizes == max(2, sizes.median())).mean() >= 0.8:  # A paired or repeated-measures design.
        return True
    if 4 * len(sizes) < len(cells):
        return False
    if values.str.fullmatch(r"\d{1,3}").all():  # Consecutive numbers are not a measurement.
        is_consecutive = np.ptp(values.astype(int)) < len(sizes)
        return bool(is_consecutive and len(sizes) >= 10 and sizes.max() <= 6)
    if values.str.replace(r"\d+", "0", regex=True).nunique() == 1 and not values.iloc[0].isdigit():
        return True  # Codes from one template, such as PT-007.
    # Attributes of a patient are constant within the groups, which chance would not explain.
    is_constant = cells.groupby(column).nunique().max() == 1
    match_probability = math.prod(
        (cells[other].value_counts(normalize=True) ** 2).sum()
        for other in is_constant.index[is_constant]
        if cells[other].nunique() < len(sizes)
    )
    return bool(match_probability ** (len(cells) - len(sizes)) < 1e-4)


def _merge_duplicate_rows(
    frame: pd.DataFrame, id_column: str, source: str, notes: list[str]
) -> pd.DataFrame:
    rows_by_id: dict[SampleId, list[list[str]]] = defaultdict(list)
    id_index = list(frame.columns).index(id_column)
    for row in frame.to_numpy().tolist():
        rows_by_id[parse_sample_id(row[id_index])].append(row)
    groups = list(rows_by_id.values())
    if duplicate_ids := [rows[0][id_index] for rows in groups if len(rows) > 1]:
        notes.append(f"{source}: merged the duplicate rows of {format_names(duplicate_ids)}.")
    for index, name in enumerate(frame):  # The GDC also lists earlier and later cancers.
        if duplicate_ids and "diagnosis is primary disease" in normalize_name(name):
            notes.append(f"{source}: of several diagnoses, used the primary disease.")
            groups = [
                [row for row in rows if row[index].lower() == "true"] or rows for rows in groups
            ]
    merged = [
        rows[0] if len(rows) == 1 else list(map(_merge_cells, zip(*rows, strict=True)))
        for rows in groups
    ]
    ids = [rows[0][id_index] for rows in groups]
    return pd.DataFrame(merged, ids, frame.columns, dtype=object).assign(**{id_column: ids})


def _merge_cells(cells: tuple[str, ...]) -> str:
    distinct = {fold_case(cell): cell for cell in dict.fromkeys(cells) if cell}
    return CONFLICT_SEPARATOR.join(distinct.values())


def _join_tables(left: ClinicalTable, right: ClinicalTable, notes: list[str]) -> ClinicalTable:
    rows_by_id = {parse_sample_id(row_id): row for row, row_id in enumerate(right.cells.index)}
    right_ids = set(map(normalize_id, right.cells.index))
    if not left.patient_column and not count_shared_ids(left.cells.index, right_ids):
        counts = left.cells.apply(count_shared_ids, normalized_ids=right_ids)
        if 2 * counts.max() > len(right_ids):  # The right table lists the patients of the samples.
            left = replace(left, patient_column=str(counts.idxmax()))
    rows = []
    for row_id, patient in left.cells[left.patient_column or left.id_column].items():
        sample = parse_sample_id(str(row_id))
        keys = (sample, sample._replace(sample_type=None), parse_sample_id(patient))
        rows.append(next((rows_by_id[key] for key in keys if key in rows_by_id), -1))
    if max(rows) < 0 and right.origins[right.id_column].is_optional:
        notes.append(f"Did not use {right.source}, which shares no id with {left.source}.")
        return left
    if max(rows) < 0:
        raise OmicsReproError(
            f"{right.source} shares no id with {left.source}: their ids are "
            f"{format_names(right.cells.index, 1)}, and {format_names(left.cells.index, 1)}. Use "
            "the same ids in both."
        )
    if unmatched := right.cells.index.delete([row for row in rows if row >= 0]).tolist():
        notes.append(f"{right.source}: excluded {format_names(unmatched)}, not in {left.source}.")
    aligned = right.cells.reset_index(drop=True).reindex(rows, fill_value="")
    columns, origins = dict(left.cells.items()), dict(left.origins)
    names_by_key = {fold_case(name): name for name in left.cells}
    for name in aligned.columns.drop(right.id_column):
        cells = aligned[name].set_axis(left.cells.index)
        if (existing := names_by_key.get(fold_case(name))) is None:
            columns[name], origins[name] = cells, right.origins[name]
        elif existing != left.id_column:
            pairs = zip(columns[existing], cells, strict=True)
            columns[existing] = pd.Series(list(map(_merge_cells, pairs)), cells.index, object)
            sources = f"{origins[existing].source} with {right.source}"
            origins[existing] = replace(origins[existing], source=sources)
    return replace(left, cells=pd.DataFrame(columns), origins=origins)


def _orient_matrix(matrix: Matrix, clinical: ClinicalTable, notes: list[str]) -> SampleMatrix:
    source, known_ids = matrix.source, set(map(normalize_id, clinical.cells.index))

    def count_patients(names: list[str]) -> int:
        return count_shared_ids(names, known_ids) if len(names) <= LIMITS["ids"] else 0

    if not len(matrix.values):
        raise OmicsReproError(f"{source} has no rows below its header.")
    text_columns = _drop_row_numbers(matrix, known_ids)
    id_column = _find_row_ids(text_columns, [count_patients(c.cells) for c in text_columns])
    counts = {
        "rows": count_patients(id_column.cells),
        "columns": count_patients([*matrix.header, *(column.name for column in text_columns)]),
    }
    axis = matrix.patients or _infer_patient_axis(matrix, counts["rows"], counts["columns"])
    if not counts[axis]:
        raise OmicsReproError(
            f"{source} shares no id with the clinical table, whose first id in "
            f"{clinical.id_column!r} is {clinical.cells.index[0][:60]!r}. Its first row is "
            f"{id_column.cells[0][:60]!r} and its first column "
            f"{(matrix.header or [text_columns[-1].name])[0][:60]!r}. Use the same ids in both, "
            "since rows are never matched by position. If it is not a layer, move it or set layers."
        )
    notes += matrix.notes
    if axis == "rows":
        # A column is also parsed as text if it merely could have held ids.
        numeric_columns = [
            column
            for column in text_columns
            if column is not id_column
            and not (is_id_column(column.name) or is_feature_annotation(column.name))
            and is_number(to_strings(column.cells)).any()
        ]
        values, names = _prepend_columns(matrix, numeric_columns, id_column)
        ids, used_columns = id_column.cells, [id_column, *numeric_columns]
    else:
        annotations = [c for c in text_columns if normalize_id(c.name) not in known_ids]
        if not annotations:
            raise OmicsReproError(f"{source} has no column of feature names. Add one.")
        annotations.sort(key=lambda column: is_number(to_strings(column.cells[:50])).mean() > 0.5)
        numeric_columns = [c for c in text_columns if normalize_id(c.name) in known_ids]
        values, ids = _prepend_columns(matrix, numeric_columns, annotations[0])
        values, names = values.T, _get_feature_names(annotations)
        used_columns = [annotations[0], *numeric_columns]
    if unused := [column.name for column in text_columns if column not in used_columns]:
        notes.append(f"{source}: excluded the annotation columns {format_names(unused, 6)}.")
    features = _select_features(names, values, source, notes)
    notes.append(
        f"{source}: {format_count(len(features), 'feature')} for "
        f"{format_count(sum(map(bool, ids)), 'id')}, with patients as {axis}."
    )
    ids = list(map(normalize_text, ids))
    return SampleMatrix(source, values, ids, features, matrix.scale, matrix.sample_types)


def _drop_row_numbers(matrix: Matrix, known_ids: set[str]) -> list[TextColumn]:
    """Return the text columns without a saved index, whose numbers can resemble the ids."""
    (name, cells), *others = matrix.text_columns
    numbered_cells = enumerate(cells, start=int(cells[0] == "1"))
    if not (is_unnamed_column(name) and all(cell == str(i) for i, cell in numbered_cells)):
        return matrix.text_columns
    if any(is_id_column(c.name) or not is_number(to_strings(c.cells[:50])).any() for c in others):
        others_have_ids = any(count_shared_ids(c.cells[:999], known_ids) for c in others)
        if others_have_ids or not known_ids.issuperset(cells):
            return others
    elif cells[0] == "0" and "0" not in known_ids and "1" in known_ids:
        raise OmicsReproError(
            f"{matrix.source}: its first column holds row numbers from 0, not ids. Rows are never "
            "matched by position: save the table with its ids."
        )
    return matrix.text_columns


def _find_row_ids(columns: list[TextColumn], patient_counts: list[int]) -> TextColumn:
    ranks = [
        (2 * count > max(patient_counts), not is_unnamed_column(name), is_id_column(name), count)
        for (name, _), count in zip(columns, patient_counts, strict=True)
    ]
    return columns[ranks.index(max(ranks)) if any(patient_counts) else 0]


def _infer_patient_axis(matrix: Matrix, row_count: int, column_count: int) -> str:
    """Compare proportions: numeric ids can match a small proportion of numeric gene ids."""
    proportions = row_count / len(matrix.values), column_count / (len(matrix.header) + 1)
    if 2 * min(proportions) > max(proportions) and min(row_count, column_count) > 1:
        raise OmicsReproError(
            f"{matrix.source}: both its row names and its column names match patient ids. Set "
            "'patients: rows' or 'patients: columns' for it in cohort.yml."
        )
    return "rows" if proportions[0] >= proportions[1] else "columns"


def _prepend_columns(
    matrix: Matrix, columns: list[TextColumn], row_names: TextColumn
) -> tuple[np.ndarray, list[str]]:
    """Return the matrix's values and header, with ``columns`` parsed as numbers."""
    if not columns:
        return matrix.values, matrix.header
    numbers = [
        column.parse(matrix.source, row_names.cells).astype(np.float32) for column in columns
    ]
    return np.column_stack([*numbers, matrix.values]), [c.name for c in columns] + matrix.header


def _get_feature_names(annotations: list[TextColumn]) -> list[str]:
    """Return the first column, with Entrez ids for missing symbols, and decoys prefixed."""
    names = annotations[0].cells
    for column in annotations[1:]:
        if "entrez" in normalize_name(column.name):
            names = np.where(is_missing_number(to_strings(names)), column.cells, names).tolist()
        elif DECOY_COLUMN.fullmatch(normalize_name(column.name)):
            is_decoy = to_strings(column.cells).str.lower().isin(["+", "1", "true", "yes"])
            names = np.where(is_decoy, np.strings.add("DECOY__", names), names).tolist()
    return names


def _select_features(
    names: list[str], values: np.ndarray, source: str, notes: list[str]
) -> pd.Series:
    """Return the names of the features to keep, indexed by their columns in ``values``."""
    features = pd.Series(names, dtype="str")
    needs_normalizing = features.str.contains(r"[^!-~]")
    features[needs_normalizing] = list(map(normalize_text, features[needs_normalizing]))
    features = _restore_gene_symbols(features, source, notes)
    is_unnamed, is_summary = features == "", features.str.fullmatch(SUMMARY_PATTERN)
    if not np.isnan(values[:, np.flatnonzero(is_unnamed)]).all():
        notes.append(f"{source}: excluded {format_count(is_unnamed.sum(), 'unnamed feature')}.")
    if summaries := features[is_summary].tolist():
        notes.append(f"{source}: excluded the summaries {format_names(summaries)}.")
    if (is_decoy := features.str.fullmatch(_DECOY_ROW)).any():
        decoys = features[is_decoy].str.removeprefix("DECOY__").tolist()
        notes.append(f"{source}: excluded the decoys and contaminants {format_names(decoys)}.")
    features = features[~is_unnamed & ~is_summary & ~is_decoy]
    if len(duplicates := features[features.duplicated()]):
        notes.append(
            f"{source}: kept the first occurrence of each feature, and excluded "
            f"{format_count(len(duplicates), 'duplicate')} of "
            f"{format_names(duplicates.unique().tolist())}."
        )
    if features.empty:
        raise OmicsReproError(
            f"{source} has no numeric features. A layer is a table of numbers with patients as "
            "rows or columns; move other tables out of the directory."
        )
    return features.drop(duplicates.index)


def _restore_gene_symbols(features: pd.Series, source: str, notes: list[str]) -> pd.Series:
    """Reverse a spreadsheet's conversion of gene symbols to dates."""
    dates = features[features.str.fullmatch(_DATE)]
    if dates.empty:
        return features
    genes = dates.map(_convert_date_to_gene)
    is_ambiguous = genes.isin(_AMBIGUOUS_GENES) & genes.duplicated(keep=False)
    occurrence = (genes.groupby(genes).cumcount() + 1).astype(str)
    genes = genes.mask(is_ambiguous, dates + " (" + occurrence + ")")
    is_marc = genes.isin(_AMBIGUOUS_GENES) & genes.isin(features)
    genes = genes.mask(is_marc, genes.str.replace("H", ""))
    changes = [f"{date} → {gene}" for date, gene in zip(dates, genes, strict=True)]
    note = f"{source}: restored gene symbols from dates: {format_names(changes, 30)}."
    if is_ambiguous.any() or genes.isin(_AMBIGUOUS_GENES).any():
        note += " The first two days of March may be MARCH1 and 2 or MARC1 and 2."
    notes.append(note)
    return features.mask(features.index.isin(genes.index), genes)


def _convert_date_to_gene(date: str) -> str:
    match = next(re.finditer(_DATE, date))
    month = match["month"] or match["month2"] or _MONTH_NAMES[match["month3"]]
    number = int(match["day"] or match["day2"] or match["day3"])
    if match["year"] and number == 1 and 2001 <= int(match["year"]) <= 2015:
        number = int(match["year"]) - 2000  # Some locales read SEPT2 as September 2002.
    return f"{_GENE_FAMILIES[month.lower()]}{number}"
