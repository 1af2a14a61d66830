"""TCGA breast cancer: four outcomes for the bundled women."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from omicsrepro.data.catalogue.entries import COHORTS
from omicsrepro.data.catalogue.formats import read_r_object
from omicsrepro.data.catalogue.sources import BUNDLE_DIRECTORY
from omicsrepro.data.catalogue.studies.common import (
    RACES,
    MissingLayers,
    PatientSelection,
    get_tcga_hospitals,
    parse_main_stage,
    read_tcga_clinical,
    select_primary_tumours,
)
from omicsrepro.data.cohort import Cohort
from omicsrepro.data.table import CLINICAL
from omicsrepro.data.validation import build_omics_frame

MATRICES_FILE, PATIENTS_FILE = "breast.npz", "breast_patients.tsv"
QUANTIZATION_FACTOR = 100
MISSING_SENTINEL = np.iinfo(np.int16).min
FIVE_YEARS = 1825

# An allowlist, because many of the source's other columns leak survival.
_COVARIATES = ["age", "stage", "T", "N", "M", "positive_nodes", "histology", "race"]
_ANNOTATIONS = ["race", "year_of_diagnosis", "mixed", "age", "pam50"]
_HISTOLOGIES = {
    "infiltrating ductal carcinoma": "ductal",
    "infiltrating lobular carcinoma": "lobular",
}
_SCALES = {"rna": "log2", "mirna": "log2"}


def build_survival_cohort(
    *, censored: Literal["exclude", "short-term"] = "exclude", mixed: bool = False
) -> Cohort:
    """Build the cohort of White and Black women. Positive: death before day 1,825.

    Args:
        censored: Whether those censored before that day are excluded or labelled positive.
        mixed: Whether to include tumours that were averaged with a second sample.
    """
    selection = _select_patients(mixed)
    selection.apply_criterion("White or Black", selection.patients["race"].isin(["White", "Black"]))
    selection.apply_criterion("With a follow-up time", selection.patients["time"].notna())
    has_known_outcome = selection.patients["event"] | (selection.patients["time"] >= FIVE_YEARS)
    if censored == "exclude":
        selection.apply_criterion("Died, or followed for five years", has_known_outcome)
    handling = "left out" if censored == "exclude" else "labelled short-term survivors"
    return _build_cohort(
        selection,
        _load_bundled_layers("rna", "methylation") | {CLINICAL: selection.patients[_COVARIATES]},
        (selection.patients["time"] < FIVE_YEARS).rename("short_term"),
        f"The {(~has_known_outcome).sum()} women last seen alive before five years are {handling}.",
        survival=selection.patients[["time", "event"]],
    )


def build_basal_cohort(*, mixed: bool = False) -> Cohort:
    """Build the cohort of PAM50 subtypes. Positive: basal.

    Args:
        mixed: Whether to include tumours that were averaged with a second sample.
    """
    selection = _select_patients(mixed)
    outcome = (selection.patients["pam50"] == "basal").rename("basal")
    return _build_cohort(selection, _load_bundled_layers("rna", "methylation", "mirna"), outcome)


def build_pam50_cohort(*, mixed: bool = False) -> Cohort:
    """Build the multiclass cohort of the five PAM50 subtypes.

    Args:
        mixed: Whether to include tumours that were averaged with a second sample.
    """
    selection = _select_patients(mixed)
    outcome = selection.patients["pam50"].astype(pd.CategoricalDtype(COHORTS["brca-pam50"].classes))
    return _build_cohort(selection, _load_bundled_layers("rna", "methylation", "mirna"), outcome)


def build_menopause_cohort(
    tables: Mapping[str, pd.DataFrame],
    *,
    mixed: bool = False,
    missing_layers: MissingLayers = "drop",
) -> Cohort:
    """Build the cohort of menopausal status. Positive: premenopausal.

    Args:
        tables: The result of ``convert_sources``.
        mixed: Whether to include tumours that were averaged with a second sample.
        missing_layers: Whether women without copy number are kept or dropped.
    """
    selection = _select_patients(mixed)
    selection.missing_layers = missing_layers
    status = tables["patients"]["menopause_status"].str.split().str[0]
    status = status.reindex(selection.patients.index)
    selection.apply_criterion("Premenopausal or postmenopausal", status.isin(["Pre", "Post"]))
    selection.require_layers({"cna": tables["cna"]})
    outcome = (status[selection.patients.index] == "Pre").rename("premenopausal")
    return _build_cohort(
        selection, _load_bundled_layers("rna", "methylation") | {"cna": tables["cna"]}, outcome
    )


def convert_sources(source_directory: Path) -> dict[str, pd.DataFrame]:
    """Return menopausal status and GISTIC's calls (-2 to 2), read from ``source_directory``."""
    calls = select_primary_tumours(read_r_object(source_directory / "mtx.cn.RData").to_pandas())
    return {
        "patients": read_tcga_clinical(source_directory, "BRCA")[["menopause_status"]],
        "cna": calls[calls.index.isin(_read_patients().index)],
    }


def _read_patients() -> pd.DataFrame:
    table = pd.read_csv(BUNDLE_DIRECTORY / PATIENTS_FILE, sep="\t", index_col="patient")
    died = table["died"] == 1
    histology = table["histology"].map(_HISTOLOGIES).fillna("other")
    return table.assign(
        stage=parse_main_stage(table["stage"]),
        # TX, NX and MX mean "not assessed", and become missing.
        **{name: table[name].str.upper().str.extract(rf"({name}\d)")[0] for name in "TNM"},
        histology=histology.where(table["histology"].notna()),
        race=table["race"].map(RACES),
        event=died,
        # One woman's last contact is dated a week before her diagnosis.
        time=table["days_to_death"].where(died, table["days_to_last_followup"]).clip(lower=0),
    )


def _select_patients(mixed: bool) -> PatientSelection:
    selection = PatientSelection(_read_patients(), "Women with RNA, methylation and miRNA")
    if not mixed:
        selection.apply_criterion("Not averaged with a second sample", ~selection.patients["mixed"])
    return selection


def _load_bundled_layers(*names: str) -> dict[str, pd.DataFrame]:
    layers = {}
    with np.load(BUNDLE_DIRECTORY / MATRICES_FILE) as arrays:
        patients = pd.Index(arrays["patients"])
        for name in names:
            quantized = arrays[name]
            values = np.where(
                quantized == MISSING_SENTINEL, np.nan, quantized / np.float32(QUANTIZATION_FACTOR)
            )
            layers[name] = build_omics_frame(values, patients, pd.Index(arrays[f"{name}_features"]))
    return layers


def _build_cohort(
    selection: PatientSelection,
    layers: Mapping[str, pd.DataFrame],
    outcome: pd.Series,
    *notes: str,
    **options: Any,
) -> Cohort:
    if mixed_count := selection.patients["mixed"].sum():
        notes += (
            f"For {mixed_count} of these women the tumour was averaged with a second sample, "
            "mostly normal tissue. They died more often than the rest, so the mixing leaks "
            "survival.",
        )
    return selection.build_cohort(
        layers,
        outcome,
        covariates=selection.patients[_COVARIATES],
        annotations=selection.patients[_ANNOTATIONS],
        site=get_tcga_hospitals(selection.patients),
        scales={name: _SCALES.get(name, "other") for name in layers},
        notes=notes,
        **options,
    )
