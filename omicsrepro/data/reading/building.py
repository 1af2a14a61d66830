"""Stage 7: build the cohort from the matched tables."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from omicsrepro.data.cohort import Cohort
from omicsrepro.data.reading.cells import fold_case, format_count, format_names, strip_zero_decimals
from omicsrepro.data.reading.classes import merge_spellings
from omicsrepro.data.reading.covariates import build_covariates
from omicsrepro.data.reading.names import (
    CLINICAL_FEATURE_PATTERN,
    find_name,
    is_follow_up_column,
    parse_sample_id,
)
from omicsrepro.data.reading.options import ReaderOptions
from omicsrepro.data.reading.settings import Settings
from omicsrepro.data.reading.tables import (
    ClinicalTable,
    MatchedStudy,
    Outcome,
    ReadLog,
    SampleMatrix,
)
from omicsrepro.data.table import CLINICAL, Scale
from omicsrepro.errors import OmicsReproError
from omicsrepro.parameter_validation import validate_parameter


def build_cohort(study: MatchedStudy, outcome: Outcome, settings: Settings, log: ReadLog) -> Cohort:
    """Build the cohort. ``study.layers`` is emptied, so that each matrix is freed once copied."""
    clinical, options, labels = study.clinical, settings.options, outcome.labels
    if settings.is_new_data:
        options = _drop_absent_columns(options, clinical, log.notes)
    group_column = options.groups and clinical.find_column(options.groups)
    groups = _build_groups(clinical, group_column, log.notes)
    roles = {str(labels.name): "the outcome"}
    roles |= dict.fromkeys(outcome.time_columns, "the follow-up time")
    site = _build_site(clinical, options.site, roles, log.notes) if options.site else None
    if site is not None:
        roles[str(site.name)] = "the site"
    covariates = build_covariates(clinical, options.clinical, roles, outcome, site, log.notes)
    reserved_columns = {*roles, group_column}
    scales = {name: layer.scale for name, layer in study.layers.items() if layer.scale}
    for setting in sorted(options.scale, key=lambda setting: "=" in setting):
        layer_name, _, scale = setting.rpartition("=")
        layer_names = settings.model_layers or study.layers
        names = [find_name("layer", layer_name, layer_names)] if layer_name else study.layers
        scales |= dict.fromkeys(names, validate_parameter("scale", scale, Scale))
    frames = {}
    for name, rows in study.row_indices.items():
        layer = study.layers.pop(name)
        leaks = _find_clinical_features(layer, rows, clinical, reserved_columns)
        frames[name] = layer.copy_rows(rows, labels.index, _drop_features(layer, leaks, log.notes))
    is_survival = outcome.task == "survival"
    # A class name that recode confirmed could be rejected, so classes are named afterwards.
    class_codes = tuple(map(str, range(len(outcome.classes))))
    cohort = Cohort.from_frames(
        frames if covariates is None else frames | {CLINICAL: covariates},
        outcome.survival if is_survival else labels,
        task=outcome.task,
        name=settings.name,
        description=settings.description,
        classes=class_codes or None,
        covariates=covariates,
        annotations=pd.DataFrame(
            {name: clinical.parse_annotation(name) for name in clinical.cells}
        ),
        survival=None if is_survival else outcome.survival,
        horizon=options.horizon if is_survival else None,
        groups=groups,
        site=site,
        missing_layers="keep" if options.missing_layers == "keep" else "drop",
        scales={name: scale for name, scale in scales.items() if name in frames},
        flow=log.flow,
        notes=log.notes,
    )
    return replace(cohort, classes=outcome.classes or cohort.classes)


def _drop_absent_columns(
    options: ReaderOptions, clinical: ClinicalTable, notes: list[str]
) -> ReaderOptions:
    """Unset the options that name a column of the training cohort which this study lacks."""
    names = filter(None, [options.groups, options.site, *options.clinical])
    if absent := [name for name in names if not clinical.has_column(name)]:
        notes.append(f"{clinical.source} has no column {format_names(absent, 12)}.")
    return replace(
        options,
        groups=None if options.groups in absent else options.groups,
        site=None if options.site in absent else options.site,
        clinical=tuple(name for name in options.clinical if name not in absent),
    )


def _build_site(
    clinical: ClinicalTable, name: str, roles: dict[str, str], notes: list[str]
) -> pd.Series:
    column = clinical.find_column(name)
    if column in roles:
        raise OmicsReproError(f"site={column!r} is {roles[column]}. Name the hospital or batch.")
    site = clinical.parse_categories(column).map(strip_zero_decimals, na_action="ignore")
    site = merge_spellings(site, notes)
    if site.nunique() > max(10, 0.9 * site.count()) or not site.count():
        raise OmicsReproError(
            f"site={column!r} has {site.nunique():,} distinct values for {len(site):,} patients. "
            "It must name a column that patients share, such as their hospital or batch."
        )
    unknown = f", and is missing for {site.isna().sum():,} patients" * bool(site.isna().any())
    notes.append(f"The site {column!r} has {format_count(site.nunique(), 'value')}{unknown}.")
    return site


def _build_groups(
    clinical: ClinicalTable, group_column: str | None, notes: list[str]
) -> pd.Series | None:
    """Return the connected components of rows that share a patient or a ``group_column`` value."""
    keys: list[pd.Series] = []
    if group_column:
        keys.append(clinical.parse_categories(group_column))
        if keys[0].isna().any():
            raise OmicsReproError(
                f"{clinical.origins[group_column].source} has no {group_column!r} for "
                f"{format_names(keys[0].index[keys[0].isna()])}. groups needs a value in each row."
            )
    ids = clinical.cells.index
    patients = pd.Series([parse_sample_id(row_id).key for row_id in ids], ids, name="patient")
    if patients.is_unique and clinical.patient_column not in (None, group_column):
        patients = clinical.parse_categories(clinical.patient_column or "")
    if patients.dropna().duplicated().any():
        keys.append(patients.fillna("sample " + ids.to_series()))
    if not keys:
        return None
    codes = [pd.factorize(key)[0] for key in keys]
    size = len(codes[0])
    graph = coo_array((np.ones(size), (codes[0], size + codes[-1])), shape=(2 * size, 2 * size))
    groups = (
        keys[0].groupby(connected_components(graph, directed=False)[1][codes[0]]).transform("first")
    )
    key_names = " or ".join(repr(key.name) for key in keys)
    if groups.nunique() < 2:
        raise OmicsReproError(f"Grouping by {key_names} gives one group, which cannot be split.")
    notes.append(f"Rows that share {key_names} stay in one fold: {groups.nunique():,} groups.")
    return groups


def _find_clinical_features(
    layer: SampleMatrix,
    rows: np.ndarray,
    clinical: ClinicalTable,
    reserved_columns: set[str | None],
) -> list[int]:
    """Return the layer's columns that were copied from a clinical table."""
    columns = {fold_case(name): name for name in clinical.cells.columns}
    is_candidate = layer.features.str.lower().isin(columns)
    is_candidate |= layer.features.str.fullmatch(CLINICAL_FEATURE_PATTERN, case=False)

    def is_clinical(index: int) -> bool:
        column = columns.get(fold_case(layer.features[index]))
        if column is None or column in reserved_columns or is_follow_up_column(column):
            return True
        values = clinical.parse_annotation(column)
        return values.dtype != "str" and np.allclose(
            values[rows >= 0], layer.values[rows[rows >= 0], index], equal_nan=True
        )

    return list(filter(is_clinical, layer.features.index[is_candidate]))


def _drop_features(layer: SampleMatrix, columns: list[int], notes: list[str]) -> pd.Series:
    is_dropped = layer.features.index.isin(columns)
    names = format_names(layer.features[is_dropped].tolist(), 8)
    if is_dropped.all():
        raise OmicsReproError(
            f"{layer.source} contains only clinical columns ({names}). Move it, or put 'clinical' "
            "in its name."
        )
    if columns:
        notes.append(
            f"{layer.source}: excluded {names}: the outcome, follow-up, identifiers and clinical "
            "columns are not omics features."
        )
    return layer.features[~is_dropped]
