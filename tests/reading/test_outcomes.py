"""Outcomes, groups and clinical features."""

import numpy as np
import pandas as pd
import pytest

from omicsrepro.data.reading import read_cohort


def add_columns(study, **columns):
    study.clinical = study.clinical.assign(**columns)
    study.save()


def test_encodes_one_versus_rest_and_one_versus_one(study):
    cohort = study.read("stage", positive="iii")
    assert (cohort.outcome.tolist(), cohort.classes) == ([0, 0, 1] * 4, ("I or II", "III"))
    cohort = study.read("stage", positive="III", negative="I")
    assert cohort.outcome.tolist() == [0, 1] * 4
    assert cohort.flow[-1] == ("With a known outcome", 8)


@pytest.mark.parametrize("pair", [("1.0", "0"), ("TRUE", "false"), ("1:DECEASED", "0:LIVING")])
def test_positive_class_is_inferred_for_boolean_values(study, pair):
    add_columns(study, y=pair * 6)
    assert study.read("y").outcome.tolist() == [1, 0] * 6
    assert study.read("y", positive=pair[1]).outcome.tolist() == [0, 1] * 6


@pytest.mark.parametrize("cell", ["", "Unknown", "[Not Available]", "not reported", "-"])
def test_missing_outcome_is_excluded(study, cell):
    add_columns(study, status=[cell, *study.clinical["status"][1:]])
    assert study.read().outcome.index.tolist() == study.ids[1:]


@pytest.mark.parametrize("cell", ["None", "deceased", "daed"])
def test_ambiguous_outcome_value_is_rejected(study, cell):
    add_columns(study, status=[cell, *study.clinical["status"][1:]])
    assert repr(cell) in study.capture_error()
    assert study.read(positive=["dead", cell]).outcome.sum() == 6


def test_minus_is_a_class_beside_plus(study):
    add_columns(study, er=["+", "-"] * 6)
    assert study.read("er", positive="+").outcome.tolist() == [1, 0] * 6


def test_value_at_the_threshold_is_negative(study):
    assert study.read("age", threshold=55).outcome.tolist() == [0] * 7 + [1] * 5


@pytest.mark.parametrize(("column", "days_per_unit"), [("days", 1), ("OS_YEARS", 365.25)])
def test_horizon_excludes_and_counts_censored_patients(study, column, days_per_unit):
    days = [10, 10, 20, 1461, 30, 2000, 1461, 2000, 3000, 1460, np.nan, 2000]
    add_columns(study, **{column: np.array(days) / days_per_unit})
    cohort = study.read(horizon=1461, time=column)
    assert cohort.outcome.index[cohort.outcome == 1].tolist() == ["001", "003", "005"]
    assert cohort.outcome.index[cohort.outcome == 0].tolist() == [
        "004", "006", "007", "008", "009", "012",
    ]  # fmt: skip
    assert cohort.flow[1:] == (("With a follow-up time", 11), ("Not censored before day 1,461", 9))
    assert cohort.survival.loc["009"].tolist() == [3000, True]


def test_last_contact_does_not_replace_missing_death_time(study):
    add_columns(
        study,
        vital_status=study.clinical["status"],
        days_to_last_follow_up=[5, 900] * 6,
        days_to_death=["", "", *["100", ""] * 4, "800", ""],
    )
    cohort = study.read("vital_status", positive="dead", horizon=500)
    assert "001" not in cohort.outcome
    assert (cohort.outcome.sum(), cohort.outcome["011"]) == (4, 0)


def test_unknown_time_unit_is_rejected(study):
    add_columns(study, time=range(12))
    assert "--time-unit" in study.capture_error(time="time")
    assert study.read(time="time", time_unit="years").survival["time"].iloc[2] == 730.5
    assert "--time" in study.capture_error(horizon=5)


def test_clinical_columns_are_features_only_when_named(study):
    assert (list(study.read().layers), study.read().covariates) == (["rna"], None)
    cohort = study.read(clinical=["AGE", "stage"])
    assert cohort.table.layers["clinical"].categories == {"stage": ("I", "II", "III")}
    assert cohort.covariates.equals(cohort.layers["clinical"])


@pytest.mark.parametrize("column", ["status", "patient_id", "OS_MONTHS", "days", "name"])
def test_outcome_time_and_id_columns_are_rejected_as_features(study, column):
    add_columns(study, OS_MONTHS=range(12), days=range(12), name=list("abcdefghijkl"))
    assert "cannot be a feature" in study.capture_error(clinical=column, time="days")


def test_numeric_feature_with_text_is_rejected(study):
    add_columns(study, age=[">89", *range(11)])
    assert "'>89' is not a number" in study.capture_error(clinical="age")


@pytest.mark.parametrize("transposed", [False, True])
def test_clinical_columns_in_matrix_are_excluded(study, transposed):
    combined = study.rna.assign(Status=[1, 0] * 6, age=study.clinical["age"], os_time=range(12))
    study.write("rna.csv", (combined.T if transposed else combined).to_csv())
    cohort = study.read()
    study.assert_matches(cohort)
    assert any("excluded 'Status', 'age', 'os_time'" in note for note in cohort.notes)


