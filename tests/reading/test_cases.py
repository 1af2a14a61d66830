"""The studies in ``cases``, each in a format that users bring, give their expected cohorts."""

import json
from pathlib import Path

import pytest

from omicsrepro.data.reading import read_cohort
from omicsrepro.errors import OmicsReproError

CASES_DIRECTORY = Path(__file__).parent / "cases"
CASES = json.loads((CASES_DIRECTORY / "cases.json").read_text("utf-8"))
# cases.json permits an error here, and the direction of the flag cannot be inferred.
REJECTED_CASES = {"censorship-flag-as-event"} | {n for n in CASES if "expected" not in CASES[n]}


def read_case(name, **options):
    return read_cohort(CASES_DIRECTORY / name, **CASES[name]["arguments"] | options)


def assert_expected(cohort, expected):
    assert (len(cohort), cohort.outcome.sum()) == (
        expected["row_count"],
        expected["positive_count"],
    )
    assert {name: list(layer.shape) for name, layer in cohort.layers.items()} == expected["shapes"]
    layer, patient, feature, value = expected["probe"]
    assert cohort.layers[layer].loc[patient, feature] == value


@pytest.mark.parametrize("name", sorted(CASES.keys() - REJECTED_CASES))
def test_case_gives_expected_cohort(name):
    assert_expected(read_case(name), CASES[name]["expected"])


@pytest.mark.parametrize("name", sorted(REJECTED_CASES))
def test_case_is_rejected(name):
    with pytest.raises(OmicsReproError, match=CASES[name]["error_contains"]):
        read_case(name)


def test_censoring_flag_is_read_with_explicit_positive():
    cohort = read_case("censorship-flag-as-event", positive=0)
    assert_expected(cohort, CASES["censorship-flag-as-event"]["expected"])
    assert cohort.outcome.index[cohort.outcome == 1].tolist() == ["P01", "P02", "P03", "P04"]


@pytest.mark.parametrize("name", ["geo-patient-column", "tcga-tumour-versus-normal"])
def test_paired_samples_are_grouped(name):
    assert read_case(name).groups.value_counts().tolist() == [2] * 6


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("gdc-copy-number-pipelines-mixed", "used the pipeline 'ascat3"),
        ("gdc-layers-from-different-samples", "different samples: 'C3Z-09007'"),
        ("maxquant-protein-groups", "REV__Z9"),
        ("target-xenograft-as-tumour", "4 samples from a cell line or xenograft"),
        ("firehose-second-header", "rows of text 'gene_id'"),
    ],
)
def test_exclusion_is_reported(name, text):
    assert any(text in note for note in read_case(name).notes)


def test_logged_profile_has_log2_scale():
    assert read_case("cbioportal-log-called-linear").scales["rna"] == "log2"


def test_windows_1252_is_decoded():
    assert read_case("windows-1252").annotations.loc["P02", "hospital"] == "Zürich"
