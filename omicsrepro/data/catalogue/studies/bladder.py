"""TCGA bladder cancer: tumour mutational burden (TMB)."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from omicsrepro.data.catalogue.formats import read_r_object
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
from omicsrepro.progress import create_progress_bar

HIGH_TMB = 10
_SCALES = {"rna": "log2", "cna": "other", "methylation": "linear"}
_CHROMOSOMES = {str(number): number for number in range(1, 23)} | {"X": 23}


def build_tmb_cohort(
    tables: Mapping[str, pd.DataFrame], *, missing_layers: MissingLayers = "drop"
) -> Cohort:
    """Build the cohort from the converted ``tables``. Positive: over 10 mutations per megabase."""
    layers = {name: tables[name] for name in _SCALES}
    selection = PatientSelection(tables["patients"], "Bladder cancer patients", missing_layers)
    selection.apply_criterion("With a mutational burden", selection.patients["tmb"].notna())
    selection.require_layers(layers)
    return selection.build_cohort(
        layers,
        (selection.patients["tmb"] > HIGH_TMB).rename("high_tmb"),
        covariates=selection.patients[["age", "sex", "stage"]],
        annotations=selection.patients[["age", "sex", "race", "year_of_diagnosis", "tmb"]],
        site=get_tcga_hospitals(selection.patients),
        scales=_SCALES,
    )


def convert_sources(source_directory: Path) -> dict[str, pd.DataFrame]:
    """Return the patient table and the layers, read from ``source_directory``."""
    genes = (
        read_r_object(source_directory / "grch37.rda")
        .drop_duplicates("ensgene")
        .set_index("ensgene")
    )
    segments = pd.read_csv(source_directory / "data_cna_hg19.seg", sep="\t", index_col="ID")
    probes = pd.read_csv(source_directory / "unmapped_methylation_hm27.txt", sep="\t", index_col=0)
    return {
        "patients": _read_patients(source_directory),
        "rna": _read_expression(source_directory, genes["symbol"]),
        "cna": compute_gene_copy_number(select_primary_tumours(segments), genes),
        "methylation": select_primary_tumours(probes.drop(columns=["Hugo_Symbol", "Group"]).T),
    }


def _read_patients(source_directory: Path) -> pd.DataFrame:
    path = source_directory / "tmb_output_data_clinical_sample.txt"
    samples = select_primary_tumours(pd.read_csv(path, sep="\t", skiprows=4, index_col="SAMPLE_ID"))
    clinical = read_tcga_clinical(source_directory, "BLCA").reindex(samples.index)
    return pd.DataFrame(
        {
            "tmb": samples["TMB_NONSYNONYMOUS"],
            "age": clinical["age_at_initial_pathologic_diagnosis"],
            "sex": clinical["gender"].str.capitalize(),
            "stage": parse_main_stage(clinical["ajcc_pathologic_tumor_stage"]),
            "race": clinical["race"].str.lower().map(RACES),
            "year_of_diagnosis": clinical["initial_pathologic_dx_year"],
        }
    )


def _read_expression(source_directory: Path, symbols: pd.Series) -> pd.DataFrame:
    """Return log2(CPM + 1) of one library per patient: vial A, and then the largest."""
    sheet = pd.read_csv(source_directory / "gdc_sample_sheet.csv").query(
        "`Sample Type` == 'Primary Tumor'"
    )
    files = create_progress_bar(sheet["File Name"], description="Reading RNA counts", unit="file")
    counts = pd.concat(
        [_read_counts(source_directory / name.removesuffix(".gz")) for name in files], axis=1
    )
    sheet = sheet.assign(column=range(len(sheet)), reads=counts.sum().to_numpy())
    libraries = sheet.sort_values(["Sample ID", "reads"], ascending=[True, False])
    libraries = libraries.drop_duplicates("Case ID")
    per_million = counts.to_numpy().T[libraries["column"]] / (libraries[["reads"]].to_numpy() / 1e6)
    return pd.DataFrame(
        np.log2(per_million + 1), libraries["Case ID"], get_gene_names(counts.index, symbols)
    )


def _read_counts(path: Path) -> pd.Series:
    counts = pd.read_csv(path, sep="\t", header=None, index_col=0, engine="pyarrow").iloc[:, 0]
    return counts[~counts.index.str.startswith("__")]


def get_gene_names(versioned_ids: pd.Index, symbols: pd.Series) -> pd.Index:
    """Return each gene's symbol, or its Ensembl id if the symbol is missing or ambiguous.

    Args:
        versioned_ids: Ensembl ids with a version suffix.
        symbols: The symbols, indexed by unversioned Ensembl id.
    """
    ids = versioned_ids.str.replace(r"\.\d+$", "", regex=True)
    names = symbols.reindex(ids)
    return pd.Index(np.where(names.isna() | names.duplicated(keep=False), ids, names))


def compute_gene_copy_number(segments: pd.DataFrame, genes: pd.DataFrame) -> pd.DataFrame:
    """Return the segment mean at each protein-coding gene's midpoint, or NaN outside any segment.

    Args:
        segments: A SEG table, indexed by patient.
        genes: Each gene's ``symbol``, ``biotype``, ``chr``, ``start`` and ``end``.
    """
    genes = genes[(genes["biotype"] == "protein_coding") & genes["chr"].isin(list(_CHROMOSOMES))]
    genes = genes.drop_duplicates("symbol")

    def to_genome_position(chromosome: pd.Series, base: pd.Series) -> np.ndarray:
        return chromosome.to_numpy(np.int64) * 10**9 + base.to_numpy(np.int64)

    midpoints = to_genome_position(
        genes["chr"].map(_CHROMOSOMES), (genes["start"] + genes["end"]) // 2
    )
    rows = {}
    for patient, patient_segments in segments.sort_values(["chrom", "loc.start"]).groupby(level=0):
        starts = to_genome_position(patient_segments["chrom"], patient_segments["loc.start"])
        ends = to_genome_position(patient_segments["chrom"], patient_segments["loc.end"])
        nearest = np.searchsorted(starts, midpoints, side="right") - 1
        is_covered = (nearest >= 0) & (midpoints <= ends[nearest])
        rows[patient] = np.where(
            is_covered, patient_segments["seg.mean"].to_numpy()[nearest], np.nan
        )
    table = pd.DataFrame(np.array(list(rows.values())), list(rows), genes["symbol"])
    return table.iloc[:, np.argsort(midpoints, kind="stable")].dropna(axis=1, how="all")
