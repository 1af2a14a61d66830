"""Stage 3: parse the files, whatever their format, into text tables and numeric matrices."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import chain, compress, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from omicsrepro.data.reading.cells import (
    build_number_error,
    format_cell,
    format_location,
    format_names,
    infer_decimal_mark,
    is_number,
    parse_numbers,
    to_strings,
)
from omicsrepro.data.reading.delimited import (
    open_body,
    read_layout,
    read_text_matrix,
    read_text_table,
)
from omicsrepro.data.reading.files import (
    convert_to_text_table,
    read_parquet,
    split_suffix,
    translate_read_errors,
)
from omicsrepro.data.reading.names import (
    EMBEDDED_BARCODE,
    FEATURE_NAME_COLUMN,
    NORMAL_SAMPLE_TYPES,
    count_shared_ids,
    extract_id,
    find_name,
    infer_sample_type,
    is_clinical_column,
    is_feature_annotation,
    is_id_column,
    is_unnamed_column,
    normalize_name,
    parse_sample_id,
)
from omicsrepro.data.reading.options import ReaderOptions
from omicsrepro.data.reading.settings import Settings
from omicsrepro.data.reading.tables import (
    Layout,
    Matrix,
    SampleFormat,
    Study,
    TableFile,
    TextColumn,
    TextTable,
    check_shape,
)
from omicsrepro.data.table import CLINICAL, SEPARATOR
from omicsrepro.errors import OmicsReproError
from omicsrepro.extras import require_extra
from omicsrepro.progress import create_progress_bar

_VALUE_COLUMN = re.compile(r"values?|npx|expr(ession)?|abundance|intensity|counts?|tpm|beta|level")
_VIEW_COLUMN = re.compile(r"(?i)view|layer|omics?|modality")


def parse_files(
    files: list[TableFile], settings: Settings, notes: list[str], *, needs_outcome: bool
) -> Study:
    """Parse the clinical tables, and then the layers that ``settings`` selects."""
    options = settings.options
    if files and files[0].role == "mudata":
        return _parse_mudata(files[0].path, settings, notes)
    tables, text_matrices, layers = _parse_text_tables(files, options, notes)
    known_ids = set().union(*(table.candidate_ids for table in tables))
    files_by_layer = _group_by_layer(layers)
    is_default = {name: group[0].is_default for name, group in files_by_layer.items()}
    selected = _select_layers(is_default, settings, notes)
    if needs_outcome and tables:
        _check_outcome_column(tables, options.outcome)
    is_label = _create_label_predicate(tables, options.id_column)
    matrices = {}
    for layer, name in selected.items():
        if (file := files_by_layer[name][0]).sample_format:
            sheets = [parse_table(sheet, []) for sheet in files if sheet.role == "sheet"]
            matrices[layer] = _parse_sample_files(files_by_layer[name], sheets, notes)
            continue
        if file.role == "long":
            text_matrices |= _pivot_long_table(parse_table(file, notes), file, known_ids)
        matrix = text_matrices.get(name) or _parse_matrix(file, is_label, known_ids, notes)
        patients = matrix.patients or file.patients
        matrices[layer] = replace(matrix, scale=file.scale, patients=patients)
    return Study(tables, matrices)


def parse_table(file: TableFile, notes: list[str]) -> TextTable:
    """Parse one file with every cell as text."""
    if file.path.suffix.lower() == ".parquet":
        return convert_to_text_table(read_parquet(file.path), file.name)
    return read_text_table(file, file.layout or read_layout(file, notes))


def _parse_text_tables(
    files: list[TableFile], options: ReaderOptions, notes: list[str]
) -> tuple[list[TextTable], dict[str, Matrix], list[TableFile]]:
    """Return the clinical tables, the matrices within text tables, and every layer's file."""
    parsed = [(f, parse_table(f, notes)) for f in files if f.role in ("clinical", "table")]
    matrices: dict[str, Matrix] = {}
    layers = [file for file in files if file.role in ("matrix", "long", "per-sample")]
    for index, (file, table) in enumerate(parsed):
        if file.columns:
            clinical, views = _split_table(table, file.columns, options)
            parsed[index] = replace(file, layer=CLINICAL), clinical
            matrices |= views
            layers += [replace(file, layer=name) for name in views]
    ids = [table.candidate_ids for _, table in parsed]
    needs_clinical = not any(file.role == "clinical" for file, _ in parsed)
    tables: list[TextTable] = []
    for index, (file, table) in enumerate(parsed):
        other_ids = set().union(*ids[:index], *ids[index + 1 :])
        has_outcome = table.has_column(options.outcome)
        has_id_header = count_shared_ids(table.header[1:], other_ids - ids[index]) > 2
        if has_id_header and file.layer != CLINICAL and _has_feature_rows(table):
            layers.append(file)
        elif file.role == "clinical" or (has_outcome and (needs_clinical or not file.is_layer)):
            tables.append(table)
        elif views := _pivot_long_table(table, file, other_ids):
            matrices |= views
            layers += [replace(file, layer=name) for name in views]
        elif file.is_layer:
            layers.append(file)
        elif FEATURE_NAME_COLUMN.fullmatch(normalize_name(table.header[0])):
            notes.append(f"Did not read {file.name}, which describes features.")
        else:
            tables.append(replace(table, is_optional=True))
    return tables, matrices, layers


