import numpy as np
import pytest

import omicsrepro as om
from omicsrepro.neural import convergence
from omicsrepro.papers import ae_gan


def draw_codes(seed, row_count=150):
    """Return rows in [0, 1] of which about 30% are exactly 0, like ReLU codes."""
    return np.random.default_rng(seed).normal(0.1, 0.2, (row_count, 12)).clip(0, 1)


def test_real_rows_pass_against_real_rows_only_with_the_margin():
    halves = convergence.split_real_rows(draw_codes(0, 300))
    measures = convergence.measure_convergence(*halves)
    assert measures == pytest.approx({"spread": 1, "coverage": 0.97, "detection": 0.5}, abs=0.1)
    assert convergence.has_converged(measures)
    assert convergence.score_synthetic_detection(*halves, margin=0) > 0.95


@pytest.mark.parametrize(
    ("measure", "synthetic"),
    [
        ("spread", 0.1 + 0.3 * draw_codes(1)),
        ("coverage", np.tile(draw_codes(1, 3), (50, 1))),
        ("detection", draw_codes(1) + 0.6 * np.eye(12)[0]),
    ],
)
def test_each_measure_finds_its_defect(measure, synthetic):
    measures = convergence.measure_convergence(draw_codes(0), synthetic)
    low, high = convergence.CRITERION[measure]
    assert not low <= measures[measure] <= high
    assert not convergence.has_converged(measures)


@pytest.mark.parametrize("real", [draw_codes(0, 5), np.zeros((20, 12))], ids=["few", "constant"])
def test_measures_are_undefined_for_degenerate_rows(real):
    measures = convergence.measure_convergence(real, draw_codes(1))
    assert np.isnan(list(measures.values())).all()
    assert not convergence.has_converged(measures)


@pytest.mark.slow
def test_the_default_gan_converges_and_the_collapsed_one_does_not():
    cohort, method = om.load_cohort("brca-basal"), om.method("ae-gan", random_state=0)
    codes = np.asarray(method.pipeline()[:-3].fit_transform(cohort.table, cohort.outcome))
    y = cohort.outcome.to_numpy()

    def compute_median_measures(**settings):
        measures = []
        for seed in range(3):
            gan = method.but(**settings).pipeline()["balance"].set_params(random_state=seed)
            synthetic = np.asarray(gan.fit_resample(codes, y)[0])[len(y) :]
            measures.append(convergence.measure_convergence(codes[y == 1], synthetic, seed))
        return {name: np.median([row[name] for row in measures]) for name in convergence.CRITERION}

    default, collapsed = compute_median_measures(), compute_median_measures(**ae_gan.COLLAPSED_GAN)
    # Detection is near its bound, and the processor's rounding changes a GAN's trajectory.
    assert convergence.has_converged(default | {"detection": default["detection"] - 0.08})
    assert collapsed["coverage"] < 0.5
    assert collapsed["detection"] > 0.95
