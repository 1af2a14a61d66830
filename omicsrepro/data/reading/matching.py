"""Stage 5: match the patients of the clinical table and the layers, with one sample each."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from dataclasses import replace

import numpy as np

from omicsrepro.data.cohort import FlowStep
from omicsrepro.data.reading.cells import fold_case, format_count, format_names, match_values
from omicsrepro.data.reading.names import (
    MODEL_SAMPLE_TYPES,
    NORMAL_SAMPLE_TYPES,
    PRIMARY_SAMPLE_TYPES,
    SampleId,
    infer_sample_type,
    normalize_id,
    normalize_name,
    parse_sample_id,
)
from omicsrepro.data.reading.settings import Settings
from omicsrepro.data.reading.tables import ClinicalTable, MatchedStudy, ReadLog, SampleMatrix
from omicsrepro.errors import OmicsReproError

_TISSUE_COLUMN = re.compile(
    r"(samples )?((sample|tissue|specimen) ?(type|class)|tissue)( samples| ch\d)?"
)

type SampleIndex = dict[str, dict[int | None, int]]
"""For each patient's key, the row of each sample type."""


def match_patients(
    clinical: ClinicalTable,
    layers: dict[str, SampleMatrix],
    settings: Settings,
    log: ReadLog,
    compares_types: bool = False,
) -> MatchedStudy:
    """Keep the patients who have the same type of tumour sample in every table that lists them.

    If ``compares_types``, or if the sample type determines the outcome, each type is a row.
    """
    outcome = settings.options.outcome and clinical.find_column(settings.options.outcome)
    sample_types = _get_sample_types(clinical, outcome)
    compares_types = compares_types or _is_function_of_type(clinical, outcome, sample_types)
    excluded_types = set() if compares_types else {*NORMAL_SAMPLE_TYPES, *MODEL_SAMPLE_TYPES}
    if all(code in MODEL_SAMPLE_TYPES for code in sample_types):  # A study of cell lines.
        excluded_types = set()
    patient_ids: dict[str, str] = {}
    indices: list[SampleIndex] = [{}]
    for row, row_id in enumerate(clinical.cells.index):
        sample = _parse_id(row_id, compares_types)
        patient_ids[sample.key] = sample.key if sample.is_barcode else row_id
        if sample_types[row] not in excluded_types:
            indices[0].setdefault(sample.key, {})[sample.sample_type] = row
    log.flow.append(FlowStep(f"Listed in {clinical.source}", len(patient_ids)))
    keys = list(patient_ids)

    def keep_patients(kept_keys: Container[str], criterion: str, reason: str) -> None:
        log.record_exclusion(
            criterion, [patient_ids[k] for k in keys if k not in kept_keys], reason
        )
        keys[:] = [key for key in keys if key in kept_keys]

    keep_patients(indices[0], "With a tumour sample", "listed as normal tissue or a model system")
    for name, layer in layers.items():
        samples = [_parse_id(sample_id, compares_types) for sample_id in layer.ids]
        if layer.sample_types:
            samples = [
                s._replace(sample_type=t) for s, t in zip(samples, layer.sample_types, strict=True)
            ]
        indices.append(_index_samples(layer, samples, patient_ids, excluded_types, log.notes))
        if settings.options.missing_layers != "keep":
            reason = f"without a sample in {layer.source}"
            keep_patients(indices[-1], f"In the layer {name}", reason)
    keep_patients(set().union(*indices[1:]), "In at least one layer", "without any omics sample")
    types = {key: _find_common_types([i[key] for i in indices if key in i]) for key in keys}
    keep_patients(
        {key for key in keys if types[key]},
        "With the same sample in every table",
        "whose tables describe different samples",
    )
    if not keys:
        raise OmicsReproError(
            f"No patient is in every layer ({log.format_flow()}). Select fewer layers (--layers), "
            "or set missing_layers (--missing-layers) to keep."
        )
    if multiple := [patient_ids[key] for key in keys if len(types[key]) > 1]:
        log.notes.append(
            f"Used one tumour sample, the primary if there is one, for {format_names(multiple)}."
        )
    secondary = [patient_ids[k] for k in keys if types[k][0] not in (None, *PRIMARY_SAMPLE_TYPES)]
    if secondary and not compares_types:
        log.notes.append(f"Used a metastasis or recurrence for {format_names(secondary)}.")

    def get_row(index: SampleIndex, key: str) -> int:
        rows = index.get(key, {})
        return rows.get(types[key][0], rows.get(None, -1))

    clinical_rows, *layer_rows = (np.array([get_row(i, key) for key in keys]) for i in indices)
    cells = clinical.cells.iloc[clinical_rows].set_axis([patient_ids[key] for key in keys])
    row_indices = dict(zip(layers, layer_rows, strict=True))
    study = MatchedStudy(replace(clinical, cells=cells), layers, row_indices)
    for name, values in settings.keep.items():
        categories = study.clinical.parse_categories(column := clinical.find_column(name))
        values = match_values(column, values, categories.dropna().unique())
        criterion = f"With {column} {' or '.join(values)}"
        study = study.filter_rows(categories.isin(values), criterion, f"by {column!r}", log)
    return study