def _split_table(
    table: TextTable, patterns: Mapping[str, str | list[str]], options: ReaderOptions
) -> tuple[TextTable, dict[str, Matrix]]:
    """Return a matrix for each layer's ``patterns``, and the other columns as a clinical table."""
    frame, source, matrices = table.frame, table.source, {}
    id_column = options.id_column if options.id_column in frame else None
    id_column = id_column or next(filter(is_id_column, frame), frame.columns[0])
    ids = TextColumn("id", frame[id_column].tolist())
    reserved = [id_column, options.outcome, options.site, options.groups, *options.time]
    reserved_keys = set(map(normalize_name, filter(None, [*reserved, *options.clinical])))
    for layer, layer_patterns in patterns.items():
        globs = [layer_patterns] if isinstance(layer_patterns, str) else layer_patterns
        names = [name for name in frame if any(fnmatchcase(name, glob) for glob in globs)]
        names = [name for name in names if normalize_name(name) not in reserved_keys]
        if not names:
            raise OmicsReproError(
                f"{source} has no column that matches {format_names(globs)}, for the layer "
                f"{layer!r}. Correct columns in cohort.yml."
            )
        features = [name.removeprefix(layer + SEPARATOR) for name in names]
        values = _parse_columns(table, names, ids.cells)
        matrices[layer] = Matrix(f"{source} ({layer})", values, features, [ids], patients="rows")
        frame = frame.drop(columns=names)
    header = [name.removeprefix(CLINICAL + SEPARATOR) for name in frame]
    return replace(table, header=header, rows=frame.to_numpy().tolist()), matrices


def _parse_columns(table: TextTable, names: list[str], row_names: list[str]) -> np.ndarray:
    def locate_cell(index: int) -> str:
        row, column = divmod(index, len(names))
        return format_location(table.source, row_names[row], names[column])

    cells = to_strings(table.frame[names].to_numpy().ravel())
    mark = table.decimal or infer_decimal_mark(cells[:100_000], table.separator, table.source)
    return parse_numbers(cells, locate_cell, mark).astype(np.float32).reshape(-1, len(names))


def _has_feature_rows(table: TextTable) -> bool:
    """Return whether most rows hold several numbers under a name that is not clinical."""
    rows = [row for row in table.rows[:20] if not is_clinical_column(row[0])]
    numeric_count = sum(is_number(to_strings(row[1:])).sum() > 2 for row in rows)
    return 4 * numeric_count > 3 * len(table.rows[:20])


def _group_by_layer(layers: list[TableFile]) -> dict[str, list[TableFile]]:
    groups: dict[str, list[TableFile]] = defaultdict(list)
    for file in layers:
        group = groups[file.layer]
        if group and not (file.sample_format and group[0].sample_format):
            raise OmicsReproError(
                f"{group[0].name} and {file.name} would both be the layer {file.layer!r}. Move or "
                "rename one."
            )
        group.append(file)
    return groups


