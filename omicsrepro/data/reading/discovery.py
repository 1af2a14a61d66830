"""Stage 2: list a study's files, and infer the role of each from its content."""

import os
import re
from dataclasses import replace
from pathlib import Path

from omicsrepro.data.reading.cells import (
    fold_case,
    format_names,
    is_missing_number,
    is_number,
    normalize_text,
    to_strings,
)
from omicsrepro.data.reading.delimited import NoTableError, read_layout
from omicsrepro.data.reading.files import WORKBOOK_SUFFIXES, open_text, split_suffix
from omicsrepro.data.reading.names import (
    FEATURE_NAME_COLUMN,
    is_clinical_column,
    is_feature_annotation,
    is_id_column,
    normalize_name,
)
from omicsrepro.data.reading.settings import SETTINGS_FILE_NAMES, Settings
from omicsrepro.data.reading.tables import (
    LIMITS,
    Layout,
    SampleFormat,
    TableFile,
    check_limit,
)
from omicsrepro.data.table import CLINICAL, SEPARATOR, Scale
from omicsrepro.errors import OmicsReproError

_TABLE_SUFFIXES = {".csv", ".tsv", ".txt", ".tab", ".gct", ".xls", ".parquet", *WORKBOOK_SUFFIXES}
_TABLE_SUFFIXES |= {".cct", ".tsi"}  # LinkedOmics' matrices and clinical tables.
# File names only decide between roles that the content leaves open.
_CLINICAL_NAME = re.compile(
    r"\b(clin(ical\w*)?|survival|pheno(type)?s?|metadata|labels|outcomes?|follow ?ups?)\b"
)
_OMICS_NAME = re.compile(
    r"(rna(seq)?|cn[av]|omics?|\b(meth|expr|counts|tpm|fpkm|rppa))\b"
    r"|expression|copy number|methyl|prote|metabol|lipid"
)
_DOCUMENTATION_NAME = re.compile(r"\b(readme|licen[cs]e|manifest|notes)\b")
_PREDICTIONS_HEADER = re.compile(
    r"patient\t(predicted|risk)"
    r"(\t(probability_[^\t]*|score[^\t]*|survival_probability|horizon|missing_layers))*"
)
_MAX_ATTRIBUTE_COUNT = 50
_MIN_LABELLED_WIDTH = 10
_XENA_DATASETS: dict[str, tuple[str, Scale]] = {
    "star_tpm": ("rna", "log2"),
    "hiseqv2": ("rna", "log2"),
    "star_counts": ("rna_counts", "log2"),
    "(human)?methylation450": ("methylation450", "other"),
    r"humanmethylation27|(tcga|target)-[\w-]+\.methylation27": ("methylation27", "other"),
    r"mirna_hiseq_gene|(tcga|target)-[\w-]+\.mirna": ("mirna", "log2"),
    "gene-level_ascat2": ("cna", "linear"),
    r"gistic2_all_thresholded\.by_genes": ("cna", "other"),
    "gistic2_all_data_by_genes": ("cna_continuous", "other"),
}
_SAMPLE_FORMATS = (
    SampleFormat("rna", r"star_gene_counts\.tsv", ("tpm_unstranded",), "log2"),
    SampleFormat("rna", r"\.gene\.quantification\.txt", ("tpm", "rpkm"), "log2"),
    SampleFormat("rna", r"\.htseq\.counts", (), "log2 CPM"),
    SampleFormat("isoforms", r"\.isoform\.quantification\.txt", ("tpm", "rpkm"), "log2"),
    SampleFormat(
        "mirna", r"\.mirnas\.quantification\.txt", ("reads_per_million_mirna_mapped",), "log2"
    ),
    SampleFormat("methylation", r"\.level3betas\.txt", (), "none"),
    SampleFormat(
        "cna", r"\.gene_level.copy_number(_variation|\.v\d+)?\.tsv", ("copy_number",), "none"
    ),
)
# For each cBioPortal alteration type: its layer, and its data types in order of preference.
_CBIOPORTAL_PROFILES = {
    "MRNA_EXPRESSION": ("rna", ("CONTINUOUS", "Z-SCORE")),
    "COPY_NUMBER_ALTERATION": ("cna", ("DISCRETE", "DISCRETE_LONG", "LOG2-VALUE", "CONTINUOUS")),
    "METHYLATION": ("methylation", ("CONTINUOUS", "LIMIT-VALUE")),
    "PROTEIN_LEVEL": ("protein", ("LOG2-VALUE", "CONTINUOUS", "Z-SCORE")),
}


