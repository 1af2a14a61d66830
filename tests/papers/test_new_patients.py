"""A fitted method refuses what it cannot predict, and nothing else."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import omicsrepro as om
from omicsrepro.alternatives.linear import KernelRidge
from omicsrepro.errors import OmicsReproError

COHORT = om.load_cohort("brca-survival")
TRAINING = COHORT.subset(np.arange(len(COHORT)) % 2 == 0)
NEW_LAYERS = dict(COHORT.subset(np.arange(len(COHORT)) % 2 == 1).layers)


@pytest.fixture(scope="module")
def model():
    return om.method("recommended", variable_features=100, random_state=0).fit(TRAINING)


def select_rows(layers, rows):
    return {name: frame.iloc[rows] for name, frame in layers.items()}


def test_ordinary_patients_are_predicted_together_and_singly(model):
    predicted = model.predict(NEW_LAYERS)
    for row, expected in enumerate(predicted):
        assert model.predict(select_rows(NEW_LAYERS, [row])) == expected


def test_a_batch_effect_and_a_partly_measured_layer_are_accepted(model):
    rna = NEW_LAYERS["rna"]
    lowest_features = rna.columns.isin(rna.mean().nsmallest(200).index)
    for changed in (rna + rna.std(), rna * 1.2, rna * np.where(lowest_features, 1, np.nan)):
        assert np.isfinite(model.predict_proba(NEW_LAYERS | {"rna": changed})).all()


@pytest.mark.parametrize("rows", [slice(None), [3]], ids=["batch", "single"])
@pytest.mark.parametrize(
    ("layer", "change"),
    [
        pytest.param("rna", lambda rna: 2**rna, id="unlogged"),
        pytest.param("rna", lambda rna: rna / 1000, id="smaller units"),
        pytest.param("rna", lambda rna: rna + 10, id="other units before the log"),
        pytest.param("rna", lambda rna: (rna - rna.mean()) / rna.std(), id="z-scores"),
        pytest.param("clinical", lambda frame: frame.assign(age=frame["age"] * 365), id="days"),
    ],
)
def test_another_transformation_or_unit_is_refused(model, layer, change, rows):
    layers = select_rows(NEW_LAYERS | {layer: change(NEW_LAYERS[layer])}, rows)
    with pytest.raises(OmicsReproError, match=f"'{layer}' is far outside the training"):
        model.predict_proba(layers)
    assert np.isfinite(model.pipeline_.predict_proba(layers)).all()


def test_a_batch_of_beta_values_is_refused_by_a_model_of_m_values(model):
    odds = 2 ** NEW_LAYERS["methylation"]
    with pytest.raises(OmicsReproError, match="'methylation' is far outside the training"):
        model.predict(NEW_LAYERS | {"methylation": odds / (1 + odds)})


def test_one_unlogged_patient_in_a_batch_is_named(model):
    rna = NEW_LAYERS["rna"].copy()
    rna.iloc[5] = 2 ** rna.iloc[5]
    with pytest.raises(OmicsReproError, match=f"patient '{rna.index[5]}' are out of range"):
        model.predict(NEW_LAYERS | {"rna": rna})


def test_logged_values_are_refused_by_a_model_of_linear_ones():
    linear_model = KernelRidge().fit({"rna": 2 ** TRAINING.layers["rna"]}, TRAINING.outcome)
    linear_model.predict({"rna": 2 ** NEW_LAYERS["rna"]})
    with pytest.raises(OmicsReproError, match="times those of training"):
        linear_model.predict({"rna": NEW_LAYERS["rna"]})


def test_unlogged_ratios_are_refused_although_they_are_in_range():
    training, new = (om.simulate(60, {"rna": 100}, draw=draw) for draw in (0, 1))
    with pytest.raises(OmicsReproError, match="all its values are positive"):
        KernelRidge().fit(training).predict({"rna": 2 ** new.layers["rna"]})


def remove_patient_values(layers, names):
    patient = layers["rna"].index[2]
    return layers | {name: layers[name].drop(patient).reindex(layers[name].index) for name in names}


def test_a_patient_with_no_data_is_refused_but_one_who_lacks_a_layer_is_not(model):
    model.predict(remove_patient_values(NEW_LAYERS, ["rna", "clinical"]))
    with pytest.raises(OmicsReproError, match=f"'{NEW_LAYERS['rna'].index[2]}', have no value"):
        model.predict(remove_patient_values(NEW_LAYERS, NEW_LAYERS))


def test_only_the_layers_that_the_model_uses_count():
    rna_model = KernelRidge(layers=["rna"]).fit(TRAINING)
    rna_model.predict(NEW_LAYERS | {"methylation": NEW_LAYERS["methylation"] * 1000})
    with pytest.raises(OmicsReproError, match=r"no value in the layers .* \['rna'\]"):
        rna_model.predict(remove_patient_values(NEW_LAYERS, ["rna"]))


def test_a_model_pickled_without_the_distribution_still_predicts():
    model = KernelRidge().fit(TRAINING)
    expected = model.decision_function(NEW_LAYERS)
    del model.distribution_, model.training_, model.columns_
    assert_array_equal(model.decision_function(NEW_LAYERS), expected)