def test_gene_named_like_clinical_column_is_kept(study):
    add_columns(study, TP53=["mutant", "wild type"] * 6)
    study.assert_matches(study.read())


def test_renamed_outcome_copy_is_excluded(study):
    study.write("clinical.csv", "id,status\n" + "".join(f"p{n},{n % 2}\n" for n in range(24)))
    study.write("rna.csv", "id,a,b\n" + "".join(f"p{n},{n},{2 - n % 2}\n" for n in range(24)))
    assert list(study.read(positive=1).layers["rna"]) == ["a"]


def test_samples_of_one_patient_are_one_group(study):
    study.clinical.index.name = study.rna.index.name = "sample_id"
    add_columns(study, patient=list("aabbccddeeff"), hospital=list("uuuvvvwwxxyy"))
    assert study.read().groups.tolist() == list("aabbccddeeff")
    # Patient b was seen in two hospitals, which ties them together.
    assert study.read(groups="hospital").groups.tolist() == list("uuuuuuwwxxyy")


def test_missing_group_is_rejected(study):
    add_columns(study, hospital=["", *"uuuvvvwwxxy"])
    assert "no 'hospital' for '001'" in study.capture_error(groups="hospital")


def test_reads_settings_file(study):
    add_columns(study, relapse=["no", "yes", "yes"] * 4)
    study.write(
        "cohort.yml",
        "name: Trial 007\noutcome: relapse\npositive: no\nkeep: {stage: [I, II]}\n"
        "files:\n  rna.csv: {layer: expression, scale: log2}\n",
    )
    cohort = read_cohort(study.directory)
    assert (cohort.name, cohort.scales) == ("Trial 007", {"expression": "log2"})
    assert cohort.outcome.tolist() == [1, 0] * 4
    assert read_cohort(study.directory, "age", threshold=50).outcome.sum() == 4


@pytest.mark.parametrize("column", ["ID", "Subject", "patient name", "case_submitter_id", "MRN"])
def test_patient_column_is_found_by_name(study, column):
    study.clinical.index.name = study.rna.index.name = "biopsy"
    add_columns(study, **{column: list("aabbccddeeff")})
    assert study.read().groups.nunique() == 6


PAIRED = [number // 2 for number in range(12)]


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("family_id", list("aabbccddeeff")),
        ("USUBJID", list("aaabcdddeffg")),
        ("patient_num", [1, 1, 1, 2, 3, 4, 4, 5, 6, 7, 8, 9]),
        ("Spender", [100 + 7 * number for number in PAIRED]),
        ("origin", [f"K-{number:02}" for number in (1, 1, 1, 2, 3, 4, 4, 5, 6, 7, 8, 9)]),
    ],
)
def test_patient_column_of_any_name_forms_groups(study, column, values):
    add_columns(study, **{column: values})
    assert study.read().groups.tolist() == list(map(str, values))


