import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from omicsrepro import Cohort, OmicsReproError
from omicsrepro.data.catalogue import (
    COHORTS,
    fetch_cohorts,
    get_download_size,
    is_available,
    load_cohort,
)
from omicsrepro.data.catalogue.sources import (
    BUNDLE_DIRECTORY,
    get_source_directory,
    get_source_files,
)
from omicsrepro.data.catalogue.studies import bladder


def load_or_skip(name):
    if not is_available(name):
        pytest.skip(f"needs a download: omicsrepro data fetch {name}")
    return load_cohort(name)


# The row count, and the count of each outcome code: a class, or censored and dead.
EXPECTED_COUNTS = {
    "brca-survival": (179, [133, 46]),
    "brca-basal": (664, [550, 114]),
    "brca-pam50": (664, [359, 119, 114, 40, 32]),
    "brca-menopause": (575, [438, 137]),
    "blca-tmb": (402, [295, 107]),
    "target-os": (85, [56, 29]),
    "ae-gan-brca-tables": (344, [255, 89]),
    "ae-gan-blca-tables": (404, [297, 107]),
    "cll-ighv": (172, [98, 74]),
    "surgical-infection": (93, [77, 16]),
    "colon-msi": (105, [81, 24]),
    "ibd-prism": (155, [34, 68, 53]),
    "ibd-dutch": (65, [22, 20, 23]),
    "cptac-brca": (122, [57, 17, 29, 14, 5]),
    "glioma-survival": (569, [382, 187]),
    "kirc-survival": (345, [253, 92]),
    "luad-survival": (453, [295, 158]),
    "labor-onset": (150, None),
    "labor-onset-validation": (27, None),
    "gdsc-nutlin": (846, None),
    "gse21257": (53, [30, 23]),
}
ABSENT_LAYER_COUNTS = {
    "surgical-infection": {"protein": 2},
    "colon-msi": {"protein": 10, "mirna": 1},
    "labor-onset-validation": {"protein": 6},
}


@pytest.mark.parametrize("name", COHORTS)
def test_catalogue_entries_match_the_loaded_cohorts(name):
    entry, cohort = COHORTS[name], load_or_skip(name)
    row_count, code_counts = EXPECTED_COUNTS[name]
    assert (len(cohort), entry.patients, cohort.task) == (row_count, row_count, entry.task)
    if entry.event_count:
        assert cohort.survival["event"].sum() == entry.event_count == code_counts[1]
    elif code_counts:
        counts = np.bincount(cohort.outcome).tolist()
        assert counts == list(entry.class_counts.values()) == code_counts
    absent_counts = (~cohort.has_layer).sum()
    assert absent_counts[absent_counts > 0].to_dict() == ABSENT_LAYER_COUNTS.get(name, {})
    assert (cohort.flow, cohort.table.feature_counts) == (entry.flow, entry.layers)
    assert not cohort.simulated
    for table in (*cohort.layers.values(), cohort.covariates, cohort.annotations):
        assert table is None or table.index.equals(cohort.outcome.index)
        assert table is None or table.columns.is_unique
    for layer in cohort.layers.keys() - {"clinical"}:
        assert np.shares_memory(cohort.table.layers[layer].values, cohort.layers[layer].to_numpy())


@pytest.mark.parametrize(
    ("name", "prefix"),
    [
        ("brca-survival", "db964c740ea00f03"),
        ("brca-basal", "a48bf0aa6482ffb1"),
        ("brca-menopause", "f01a80d6e85b798e"),
        ("target-os", "4ded2ffc831726a2"),
    ],
)
def test_released_cohorts_keep_their_fingerprints(name, prefix):
    assert load_or_skip(name).fingerprint().startswith(prefix)


@pytest.mark.parametrize(("name", "count"), [("labor-onset", 53), ("labor-onset-validation", 10)])
def test_a_womans_samples_are_one_group(name, count):
    assert load_or_skip(name).groups.nunique() == count


@pytest.mark.parametrize(
    ("training_name", "external_name", "layer"),
    [
        ("target-os", "gse21257", "rna"),
        ("ibd-prism", "ibd-dutch", "metabolome"),
        ("labor-onset", "labor-onset-validation", "protein"),
    ],
)
def test_an_external_cohort_matches_its_training_cohort(training_name, external_name, layer):
    training, external = load_or_skip(training_name), load_or_skip(external_name)
    assert (external.task, external.classes) == (training.task, training.classes)
    assert external.layers[layer].columns.equals(training.layers[layer].columns)
    assert not external.outcome.index.isin(training.outcome.index).any()