def discover_files(path: Path, settings: Settings, notes: list[str]) -> list[TableFile]:
    """Return the data files of the directory, MuData file or new patients' table at ``path``."""
    if path.suffix.lower() == ".h5mu" and path.is_file():
        return [TableFile(path, "mudata")]
    if path.is_file():
        file = TableFile(path, layer=split_suffix(path)[0], is_layer=True)
        if len(settings.model_layers) == 1:
            file = replace(file, layer=settings.model_layers[0])
        return [_assign_role(replace(file, layout=read_layout(file, notes)), settings, None)]
    meta_files = {
        meta_path.name: _read_meta_file(meta_path)
        for meta_path in sorted(path.glob("*meta_*.txt"))
        if not meta_path.name.startswith(".")
    }
    if any("cancer_study_identifier" in metadata for metadata in meta_files.values()):
        files = _discover_cbioportal_files(path, meta_files, notes)
        return [_apply_settings(file, settings) for file in files]
    return _discover_directory_files(path, settings, notes)


def _apply_settings(file: TableFile, settings: Settings) -> TableFile:
    values = settings.files.get(fold_case(file.name), {})
    if values.get("layer") == CLINICAL or "columns" in values:
        return replace(file, role="clinical", **values)
    return replace(file, is_layer=file.is_layer or "layer" in values, **values)


def _discover_directory_files(
    directory: Path, settings: Settings, notes: list[str]
) -> list[TableFile]:
    paths = _list_files(directory)
    sample_files = {
        path: TableFile(path, "per-sample", sample_format.layer, sample_format=sample_format)
        for sample_format in _SAMPLE_FORMATS
        for path in paths
        if re.search(rf"{sample_format.name_pattern}(\.gz)?$", path.name, re.IGNORECASE)
    }
    files, tables, skipped = list(sample_files.values()), [], []
    for path in paths:
        if path in sample_files or path.name.lower() in SETTINGS_FILE_NAMES:
            continue
        if sample_files and "sample sheet" in normalize_name(path.name):
            files.append(TableFile(path, "sheet"))
        elif path.parent == directory and (table := _preview_file(path, settings, notes)):
            tables.append(table)
        else:
            skipped.append(path.relative_to(directory).parts[0])
    if skipped:
        notes.append(f"Did not read {format_names(list(dict.fromkeys(skipped)), 8)}.")
    # Without a file that is named as clinical, the outcome's column identifies one.
    outcome = None if any(t.role == "clinical" for t in tables) else settings.options.outcome
    if len(tables) > 1 and not files and all(_is_labelled_matrix(t, outcome) for t in tables):
        tables = [replace(table, columns={table.layer: "*"}) for table in tables]
    return files + _select_methylation_platform(
        [_assign_role(t, settings, outcome) for t in tables]
    )


def _is_labelled_matrix(file: TableFile, outcome: str | None) -> bool:
    """Return whether the file holds features and the outcome, and no other clinical column."""
    header = file.layout.preview.header if file.layout else []
    others = [name for name in header if normalize_name(name) != normalize_name(outcome or "")]
    is_wide = bool(outcome) and _MIN_LABELLED_WIDTH <= len(others) < len(header)
    return is_wide and not any(map(is_clinical_column, others)) and _is_matrix(file, None)


def _assign_role(file: TableFile, settings: Settings, outcome: str | None) -> TableFile:
    """Recognise a matrix, or new patients in one table with columns named like ``rna:ESR1``."""
    header = file.layout.preview.header if file.layout else []
    prefixes = {name.partition(SEPARATOR)[0] for name in header if SEPARATOR in name}
    columns = {name: f"{name}{SEPARATOR}*" for name in settings.model_layers if name in prefixes}
    if file.columns or columns:
        return replace(file, role="clinical", columns=file.columns or columns)
    return replace(file, role="matrix") if _is_matrix(file, outcome) else file


