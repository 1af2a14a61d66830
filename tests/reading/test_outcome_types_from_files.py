"""Multiclass, survival and regression outcomes, sites, and patients who lack a layer."""

import numpy as np
import pandas as pd
import pytest

from omicsrepro.data.reading import check, open_cohort, open_external_cohort, read_cohort
from omicsrepro.errors import OmicsReproError

MEASUREMENTS = [0.5, 1.25, -2.5, 3.75, 4.5, 0.75, 2.25, -1.5, 6.5, 5.25, 1.75, 2.75]


def add_columns(study, **columns):
    study.clinical = study.clinical.assign(**columns)
    study.save()


def get_class_names(cohort):
    return [cohort.classes[label] for label in cohort.outcome]


@pytest.fixture
def large_study(study):
    rng = np.random.default_rng(0)
    ids = pd.Index([f"p{number}" for number in range(42)], name="patient_id")
    study.rna = pd.DataFrame(rng.normal(size=(42, 4)), ids, study.rna.columns)
    columns = {
        "subtype": ["basal", "luminal A", "luminal B"] * 14,
        "ic50": rng.normal(size=42).round(3),
        "status": rng.choice(["dead", "alive"], 42),
        "days": rng.permutation(42) * 50 + 10,
        "hospital": rng.choice(["North", "South", "East"], 42),
        "age": rng.integers(40, 80, 42),
    }
    study.clinical = pd.DataFrame(columns, ids)
    study.save()
    return study


def test_three_text_values_are_classes(study):
    cohort = study.read("stage")
    assert (cohort.task, get_class_names(cohort)) == ("multiclass", ["I", "II", "III"] * 4)
    assert "multiclass: 4 I, 4 II, 4 III" in check(study.directory, outcome="stage")


def test_unknown_is_not_a_third_class(study):
    add_columns(study, status=["dead", "alive", "Unknown"] * 4)
    assert "--positive" in study.capture_error(positive=None)
    assert (study.read().task, len(study.read())) == ("binary", 8)


@pytest.mark.parametrize("value", ["lost to follow-up", "moved", "deceased", "-99"])
def test_third_vital_status_is_never_silently_a_class(study, value):
    add_columns(study, status=["dead", "alive", value] * 4)
    assert repr(value) in study.capture_error(positive=None)


@pytest.mark.parametrize("value", ["pending", "not assessed", "TX", "NE", "-9"])
def test_possibly_unknown_class_is_excluded_or_confirmed(study, value):
    add_columns(study, y=["a", "b", "c", value] * 3)
    assert f"--recode '{value}=NA'" in study.capture_error("y", task="multiclass")
    assert study.read("y", recode={value: None}).classes == ("a", "b", "c")
    assert value in study.read("y", recode={value: value}).classes


def test_spellings_that_differ_in_case_or_separators_are_merged(study):
    add_columns(study, y=["LumA", "Lum A", "lum_a", "LumA", *["HER2+", "HER2-"] * 4])
    assert get_class_names(study.read("y")) == ["LumA"] * 4 + ["HER2+", "HER2-"] * 4


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("LumA", "Luminal A"),
        ("Basal", "Basal-like"),
        ("Stage II", "2"),
        ("tumor", "tumour"),
        ("basal", "bsaal"),
    ],
)
def test_possible_variant_of_a_class_is_rejected_until_recoded(study, name, variant):
    add_columns(study, y=[name] * 4 + [variant] * 2 + ["alpha", "omega"] * 3)
    assert "may be one class" in study.capture_error("y")
    assert get_class_names(study.read("y", recode=f"{variant}={name}"))[:6] == [name] * 6


@pytest.mark.parametrize(
    "names",
    [
        ("Stage II", "Stage IIA", "Stage III", "Stage IIIA"),
        ("CMS1", "CMS2", "MSI-H", "MSI-L"),
        ("Neural", "Proneural", "astrocytoma", "oligoastrocytoma"),
        ("ER+/HER2-", "ER-/HER2-", "ER+/HER2+", "ER-/HER2+"),
        ("CR", "PR", "SD", "PD"),
    ],
)
def test_distinct_classes_with_similar_names_are_kept(study, names):
    add_columns(study, y=names * 3)
    assert get_class_names(study.read("y")) == list(names * 3)


def test_rare_class_is_rejected_with_remedies(study):
    add_columns(study, y=[*"aaabbbcccc", "rare", "rare"])
    assert "--recode 'rare=NA'" in study.capture_error("y")
    assert get_class_names(study.read("y", recode="rare=A"))[-2:] == ["a", "a"]
    assert "Did you mean 'rare'" in study.capture_error("y", recode="rear=NA")


