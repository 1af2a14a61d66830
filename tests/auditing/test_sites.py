from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import omicsrepro as om
from omicsrepro.auditing import sites
from omicsrepro.auditing.baselines import make_ridge_baseline

TASKS = ["binary", "multiclass", "survival", "regression"]


def simulate_cohort(**options):
    return om.simulate(120, {"rna": 40}, 10, missing=0, **options)


def check_cohort(cohort, site=None):
    model = make_ridge_baseline()
    result = om.evaluate(model, cohort, repeats=2, n_jobs=1)
    return sites.check_sites(model, cohort, result, site, n_jobs=1, side_repeats=1)


def annotate_cohort(**columns):
    cohort = simulate_cohort()
    return replace(cohort, annotations=pd.DataFrame(columns, cohort.outcome.index))


@pytest.mark.parametrize("task", TASKS)
def test_site_explains_a_confounded_score(task):
    findings = check_cohort(simulate_cohort(task=task, effect=0, sites=4, site_effect=2))
    assert findings.verdict == sites.EXPLAINS
    assert findings.describe().startswith("Site explains the score.")


@pytest.mark.parametrize("task", TASKS)
def test_unrelated_sites_explain_nothing(task):
    findings = check_cohort(simulate_cohort(task=task, effect=1.5, sites=4))
    assert findings.verdict == sites.UNRELATED
    scores = findings.table()["estimate"]
    assert scores.drop("site alone").tolist() == pytest.approx([scores.iloc[0]] * 3, abs=0.08)


def test_a_strong_signal_holds_within_sites_that_differ_in_case_mix():
    site = simulate_cohort(sites=4, site_effect=0.7).site
    assert check_cohort(simulate_cohort(effect=1.5), site).verdict == sites.HOLDS


def test_full_confounding_has_no_score_within_sites():
    cohort = simulate_cohort()
    findings = check_cohort(cohort, cohort.outcome.map({0: "A", 1: "B"}))
    assert findings.within is None
    assert isinstance(findings.held_out, om.FoldError)
    assert findings.verdict == sites.EXPLAINS


def test_an_uncertain_loss_is_undetermined_only_if_held_out_sites_lose_nothing():
    findings = check_cohort(simulate_cohort(effect=0, sites=4, site_effect=2))
    no_loss = replace(findings.overall)  # A copy: the same object means that sites are groups.
    findings = replace(findings, within=om.Interval(0.5, 0.0, 1.0))
    assert replace(findings, held_out=no_loss).verdict == sites.UNDETERMINED
    assert findings.verdict == sites.EXPLAINS
    certain_loss = om.Interval(0.5, 0.49, 0.51)
    assert replace(findings, held_out=no_loss, within=certain_loss).verdict == sites.EXPLAINS


def test_two_sites_are_held_out_in_turn():
    cohort = simulate_cohort(sites=2)
    predictions = check_cohort(cohort).held_out.predictions
    site_counts = predictions["patient"].map(cohort.site).groupby(predictions["fold"]).nunique()
    assert site_counts.tolist() == [1, 1]


@pytest.mark.parametrize("site_size", [1, 2])
def test_tiny_and_missing_sites_are_accepted(site_size):
    cohort = simulate_cohort()
    site = pd.Series(np.arange(90) // site_size, cohort.outcome.index[:90])
    findings = check_cohort(cohort, site)
    assert findings.sites.isna().sum() == 30
    assert not findings.explains_score
    assert (findings.within is None) == (site_size == 1)


@pytest.mark.parametrize(
    "name",
    ["hospital", "Centre", "site_id", "TISSUE_SOURCE_SITE", "studySite", "rna_batch", "TMT.Plex"],
)
def test_site_columns_are_found(name):
    assert name in sites.find_sites(annotate_cohort(**{name: [1, 2, 3] * 40})).name


@pytest.mark.parametrize(
    "name",
    ["primary_site", "TUMOR_TISSUE_SITE", "hospital_stay", "germinal center", "platelets"],
)
def test_other_columns_are_not_sites_unless_named(name):
    cohort = annotate_cohort(**{name: ["a", "b", "c"] * 40})
    assert sites.find_sites(cohort) is None
    assert sites.find_sites(cohort, name).nunique() == 3


def test_the_variable_most_related_to_the_outcome_is_checked():
    cohort = annotate_cohort(hospital=[1, 2, 3] * 40, batch=simulate_cohort().outcome)
    findings = check_cohort(cohort)
    assert findings.source == "the column 'batch'"
    assert findings.other_sources == ("the column 'hospital'",)


def test_sites_are_read_from_tcga_barcodes():
    ids = [f"TCGA-{site}-A{index:03d}" for index in range(4) for site in ("DK", "4Z")]
    cohort = om.Cohort({"rna": pd.DataFrame({"a": 0.0}, ids)}, pd.Series([0, 1] * 4, ids))
    assert sites.find_sites(cohort).tolist() == ["DK", "4Z"] * 4
    assert sites.find_sites(cohort, False) is None


def test_a_single_site_is_not_checked():
    assert sites.find_sites(annotate_cohort(hospital="A"), "hospital") is None


@pytest.mark.parametrize(
    ("site", "message"),
    [("hospitl", "Did you mean 'hospital'"), (["A"], "type list"), (pd.Series(["A"]), "ids")],
)
def test_an_invalid_site_is_refused(site, message):
    with pytest.raises(om.OmicsReproError, match=message):
        om.audit(make_ridge_baseline(), annotate_cohort(hospital="A"), site=site)
