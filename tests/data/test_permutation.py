"""The permutation scheme of Cohort.shuffled."""

import numpy as np
import pandas as pd
import pytest

from omicsrepro import Cohort, OmicsReproError, simulate


def build_cohort(blocks):
    """Return a cohort with a group for each string of labels in ``blocks``."""
    outcome = pd.Series(list("".join(blocks))).astype(int)
    groups = pd.Series(np.repeat(np.arange(len(blocks)), list(map(len, blocks))))
    return Cohort({"row": groups.to_frame()}, outcome, groups=groups)


def get_blocks(cohort):
    return cohort.outcome.astype(str).groupby(cohort.groups).sum().tolist()


def test_an_ungrouped_cohort_uses_a_plain_permutation():
    cohort = simulate()
    expected = cohort.outcome.to_numpy()[np.random.default_rng(3).permutation(len(cohort))]
    np.testing.assert_array_equal(cohort.shuffled(3).outcome, expected)


def test_every_exchange_of_equal_sized_blocks_occurs():
    cohort = build_cohort(["11", "00", "01", "1", "0"])
    results = {tuple(get_blocks(cohort.shuffled(seed))) for seed in range(150)}
    assert len(results) == 6 * 2 * 2
    for blocks in results:
        assert sorted(block.count("1") for block in blocks[:3]) == [0, 1, 2]
        assert sorted(blocks[3:]) == ["0", "1"]


@pytest.mark.parametrize(
    "blocks",
    [
        ["11", "00"] * 20 + ["01"],
        ["11", "00", "1", "0", "000", "111"] * 10 + ["011", "01"],
        ["11", "0"] * 20 + ["01"],
        [str(size % 2) * size for size in range(1, 21)] + ["01"],
        ["01"] * 20,
    ],
    ids=["pairs", "three sizes", "size predicts label", "distinct sizes", "all mixed"],
)
def test_shuffled_labels_are_uncorrelated_and_pure_groups_stay_pure(blocks):
    cohort = build_cohort(blocks)
    shuffles = [cohort.shuffled(seed) for seed in range(20)]
    assert abs(np.mean([cohort.outcome.corr(each.outcome) for each in shuffles])) < 0.15
    mixed_counts = {sum(len(set(b)) > 1 for b in get_blocks(each)) for each in (cohort, *shuffles)}
    assert len(mixed_counts) == 1


@pytest.mark.parametrize(("effect", "low", "high"), [(0, 0.035, 0.065), (1.5, 0.95, 1)])
def test_level_and_power_with_correlated_rows(effect, low, high):
    rng, sizes = np.random.default_rng(0), [1, 2, 3] * 12
    rejections = []
    for start in range(0, 190, 19):
        cohort = build_cohort([rng.choice(["0", "1"]) * size for size in sizes] + ["01", "011"])
        shuffles = [cohort.shuffled(start + offset) for offset in range(19)]
        labels = np.array([each.outcome for each in (cohort, *shuffles)])
        groups = cohort.groups.to_numpy()
        features = rng.normal(size=(500, groups.max() + 1))[:, groups] + effect * labels[0]
        statistics = features @ (labels - labels.mean(axis=1, keepdims=True)).T
        rejections.append(statistics.argmax(axis=1) == 0)
    assert low < np.mean(rejections) <= high


@pytest.mark.parametrize(
    ("blocks", "message"),
    [
        (["111", "00", "0"], "only 3 distinct permutations among 3 groups"),
        (["1" * 30 + "0", "0" * 40 + "1"], "would retain 89% of the outcome's variance"),
    ],
)
def test_a_design_without_enough_permutations_raises(blocks, message):
    with pytest.raises(OmicsReproError, match=message):
        build_cohort(blocks).shuffled()