def test_integers_require_a_task(study):
    add_columns(study, y=[2, 10, 1] * 4)
    assert "--task" in study.capture_error("y")
    assert study.read("y", task="multiclass").classes == ("1", "2", "10")
    assert study.read("y", task="regression").outcome.tolist() == [2, 10, 1] * 4
    named = study.read("y", recode={1: "low", 2: "medium", 10: "high"})
    assert get_class_names(named) == ["medium", "high", "low"] * 4


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
def test_fractional_numbers_are_a_regression_outcome(study, style):
    study.write("clinical.csv", study.clinical.assign(y=MEASUREMENTS).to_csv(**style))
    cohort = study.read("y")
    assert (cohort.task, cohort.outcome.tolist()) == ("regression", MEASUREMENTS)


def test_detection_limit_is_rejected_until_recoded(study):
    cells = ["<0,01", *(str(value).replace(".", ",") for value in MEASUREMENTS[1:])]
    study.write("clinical.csv", study.clinical.assign(y=cells).to_csv(sep=";"))
    assert "--recode '<0,01=NUMBER'" in study.capture_error("y")
    assert study.read("y", recode={"<0,01": 0.005}).outcome.tolist() == [0.005, *MEASUREMENTS[1:]]


def test_distant_missing_value_code_is_excluded(study):
    add_columns(study, y=[-99, *MEASUREMENTS[1:]])
    assert study.read("y").outcome.tolist() == MEASUREMENTS[1:]
    assert study.read("y", recode={-99: -99}).outcome.iloc[0] == -99


@pytest.mark.parametrize(("code", "offset"), [(-99, -50), (-9, -1), (-1, 3), (999, 400)])
def test_possible_missing_value_code_is_rejected(study, code, offset):
    add_columns(study, y=[code, *np.add(MEASUREMENTS[1:], offset)])
    assert f"--recode '{code}=NA'" in study.capture_error("y")


def test_code_within_the_range_of_measurements_is_a_measurement(study):
    add_columns(study, y=range(-104, -92))
    assert -99 in study.read("y", task="regression").outcome.tolist()


def test_follow_up_time_is_not_inferred_as_regression(study):
    add_columns(study, os_months=np.add(MEASUREMENTS, 3))
    assert "censoring" in study.capture_error("os_months")
    assert "event's column" in study.capture_error("os_months", task="survival", time="os_months")


def test_survival_keeps_censored_patients_and_converts_to_days(study):
    add_columns(study, os_weeks=[0, -1, "", *range(3, 12)])
    cohort = study.read(positive=None, task="survival", time="os_weeks", horizon=50)
    assert (cohort.task, cohort.horizon) == ("survival", 50)
    assert cohort.survival["time"].tolist() == [0, *range(21, 84, 7)]
    assert cohort.survival["event"].tolist() == [True, *[False, True] * 4, False]
    assert cohort.flow[-1] == ("With a follow-up time", 10)


def test_survival_rejects_an_uncertain_or_reversed_event(study):
    add_columns(study, days=range(12), censorship=[0, 1] * 6, code=[2, 1] * 6)
    options = {"task": "survival", "time": "days"}
    assert "means censoring" in study.capture_error(positive="alive", **options)
    for column in ("censorship", "code"):
        assert "--positive" in study.capture_error(column, **options)
    assert study.read("censorship", positive=0, **options).outcome.tolist() == [1, 0] * 6


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("os_months", range(1000, 4000, 250), "years"),
        ("days", range(-9000, -8988), "zero or negative"),
        ("days_to_death", [100, ""] * 6, "give both"),
        ("time", range(12), "--time-unit"),
    ],
)
def test_survival_rejects_an_implausible_time(study, column, values, message):
    add_columns(study, **{column: values})
    assert message in study.capture_error(task="survival", time=column)


@pytest.mark.parametrize(
    "options",
    [
        {"task": "multiclass", "positive": "I"},
        {"task": "regression", "threshold": 1},
        {"task": "survival", "threshold": 1},
    ],
)
def test_option_of_another_task_is_rejected(study, options):
    assert "cannot be combined" in study.capture_error("stage", **options)


def test_settings_file_takes_the_new_options(large_study):
    large_study.write(
        "cohort.yml",
        "outcome: status\ntask: survival\ntime: days\nsite: hospital\nmissing_layers: keep\n",
    )
    assert read_cohort(large_study.directory).task == "survival"
    assert read_cohort(large_study.directory, "subtype").task == "multiclass"
    large_study.write("cohort.yml", "outcome: subtype\nrecode: {luminal A: L, luminal B: L}\n")
    assert read_cohort(large_study.directory, positive="basal").classes == ("L", "basal")


@pytest.mark.parametrize(
    ("outcome", "options", "derive"),
    [
        ("subtype", {}, lambda frame: frame["subtype"].str[0]),
        ("subtype", {}, lambda frame: frame["age"].where(frame["subtype"] != "basal")),
        ("ic50", {}, lambda frame: np.exp(frame["ic50"])),
        ("ic50", {}, lambda frame: np.where(frame["ic50"] > 0, "resistant", "sensitive")),
        ("status", {"task": "survival", "time": "days"}, lambda frame: frame["days"] > 900),
        ("ic50", {"site": "hospital"}, lambda frame: frame["hospital"].str[0]),
    ],
)
def test_clinical_feature_derived_from_outcome_or_site_is_rejected(
    large_study, outcome, options, derive
):
    add_columns(large_study, x=derive(large_study.clinical))
    assert "'x' cannot be a feature" in large_study.capture_error(outcome, clinical="x", **options)
    assert list(large_study.read(outcome, clinical="age", **options).covariates) == ["age"]