def _list_files(directory: Path) -> list[Path]:
    paths: list[Path] = []
    for parent, subdirectories, names in os.walk(directory):
        subdirectories[:] = [name for name in subdirectories if not name.startswith((".", "__"))]
        paths += [Path(parent, name) for name in names if not name.startswith((".", "~$"))]
        check_limit("files", len(paths), directory.name)
    return sorted(paths, key=lambda path: str(path).casefold())


def _preview_file(path: Path, settings: Settings, notes: list[str]) -> TableFile | None:
    """Return the file with its layout and the role that its name suggests, if it is a table."""
    stem, suffix = split_suffix(path)
    is_untyped = not re.fullmatch(r"\.[a-z0-9]{1,7}", suffix)
    is_table = suffix in _TABLE_SUFFIXES or is_untyped
    stem = path.name.removesuffix(".gz") if is_untyped else stem
    words = normalize_name(stem)
    is_clinical = bool(_CLINICAL_NAME.search(words))
    layer = normalize_text(stem).replace(SEPARATOR, " ")
    layers = list(map(normalize_name, settings.options.layers or settings.model_layers))
    is_layer = bool(_OMICS_NAME.search(words)) or (words in layers and words != CLINICAL)
    file = TableFile(path, "clinical" if is_clinical else "table", layer, is_layer=is_layer)
    for pattern, (layer, scale) in _XENA_DATASETS.items():
        if re.search(rf"(^|[._])({pattern})$", stem, re.IGNORECASE):
            file = TableFile(path, "matrix", layer, is_layer=True, scale=scale)
    is_documentation = _DOCUMENTATION_NAME.search(words) and not is_clinical
    is_configured = bool({"layer", "columns"} & settings.files.get(fold_case(path.name), {}).keys())
    if not is_configured and (is_documentation or not is_table):
        return None
    file = _apply_settings(replace(file, role="table") if is_configured else file, settings)
    try:
        file = replace(file, layout=read_layout(file, notes))
    except OmicsReproError as error:
        is_unselected = layers and not is_clinical and normalize_name(file.layer) not in layers
        is_expected = file.is_layer or (is_clinical and "follow" not in words) or is_configured
        if is_unselected or (not is_expected and (is_untyped or isinstance(error, NoTableError))):
            return None
        raise
    # As a layer, a model's predictions would leak the outcome.
    is_named = {"risk", "predicted"} & {settings.options.outcome, *settings.options.clinical}
    return None if not (is_configured or is_named) and _has_predictions(file.layout) else file


def is_predictions_file(path: Path) -> bool:
    """Return whether ``omicsrepro predict`` wrote the table at ``path``."""
    return _has_predictions(read_layout(TableFile(path), []))


def _has_predictions(layout: Layout | None) -> bool:
    return bool(layout and _PREDICTIONS_HEADER.fullmatch("\t".join(layout.preview.header[:200])))


def _is_matrix(file: TableFile, outcome: str | None) -> bool:
    """Return whether the numeric columns outnumber those of text or with clinical names."""
    if file.layout is None or file.layer == CLINICAL:
        return False
    preview = file.layout.preview
    header, rows = preview.header[:200], preview.rows[:50]
    cells = to_strings(cell for row in rows for cell in row[:200])
    has_number = is_number(cells).to_numpy().reshape(len(rows), -1).any(axis=0)
    is_empty = is_missing_number(cells).to_numpy().reshape(len(rows), -1).all(axis=0)
    is_numeric = [
        has_number[index] and not is_clinical_column(name)
        for index, name in enumerate(header)
        if index and not (is_empty[index] or is_id_column(name) or is_feature_annotation(name))
    ]
    numeric_count, other_count = is_numeric.count(True), is_numeric.count(False)
    if file.role == "clinical" or (preview.has_column(outcome) and not file.is_layer):
        is_transposed = any(is_clinical_column(row[0]) for row in rows[:5]) and not file.is_layer
        is_large = numeric_count > _MAX_ATTRIBUTE_COUNT or (file.is_layer and numeric_count > 1)
        return is_large and 50 * other_count < numeric_count and not is_transposed
    is_feature = [bool(FEATURE_NAME_COLUMN.fullmatch(normalize_name(name))) for name in header]
    may_be_long = numeric_count < 5 and any(is_feature)
    return numeric_count > max(other_count, 0 if file.is_layer else 2) and not may_be_long