@pytest.mark.parametrize(
    ("name", "count"), [("brca-menopause", 582), ("blca-tmb", 409), ("target-os", 86)]
)
def test_a_complete_case_cohort_can_keep_patients_who_lack_a_layer(name, count):
    complete, cohort = load_or_skip(name), load_cohort(name, missing_layers="keep")
    assert (len(cohort), cohort.has_layer.all(axis=1).sum()) == (count, len(complete))


@pytest.mark.parametrize(
    ("name", "marker", "target", "auc"),
    [
        ("brca-basal", lambda c: -c.layers["rna"]["ESR1"].fillna(0), lambda c: c.outcome, 0.96),
        ("brca-menopause", lambda c: -c.covariates["age"], lambda c: c.outcome, 0.97),
        (
            "blca-tmb",
            lambda c: c.layers["rna"]["XIST"],
            lambda c: c.covariates.sex == "Female",
            0.99,
        ),
        ("target-os", lambda c: c.covariates.metastasis == "Metastatic", lambda c: c.outcome, 0.68),
        ("colon-msi", lambda c: -c.layers["rna"]["MLH1"], lambda c: c.outcome, 0.83),
        ("cptac-brca", lambda c: -c.layers["protein"]["FOXA1"], lambda c: c.outcome == 2, 1.0),
        ("gdsc-nutlin", lambda c: c.outcome, lambda c: c.layers["mutation"]["TP53"], 0.8),
        (
            "glioma-survival",
            lambda c: -c.covariates["age"],
            lambda c: c.layers["mutation"]["IDH1"],
            0.76,
        ),
    ],
)
def test_known_biomarkers_confirm_row_alignment(name, marker, target, auc):
    cohort = load_or_skip(name)
    assert roc_auc_score(target(cohort), marker(cohort)) == pytest.approx(auc, abs=0.01)


@pytest.mark.parametrize("name", ["brca-menopause", "blca-tmb", "target-os"])
def test_copy_number_correlates_with_expression(name):
    layers = load_or_skip(name).layers
    genes = layers["rna"].columns.intersection(layers["cna"].columns)[:300]
    rna, cna = layers["rna"][genes], layers["cna"][genes]
    mismatched = [cna.sample(frac=1, random_state=seed).set_axis(cna.index) for seed in range(5)]
    with np.errstate(invalid="ignore", divide="ignore"):
        null_correlation = max(abs(rna.corrwith(other).mean()) for other in mismatched)
        assert rna.corrwith(cna).mean() > 3 * null_correlation


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in COHORTS if name != "brca-pam50"])  # Same layers.
def test_screening_has_no_false_alarm_in_a_cohort_or_any_of_its_layers(name):
    cohort = load_or_skip(name)
    assert not any("recoding" in note for note in cohort.notes)
    single_layers = [{key: frame} for key, frame in cohort.layers.items()]
    clinical_layers = [] if cohort.covariates is None else [{"clinical": cohort.covariates}]
    outcome = cohort.survival if cohort.task == "survival" else cohort.outcome
    follow_up = None if cohort.task == "survival" else cohort.survival
    options = {"task": cohort.task, "survival": follow_up, "groups": cohort.groups}
    for layers in dict(cohort.layers), *clinical_layers, *single_layers:
        screened = Cohort.from_frames(layers, outcome, missing_layers="keep", **options)
        assert screened.scales == {}
        assert not any("recoding" in note for note in screened.notes)
        if cohort.groups is None:
            assert screened.groups is None
        else:
            # The cohort's notes describe the two samples that link women 026 and 032.
            is_regrouped = screened.groups != cohort.groups[screened.groups.index]
            assert set(is_regrouped.index[is_regrouped].str[:3]) <= {"032"}


def test_five_year_labels_and_their_options():
    cohort = load_cohort("brca-survival")
    by_race = cohort.outcome.groupby(cohort.annotations["race"]).agg(["size", "sum"])
    assert by_race.to_dict("index") == {
        "Black": {"size": 38, "sum": 14},
        "White": {"size": 141, "sum": 32},
    }
    assert cohort.survival["event"].groupby(cohort.outcome).sum().tolist() == [15, 46]
    assert not cohort.annotations["mixed"].any()
    assert "year_of_diagnosis" not in cohort.layers["clinical"]
    with_censored = load_cohort("brca-survival", censored="short-term")
    assert (len(with_censored), with_censored.outcome.sum()) == (612, 46 + 433)


