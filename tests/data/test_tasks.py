"""Cohorts of every outcome type, with sites and absent layers."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import omicsrepro as om
from omicsrepro.data.tasks import TASKS

INDEX = pd.Index([f"P{number:02}" for number in range(60)])
RNG = np.random.default_rng(0)
RNA = pd.DataFrame(RNG.normal(size=(60, 30)), INDEX).add_prefix("gene")
PROTEIN = pd.DataFrame(RNG.normal(size=(60, 40)), INDEX).add_prefix("protein")
OUTCOMES = {
    "binary": pd.Series([0, 1] * 30, INDEX),
    "multiclass": pd.Series(list("dcba") * 15, INDEX),
    "survival": pd.DataFrame({"time": RNG.exponential(900, 60), "event": [0, 1, 1] * 20}, INDEX),
    "regression": pd.Series(RNG.normal(size=60), INDEX),
}


def build_cohort(outcome, layers=None, **options):
    return om.Cohort.from_frames(layers or {"rna": RNA}, outcome, **options)


@pytest.mark.parametrize("task", TASKS)
def test_the_task_is_inferred_and_kept_by_derived_cohorts(task):
    cohort = build_cohort(OUTCOMES[task].iloc[::-1])
    for derived in (
        cohort.shuffled(),
        cohort.subset(INDEX[:40]),
        pickle.loads(pickle.dumps(cohort)),
    ):
        assert derived.task == task
        assert derived.task.describe_outcome(derived) in repr(derived)
    assert sorted(cohort.shuffled().target.tolist()) == sorted(cohort.target.tolist())
    assert cohort.shuffled().fingerprint() != cohort.fingerprint()


def test_the_fingerprint_of_a_binary_cohort_is_unchanged_and_of_survival_covers_the_times():
    assert om.load_cohort("brca-survival").fingerprint().startswith("db964c740e")
    cohort = build_cohort(OUTCOMES["survival"])
    later = replace(cohort, survival=cohort.survival.assign(time=cohort.survival["time"] + 1))
    assert later.fingerprint() != cohort.fingerprint()


@pytest.mark.parametrize(
    ("outcome", "options", "expected"),
    [
        (OUTCOMES["multiclass"], {}, "abcd"),
        (OUTCOMES["multiclass"].astype(pd.CategoricalDtype(list("bazdc"))), {}, "badc"),
        (OUTCOMES["multiclass"], {"classes": tuple("cdeab")}, "cdeab"),
        (pd.Series([10, 7, 2] * 20, INDEX), {"task": "multiclass"}, ["2", "7", "10"]),
    ],
)
def test_class_codes_name_each_patients_value(outcome, options, expected):
    cohort = build_cohort(outcome, **options)
    assert cohort.classes == tuple(expected)
    assert [cohort.classes[code] for code in cohort.outcome] == outcome.astype(str).tolist()


@pytest.mark.parametrize(
    ("outcome", "options", "message"),
    [
        (pd.Series([1, 2, 3] * 20, INDEX), {}, "task='multiclass' or task='regression'"),
        (pd.Series(range(60), INDEX), {}, "task='multiclass' or task='regression'"),
        (pd.Series(["a", "b", "unknown"] * 20, INDEX), {}, "denotes an unknown outcome"),
        (pd.Series(["a", "b", "B"] * 20, INDEX), {}, "differ only in case"),
        (INDEX.to_series(), {}, "3 to 50 classes"),
        (OUTCOMES["multiclass"], {"task": "regression"}, "finite numbers, not 'd'"),
        (OUTCOMES["multiclass"], {"task": "multiclass", "positive": "a"}, "only to task='binary'"),
        (OUTCOMES["multiclass"], {"classes": ("x", "y")}, "classes must have 4 names"),
        (OUTCOMES["binary"], {"task": "survival"}, "columns 'time' and 'event'"),
        (OUTCOMES["binary"], {"task": "survivl"}, "Did you mean 'survival'"),
        (OUTCOMES["binary"], {"horizon": 100}, "only to task='survival'"),
        (OUTCOMES["binary"], {"missing_layers": "kep"}, "Did you mean 'keep'"),
        (OUTCOMES["binary"], {"site": "hospital"}, "must name a column"),
        (OUTCOMES["survival"].assign(event=0), {}, "no patient with an event"),
        (OUTCOMES["survival"], {"horizon": 1e6}, "before the end of follow-up"),
    ],
)
def test_an_ambiguous_or_invalid_outcome_is_refused(outcome, options, message):
    with pytest.raises(om.OmicsReproError, match=message):
        build_cohort(outcome, **options)


def test_patients_with_an_unknown_time_or_event_are_excluded():
    outcome = OUTCOMES["survival"].astype(float)
    outcome.loc["P00", "time"] = outcome.loc["P01", "event"] = np.nan
    cohort = build_cohort(outcome)
    assert cohort.target["time"].tolist() == outcome["time"][2:].tolist()
    assert cohort.flow[-1] == ("With a known outcome", 58)


@pytest.mark.parametrize(
    ("task", "copy"),
    [
        ("multiclass", OUTCOMES["multiclass"].map(ord)),
        ("multiclass", OUTCOMES["multiclass"] == "b"),
        ("multiclass", OUTCOMES["multiclass"].isin(["a", "c"])),
        ("regression", np.exp(OUTCOMES["regression"])),
        ("regression", OUTCOMES["regression"] > OUTCOMES["regression"].median()),
        ("survival", OUTCOMES["survival"]["time"] / 30),
        ("survival", OUTCOMES["survival"]["event"]),
    ],
)
def test_an_outcome_copy_is_dropped_from_a_layer_that_patients_lack(task, copy):
    layers = {"rna": RNA, "protein": PROTEIN.assign(copy=1.0 * copy).iloc[10:]}
    cohort = build_cohort(OUTCOMES[task], layers, missing_layers="keep")
    assert cohort.layers["protein"].columns.equals(PROTEIN.columns)


@pytest.mark.parametrize("task", TASKS)
def test_patients_who_lack_a_layer_are_kept_on_request(task):
    layers = {"rna": RNA.iloc[:50], "protein": PROTEIN.iloc[20:55]}
    assert len(build_cohort(OUTCOMES[task], layers)) == 30
    cohort = build_cohort(OUTCOMES[task], layers, missing_layers="keep")
    assert cohort.flow[-1] == ("With any layer", 55)
    assert cohort.has_layer.sum().to_dict() == {"rna": 50, "protein": 35}
    np.testing.assert_allclose(cohort.layers["protein"].dropna(), layers["protein"], rtol=1e-6)
    assert cohort.groups is None
    assert "protein 40 (20 lack it)" in repr(cohort)


def test_a_layer_that_only_one_class_has_is_not_dropped_as_an_outcome_copy():
    layers = {"rna": RNA, "protein": PROTEIN[OUTCOMES["binary"] == 1]}
    cohort = build_cohort(OUTCOMES["binary"], layers, missing_layers="keep")
    assert cohort.layers["protein"].shape == PROTEIN.shape


def test_duplicates_are_found_in_a_layer_that_most_patients_lack():
    protein = PROTEIN.iloc[35:].copy()
    protein.loc["P59"] = protein.loc["P40"]
    cohort = build_cohort(
        OUTCOMES["regression"], {"rna": RNA, "protein": protein}, missing_layers="keep"
    )
    assert cohort.groups.nunique() == 59
    assert cohort.groups["P59"] == cohort.groups["P40"]


def test_a_site_is_matched_by_id_and_stays_with_its_patient():
    site = pd.Series(["north"] * 20 + ["south"] * 40, INDEX, name="hospital")
    by_column = build_cohort(OUTCOMES["binary"], site="hospital", annotations=site.to_frame())
    for cohort in (by_column, build_cohort(OUTCOMES["binary"], site=site.iloc[::-1]).shuffled()):
        pd.testing.assert_series_equal(cohort.subset(INDEX[10:]).site, site[10:])


@pytest.mark.parametrize("task", TASKS)
def test_a_shuffle_exchanges_the_outcomes_of_whole_groups(task):
    groups = pd.Series(np.arange(60) // 2, INDEX)
    cohort = build_cohort(OUTCOMES[task].iloc[groups].set_axis(INDEX), groups=groups)
    shuffled = cohort.shuffled(1).target
    assert shuffled[::2].tolist() == shuffled[1::2].tolist() != cohort.target[::2].tolist()


def test_the_simulator_has_the_requested_censoring_sites_and_absent_layers():
    cohort = om.simulate(
        2000, {"a": 2, "b": 2}, task="survival", censoring=0.6, sites=4, absent=0.2
    )
    assert cohort.outcome.mean() == pytest.approx(0.4, abs=0.03)
    assert cohort.site.value_counts().tolist() == [500] * 4
    assert cohort.has_layer.mean().tolist() == pytest.approx([1, 0.8], abs=0.03)
