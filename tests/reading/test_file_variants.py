"""Files as people save them give the same cohort as clean ones."""

import csv
import datetime
import gzip

import numpy as np
import pandas as pd
import pytest

WRITE_VARIANTS = {
    "semicolons": lambda t: t.to_csv(sep=";", decimal=","),
    "tabs and decimal commas": lambda t: t.to_csv(sep="\t", decimal=","),
    "quoted decimal commas": lambda t: t.to_csv(decimal=","),
    "byte-order mark and CRLF": lambda t: "\ufeff" + t.to_csv(lineterminator="\r\n"),
    "old Mac": lambda t: t.to_csv(lineterminator="\r"),
    "title": lambda t: "My study, first export\n\n" + t.to_csv(),
    "padded title": lambda t: "My study,,,\n" + t.to_csv(),
    "comments": lambda t: "# made on Monday\n" + t.to_csv(),
    "header as a comment": lambda t: "#" + t.to_csv(),
    "empty rows": lambda t: t.to_csv().replace("\n", "\n\n,,,\n", 3),
    "spaces": lambda t: t.to_csv().replace(",", " , "),
    "R's write.table": lambda t: t.to_csv(
        sep=" ", index_label=False, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC
    ),
    "R's short header": lambda t: t.to_csv(sep="\t", index_label=False),
    "row numbers": lambda t: t.reset_index().to_csv(),
    "closing separators": lambda t: t.to_csv().replace("\n", ",\n"),
    "closing separators below": lambda t: t.to_csv().replace("\n", ",\n").replace(",\n", "\n", 1),
    "ids last": lambda t: t.reset_index().iloc[:, ::-1].to_csv(index=False),
    "transposed": lambda t: t.T.to_csv(),
    "no last line end": lambda t: t.to_csv().rstrip(),
    "a column of remarks": lambda t: t.assign(remark="fine, so\nfar").to_csv(),
}


@pytest.mark.parametrize("variant", WRITE_VARIANTS)
@pytest.mark.parametrize("table", ["rna", "clinical"])
def test_text_variant_gives_same_cohort(study, table, variant):
    study.write(f"{table}.csv", WRITE_VARIANTS[variant](getattr(study, table)))
    cohort = study.read(clinical="age")
    study.assert_matches(cohort)
    assert cohort.covariates["age"].tolist() == study.clinical["age"].tolist()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("suffix", [".tsv.gz", ".parquet", ".xlsx", ".CSV"])
def test_file_format_gives_same_cohort(study, suffix, transposed):
    for name, table in {"clinical": study.clinical, "rna": study.rna[::-1]}.items():
        table = table.T if transposed and name == "rna" else table
        (study.directory / f"{name}.csv").unlink()
        path = study.directory / f"{name}{suffix}"
        write = {".parquet": table.to_parquet, ".xlsx": table.to_excel, ".CSV": table.to_csv}
        if suffix in write:
            write[suffix](path)
        else:
            path.write_bytes(gzip.compress(table.to_csv(sep="\t").encode()))
    cohort = study.read()
    study.assert_matches(cohort)
    values = cohort.layers["rna"].to_numpy()
    assert values.flags.c_contiguous
    assert np.shares_memory(values, cohort.table.layers["rna"].values)


@pytest.mark.parametrize("spelling", ["NA", "n/a", "NaN", "nULL", "#N/A", "-", ".", "'--", "None"])
def test_missing_value_spelling_is_recognized(study, spelling):
    study.write("rna.csv", study.rna.to_csv(na_rep=spelling))
    study.assert_matches(study.read())


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "\xa0,", "'."])
def test_unambiguous_thousands_separator_is_accepted(study, marks):
    study.rna *= 2000
    table = study.rna.map(lambda x: f"{x:,.1f}".translate(str.maketrans(",.", marks)))
    study.write("rna.csv", table.to_csv(sep=";"))
    study.assert_matches(study.read())


def test_case_and_trailing_punctuation_are_ignored(study):
    text = study.clinical.to_csv().replace("status", " Status").replace("dead", "DEAD ", 1)
    study.write("clinical.csv", text.replace("dead", "dead.", 1).replace("dead", "\uff44ead", 1))
    study.assert_matches(study.read())


def test_ids_differing_in_leading_zeros_stay_distinct(study):
    study.rename(["7", "07", "007", *study.ids[:6], "a", "b", "c"])
    study.write("rna.csv", study.rna[::-1].to_csv())
    study.assert_matches(study.read())


@pytest.mark.parametrize("reformat", [lambda id_: id_.lstrip("0"), lambda id_: f"X{id_}"])
def test_reformatted_ids_are_matched_and_reported(study, reformat):
    study.write("rna.csv", study.rna.rename(reformat).T.to_csv())
    cohort = study.read()
    study.assert_matches(cohort)
    assert any("reformatted" in note for note in cohort.notes)


def test_id_column_is_preferred_to_row_numbers(study):
    study.rename([str(number) for number in range(1, 13)])
    numbered = study.rna[::-1].reset_index().set_axis(range(1, 13))
    study.write("rna.csv", numbered.to_csv())
    study.assert_matches(study.read())


def test_numeric_patient_ids_are_distinguished_from_gene_ids(study):
    study.rename([str(number) for number in range(1, 13)])
    genes = pd.DataFrame(np.arange(1200.0).reshape(100, 12), range(1, 101), study.rna.index)
    study.write("rna.csv", genes.rename_axis("Entrez_Gene_Id").to_csv())
    assert study.read().layers["rna"].loc["2", "3"] == 25


def test_duplicate_gene_keeps_first_row(study):
    study.write("rna.csv", pd.concat([study.rna.T, study.rna.T[:1] + 1]).to_csv())
    cohort = study.read()
    study.assert_matches(cohort)
    assert any("1 duplicate of 'TP53'" in note for note in cohort.notes)


@pytest.mark.parametrize("date", ["2-Sep", "02. Sep", "Sep-02", datetime.datetime(2024, 9, 2)])
def test_gene_symbol_is_restored_from_date(study, date):
    (study.directory / "rna.csv").unlink()
    study.rna.rename(columns={"SEPT2": date}).T.to_excel(study.directory / "rna.xlsx")
    cohort = study.read()
    study.assert_matches(cohort)
    assert any("→ SEPT2" in note for note in cohort.notes)


def test_two_genes_that_became_one_date_are_both_kept(study):
    study.write("rna.csv", study.rna.set_axis(["1-Mar", "1-Mar", "a", "b"], axis=1).to_csv())
    assert list(study.read().layers["rna"]) == ["1-Mar (1)", "1-Mar (2)", "a", "b"]


def test_largest_sheet_is_read_by_default(study):
    (study.directory / "rna.csv").unlink()
    with pd.ExcelWriter(study.directory / "rna.xlsx") as workbook:
        study.rna[["MYC"]].to_excel(workbook, sheet_name="draft")
        study.rna.to_excel(workbook, sheet_name="final")
    cohort = study.read()
    study.assert_matches(cohort)
    assert "rna.xlsx: read the sheet 'final', and not 'draft'." in cohort.notes
    study.write("cohort.yml", "files: {rna.xlsx: {sheet: draft}}")
    assert list(study.read().layers["rna"]) == ["MYC"]


def test_other_files_are_skipped_and_reported(study):
    for name in ["README.txt", "plot.png", "~$rna.xlsx", "._rna.csv"]:
        study.write(name, "x")
    assert "Did not read 'plot.png', 'README.txt'." in study.read().notes
