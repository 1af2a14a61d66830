"""TARGET osteosarcoma: vital status."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from omicsrepro.data.catalogue.formats import read_table
from omicsrepro.data.catalogue.studies.common import (
    RACES,
    MissingLayers,
    PatientSelection,
)
from omicsrepro.data.cohort import Cohort

_DAYS_PER_YEAR = 365.25


def build_vital_status_cohort(
    tables: Mapping[str, pd.DataFrame], *, missing_layers: MissingLayers = "drop"
) -> Cohort:
    """Build the cohort from the converted ``tables``. Positive: dead at last contact."""
    layers = {name: tables[name] for name in ("cna", "rna")}
    selection = PatientSelection(
        tables["patients"], "Patients in the discovery cohort", missing_layers
    )
    selection.apply_criterion("With a vital status", selection.patients["status"].notna())
    selection.require_layers(layers)
    patients = selection.patients
    dead = (patients["status"] == "Dead").rename("dead")
    covariate_names = ["age", "sex", "metastasis", "primary_site"]
    return selection.build_cohort(
        layers,
        dead,
        covariates=patients[covariate_names],
        annotations=patients[[*covariate_names, "race", "year_of_diagnosis"]],
        survival=pd.DataFrame({"time": patients["time"], "event": dead}),
        scales=dict.fromkeys(layers, "other"),
    )


def convert_sources(source_directory: Path) -> dict[str, pd.DataFrame]:
    """Return the patient table and the layers, read from ``source_directory``."""
    return {
        "patients": _read_patients(source_directory),
        "cna": _read_copy_number(source_directory),
        "rna": read_table(source_directory / "mofa_k8.hdf5", group="TARGET_OS", ids=".+::(.+)"),
    }


def _read_patients(source_directory: Path) -> pd.DataFrame:
    sheet = pd.read_excel(
        source_directory / "TARGET_OS_Discovery_ClinicalData_20180618.xlsx", engine="calamine"
    )
    sheet = sheet.rename(columns=str.strip).set_index("TARGET USI")
    metastatic = sheet["Disease at diagnosis"].str.startswith("Metastatic")
    return pd.DataFrame(
        {
            "status": sheet["Vital Status"].str.strip(),
            "time": sheet["Overall Survival Time in Days"].round(),
            "age": sheet["Age at Diagnosis in Days"] / _DAYS_PER_YEAR,
            "sex": sheet["Gender"].str.strip(),
            "race": sheet["Race"].str.strip().str.lower().map(RACES),
            "metastasis": metastatic.map({True: "Metastatic", False: "Non-metastatic"}),
            "primary_site": sheet["Primary tumor site"].str.strip().str.capitalize(),
            "year_of_diagnosis": sheet["Year of Diagnosis"],
        }
    )


def _read_copy_number(source_directory: Path) -> pd.DataFrame:
    """Return GISTIC's values. A gene on two chromosomes keeps its suffix, as in ``SHOX|chrX``."""
    table = pd.read_csv(source_directory / "all_data_by_genes.txt.bz2", sep="\t", index_col=0)
    return table.drop(columns=["Locus ID", "Cytoband"]).add_prefix("TARGET-40-").T
