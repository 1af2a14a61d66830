"""Ids, barcodes and repeated rows."""

import pandas as pd
import pytest

from omicsrepro.data.reading.names import parse_sample_id


@pytest.mark.parametrize(
    ("text", "patient", "sample_type"),
    [
        ("TCGA-A1-A0SK", "TCGA-A1-A0SK", None),
        ("tcga.a1.a0sk.01", "TCGA-A1-A0SK", 1),
        ("TCGA-A1-A0SK-11A-12R-A084-07", "TCGA-A1-A0SK", 11),
        ("TARGET-40-PANZZJ-01A", "TARGET-40-PANZZJ", 1),
    ],
)
def test_parse_sample_id_splits_barcode(text, patient, sample_type):
    assert parse_sample_id(text) == (patient, sample_type, True)


def test_layers_are_matched_by_id_and_exclusions_counted(study):
    study.write("cna.csv", (study.rna[:1:-1] * 2).rename({"012": "999"}).T.to_csv())
    cohort = study.read()
    assert cohort.layers["cna"].equals(cohort.layers["rna"] * 2)
    assert cohort.flow == (("Listed in clinical.csv", 12), ("In the layer cna", 9))
    assert any("does not list: '999'" in note for note in cohort.notes)


def test_selects_same_tumour_sample_in_every_layer(study):
    patients = [f"TCGA-AA-0{id_}" for id_ in study.ids]
    study.rename(patients)
    defaults = {f"{patient}-01A": 1 for patient in patients[4:]}
    a, b, c, d = patients[:4]
    rna = {f"{a}-11A": 11, f"{a}-06A": 6, f"{a}-01B": 2, f"{a}-01A": 1, f"{b}-11A": 11}
    rna |= {f"{c}-01A": 1, f"{c}-06A": 6, f"{d}-01A": 1}
    cna = {f"{a}-01": 1, f"{a}-06": 6, f"{b}-01": 1, f"{c}-06": 6, f"{d}-06": 6}
    for name, samples in {"rna": rna, "cna": cna}.items():
        study.write(f"{name}.csv", pd.DataFrame(samples | defaults, ["gene1"]).to_csv())
    cohort = study.read()
    for layer in cohort.layers.values():
        assert layer["gene1"].to_dict() == {a: 1, c: 6} | dict.fromkeys(patients[4:], 1)
    assert any("2 samples of normal tissue" in note for note in cohort.notes)


def test_normal_tissue_rows_are_excluded(study):
    study.clinical["Sample Type"] = ["Solid Tissue Normal", "Tumour", "Tumour", "Tumour"] * 3
    study.save()
    assert len(study.read()) == 9
    assert len(study.read("sample type", positive="tumour")) == 12


def test_duplicate_rows_fail_only_on_used_conflicting_column(study):
    study.write("clinical.csv", study.clinical.to_csv() + "001,Dead,99,\n")
    study.write("rna.csv", pd.concat([study.rna, study.rna[:1]]).to_csv())
    study.assert_matches(study.read(clinical="stage"))
    assert "several rows for '001'" in study.capture_error(clinical="age")
    study.write("rna.csv", pd.concat([study.rna, study.rna[:1] + 1]).to_csv())
    assert "'001' twice" in study.capture_error()


def test_second_clinical_table_is_joined_and_is_never_a_layer(study):
    study.write("survival.csv", "id,days\n" + "".join(f"{n:03},{n}\n" for n in range(12, 0, -1)))
    cohort = study.read(time="days")
    assert list(cohort.layers) == ["rna"]
    assert cohort.survival["time"].tolist() == list(range(1, 13))


def test_patient_without_values_is_excluded(study):
    study.rna.loc["002"] = None
    study.save()
    assert "002" not in study.read().outcome


def test_clinical_row_matches_only_its_sample_type(study):
    patients = [f"TCGA-AA-0{id_}" for id_ in study.ids]
    samples = [f"{patients[0]}-06", *(f"{patient}-01" for patient in patients[1:])]
    study.clinical.index, study.clinical["sample"] = patients, samples
    study.rna.index = [f"{patient}-01" for patient in patients]
    study.save()
    assert study.read().outcome.index.tolist() == patients[1:]


@pytest.mark.parametrize("table", ["rna", "clinical"])
def test_saved_index_is_not_used_as_ids(study, table):
    study.rename([str(number) for number in range(1, 13)])
    study.clinical.index.name = study.rna.index.name = "Study no"
    study.save()
    shuffled = getattr(study, table).reset_index().set_axis(range(12, 0, -1))
    study.write(f"{table}.csv", shuffled.to_csv())
    study.assert_matches(study.read())