def _parse_id(text: str, compares_types: bool) -> SampleId:
    """Parse an id. If the outcome compares sample types, each is a row of its own."""
    sample = parse_sample_id(text)
    if compares_types and sample.sample_type is not None:
        return SampleId(f"{sample.key}-{sample.sample_type:02}", sample.sample_type, False)
    return sample


def _get_sample_types(clinical: ClinicalTable, outcome: str | None) -> list[int | None]:
    """Return each row's sample type code, from its barcode or else from a tissue column."""
    codes = [parse_sample_id(row_id).sample_type for row_id in clinical.cells.index]
    for column in clinical.cells:
        if column != outcome and _TISSUE_COLUMN.fullmatch(normalize_name(column)):
            stated = map(infer_sample_type, clinical.cells[column])
            codes = [max(a or 0, b or 0) or None for a, b in zip(codes, stated, strict=True)]
    return codes


def _is_function_of_type(
    clinical: ClinicalTable, outcome: str | None, sample_types: list[int | None]
) -> bool:
    """Return whether the sample type determines the outcome, as in tumour versus normal."""
    values = map(fold_case, clinical.cells[outcome]) if outcome else ()
    pairs = {(code, value) for code, value in zip(sample_types, values, strict=False) if value}
    return len({value for _, value in pairs}) > 1 and len(dict(pairs)) == len(pairs)


def _find_common_types(rows_by_type: list[dict[int | None, int]]) -> list[int | None]:
    """Return the sample types in every table, primary first. An untyped row matches any type."""
    types = {code for rows in rows_by_type for code in rows if code is not None}
    if not types:
        return [None]
    return [
        code
        for code in sorted(types, key=lambda code: (code not in PRIMARY_SAMPLE_TYPES, code))
        if all(code in rows or None in rows for rows in rows_by_type)
    ]


def _index_samples(
    layer: SampleMatrix,
    samples: list[SampleId],
    patient_ids: dict[str, str],
    excluded_types: set[int],
    notes: list[str],
) -> SampleIndex:
    # Aliquots can share an id, but not for most samples: those are replicates or measures.
    has_aliquots = layer.sample_types or 4 * len(set(layer.ids)) > 3 * len(layer.ids)
    aliases = _match_reformatted_ids((sample.key for sample in samples), patient_ids)
    index: SampleIndex = {}
    excluded_ids = defaultdict(list)
    for row in sorted(range(len(samples)), key=lambda row: fold_case(layer.ids[row])):
        sample_id, values = layer.ids[row], layer.values[row]
        key, sample_type = aliases.get(samples[row].key, samples[row].key), samples[row].sample_type
        first_row = index.get(key, {}).get(sample_type)
        if np.isnan(values[:64]).all() and np.isnan(values).all():  # The first test is cheap.
            reason = "without any value" if sample_id else None
        elif sample_type in excluded_types:
            is_normal = sample_type in NORMAL_SAMPLE_TYPES
            reason = "of normal tissue" if is_normal else "from a cell line or xenograft"
        elif key not in patient_ids:
            reason = "that the clinical table does not list"
        elif first_row is None:
            index.setdefault(key, {})[sample_type] = row
            continue
        elif sample_type is not None and (has_aliquots or sample_id != layer.ids[first_row]):
            reason = "from a further vial or aliquot"
        elif np.array_equal(values, layer.values[first_row], equal_nan=True):
            reason = "listed twice"
        else:
            raise OmicsReproError(
                f"{layer.source} has {sample_id!r} twice, with different values. Keep one, or give "
                "each sample its own id and add a column patient_id to the clinical table. A "
                "table in long format needs the columns 'sample', 'feature' and 'value'."
            )
        if reason:
            excluded_ids[reason].append(sample_id)
    for reason, ids in excluded_ids.items():
        count = format_count(len(ids), "sample")
        notes.append(f"{layer.source}: excluded {count} {reason}: {format_names(ids)}.")
    if matches := [
        f"{sample_id} = {patient_ids[aliases[sample.key]]}"
        for sample_id, sample in zip(layer.ids, samples, strict=True)
        if sample.key in aliases
    ]:
        notes.append(f"{layer.source}: matched reformatted ids: {format_names(matches)}.")
    return index


def _match_reformatted_ids(keys: Iterable[str], known_keys: Iterable[str]) -> dict[str, str]:
    """Map each unknown key to the known key with its normalized form, if both are unique."""
    keys, known_keys = set(keys), set(known_keys)
    counts = Counter(map(normalize_id, keys | known_keys))
    unmatched = {normalize_id(key): key for key in known_keys - keys}
    return {
        key: unmatched[normalized]
        for key in keys - known_keys
        if (normalized := normalize_id(key)) in unmatched and counts[normalized] == 2
    }
