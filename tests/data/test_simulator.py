import tracemalloc

import numpy as np
import pytest

from omicsrepro import OmicsReproError, simulate


def compute_mean_differences(cohort, layer):
    means = cohort.layers[layer].groupby(cohort.outcome).mean()
    return means.loc[1] - means.loc[0]


def test_a_seed_fixes_the_cohort():
    assert simulate().fingerprint() == simulate().fingerprint() != simulate(seed=1).fingerprint()


def test_derived_cohorts_are_labelled_simulated():
    cohort = simulate()
    for derived in (cohort, cohort.shuffled(), cohort.subset(cohort.outcome == 1)):
        assert derived.simulated
        assert "simulated patients" in repr(derived)
        assert "simulated patients" in derived._repr_html_()


@pytest.mark.parametrize("factors", [0, 3])
def test_informative_features_have_the_requested_effect(factors):
    cohort = simulate(8000, {"a": 30, "b": 20}, 5, {"a": 0.8}, 0.25, 0.1, factors=factors)
    difference, informative = (
        compute_mean_differences(cohort, "a").abs(),
        list(cohort.informative["a"]),
    )
    assert difference[informative].tolist() == pytest.approx([0.8] * 5, abs=0.1)
    assert (
        max(difference.drop(informative).max(), compute_mean_differences(cohort, "b").abs().max())
        < 0.1
    )
    assert cohort.informative["b"] == ()
    assert cohort.outcome.sum() == 2000
    assert cohort.layers["b"].std().tolist() == pytest.approx([1] * 20, abs=0.05)
    assert cohort.layer_table()["Missing (%)"].tolist() == pytest.approx([10, 10], abs=0.3)


def test_factors_correlate_features_across_layers():
    layers = simulate(4000, {"a": 1, "b": 1}, effect=0, factors=1, correlation=0.6).layers
    assert abs(layers["a"]["a_1"].corr(layers["b"]["b_1"])) == pytest.approx(0.6, abs=0.04)


def test_another_draw_is_new_patients_from_the_same_population():
    first, second = (simulate(3000, {"a": 40}, draw=draw) for draw in (0, 1))
    assert first.outcome.index.intersection(second.outcome.index).empty
    assert not np.allclose(first.layers["a"][:5], second.layers["a"][:5], equal_nan=True)
    assert (
        compute_mean_differences(first, "a") - compute_mean_differences(second, "a")
    ).abs().max() < 0.25


@pytest.mark.parametrize(("effect", "years"), [(0, 0), (1, 10)])
def test_clinical_data_follows_the_effect(effect, years):
    cohort = simulate(4000, {"a": 1}, effect=effect, clinical=True)
    ages = cohort.layers["clinical"]["age"].groupby(cohort.outcome).mean()
    assert ages[1] - ages[0] == pytest.approx(years, abs=1)
    assert cohort.table.layers["clinical"].categories == {"stage": ("I", "II", "III")}
    died_early = cohort.survival["event"] & (cohort.survival["time"] < 1825)
    assert (died_early == cohort.outcome).all()


def test_peak_memory_is_close_to_the_result_size():
    simulate()
    tracemalloc.start()
    table = simulate(500, {"a": 10_000}, factors=3).table
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * table.nbytes


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"patients": 10.5}, "patients must be a valid integer"),
        ({"prevalence": 30}, "prevalence must be"),
        ({"prevalence": 0.001}, "leaves a class empty"),
        ({"effect": {"rnaa": 1}}, "Did you mean 'rna'"),
        ({"effect": np.nan}, "finite"),
        ({"informative": -1}, "informative"),
        ({"layers": {"clinical": 5}}, "clinical=True"),
        ({"layers": {"rna": 10**9}}, "at most"),
    ],
)
def test_invalid_parameters_raise(parameters, message):
    with pytest.raises(OmicsReproError, match=message):
        simulate(**parameters)
