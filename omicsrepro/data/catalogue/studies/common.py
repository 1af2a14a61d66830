"""Code that the studies share: patient selection, and TCGA's conventions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from omicsrepro.data.catalogue.formats import read_r_object
from omicsrepro.data.cohort import Cohort, FlowStep
from omicsrepro.data.table import CLINICAL
from omicsrepro.data.validation import build_omics_frame

MissingLayers = Literal["drop", "keep"]

RACES = {
    "white": "White",
    "black or african american": "Black",
    "asian": "Asian",
    "american indian or alaska native": "American Indian or Alaska Native",
}
_LAYER_LABELS = {"rna": "RNA", "cna": "copy number", "methylation": "methylation"}


class PatientSelection:
    """A patient table that records the patient count after each inclusion criterion.

    Args:
        patients: The source population, indexed by patient id.
        description: The first step of the patient flow.
        missing_layers: Whether patients who lack a layer are kept or dropped.
    """

    def __init__(
        self, patients: pd.DataFrame, description: str, missing_layers: MissingLayers = "drop"
    ) -> None:
        self.missing_layers = missing_layers
        self.patients = patients.rename_axis("patient").sort_index()
        self.flow = [FlowStep(description, len(patients))]

    def apply_criterion(self, criterion: str, is_met: pd.Series) -> None:
        """Keep the patients of the mask ``is_met``, and record ``criterion`` in the flow."""
        self.patients = self.patients.loc[is_met]
        self.flow.append(FlowStep(criterion, len(self.patients)))

    def require_layers(self, layers: Mapping[str, pd.DataFrame]) -> None:
        """Exclude the patients who lack one of ``layers``, if ``missing_layers`` is drop."""
        if self.missing_layers == "keep":
            return
        for name, layer in layers.items():
            self.apply_criterion(
                f"With {_LAYER_LABELS[name]}", self.patients.index.to_series().isin(layer.index)
            )

    def build_cohort(
        self, layers: Mapping[str, pd.DataFrame], outcome: pd.Series | pd.DataFrame, **options: Any
    ) -> Cohort:
        """Return ``Cohort.from_frames(layers, outcome, **options)`` for the selected patients."""

        def select_rows(frame: pd.DataFrame) -> pd.DataFrame:
            index = self.patients.index[self.patients.index.isin(frame.index)]
            return build_omics_frame(frame.loc[index].to_numpy(), index, frame.columns)

        frames = {
            name: frame if name == CLINICAL else select_rows(frame)
            for name, frame in layers.items()
        }
        # The files are pinned, and a test checks them for duplicates.
        return Cohort.from_frames(
            frames,
            outcome,
            flow=self.flow,
            missing_layers=self.missing_layers,
            find_duplicates=False,
            **options,
        )


def read_tcga_clinical(source_directory: Path, project: str) -> pd.DataFrame:
    """Return one project of the TCGA Clinical Data Resource, with one row per patient.

    Args:
        source_directory: The directory that contains ``tcga_clinical.rda``.
        project: A TCGA project code, such as ``BRCA``.
    """
    table = read_r_object(source_directory / "tcga_clinical.rda")
    return table[table["type"] == project].drop_duplicates("patient").set_index("patient")


def select_primary_tumours(samples: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of ``samples`` whose TCGA barcode has sample type 01, indexed by patient."""
    barcodes = samples.index.str.replace(".", "-", regex=False)
    is_primary = barcodes.str[13:15] == "01"
    return samples[is_primary].set_axis(barcodes[is_primary].str[:12])


def get_tcga_hospitals(patients: pd.DataFrame) -> pd.Series:
    """Return the tissue source site in each TCGA barcode of the index of ``patients``."""
    return patients.index.to_series(name="hospital").str[5:7]


def parse_main_stage(stages: pd.Series) -> pd.Series:
    """Return ``stages`` as I to IV. Substage letters vary by edition, so they leak the year."""
    return stages.str.upper().str.extract(r"STAGE (IV|I+)", expand=False)