def test_the_bundle_keeps_its_missing_values_and_mixed_patients():
    cohort = load_cohort("brca-basal", mixed=True)
    assert (len(cohort), cohort.annotations["mixed"].sum()) == (769, 105)
    assert "105" in cohort.notes[0]
    missing = cohort.layer_table()["Missing (%)"]
    assert missing.tolist() == pytest.approx([7.0, 0.026, 14.4], rel=0.01)
    assert cohort.layers["rna"].loc["TCGA-3C-AAAU", "CPB1"] == pytest.approx(16.16)
    assert sum(path.stat().st_size for path in BUNDLE_DIRECTORY.iterdir()) < 15e6


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("brca_basal", {}, "Did you mean 'brca-basal'"),
        ("brca-survival", {"censor": "exclude"}, "Did you mean 'censored'"),
        ("brca-survival", {"censored": "shortterm"}, "Did you mean 'short-term'"),
        ("brca-basal", {"mixed": "False"}, "mixed must be a valid boolean, not 'False'"),
        ("target-os", {"mixed": True}, "Unknown target-os option 'mixed'"),
        ("brca-pam50", {"missing_layers": "impute"}, "Unknown value of missing_layers"),
        ("simulated", {"patient": 5}, "Did you mean 'patients'"),
    ],
)
def test_invalid_names_and_options_raise(name, options, message):
    with pytest.raises(OmicsReproError, match=message):
        load_cohort(name, **options)


def test_only_bundled_cohorts_load_offline_from_an_empty_directory(empty_data_directory):
    assert [name for name in COHORTS if is_available(name)] == [
        "brca-survival",
        "brca-basal",
        "brca-pam50",
    ]
    assert load_cohort("simulated", patients=30).simulated
    assert get_download_size("brca-basal") == 0
    with pytest.raises(OmicsReproError, match=r"`omicsrepro data fetch target-os` \(2 MB\)"):
        load_cohort("target-os")


def test_every_name_is_checked_before_anything_is_fetched(empty_data_directory):
    with pytest.raises(OmicsReproError, match="Unknown cohort 'blca'"):
        fetch_cohorts(["target-os", "blca"])


@pytest.fixture
def source_mirror():
    if not all(source.path.is_file() for source in get_source_files("target-os")):
        pytest.skip("needs a download: omicsrepro data fetch target-os")
    return get_source_directory()


def test_a_cohort_is_converted_once_and_again_if_damaged(source_mirror, empty_data_directory):
    fetch_cohorts("target-os", mirror=source_mirror)
    expected = load_cohort("target-os").fingerprint()
    (converted,) = (empty_data_directory / "cohorts").iterdir()
    converted.write_bytes(converted.read_bytes()[:5000])
    assert load_cohort("target-os").fingerprint() == expected
    shutil.rmtree(get_source_directory())
    assert load_cohort("target-os").fingerprint() == expected


def test_copy_number_is_read_at_the_midpoint_and_missing_in_a_gap():
    genes = pd.DataFrame(
        [("A", "1", 90, 130), ("GAP", "1", 240, 260), ("B", "X", 10, 20), ("C", "2", 10, 20)],
        columns=["symbol", "chr", "start", "end"],
    ).assign(biotype="protein_coding")
    segments = pd.DataFrame(
        [(1, 101, 200, 0.5), (1, 1, 100, -1.0), (23, 1, 50, 2.0), (1, 1, 300, 0.1)],
        index=["p", "p", "p", "q"],
        columns=["chrom", "loc.start", "loc.end", "seg.mean"],
    )
    table = bladder.compute_gene_copy_number(segments, genes)
    assert list(table.columns) == ["A", "GAP", "B"]
    np.testing.assert_array_equal(table, [[0.5, np.nan, 2.0], [0.1, 0.1, np.nan]])


def test_a_gene_keeps_its_id_unless_its_symbol_is_unambiguous():
    symbols = pd.Series({"E1": "ESR1", "E2": "U6", "E3": "U6"})
    names = bladder.get_gene_names(pd.Index(["E1.13", "E2.1", "E3.1", "E4.2"]), symbols)
    assert list(names) == ["ESR1", "E2", "E3", "E4"]