def test_site_is_recorded_and_never_a_feature(study):
    add_columns(study, ward=["St Mary", "St. Mary", "st mary", "", *["North"] * 8])
    study.write("rna.csv", study.rna.assign(Ward=[1] * 4 + [2] * 8).to_csv())
    cohort = study.read(site="ward")
    study.assert_matches(cohort)
    assert cohort.site.fillna("").tolist() == ["St Mary"] * 3 + [""] + ["North"] * 8
    assert "it is the site" in study.capture_error(site="ward", clinical="ward")
    assert "is the outcome" in study.capture_error(site="status")
    assert "distinct values" in study.capture_error(site="patient_id")


def test_patients_who_lack_a_layer_are_kept_on_request(study):
    protein = study.rna[2:-1] * 2 + 1
    study.write("protein.csv", protein.to_csv())
    study.write("rna.csv", study.rna[:-2].to_csv())
    assert len(study.read()) == 8
    cohort = study.read(missing_layers="keep")
    assert cohort.has_layer["protein"].tolist() == [False] * 2 + [True] * 9
    assert cohort.has_layer["rna"].tolist() == [True] * 10 + [False]
    np.testing.assert_allclose(cohort.layers["protein"][2:], protein, rtol=1e-6)


def test_built_in_cohort_takes_a_site_but_no_outcome():
    cohort = open_cohort("simulated", site="stage")
    assert cohort.site.tolist() == cohort.covariates["stage"].astype(str).tolist()
    with pytest.raises(OmicsReproError, match="fixed outcome"):
        open_cohort("simulated", task="survival")


def test_one_table_is_split_into_layers_by_column_patterns(study):
    table = study.clinical.join(study.rna).assign(A_mut=[0, 0, 1] * 4)
    for path in study.directory.iterdir():
        path.unlink()
    study.write("all.csv", table.to_csv())
    study.write("cohort.yml", "files: {all.csv: {columns: {mut: '*_mut', rna: '[A-Z]*'}}}")
    cohort = study.read()
    study.assert_matches(cohort)
    assert cohort.layers["mut"]["A_mut"].tolist() == [0, 0, 1] * 4


def test_external_cohort_inherits_options_and_may_lack_columns_and_classes(large_study, tmp_path):
    large_study.write("cohort.yml", "outcome: subtype\nsite: hospital\nclinical: age")
    (external := tmp_path / "external").mkdir()
    large_study.clinical["subtype"][1:3].str.upper().to_csv(external / "clinical.csv")
    large_study.rna[1:3].to_csv(external / "rna_validation.csv")
    training = read_cohort(large_study.directory)
    cohort = open_external_cohort(external, large_study.directory, training)
    assert (list(cohort.layers), cohort.site) == (["rna"], None)
    assert get_class_names(cohort) == ["luminal A", "luminal B"]
    assert cohort.classes == training.classes


def test_matrices_that_each_hold_the_outcome_need_no_clinical_table(study):
    (study.directory / "clinical.csv").unlink()
    (study.directory / "rna.csv").unlink()
    rng = np.random.default_rng(0)
    for name in ("first", "second"):
        layer = pd.DataFrame(rng.normal(size=(12, 10)), study.clinical.index).add_prefix("g")
        study.write(f"{name}.csv", layer.assign(CLASS=[1, 2] * 6).to_csv())
    cohort = study.read("CLASS", positive=1)
    assert cohort.layer_table()["Features"].to_dict() == {"first": 10, "second": 10}
    assert cohort.outcome.tolist() == [1, 0] * 6


def test_gct_annotations_are_not_features(study):
    (study.directory / "rna.csv").unlink()
    table = study.rna.T
    annotations = pd.DataFrame([["6|17", *range(11)], range(12)], ["plex", "purity"], table.columns)
    table = pd.concat([annotations, table]).rename_axis("id")
    table.insert(0, "mass", ["na", "na", 43.7, 41.5, 66.2, 48.8])
    study.write("rna.gct", "#1.3\n4\t12\t1\t2\n" + table.to_csv(sep="\t"))
    study.assert_matches(study.read())


def test_predictions_beside_the_layers_are_not_a_layer(study):
    columns = ["predicted", "probability_I", "probability_II", "probability_III"]
    predictions = study.rna.set_axis(columns, axis=1).assign(predicted="I").rename_axis("patient")
    study.write("batch.csv", predictions.to_csv())
    assert list(study.read("stage").layers) == ["rna"]
