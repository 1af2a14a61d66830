import pandas as pd
import pytest

from omicsrepro.data.reading import check, read_patients
from omicsrepro.errors import OmicsReproError


def test_check_lists_possible_outcomes(study):
    study.clinical["ward"] = ["\x1b[31mred", "blue"] * 6
    study.save()
    text = check(study.directory)
    assert "status: dead (6), alive (6)" in text
    assert "age: numbers from 40 to 67.5" in text
    assert "\x1b" not in text


def test_check_reports_flow_and_notes(study):
    study.write("rna.csv", study.rna[1:].to_csv())
    text = check(study.directory, outcome="status", positive="dead")
    assert all(note in text for note in study.read().notes)
    assert "positive: dead (5)" in text
    assert "11  In the layer rna" in text


@pytest.mark.parametrize("transposed", [False, True])
def test_new_patients_need_no_clinical_table(study, transposed):
    cohort = study.read()
    (study.directory / "clinical.csv").unlink()
    new = study.rna[:1].rename({"001": "new"}).iloc[:, ::-1].assign(EXTRA=1.0)
    study.write("rna.csv", (new.T if transposed else new).to_csv())
    patients = read_patients(study.directory, like=cohort)
    pd.testing.assert_frame_equal(
        patients["rna"], cohort.layers["rna"][:1].set_axis(["new"]), check_names=False
    )
    assert any("'EXTRA'" in note for note in patients.notes)


def test_single_new_patient_is_read_from_a_file_of_any_name(study):
    (study.directory / "rna.csv").rename(study.directory / "panel.csv")
    cohort = study.read()
    (study.directory / "clinical.csv").unlink()
    study.write("panel.csv", study.rna[:1].T.rename_axis("gene").to_csv())
    patients = read_patients(study.directory, like=cohort)
    assert patients["panel"].equals(cohort.layers["panel"][:1])


def test_new_patients_use_cohort_category_spellings(study):
    cohort = study.read(clinical=["age", "stage"])
    study.write("clinical.csv", "id,Stage,age\n001,ii,50\n002,I,\n999,I,1\n")
    study.write("rna.csv", study.rna[:2].to_csv())
    with pytest.warns(UserWarning, match="'999'"):
        patients = read_patients(study.directory, like=cohort)
    assert patients["clinical"].fillna(0).to_dict("list") == {"age": [50, 0], "stage": ["II", "I"]}


def test_new_patients_must_have_the_cohorts_features(study):
    cohort = study.read()
    study.write("rna.csv", study.rna.drop(columns="MYC").to_csv())
    with pytest.raises(OmicsReproError, match=r"lacks features.*'MYC'"):
        read_patients(study.directory, like=cohort)


def test_total_row_is_not_a_new_patient(study):
    cohort = study.read()
    (study.directory / "clinical.csv").unlink()
    study.write("rna.csv", pd.concat([study.rna, study.rna.sum().to_frame("Total").T]).to_csv())
    with pytest.warns(UserWarning, match="'Total'"):
        assert read_patients(study.directory, like=cohort)["rna"].index.tolist() == study.ids


def test_normal_samples_are_predicted_by_a_tumour_versus_normal_model(study):
    ids = [f"TCGA-AA-{number:04}-{code}" for number in range(6) for code in ("01", "11")]
    study.clinical["kind"] = ["tumour", "normal"] * 6
    study.rename(ids)
    cohort = study.read("kind", positive="tumour")
    (study.directory / "clinical.csv").unlink()
    assert read_patients(study.directory, like=cohort)["rna"].index.tolist() == ids
