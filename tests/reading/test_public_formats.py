"""cBioPortal, Xena, GDC, TARGET and MuData files."""

import gzip
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

from omicsrepro.data.reading import check, read_cohort
from omicsrepro.errors import OmicsReproError


def test_cbioportal_files_are_discovered_from_metadata(tmp_path, portal_files):
    for name, text in portal_files.items():
        (tmp_path / name).write_text(text)
    cohort = read_cohort(tmp_path, "TMB_NONSYNONYMOUS", threshold=10)
    assert cohort.outcome.tolist() == [0] * 4 + [1] * 4
    assert cohort.layers["rna"].to_dict("list") == {"TP53": [*range(8)], "100": [*range(8)]}
    assert cohort.scales == {"rna": "linear", "methylation": "other"}
    assert list(cohort.layers["methylation"]) == ["cg01"]
    assert cohort.annotations["WARD"].dropna().tolist() == ["bed #1"] * 4
    assert "zscores: 1 feature" in check(tmp_path, layers="zscores")


@pytest.mark.parametrize(
    ("description", "scale"),
    [
        ("RSEM, Log2-transformed", "log2"),
        ("log2(RPKM+1)", "log2"),
        ("log10 of TPM", "other"),
        ("TPM, not log-transformed", "linear"),
        ("Expression by RNA-seq technology", "linear"),
    ],
)
def test_cbioportal_scale_follows_description(tmp_path, portal_files, description, scale):
    portal_files["meta_b.txt"] += f"\nprofile_description: {description}\n"
    for name, text in portal_files.items():
        (tmp_path / name).write_text(text)
    assert read_cohort(tmp_path, "TMB_NONSYNONYMOUS", threshold=10).scales["rna"] == scale


def test_reads_cbioportal_test_study(formats_directory):
    directory = formats_directory / "cbioportal_study_es_0"
    cohort = read_cohort(directory, "os_status", "deceased")
    assert (len(cohort), cohort.outcome.sum()) == (293, 32)
    samples = cohort.outcome.index + "-01"
    rna = pd.read_csv(directory / "data_expression_median.txt", sep="\t", index_col=0)
    np.testing.assert_allclose(cohort.layers["rna"], rna[samples].T, rtol=1e-6)
    calls = pd.read_csv(directory / "data_cna_discrete.txt", sep="\t", index_col=[0, 2])["Value"]
    assert cohort.layers["cna"]["AGRN"].tolist() == calls["AGRN"][samples].tolist()


def test_study_without_matrix_is_rejected(formats_directory):
    with pytest.raises(OmicsReproError, match=r"no omics matrix.*data_mutations_extended"):
        check(formats_directory / "cbioportal_mixed_nfosi_2022")


@pytest.mark.parametrize(
    ("file", "ids", "status", "headers"),
    [
        ("xena/LUAD_clinicalMatrix.gz", "_PATIENT", "OS", []),
        ("xena/TARGET-OS.clinical.tsv.gz", "submitter_id", "vital_status.demographic", []),
        ("gdc/clinical.tsv.gz", "cases.submitter_id", "demographic.vital_status", []),
        (
            "biotab/nationwidechildrens.org_clinical_patient_brca.txt.gz",
            "bcr_patient_barcode",
            "vital_status",
            [1, 2],
        ),
    ],
)
def test_reads_public_clinical_tables(formats_directory, tmp_path, file, ids, status, headers):
    shutil.copy(formats_directory / file, tmp_path)
    table = pd.read_csv(formats_directory / file, sep="\t", skiprows=headers, dtype=str)
    expected = (
        table.groupby(ids)[status].first().map({"Dead": 1, "Alive": 0, "1": 1, "0": 0}).dropna()
    )
    pd.DataFrame(1.5, ["gene1"], table[ids].dropna().unique()).to_csv(tmp_path / "rna.csv")
    positive = "1" if status == "OS" else "dead"
    assert read_cohort(tmp_path, status, positive).outcome.to_dict() == expected.to_dict()
    if "TARGET" not in file:
        cohort = read_cohort(tmp_path, status, positive, horizon=1000)
        assert cohort.survival["event"][cohort.outcome == 1].all()
        assert (cohort.survival["time"][cohort.outcome == 0] >= 1000).all()