def _select_layers(
    is_default: dict[str, bool], settings: Settings, notes: list[str]
) -> dict[str, str]:
    """Return the name of each layer to read, with the name that it has in the study."""
    if not is_default:
        raise OmicsReproError(
            f"The study has no omics matrix. {' '.join([*notes, ''])}Each layer needs a table of "
            "numbers, such as rna.csv. If one table holds the features and the outcome, name the "
            "features under columns in cohort.yml."
        )
    if settings.is_new_data:
        return _match_model_layers(is_default, settings, notes)
    requested = [name for name in settings.options.layers if name != CLINICAL]
    selected = [find_name("layer", name, is_default) for name in requested]
    selected = selected or [name for name in is_default if is_default[name]]
    if others := [name for name in is_default if name not in selected]:
        notes.append(f"Layers that are read only when named: {format_names(others, 12)}.")
    return {name: name for name in selected}


def _match_model_layers(
    is_default: dict[str, bool], settings: Settings, notes: list[str]
) -> dict[str, str]:
    """Match each of the model's layers by its name, or by a name that extends it: rna_batch2."""
    requested = set(map(normalize_name, settings.options.layers))
    words = {name: normalize_name(name) for name in is_default}
    model_words = {layer: normalize_name(layer) for layer in settings.model_layers}
    matches = {}
    for layer, key in model_words.items():
        names = [name for name in words if words[name] == key] or [
            name
            for name in words
            if f" {key} " in f" {words[name]} " and words[name] not in model_words.values()
        ]
        if len(names) == 1 and (not requested or requested & {key, words[names[0]]}):
            matches[layer] = names[0]
            if words[names[0]] != key:
                notes.append(f"Read {names[0]!r} as the model's layer {layer!r}.")
    absent = [layer for layer in settings.model_layers if layer not in matches]
    unused = [name for name in is_default if is_default[name] and name not in matches.values()]
    if not matches or (absent and unused and not requested):
        raise OmicsReproError(
            f"No file matches the model's layers {format_names(absent, 8)}, and the model has no "
            f"layer named {format_names(unused or list(is_default), 8)}. Name each file after its "
            "layer, or set its layer in cohort.yml. If a layer was not measured, list the others "
            "in layers (--layers)."
        )
    return matches


def _check_outcome_column(tables: list[TextTable], outcome: str | None) -> None:
    """Reject a missing or mistyped outcome before the matrices are parsed, which takes minutes."""
    columns = list(dict.fromkeys(name for table in tables for name in table.header))
    if not outcome:
        raise OmicsReproError(
            f"outcome (--outcome) must name the column to predict: {format_names(columns, 40)}. "
            "`omicsrepro data check` shows their values."
        )
    if all(len(table.header) <= len(table.rows) for table in tables):  # Else it may be transposed.
        find_name("clinical column", outcome, columns)


def _create_label_predicate(
    tables: list[TextTable], id_column: str | None
) -> Callable[[str], bool]:
    """Return a test for matrix columns that hold ids or feature annotations, even numeric ones."""
    names = [id_column or "", "id", "patient", "patient id", "sample", "sample id"]
    for table in tables:
        names += filter(is_id_column, table.header)
        names.append(next((name for name in table.header if not is_unnamed_column(name)), ""))
    id_names = set(map(normalize_name, names)) - {""}
    return lambda name: normalize_name(name) in id_names or is_feature_annotation(name)


def _parse_matrix(
    file: TableFile, is_label: Callable[[str], bool], known_ids: set[str], notes: list[str]
) -> Matrix:
    if file.path.suffix.lower() != ".parquet":
        layout, is_sample = _locate_samples(file.layout or read_layout(file, notes), known_ids)
        return read_text_matrix(file, layout, is_label, is_sample)
    frame = read_parquet(file.path)
    header = np.array(list(map(format_cell, frame.columns)))
    is_text = np.array([not pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes])
    is_text |= [index == 0 or is_label(name) for index, name in enumerate(header)]
    columns = [
        TextColumn(str(header[index]), list(map(format_cell, frame.iloc[:, index])))
        for index in np.flatnonzero(is_text).tolist()
    ]
    with np.errstate(over="ignore"):
        values = frame.loc[:, ~is_text].to_numpy(np.float32, na_value=np.nan)
    return _check_finite(Matrix(file.name, values, header[~is_text].tolist(), columns))


