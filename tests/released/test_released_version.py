"""Programs and pickles of the released commit 6419845. Do not edit or regenerate its files."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import omicsrepro as om

MODEL_DIRECTORY = Path(__file__).with_name("models")


def predict_scores(model, patients):
    if hasattr(model, "predict_proba"):
        return model.predict_proba(patients)[:, 1]
    return model.decision_function(patients)


@pytest.mark.slow
def test_documented_usage_runs_unchanged(tmp_path):
    script = Path(__file__).with_name("documented_usage.py")
    process = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "The documented usage of 6419845 works." in process.stdout


@pytest.mark.parametrize("name", ["combine", "ae-gan", "ecnn-svm", "recommended"])
def test_pickled_method_gives_the_released_scores(name):
    model = om.load_model(MODEL_DIRECTORY / f"{name}.pkl", allow_pickle=True)
    patients = pd.read_csv(MODEL_DIRECTORY / "patients.csv", index_col="patient")
    expected = pd.read_csv(MODEL_DIRECTORY / "expected_scores.csv", index_col="patient")[name]
    np.testing.assert_allclose(predict_scores(model, patients), expected, atol=1e-4)
    assert type(model) is type(om.method(name))


@pytest.mark.slow
def test_pickled_baselines_and_survival_models_give_the_released_scores():
    # Every other method class, fitted on simulated patients, with its scores on new ones.
    variants = om.load_model(MODEL_DIRECTORY / "variants.pkl", allow_pickle=True)
    assert len(variants["models"]) == 21
    for name, (model, expected) in variants["models"].items():
        scores = predict_scores(model, variants["patients"])
        np.testing.assert_allclose(scores, expected, atol=1e-4, err_msg=name)


def test_pickle_is_not_executed_without_allow_pickle(tmp_path):
    marker = tmp_path / "executed"
    (tmp_path / "model.pkl").write_bytes(f"cos\nmkdir\n(V{marker}\ntR.".encode())
    with pytest.raises(om.OmicsReproError, match="allow_pickle=True"):
        om.load_model(tmp_path / "model.pkl")
    assert not marker.exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "damaged"),
        (b"patient,score\n", "damaged"),
        ((MODEL_DIRECTORY / "recommended.pkl").read_bytes()[:3000], "damaged"),
        (b"cabsent_module\nModel\n.", "absent_module"),
    ],
    ids=["empty", "csv", "truncated", "unknown class"],
)
def test_unreadable_pickle_raises_an_error_that_names_the_cause(tmp_path, content, message):
    (tmp_path / "model.pkl").write_bytes(content)
    with pytest.raises(om.OmicsReproError, match=message):
        om.load_model(tmp_path / "model.pkl", allow_pickle=True)
