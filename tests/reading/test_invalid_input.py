"""Invalid input raises a one-line error that names the location, the cause and the remedy."""

import gzip

import pandas as pd
import pytest

from omicsrepro.data.reading import open_cohort, read_cohort
from omicsrepro.data.reading.tables import LIMITS
from omicsrepro.errors import OmicsReproError


def test_disjoint_ids_error_quotes_both_tables(study):
    study.write("rna.csv", study.rna.rename("S-{}".format).to_csv())
    message = study.capture_error()
    assert all(part in message for part in ["rna.csv", "'001'", "'S-001'"])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("row", [0, 5])
@pytest.mark.parametrize(
    ("cell", "cause"),
    [("high", "not a number"), ("-inf", "infinite"), ("1e99", "too large"), ("1,5", "decimal")],
)
def test_invalid_cell_error_names_its_location(study, cell, cause, row, transposed):
    table = study.rna.astype(object)
    table.iloc[row, 0] = cell
    study.write("rna.csv", (table.T if transposed else table).to_csv())
    message = study.capture_error()
    assert all(part in message for part in ["rna.csv", cell, cause, "TP53", study.ids[row]])
    assert f"line {2 if transposed else row + 2}," in message


@pytest.mark.parametrize("cell", ["high", float("inf")])
def test_invalid_parquet_cell_error_names_its_location(study, cell):
    table = study.rna.astype(type(cell))
    table.iloc[2, 2] = cell
    table.to_parquet(study.directory / "cna.parquet")
    assert "cna.parquet, row '003', column 'ESR1'" in study.capture_error()


def test_short_row_is_detected_beside_long_row(study):
    study.write("rna.csv", "id,a,b\n001,1,2\n002,1\n003,1,2,3\n004,1,2\n005,1,2\n")
    assert "line 3" in study.capture_error()


@pytest.mark.parametrize("mark", ",.")
def test_ambiguous_thousands_separator_is_rejected(study, mark):
    counts = pd.DataFrame({"a": ["512", f"1{mark}024", f"2{mark}048"] * 4}, study.rna.index)
    study.write("rna.csv", counts.to_csv(sep="\t"))
    assert "decimals or thousands" in study.capture_error()
    study.write("cohort.yml", f"files: {{rna.csv: {{decimal: '{mark}'}}}}")
    assert study.read().layers["rna"].iloc[1, 0] == pytest.approx(1.024)


def test_ids_on_both_axes_require_patients_setting(study):
    square = pd.DataFrame([range(12)] * 12, study.ids, study.ids)
    study.write("rna.csv", square.rename_axis("id").to_csv())
    assert "patients: rows" in study.capture_error()
    study.write("cohort.yml", "files: {rna.csv: {patients: columns}}")
    assert set(study.read().layers["rna"].loc["003"]) == {2}


def test_rows_are_never_matched_by_position(study):
    study.write("rna.csv", study.rna.reset_index(drop=True).to_csv())
    assert "never matched by position" in study.capture_error()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cna.txt", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "LFS pointer"),
        ("cna.csv", b"", "contains no table"),
        ("cna.csv", b"id,a\n", "contains no table"),
        ("cna.csv", b"id,a\n001,\x81\x8d", "is not valid utf-8"),
        ("cna.csv.gz", gzip.compress(b"id,a\n001,1\n" * 99)[:-9], "cannot be read"),
        ("cna.xlsx", b"text", "cannot be read"),
        ("cna.parquet", b"text", "cannot be read"),
        ("cna.xls", b"\xd0\xcf\x11\xe0text", "cannot be read"),
        ("rna.tsv", b"id\ta\n001\t1\n", "both be the layer 'rna'"),
        ("cohort.yml", b"outcome: [", "not valid YAML"),
        ("cohort.yml", b"outcom: x", "Did you mean 'outcome'"),
        ("cohort.yml", b"files: {rna.tsv: {scale: log2}}", "Did you mean 'rna.csv'"),
        ("clinical.csv", b'id,status\n001,"dead\n002,alive\n003,dead\n004,x"\n5,a\n', "quote"),
        ("clinical.csv", b"id,status,Status\n001,dead,alive\n002,dead,dead\n", "two columns"),
    ],
)
def test_invalid_file_error_names_file_and_cause(study, name, content, cause):
    (study.directory / name).write_bytes(content)
    message = study.capture_error()
    assert name in message
    assert cause in message


@pytest.mark.parametrize(
    ("name", "cause"), [("rna", "no omics matrix"), ("clinical", "no clinical")]
)
def test_missing_table_is_rejected(study, name, cause):
    (study.directory / f"{name}.csv").unlink()
    assert cause in study.capture_error()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"outcome": "state"}, "'status', 'age', 'stage'"),
        ({"outcome": None}, "'status', 'age', 'stage'"),
        ({"positive": "dad"}, "'alive', 'dead'"),
        ({"positive": None}, "--positive"),
        ({"layers": "dna"}, "Did you mean 'rna'"),
        ({"group": "x"}, "Did you mean 'groups'"),
        ({"horizon": "soon"}, "horizon must be a valid number"),
        ({"threshold": 1}, "cannot be combined with positive"),
        ({"outcome": "age", "threshold": 63}, "has 2 patients"),
        ({"outcome": "age", "threshold": 99}, "has 0 patients"),
    ],
)
def test_invalid_option_is_rejected(study, options, cause):
    options = dict(options)
    assert cause in study.capture_error(options.pop("outcome", "status"), **options)


def test_single_class_outcome_is_rejected(study):
    study.write("rna.csv", study.rna[::2].to_csv())
    assert "only 'dead'" in study.capture_error()


@pytest.mark.parametrize("limit", ["bytes", "characters in a line", "values", "cells"])
def test_size_limit_is_enforced(study, monkeypatch, limit):
    monkeypatch.setitem(LIMITS, limit, 10)
    assert "the reader's limit" in study.capture_error()


def test_oversized_file_is_rejected_from_first_lines(study):
    with (study.directory / "rna.csv").open("w") as file:
        file.write("id,a\n" + "001,1\n" * 400)
        file.truncate(200_000_000)  # Sparse: it uses no disk space, and has no further rows.
    assert "5,000,000 rows" in study.capture_error()


def test_invalid_source_is_rejected(study):
    with pytest.raises(OmicsReproError, match="single file"):
        read_cohort(study.directory / "rna.csv")
    with pytest.raises(OmicsReproError, match="not an existing directory or file"):
        open_cohort(str(study.directory / "gone"))
    with pytest.raises(OmicsReproError, match="Did you mean 'brca-basal'"):
        open_cohort("brca-basel")


@pytest.mark.parametrize("name", ["simulated", "brca-basal"])
def test_built_in_cohort_rejects_reader_options(name):
    with pytest.raises(OmicsReproError, match="does not accept 'threshold'"):
        open_cohort(name, threshold=0)
    assert len(open_cohort(name, outcome=None, clinical=[])) > 0