def _locate_samples(layout: Layout, known_ids: set[str]) -> tuple[Layout, list[bool]]:
    """Use the row that holds the ids as the header, and flag the columns that it names.

    If no row holds ids, patients are rows, and every column is flagged.
    """
    preview, width = layout.preview, len(layout.preview.header)
    row_names = [cell for row in preview.rows for cell in row[:2]]
    if count_shared_ids(row_names, known_ids) < min(2, len(preview.rows)):
        nearby = (row for row in [*layout.preamble, *preview.rows[:5]] if len(row) == width)
        text_rows = (row for row in nearby if not is_number(to_strings(row)).any())
        for row in chain([preview.header], text_rows):
            header = [name.strip() for name in row]
            is_sample = [bool(extract_id(name, known_ids)) for name in header]
            named_count = sum(not name.isdigit() for name in compress(header, is_sample))
            if named_count > 2 or 2 * sum(is_sample) > width:
                return layout._replace(preview=replace(preview, header=header)), is_sample
    return layout, [True] * width


def _check_finite(matrix: Matrix) -> Matrix:
    is_infinite = np.isinf(matrix.values)
    if is_infinite.any():
        row, column = np.unravel_index(is_infinite.argmax(), is_infinite.shape)
        row_name, column_name = matrix.text_columns[0].cells[row], matrix.header[column]
        raise build_number_error(format_location(matrix.source, row_name, column_name), "inf")
    return matrix


def _find_long_columns(
    frame: pd.DataFrame, known_ids: set[str]
) -> tuple[str, list[str], list[str]]:
    """Return the sample column, and the candidates for the feature and the value columns."""
    numeric = [name for name in frame if is_number(to_strings(frame[name][:1000])).mean() > 0.5]

    def rank_sample_column(name: str) -> tuple[int, bool]:
        has_id_name = is_id_column(name) and not is_feature_annotation(name)
        may_hold_ids = has_id_name or name not in numeric or name == frame.columns[0]
        return may_hold_ids and count_shared_ids(frame[name], known_ids), has_id_name

    sample, counts = max(frame, key=rank_sample_column), frame.nunique()
    others = [name for name in frame if name != sample]
    named = [name for name in others if FEATURE_NAME_COLUMN.fullmatch(normalize_name(name))]
    values = [name for name in numeric if _VALUE_COLUMN.fullmatch(normalize_name(name))]
    if (named and values) or any(map(is_clinical_column, others)):
        return sample, named, values
    # With the sample column, a feature column spans a grid that the rows mostly fill.
    is_grid = (counts > 1) & (counts * counts[sample] <= 2 * len(frame))
    features = [name for name in others if is_grid[name] and (name in named or name not in numeric)]
    values = values or [n for n in others if n in numeric and not is_feature_annotation(n)]
    return sample, sorted(features, key=lambda name: -counts[name]), values


def _pivot_long_table(table: TextTable, file: TableFile, known_ids: set[str]) -> dict[str, Matrix]:
    """Return a matrix for each view, if the table has one row per sample and feature."""
    frame, source = table.frame, table.source
    sample, features, values = _find_long_columns(frame, known_ids)
    counts = frame.nunique()
    if not (features and values and (file.role == "long" or len(frame) >= 1.5 * counts[sample])):
        return {}
    view = next((c for c in frame if _VIEW_COLUMN.fullmatch(c) and counts[c] > 1), None)
    names = frame[next((column for column in features if column != view), features[0])]
    names = names.where(names != "", frame.get("Entrez_Gene_Id", ""))
    long = pd.Series(
        TextColumn(values[0], frame[values[0]].tolist()).parse(source, names.tolist()),
        [frame[view] if view else [file.layer] * len(frame), names, frame[sample]],
    )
    is_duplicate = long.index.duplicated()
    if len(values) > 1 or is_duplicate.mean() > 0.25:
        raise OmicsReproError(
            f"{source} is in long format, with several values for each {sample!r} and "
            f"{names.name!r}. Keep one row for each pair, and one column named 'value'."
        )
    matrices = {}
    for name, part in long[~is_duplicate].groupby(level=0, sort=False):
        feature_names = part.index.unique(level=1)
        check_shape(len(feature_names), counts[sample], source)
        wide = part.droplevel(0).unstack().reindex(feature_names)
        note = (
            f"{source}: pivoted the long format to the layer {name!r}; {wide.size - len(part):,} "
            f"values are unlisted, and {is_duplicate.sum():,} duplicate rows were excluded."
        )
        columns = [TextColumn("feature", feature_names.tolist())]
        numbers, ids = wide.to_numpy(np.float32), wide.columns.tolist()
        matrices[str(name).replace(SEPARATOR, " ")] = Matrix(
            source, numbers, ids, columns, [note], patients="columns"
        )
    return matrices


