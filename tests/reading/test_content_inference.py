"""A file's role, and the block of numbers in it, are inferred from its content."""

import pandas as pd
import pytest


@pytest.fixture
def lettered_study(study):
    """Return the study with ids that contain a letter."""
    study.rename([f"S-{number}" for number in range(1, 13)])
    return study


@pytest.mark.parametrize("name", ["Sheet2.csv", "people", "rna_sample_info.txt"])
def test_clinical_table_is_found_under_any_name(study, name):
    (study.directory / "clinical.csv").rename(study.directory / name)
    cohort = study.read()
    study.assert_matches(cohort)
    assert list(cohort.layers) == ["rna"]


def test_transposed_clinical_table_is_found_under_any_name(study):
    (study.directory / "clinical.csv").unlink()
    study.write("info.csv", study.clinical.T.to_csv())
    study.assert_matches(study.read())


def test_matrix_with_clinical_file_name_is_a_layer(study):
    study.write("phenotypes.csv", study.rna.T.to_csv())
    cohort = study.read()
    assert cohort.layers["phenotypes"].equals(cohort.layers["rna"])


def test_binary_file_without_suffix_is_skipped(study):
    (study.directory / "program").write_bytes(bytes(range(256)))
    assert "Did not read 'program'." in study.read().notes


def test_numeric_clinical_table_is_found_by_outcome(study):
    (study.directory / "clinical.csv").unlink()
    study.write(
        "b.csv", "id,y,u,v,w\n" + "".join(f"{n:03},{n % 2},{n},1,2\n" for n in range(1, 13))
    )
    assert list(study.read("y").layers) == ["rna"]


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("layer", ["panel", "expression_for_survival"])
def test_matrix_is_found_under_any_name(study, layer, transposed):
    study.write(f"{layer}.csv", (study.rna.T if transposed else study.rna).to_csv())
    cohort = study.read()
    assert cohort.layers[layer].equals(cohort.layers["rna"])


@pytest.mark.parametrize(
    "columns",
    [
        ["days_to_follow_up"],
        ["OS Months", "Disease Free (Months)"],
        ["age", "bmi", "weight"],
        ["elapsed"],
    ],
)
def test_numeric_clinical_attributes_are_not_a_layer(study, columns):
    study.write("extra.csv", pd.DataFrame(1.5, study.rna.index, columns).to_csv())
    assert list(study.read().layers) == ["rna"]


@pytest.mark.parametrize(
    "text",
    ["gene,chrom,start\nTP53,chr17,1\nMYC,chr8,2\n", "term,meaning\na,b\nc,d\n", "TP53\nMYC\n"],
)
def test_table_without_patients_is_skipped_and_reported(study, text):
    study.write("lookup.csv", text)
    cohort = study.read()
    study.assert_matches(cohort)
    assert any(note.startswith("Did not") and "lookup.csv" in note for note in cohort.notes)


@pytest.mark.parametrize("template", ["/data/{0}/{0}.bam", "Abundance: {}", "{}_S1_L001"])
@pytest.mark.parametrize("transposed", [False, True])
def test_ids_are_extracted_from_longer_names(lettered_study, template, transposed):
    table = lettered_study.rna.rename(template.format)
    lettered_study.write("rna.csv", (table.T if transposed else table).to_csv())
    lettered_study.assert_matches(lettered_study.read())


def test_id_in_several_names_is_rejected(lettered_study):
    parts = [lettered_study.rna.rename(f"{prefix} {{}}".format) for prefix in ("iBAQ", "Intensity")]
    lettered_study.write("rna.csv", pd.concat(parts).T.to_csv())
    assert "several samples for 'S-1'" in lettered_study.capture_error()


@pytest.mark.parametrize("ids_first", [False, True])
def test_annotation_rows_and_columns_are_excluded(lettered_study, ids_first):
    table = lettered_study.rna.T.assign(peptides=["7", "4;3", "1", "2"], score=1.5)
    header, body = table.to_csv().split("\n", 1)
    run_names = "run," + ",".join(f"run {letter}" for letter in "abcdefghijklmn")
    rows = [header, run_names] if ids_first else [run_names, header]
    lettered_study.write("rna.csv", "\n".join([*rows, body]) + "group" + ",left,right" * 7 + "\n")
    cohort = lettered_study.read()
    lettered_study.assert_matches(cohort)
    assert any("rows of text" in note and "'group'" in note for note in cohort.notes)


def test_flagged_contaminant_is_excluded(study):
    table = pd.concat([study.rna.T, study.rna.T[:1].set_axis(["KRT1"])])
    study.write("rna.csv", table.assign(**{"Potential contaminant": [""] * 4 + ["+"]}).to_csv())
    study.assert_matches(study.read())


@pytest.mark.parametrize("table", ["rna", "clinical"])
def test_empty_leading_rows_and_columns_are_ignored(study, table):
    lines = getattr(study, table).to_csv().splitlines()
    study.write(f"{table}.csv", ",,,,\n" + "".join(f",,{line}\n" for line in lines))
    study.assert_matches(study.read())


def convert_to_long(study, columns):
    long = study.rna.stack().rename_axis(columns[:2]).rename(columns[2])
    return long.reset_index()


@pytest.mark.parametrize(
    "columns", [["SampleID", "Assay", "NPX"], ["Nummer", "Merkmal", "Wert"], ["id", "gene", "x"]]
)
@pytest.mark.parametrize("sort_index", [0, 1])
def test_long_table_is_pivoted(study, columns, sort_index):
    long = convert_to_long(study, columns).sort_values(columns[sort_index])
    study.write("rna.csv", long.to_csv(index=False))
    study.assert_matches(study.read())


def test_long_table_gives_a_layer_for_each_view(study):
    long = convert_to_long(study, ["sample", "feature", "value"])
    views = pd.concat([long.assign(view="rna"), long.assign(view="cna", value=-long["value"])])
    (study.directory / "rna.csv").unlink()
    study.write("data.csv", views.to_csv(index=False))
    cohort = study.read()
    study.assert_matches(cohort)
    assert cohort.layers["cna"].equals(-cohort.layers["rna"])


def test_long_table_with_several_measures_is_rejected(study):
    study.rename([f"TCGA-AA-0{number}-01A" for number in study.ids])
    long = convert_to_long(study, ["sample", "what", "a"])
    study.write("rna.csv", long.assign(b=long["a"] + 1, c=2.5).to_csv(index=False))
    assert "long format" in study.capture_error()


def test_xenografts_in_clinical_table_are_excluded_unless_all_are(study):
    study.clinical["sample_type"] = ["Xenograft", "Primary", "Primary"] * 4
    study.save()
    assert len(study.read()) == 8
    study.clinical["sample_type"] = "Cell line"
    study.save()
    assert len(study.read()) == 12


def test_primary_versus_metastasis_keeps_both_samples(study):
    study.rename([f"TCGA-AA-000{n // 2}-{('06', '01')[n % 2]}" for n in range(12)])
    cohort = study.read()
    study.assert_matches(cohort)
    assert cohort.groups.nunique() == 6


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("city", ["Malmö", "São Paulo", "Århus – Øst", "5 µg, 37 °C"])
def test_encoding_is_detected(study, encoding, city):
    text = study.clinical.assign(hospital=city).to_csv()
    (study.directory / "clinical.csv").write_bytes(text.encode(encoding))
    assert set(study.read().annotations["hospital"]) == {city}