def test_gdc_export_uses_primary_diagnosis(formats_directory, tmp_path):
    shutil.copy(formats_directory / "gdc/clinical.tsv.gz", tmp_path)
    table = pd.read_csv(tmp_path / "clinical.tsv.gz", sep="\t", dtype=str, na_values="'--")
    primary = table[table["diagnoses.diagnosis_is_primary_disease"] == "true"]
    column = "diagnoses.ajcc_pathologic_stage"
    stages = primary.groupby("cases.submitter_id")[column].first().dropna()
    pd.DataFrame(1.5, ["gene1"], stages.index + "-01A").to_csv(tmp_path / "rna.csv")
    cohort = read_cohort(tmp_path, "demographic.vital_status", "dead", clinical=column)
    assert cohort.covariates[column].tolist() == stages[cohort.outcome.index].tolist()


@pytest.fixture
def target_patients(study):
    patients = [f"TARGET-40-PAB{id_}" for id_ in study.ids]
    study.rename(patients)
    (study.directory / "rna.csv").unlink()
    return patients


def test_reads_target_isoform_files(study, target_patients):
    (study.directory / "isoforms").mkdir()
    for number, patient in enumerate(target_patients):
        rows = [f"T1\t9\t8\t5\t{2**number - 1}\n", "T2\t9\t8\t5\t0\n"][:: (-1) ** number]
        name = f"isoforms/{patient}-01A-01R.isoform.quantification.txt"
        study.write(name, "target_id\tlength\teff_length\test_counts\ttpm\n" + "".join(rows))
    cohort = study.read()
    assert cohort.layers["isoforms"].to_dict("list") == {"T1": [*range(12)], "T2": [0] * 12}
    assert cohort.scales == {"isoforms": "log2"}
    study.write(name, "target_id\ttpm\nT1\t1\n")
    assert "different features ('T2')" in study.capture_error()


@pytest.mark.parametrize(
    ("suffix", "text", "layer", "value"),
    [
        ("htseq.counts", "G1\t3\nG2\t999997\n__no_feature\t500000\n", "rna", 2),
        (
            "rna_seq.augmented_star_gene_counts.tsv",
            "# gene-model: GENCODE v36\ngene_id\tgene_name\tunstranded\ttpm_unstranded\n"
            "N_unmapped\t\t99\t\nG1\tA\t50\t7\nG2\tB\t1\t1\n",
            "rna",
            3,
        ),
        ("methylation_array.sesame.level3betas.txt", "G1\t0.5\nG2\tNA\n", "methylation", 0.5),
    ],
)
def test_reads_gdc_files_with_sample_sheet(study, target_patients, suffix, text, layer, value):
    sheet = "File Name\tCase ID\tSample ID\n"
    for number, patient in enumerate(target_patients):
        (study.directory / f"u{number}").mkdir()
        path = study.directory / f"u{number}" / f"f{number}.{suffix}.gz"
        path.write_bytes(gzip.compress(text.encode()))
        sheet += f"f{number}.{suffix}\t{patient}\t{patient}-{'01' if number else '11'}A\n"
    assert "sample sheet" in study.capture_error()
    study.write("gdc_sample_sheet.2026-01-01.tsv", sheet)
    frame = study.read().layers[layer]
    assert (frame.index.tolist(), list(frame)) == (target_patients[1:], ["G1", "G2"])
    assert set(frame["G1"]) == {value}


@pytest.mark.filterwarnings("ignore")
def test_reads_mudata(study):
    mudata = pytest.importorskip("mudata")
    from anndata import AnnData
    from scipy.sparse import csr_array

    def convert_labels(frame):
        return frame.set_axis(frame.index.astype(object)).set_axis(
            frame.columns.astype(object), axis=1
        )

    with pd.option_context("future.infer_string", False):
        rna = AnnData(
            convert_labels(study.rna),
            obs=convert_labels(study.clinical.astype({"status": object}))[["status"]],
        )
        cna = AnnData(convert_labels(study.rna[::-1].fillna(0)))
        cna.X = csr_array(cna.X)
        mudata.MuData({"rna": rna, "cna": cna}).write(study.directory / "study.h5mu")
    cohort = read_cohort(study.directory / "study.h5mu", "status", "dead")
    study.assert_matches(cohort)
    assert cohort.layers["cna"].equals(cohort.layers["rna"].fillna(0))


def test_missing_mudata_error_names_install_command(study, monkeypatch):
    monkeypatch.setitem(sys.modules, "mudata", None)
    study.write("study.h5mu", "")
    with pytest.raises(OmicsReproError, match='pip install "mudata'):
        check(study.directory / "study.h5mu")