def test_patient_column_is_found_from_constant_attributes(study):
    owners = list("aaabcdddeffg")
    add_columns(study, who=owners, age=[50 + "abcdefg".index(owner) // 2 for owner in owners])
    add_columns(study, sex=["FM"["abcdefg".index(owner) % 2] for owner in owners])
    assert study.read().groups.tolist() == owners


def test_ordinary_attributes_form_no_groups(study):
    rng = np.random.default_rng(0)
    ids = [f"p{number}" for number in range(80)]
    study.rna = pd.DataFrame(rng.normal(size=(80, 4)), ids, study.rna.columns)
    years = rng.integers(40, 80, 80)
    columns = {
        "status": ["dead", "alive"] * 40,
        "Alter": years,
        "Gruppe": years // 10,
        "mutations": rng.poisson(30, 80),
        "T": rng.choice(["T1", "T2", "T3", "T4"], 80),
        "Klinik": rng.choice(list("ABCDEFGHIJ"), 80),
        "remark": [f"free text {number // 2}" for number in range(12)] + [""] * 68,
        "purity": rng.integers(20, 60, 80) / 100,
        "operated": [f"2020-03-{day:02}" for day in rng.integers(1, 30, 80)],
    }
    study.clinical = pd.DataFrame(columns, ids)
    study.save()
    assert study.read().groups is None


def test_sample_table_is_joined_through_any_patient_column(study):
    owners = pd.Series([f"K{number}" for number in PAIRED], study.clinical.index, name="Kennung")
    study.write("mapping.csv", owners.to_csv())
    study.write("clinical.csv", "Nr,status\n" + "".join(f"K{n},{n % 2}\n" for n in range(6)))
    cohort = study.read(positive=1)
    assert (cohort.outcome.tolist(), cohort.groups.nunique()) == ([0, 0, 1, 1] * 3, 6)


@pytest.mark.parametrize(
    "column", ["censorship", "CNSR", "isAlive", "disease_free", "vital_status", "survived", "flag"]
)
def test_uncertain_event_direction_requires_positive(study, column):
    add_columns(study, days=range(12), **{column: [0, 1] * 6})
    assert "--positive" in study.capture_error(column, time="days")
    assert study.read(column, positive=0, time="days").survival["event"].tolist() == [1, 0] * 6


@pytest.mark.parametrize("column", ["event", "OS", "os_status", "died", "relapse"])
def test_event_flag_needs_no_positive(study, column):
    add_columns(study, days=range(12), **{column: [0, 1] * 6})
    assert study.read(column, time="days").survival["event"].tolist() == [0, 1] * 6


def test_event_flag_that_contradicts_death_dates_requires_positive(study):
    add_columns(study, status=[0, 1] * 6, days=range(12), date_of_death=["2020-01-01", ""] * 6)
    assert "--positive" in study.capture_error(positive=None, time="days")


@pytest.mark.parametrize(
    ("pair", "cell"),
    [
        *(
            (("dead", "alive"), cell)
            for cell in ["unk", "pending", "lost to follow-up", "-99", "moved"]
        ),
        (("1", "0"), "9"),
        (("metastasis", "no metastasis"), "moved"),
        (("1", "0"), "-99"),
        (("basal", "luminal"), "not assessed"),
        (("tot", "lebend"), "verzogen"),
    ],
)
def test_third_outcome_value_is_never_silently_negative(study, pair, cell):
    add_columns(study, y=[*pair * 5, cell, cell])
    assert repr(cell) in study.capture_error("y", positive=pair[0])
    assert study.read("y", positive=pair[0], negative=pair[1]).outcome.tolist() == [1, 0] * 5


@pytest.mark.parametrize("code", [-99, -9, 999])
def test_missing_value_code_is_not_compared_with_threshold(study, code):
    add_columns(study, age=[code, *study.clinical["age"][1:]])
    assert study.read("age", threshold=55).outcome.index.tolist() == study.ids[1:]


def test_time_without_horizon_keeps_censored_patients(study):
    add_columns(study, state=["relapse", "remission"] * 6, days=range(12))
    cohort = study.read("state", positive="relapse", time="days")
    assert cohort.classes == ("remission", "relapse")
    assert cohort.survival.to_dict("list") == {"time": [*range(12)], "event": [True, False] * 6}


@pytest.mark.parametrize(
    "column",
    [
        "Progress Free Survival (Months)",
        "Months of disease-specific survival",
        "Person Neoplasm Cancer Status",
        "Last Communication Contact from Initial Pathologic Diagnosis Date",
        "timeToRelapse",
        "OSMONTHS",
        "rfs.5y",
        "DiseaseFreeStatus",
    ],
)
def test_follow_up_column_is_rejected_under_any_spelling(study, column):
    add_columns(study, **{column: range(12)})
    assert "follow-up" in study.capture_error(clinical=column)


@pytest.mark.parametrize("column", ["days_to_birth", "Progesterone status", "Recurrence Score"])
def test_baseline_column_is_accepted(study, column):
    add_columns(study, **{column: range(12)})
    assert list(study.read(clinical=column).covariates) == [column]


@pytest.mark.parametrize(("column", "cause"), [("a", "missing for"), ("b", "follow-up time")])
def test_follow_up_column_is_rejected_by_content(study, column, cause):
    rng = np.random.default_rng(0)
    ids, days = [f"p{number}" for number in range(40)], rng.integers(100, 3000, 40)
    is_dead = np.arange(40) % 2 == 0
    study.rna = pd.DataFrame(rng.normal(size=(40, 4)), ids, study.rna.columns)
    columns = {
        "status": np.where(is_dead, "dead", "alive"),
        "days": days,
        "a": np.where(is_dead, rng.random(40), np.nan),
        "b": (days * np.where(is_dead, rng.random(40), 1) / 30.44).round(2),
        "c": rng.normal(60, 10, 40),
    }
    study.clinical = pd.DataFrame(columns, ids)
    study.save()
    assert cause in study.capture_error(clinical=column, time="days")
    assert list(study.read(clinical="c", time="days").covariates) == ["c"]


@pytest.mark.parametrize("scale", ["log2", "rna=log2", {"rna": "log2"}])
def test_scale_option_overrides_settings_file(study, scale):
    study.write("cohort.yml", "files: {rna.csv: {scale: linear}}")
    assert study.read(scale=scale).scales["rna"] == "log2"
    assert "Did you mean 'log2'" in study.capture_error(scale="log")


def test_counts_are_recognized_unless_a_scale_is_stated(study):
    rng = np.random.default_rng(0)
    means = rng.lognormal(4, 2, 2000) * rng.uniform(0.5, 2, (12, 1))
    study.rna = pd.DataFrame(rng.poisson(means), study.rna.index).add_prefix("gene")
    study.save()
    cohort = study.read()
    study.assert_matches(cohort)
    assert cohort.scales["rna"] == "counts"
    assert study.read(scale="linear").scales["rna"] == "linear"