def _select_methylation_platform(files: list[TableFile]) -> list[TableFile]:
    """Name ``methylation`` the one of Xena's two array platforms that has more samples."""
    platforms = [f for f in files if f.scale and f.layer in ("methylation450", "methylation27")]
    if not platforms:
        return files
    best = max(platforms, key=lambda file: len(file.layout.preview.header) if file.layout else 0)
    files = [replace(file, layer="methylation") if file is best else file for file in files]
    files = [file for file in files if file not in platforms]
    return files + [replace(file, is_default=False) for file in platforms]


def _read_meta_file(path: Path) -> dict[str, str]:
    with open_text(TableFile(path), []) as stream:
        lines = stream.read(LIMITS["bytes of settings"]).splitlines()
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def _discover_cbioportal_files(
    directory: Path, meta_files: dict[str, dict[str, str]], notes: list[str]
) -> list[TableFile]:
    files, skipped = [], []
    profiles: dict[str, list[tuple[tuple[object, ...], TableFile]]] = {}
    for meta_name, metadata in meta_files.items():
        if "data_filename" not in metadata:
            continue
        path, datatype = directory / metadata["data_filename"], metadata.get("datatype", "")
        if ".." in Path(metadata["data_filename"]).parts or not path.is_relative_to(directory):
            raise OmicsReproError(f"data_filename in {meta_name} is outside the study's directory.")
        assay = metadata.get("generic_assay_type") or metadata.get("genetic_alteration_type", "")
        layer, datatypes = _CBIOPORTAL_PROFILES.get(assay, ("", ()))
        stable_id = metadata.get("stable_id", path.stem)
        if datatype in ("PATIENT_ATTRIBUTES", "SAMPLE_ATTRIBUTES"):
            files.append(TableFile(path, "clinical"))
        elif not path.exists():
            notes.append(f"{meta_name} names {path.name}, which does not exist.")
        elif datatype in datatypes and "normal" not in path.name.lower():
            rank = (
                datatypes.index(datatype),
                "seq" not in stable_id,
                -path.stat().st_size,
                stable_id,
            )
            file = TableFile(
                path,
                "long" if datatype == "DISCRETE_LONG" else "matrix",
                stable_id,
                is_default=False,
                scale=_get_profile_scale(metadata),
                patients="columns",
            )
            layer = "mirna" if "mirna" in stable_id.lower() else layer
            profiles.setdefault(layer, []).append((rank, file))
        else:
            skipped.append(path.name)
    default_layers = [name for name in ("rna", "cna", "methylation") if name in profiles]
    for layer in dict.fromkeys([*default_layers, *profiles]):
        best, *others = (file for _, file in sorted(profiles[layer], key=lambda pair: pair[0]))
        is_default = layer in default_layers or not default_layers
        files += [replace(best, layer=layer, is_default=is_default), *others]
    if skipped:
        notes.append(f"Did not read, as no matrix of tumour omics: {format_names(skipped, 6)}.")
    return files


def _get_profile_scale(metadata: dict[str, str]) -> Scale | None:
    """Return the scale that a profile states. Its name and description override its id."""
    description = normalize_name(
        " ".join(
            metadata.get(k, "") for k in ("profile_name", "profile_description", "data_filename")
        ).lower()
    )
    if metadata["datatype"] == "LOG2-VALUE":
        return "log2"
    if metadata["datatype"] != "CONTINUOUS" or re.search(
        r"\bz ?scores?\b|\b(log ?10|ln|natural log)\b", description
    ):
        return "other"
    if re.search(r"\b(not|non|un) ?log", description):
        return "linear"
    if re.search(r"\blog(?!ist|ic)|\b(rlog|vst|voom)\b", description):
        return "log2"
    return "linear" if metadata.get("stable_id") in ("rna_seq_v2_mrna", "rna_seq_mrna") else None