def _parse_sample_files(
    files: list[TableFile], sheets: list[TextTable], notes: list[str]
) -> Matrix:
    """Stack the files of a layer that the GDC or TARGET stores with one sample per file."""
    source = f"{files[0].layer} files"
    listed = dict(pair for sheet in sheets for pair in _parse_sample_sheet(sheet))
    pipelines = defaultdict(list)
    for file in sorted(files, key=lambda file: file.name):
        # After the project and the file's id, the words of a name identify the pipeline.
        parts = "".join(split_suffix(file.path)).split(".")[1:]
        pipeline = ".".join(p for p in parts if re.fullmatch(r"[A-Za-z_]{3,}\d?[a-z]*|v\d+", p))
        pipelines[pipeline, file.sample_format].append((file, *_get_sample(file.path, listed)))
    patient_counts = Counter(
        {key: len({parse_sample_id(row[1]).key for row in rows}) for key, rows in pipelines.items()}
    )
    (pipeline, sample_format), *unused = (key for key, _ in patient_counts.most_common())
    if unused:
        notes.append(
            f"{source}: used the pipeline {pipeline!r}, which covers most patients, and not "
            f"{format_names([name for name, _ in unused])}."
        )
    assert sample_format is not None
    files, ids, sample_types = map(list, zip(*pipelines[pipeline, sample_format], strict=True))
    first = _parse_sample_file(files[0], sample_format)
    check_shape(len(files), len(first), source)
    values = np.empty((len(files), len(first)), np.float32)
    progress_bar = create_progress_bar(files, description=f"Reading {source}", unit=" files")
    for row, file in enumerate(progress_bar):
        sample = _parse_sample_file(file, sample_format)
        if not sample.index.equals(first.index):
            unshared = first.index.symmetric_difference(sample.index)
            if len(unshared) or not (sample.index.is_unique and first.index.is_unique):
                raise OmicsReproError(
                    f"{file.name} and {files[0].name} list different features "
                    f"({format_names(unshared)}). One is truncated, or comes from another "
                    "pipeline: download it again, or move it."
                )
            sample = sample[first.index]
        values[row] = sample
    description = {
        "log2 CPM": "as log2(counts per million + 1), without the summary rows",
        "log2": f"as log2({first.name} + 1)",
        "none": "unchanged",
    }[sample_format.transform]
    return Matrix(
        source,
        values,
        first.index.tolist(),
        [TextColumn("sample", ids)],
        [f"{source}: read {len(files):,}, with values {description}."],
        scale="other" if sample_format.transform == "none" else "log2",
        patients="rows",
        sample_types=sample_types,
    )


def _parse_sample_sheet(sheet: TextTable) -> Iterable[tuple[str, tuple[str, int | None]]]:
    """Yield each file's sample id and type. A copy-number file also lists the matched normal."""
    columns = map(sheet.get_column, ("File Name", "Sample ID", "Case ID"))
    descriptions = sheet.frame.filter(
        regex="(?i)^((sample|tissue|specimen).type|tumor.descriptor)$"
    )
    for file_name, samples, case, row in zip(*columns, descriptions.to_numpy(), strict=True):
        candidates = []
        for sample, *words in zip_longest(
            *(cell.split(",") for cell in (samples, *row)), fillvalue=""
        ):
            if barcode := EMBEDDED_BARCODE.search(sample):
                candidates.append((barcode[0], parse_sample_id(barcode[0]).sample_type))
            elif sample or not candidates:
                candidates.append((case.split(",")[0], infer_sample_type(" ".join(words)) or 1))
        tumour = min(candidates, key=lambda candidate: candidate[1] in NORMAL_SAMPLE_TYPES)
        yield "".join(split_suffix(Path(file_name))), tumour


