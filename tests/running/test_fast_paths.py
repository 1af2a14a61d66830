"""Optimised code matches the reference library, and rejects unsupported input."""

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import RandomUnderSampler

import omicsrepro as om
from omicsrepro import steps
from omicsrepro.data import rows
from omicsrepro.data.table import as_table
from omicsrepro.evaluation.fold import FoldState, PlanNode, apply_step


@pytest.mark.parametrize(
    "step",
    [steps.ForestSelector(), steps.SvcSelector(), steps.UnitRange(), steps.Smote()],
    ids=repr,
)
def test_missing_values_are_named_as_the_cause(cohort, step):
    with pytest.raises(om.OmicsReproError, match="missing values"):
        step.fit(cohort, cohort.outcome)


@pytest.mark.parametrize("selector", [steps.SvcSelector(5), steps.DifferentialSelector()], ids=repr)
def test_selected_features_are_listed_best_first(selector):
    cohort = om.simulate(80, {"rna": 30}, informative=1, effect=4, missing=0)
    selector.fit(cohort, cohort.outcome)
    assert selector.selected_["rna"][0] == cohort.informative["rna"][0]
    assert selector.transform(cohort)["rna"].columns[0] != cohort.informative["rna"][0]


@pytest.mark.parametrize("sampler", [SMOTE(), RandomUnderSampler()], ids=repr)
@pytest.mark.parametrize("convert", [as_table, np.asarray])
def test_a_third_party_sampler_never_receives_validation_rows(sampler, convert):
    values = np.random.default_rng(0).random((60, 3), dtype=np.float32)
    is_validation = np.arange(60) % 5 == 0
    values[is_validation] += 100
    y = rows.assign_role(
        rows.attach_row_metadata((np.arange(60) < 20).astype(int)), is_validation, rows.VALIDATION
    )
    state = apply_step(FoldState(convert(values), y), PlanNode("", False, "sampler", sampler, {}))[
        0
    ]
    resampled, is_resampled_validation = (
        np.asarray(state.X),
        rows.has_role(state.y, rows.VALIDATION),
    )
    np.testing.assert_array_equal(resampled[is_resampled_validation], values[is_validation])
    assert resampled[~is_resampled_validation].max() <= 1
    assert state.y[~is_resampled_validation].mean() == 0.5
    is_real = ~rows.has_role(state.y, rows.SYNTHETIC)
    np.testing.assert_array_equal(
        resampled[is_real], values[list(rows.get_row_metadata(state.y, "patient")[is_real])]
    )


def test_adasyn_on_separated_classes_falls_back_with_a_note():
    cohort = om.simulate(60, {"rna": 20}, effect=10, missing=0)
    sampler = steps.Smote(adaptive=True, random_state=0)
    assert sampler.fit_resample(cohort, cohort.outcome)[1].mean() == 0.5
    assert "SMOTE was used" in sampler.notes_[0]


def test_a_column_without_a_layer_prefix_is_refused():
    with pytest.raises(om.OmicsReproError, match="'id' names no layer"):
        as_table(pd.DataFrame({"rna:A": [1.0], "cna:A": [2.0], "id": ["p1"]}))


def test_numbers_of_object_dtype_stay_numeric():
    patient = pd.Series({"age": 61.5, "stage": "II"}).to_frame().T
    layer = as_table({"clinical": patient}).layers["clinical"]
    assert (layer.values[0, 0], list(layer.categories)) == (61.5, ["stage"])


def test_text_in_an_omics_layer_is_refused():
    with pytest.raises(om.OmicsReproError, match="'ESR1' of layer 'rna' holds text, such as 'NA'"):
        as_table({"rna": pd.DataFrame({"ESR1": ["1.5", "NA"]})})
