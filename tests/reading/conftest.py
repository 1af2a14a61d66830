import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from omicsrepro.data.reading import read_cohort
from omicsrepro.errors import OmicsReproError

FORMATS_DIRECTORY = Path(__file__).resolve().parents[3] / "shared" / "formats"

server = runpy.run_path(str(Path(__file__).parents[1] / "data" / "conftest.py"))["server"]


class Study:
    """A directory of twelve patients, with the frames that its files were written from."""

    def __init__(self, directory):
        self.directory = directory
        self.ids = [f"{number:03}" for number in range(1, 13)]
        self.clinical = pd.DataFrame(
            {
                "status": ["dead", "alive"] * 6,
                "age": np.arange(12) * 2.5 + 40,
                "stage": ["I", "II", "III"] * 4,
            },
            pd.Index(self.ids, name="patient_id"),
        )
        values = np.random.default_rng(0).normal(size=(12, 4)).round(2)
        values[3, 1] = np.nan
        self.rna = pd.DataFrame(values, self.clinical.index, ["TP53", "SEPT2", "ESR1", "MYC"])
        directory.mkdir()
        self.save()

    def save(self):
        self.write("clinical.csv", self.clinical.to_csv())
        self.write("rna.csv", self.rna.to_csv())

    def write(self, name, text):
        (self.directory / name).write_bytes(text.encode())

    def rename(self, ids):
        self.clinical.index = self.rna.index = pd.Index(ids, name="patient_id")
        self.save()

    def read(self, outcome="status", **options):
        defaults = {"positive": "dead"} if outcome == "status" else {}
        return read_cohort(self.directory, outcome, **defaults | options)

    def capture_error(self, *outcome, **options):
        with pytest.raises(OmicsReproError) as caught:
            self.read(*outcome, **options)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    def assert_matches(self, cohort):
        expected = self.rna.astype("float32").rename_axis(None)
        pd.testing.assert_frame_equal(
            cohort.layers["rna"].rename_axis(None), expected, check_like=True
        )
        assert cohort.outcome.tolist() == (self.clinical["status"] == "dead").tolist()


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("OMICSREPRO_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("OMICSREPRO_OFFLINE", "1")
    monkeypatch.delenv("OMICSREPRO_CACHE", raising=False)
    return tmp_path / "data"


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path / "my-study")


@pytest.fixture
def formats_directory():
    if not FORMATS_DIRECTORY.is_dir():
        pytest.skip("the real sample files are not at ../shared/formats")
    return FORMATS_DIRECTORY


@pytest.fixture
def portal_files():
    """A study in cBioPortal's layout: file name to text."""
    patients = [f"TCGA-AA-{number:04}" for number in range(8)]
    samples = [f"{patient}-01" for patient in patients]
    menopause = ["Pre (<6 months)", "Post (>12 mo)"] * 4

    def format_table(*columns):
        return "".join("\t".join(map(str, row)) + "\n" for row in zip(*columns, strict=True))

    def format_metadata(kind, datatype, file, extra_lines=""):
        return (
            f"cancer_study_identifier: toy\ngenetic_alteration_type: {kind}\n"
            f"datatype: {datatype}\ndata_filename: {file}\n{extra_lines}"
        )

    def format_matrix(annotation_columns, *rows):
        return "".join(
            "\t".join(map(str, row)) + "\n" for row in [[*annotation_columns, *samples], *rows]
        )

    comments = "#a\tb\tc\n" * 4
    return {
        "meta_clinical_patient.txt": format_metadata("CLINICAL", "PATIENT_ATTRIBUTES", "p.txt"),
        "p.txt": comments
        + format_table(
            ["PATIENT_ID", *patients],
            ["MENOPAUSE_STATUS", *menopause],
            ["WARD", *["bed #1", "[NOT AVAILABLE]"] * 4],
        ),
        "meta_clinical_sample.txt": format_metadata("CLINICAL", "SAMPLE_ATTRIBUTES", "s.txt"),
        "s.txt": comments
        + format_table(
            ["PATIENT_ID", *patients],
            ["SAMPLE_ID", *samples],
            ["TMB_NONSYNONYMOUS", *range(7, 15)],
        ),
        "meta_a.txt": format_metadata("MRNA_EXPRESSION", "Z-SCORE", "z.txt", "stable_id: zscores"),
        "z.txt": format_matrix(["Hugo_Symbol"], ["TP53", *[0] * 8]),
        "meta_b.txt": format_metadata(
            "MRNA_EXPRESSION", "CONTINUOUS", "e.txt", "stable_id: rna_seq_v2_mrna"
        ),
        "e.txt": format_matrix(
            ["Hugo_Symbol", "Entrez_Gene_Id"],
            ["TP53", 7157, *range(8)],
            ["", 100, *range(8)],
            ["TP53", 7157, *[9] * 8],
        ),
        "meta_c.txt": format_metadata(
            "GENERIC_ASSAY", "LIMIT-VALUE", "m.txt", "generic_assay_type: METHYLATION"
        ),
        "m.txt": format_matrix(
            ["ENTITY_STABLE_ID", "NAME", "DESCRIPTION", "TRANSCRIPT_ID"],
            ["cg01", "NA", "NA", "NA", *[0.5] * 8],
        ),
    }