def _get_sample(path: Path, listed: dict[str, tuple[str, int | None]]) -> tuple[str, int | None]:
    if sample := listed.get("".join(split_suffix(path))):
        return sample
    if barcode := EMBEDDED_BARCODE.search(path.name):
        return barcode[0], parse_sample_id(barcode[0]).sample_type
    raise OmicsReproError(
        f"The sample of {path.name} is unknown: its name contains no barcode, and no sample sheet "
        "lists it. Put the GDC's gdc_sample_sheet.tsv in the directory."
    )


def _parse_sample_file(file: TableFile, sample_format: SampleFormat) -> pd.Series:
    separator, header, header_line = "\t", ["id", "value"], 0
    if sample_format.value_columns:
        preview, header_line, *_ = read_layout(file, [])
        separator, header = preview.separator, [name.lower() for name in preview.header]
    with open_body(file, header_line) as stream:
        try:
            frame = pd.read_csv(
                stream,
                sep=separator,
                header=None,
                dtype="str",
                na_filter=False,
                skipinitialspace=True,
            )
        except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
            raise OSError(str(error)) from error
    candidates = sample_format.value_columns or ("value",)
    name = next((name for name in candidates if name in header[: frame.shape[1]]), None)
    if name is None or frame.shape[1] > len(header):
        raise OmicsReproError(
            f"{file.name} does not have the expected layout, with a column of ids and the column "
            f"{' or '.join(candidates)}. Download it again."
        )
    id_indices = [i for i, n in enumerate(header) if n in ("gene_id", "target_id", "mirna_id")]
    ids = to_strings(frame[min(id_indices, default=0)])
    is_feature = (ids != "") & ~ids.str.startswith("__")
    cells, features = (
        to_strings(frame.loc[is_feature, header.index(name)]),
        pd.Index(ids[is_feature]),
    )
    mark = infer_decimal_mark(cells[:10_000], separator, file.name)
    values = parse_numbers(cells, lambda row: f"{file.name}, row {features[row]!r}", mark)
    if sample_format.transform != "none":
        if (values < 0).any():
            raise OmicsReproError(f"{file.name} has a negative abundance. Download it again.")
        if sample_format.transform == "log2 CPM":
            values = values * 1e6 / (np.nansum(values) or np.nan)
        values = np.log2(values + 1)
    return pd.Series(values, features, name=name)


def _parse_mudata(path: Path, settings: Settings, notes: list[str]) -> Study:
    """Convert each modality to a matrix, and ``obs`` to the clinical table."""
    require_extra("mudata", f"Reading {path.name}")
    import h5py
    import mudata

    with translate_read_errors(path), warnings.catch_warnings():
        with h5py.File(path) as file:
            if "mod" not in file:
                raise OSError("it contains no modalities")
            for name, group in file["mod"].items():
                if (stored := group.get("X")) is not None:
                    shape = (
                        stored.attrs["shape"] if isinstance(stored, h5py.Group) else stored.shape
                    )
                    check_shape(int(shape[0]), int(shape[1]), f"{path.name} ({name})")
        warnings.simplefilter("ignore")  # mudata announces its future defaults on every read.
        data: Any = mudata.read_h5mu(path)
    obs = data.obs.copy()
    for name, modality in data.mod.items():
        attributes = modality.obs[~modality.obs_names.duplicated()]
        if name == CLINICAL and modality.X is not None:
            attributes = pd.concat([attributes, modality.to_df()], axis=1)
        for column in attributes.columns.difference(obs.columns, sort=False):
            prefixed = f"{name}:{column}"
            obs[column] = obs.pop(prefixed) if prefixed in obs else attributes[column]
    obs.insert(0, "id", obs.index, allow_duplicates=True)
    layers = [name for name in data.mod if name != CLINICAL and data.mod[name].X is not None]
    matrices = {}
    for layer, name in _select_layers(dict.fromkeys(layers, True), settings, notes).items():
        modality = data.mod[name]
        with np.errstate(over="ignore"):
            values = modality.X.astype(np.float32)
        values = values.toarray() if sparse.issparse(values) else np.asarray(values)
        features, ids = modality.var_names.tolist(), TextColumn("id", modality.obs_names.tolist())
        matrix = Matrix(f"{path.name} ({name})", values, features, [ids], patients="rows")
        matrices[layer] = _check_finite(matrix)
    return Study([convert_to_text_table(obs, path.name)], matrices)
