"""Model files give the same predictions in another process, and load only allow-listed types."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from scipy.stats import loguniform
from sklearn import ensemble, linear_model
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
from sksurv import ensemble as survival_ensemble
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.svm import FastSurvivalSVM
from xgboost import XGBClassifier, XGBRegressor

import omicsrepro as om
from omicsrepro.data.table import as_table
from omicsrepro.persistence import model_file

RELEASED_DIRECTORY = Path(__file__).parents[1] / "released" / "models"
TASKS = ["binary", "multiclass", "survival", "regression"]
LOGISTIC = linear_model.LogisticRegression()
ESTIMATORS = {
    "binary": [
        make_pipeline(SimpleImputer(), SMOTE(), SelectKBest(k=5), SVC()),
        make_pipeline(PCA(3), KNeighborsClassifier()),
        make_pipeline(
            make_column_transformer((StandardScaler(), make_column_selector("rna"))), LOGISTIC
        ),
        GridSearchCV(LOGISTIC, {"C": [0.1, 1]}, scoring="roc_auc", cv=StratifiedKFold(2)),
        RandomizedSearchCV(LOGISTIC, {"C": loguniform(0.1, 1)}, n_iter=2, cv=2),
        CalibratedClassifierCV(SVC(), cv=2),
        ensemble.StackingClassifier([("a", LOGISTIC), ("b", SVC())], LOGISTIC, cv=2),
        BalancedRandomForestClassifier(3),
        XGBClassifier(n_estimators=3, n_jobs=1),
    ],
    "multiclass": [
        ensemble.RandomForestClassifier(3),
        ensemble.GradientBoostingClassifier(n_estimators=2),
        ensemble.HistGradientBoostingClassifier(max_iter=2),
        MLPClassifier(4, tol=1),
        XGBClassifier(n_estimators=3, n_jobs=1),
    ],
    "survival": [
        make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis(alpha=1)),
        CoxnetSurvivalAnalysis(alphas=[0.1], fit_baseline_model=True),
        survival_ensemble.RandomSurvivalForest(3),
        survival_ensemble.GradientBoostingSurvivalAnalysis(n_estimators=3),
        survival_ensemble.ComponentwiseGradientBoostingSurvivalAnalysis(n_estimators=3),
        FastSurvivalSVM(),
    ],
    "regression": [
        make_pipeline(SelectKBest(f_regression, k=5), linear_model.ElasticNetCV(cv=2)),
        make_pipeline(FunctionTransformer(np.arcsinh), PLSRegression()),
        XGBRegressor(n_estimators=3, n_jobs=1),
    ],
}
PREDICTION_SCRIPT = """
import pathlib, sys
import pandas as pd
import omicsrepro as om

for path in pathlib.Path(sys.argv[1]).glob("*.skops"):
    patients, expected = pd.read_pickle(path.with_suffix(".expected"))
    actual = om.predict_patients(om.load_model(path), patients)
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    print(path.name)
"""


class Doubler(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return 2 * X


class LossyDoubler(Doubler):
    factor = 1

    def fit(self, X, y=None):
        self.factor = 2
        return self

    def transform(self, X):
        return self.factor * X

    def __getstate__(self):
        return {}


def simulate_cohort(task="binary", draw=0):
    return om.simulate(60, {"rna": 12, "cna": 8}, effect=1.0, missing=0, task=task, draw=draw)


def assert_round_trip_in_new_process(models, directory):
    for index, (model, patients) in enumerate(models):
        om.save_model(model, directory / f"{index}.skops")
        expected = om.predict_patients(model, patients)
        pd.to_pickle((patients, expected), directory / f"{index}.expected")
    command = [sys.executable, "-c", PREDICTION_SCRIPT, directory]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert len(process.stdout.split()) == len(models)


def read_members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_members(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.fixture(scope="module")
def model():
    return om.fit_model(LOGISTIC, simulate_cohort())


@pytest.fixture
def path(model, tmp_path):
    om.save_model(model, tmp_path / "model.skops")
    return tmp_path / "model.skops"


@pytest.mark.slow
def test_users_estimators_round_trip_in_a_new_process(tmp_path):
    models = [
        (om.fit_model(estimator, simulate_cohort(task)), simulate_cohort(task, draw=1))
        for task in TASKS
        for estimator in ESTIMATORS[task]
    ]
    cohort = simulate_cohort()
    bare = make_pipeline(SMOTE(), SVC()).fit(cohort.table.to_frame(), cohort.outcome)
    assert_round_trip_in_new_process([*models, (bare, simulate_cohort(draw=1))], tmp_path)


@pytest.mark.slow
def test_methods_round_trip_in_a_new_process(tmp_path):
    pairs = [("recommended", task) for task in TASKS] + [("cox", "survival")]
    pairs += [(name, "binary") for name in ("combine", "ae-gan", "ecnn-svm")]
    settings = {"ae-gan": {"min_features": 20, "gan_steps": 10}}
    models = [
        (
            om.fit_model(om.method(name, **settings.get(name, {})), simulate_cohort(task)),
            simulate_cohort(task, draw=1),
        )
        for name, task in pairs
    ]
    assert_round_trip_in_new_process(models, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["combine", "ae-gan", "ecnn-svm", "recommended"])
def test_released_pickle_can_be_saved_again_and_validated(name, tmp_path):
    released = om.load_model(RELEASED_DIRECTORY / f"{name}.pkl", allow_pickle=True)
    om.save_model(released, tmp_path / "model.skops")
    patients = as_table(pd.read_csv(RELEASED_DIRECTORY / "patients.csv", index_col="patient"))
    outcome = pd.Series(np.arange(len(patients)) % 2, patients.index)
    cohort = om.Cohort({layer: patients[layer] for layer in patients.layers}, outcome)
    with pytest.warns(UserWarning, match="no record of its training patients"):
        result = om.validate_external(om.load_model(tmp_path / "model.skops"), cohort)
    expected = pd.read_csv(RELEASED_DIRECTORY / "expected_scores.csv")[name]
    np.testing.assert_allclose(result.predictions["score"], expected, atol=1e-4)


def test_header_has_the_classes_features_scales_and_provenance(path):
    header, cohort = om.read_model_header(path), simulate_cohort()
    assert header["classes"] == list(cohort.classes)
    assert header["features"]["rna"] == cohort.layers["rna"].columns.tolist()
    assert header["scales"]["rna"] == cohort.scales["rna"]
    assert header["cohort_sha256"] == cohort.fingerprint()
    assert {"omicsrepro", "scikit-learn"} <= header["versions"].keys()


@pytest.mark.parametrize(
    ("estimator", "expected_steps"),
    [
        (make_pipeline(SMOTE(), GridSearchCV(LOGISTIC, {"C": [1]}, cv=2)), []),
        (om.method("recommended"), []),
        (KNeighborsClassifier(), ["KNeighborsClassifier"]),
    ],
    ids=["smote", "recommended", "neighbours"],
)
def test_file_has_no_ids_and_only_the_rows_that_prediction_needs(estimator, expected_steps, path):
    cohort = simulate_cohort()
    groups = pd.Series([f"family{row // 2}" for row in range(60)], cohort.outcome.index)
    cohort = om.Cohort.from_frames(cohort.layers, cohort.outcome, groups=groups)
    om.save_model(om.fit_model(estimator, cohort), path)
    content = b"".join(read_members(path).values())
    assert not any(name.encode() in content for name in (*groups.index, *groups))
    rows = cohort.layers["rna"].to_numpy()
    has_rows = any(
        values.astype(dtype).tobytes() in content
        for values in (*rows, *rows.T)
        for dtype in ("f4", "f8")
    )
    assert has_rows == bool(expected_steps)
    assert om.read_model_header(path)["steps_with_training_rows"] == expected_steps


def test_loaded_model_recognises_its_patients_unless_fingerprints_were_omitted(model, path):
    cohort = simulate_cohort()
    assert len(om.find_training_patients(om.load_model(path), cohort)) == len(cohort)
    om.save_model(model, path, fingerprints=False)
    assert om.get_training_record(om.load_model(path)).fingerprints is None
    assert om.get_training_record(model).fingerprints is not None
    assert len(om.find_training_patients(om.load_model(path), cohort, training=cohort)) == len(
        cohort
    )


def test_own_class_needs_an_opt_in_to_save_and_to_load(path):
    custom, original = (
        om.fit_model(make_pipeline(Doubler(), LOGISTIC), simulate_cohort()),
        path.read_bytes(),
    )
    with pytest.raises(om.OmicsReproError, match=r"Doubler.*trusted="):
        om.save_model(custom, path)
    assert path.read_bytes() == original
    om.save_model(custom, path, trusted=[Doubler])
    with pytest.raises(om.OmicsReproError, match=r"Doubler.*trusted="):
        om.load_model(path, allow_pickle=True)
    loaded, new = om.load_model(path, trusted=[f"{__name__}.Doubler"]), simulate_cohort(draw=1)
    np.testing.assert_array_equal(loaded.predict_proba(new), custom.predict_proba(new))


@pytest.mark.parametrize(
    ("step", "message"),
    [(FunctionTransformer(lambda X: X), "lambda"), (LossyDoubler(), "same predictions")],
)
def test_model_that_would_not_load_is_refused_when_saving(step, message, tmp_path):
    fitted = om.fit_model(make_pipeline(step, LOGISTIC), simulate_cohort())
    with pytest.raises(om.OmicsReproError, match=message):
        om.save_model(fitted, tmp_path / "model.skops", trusted=[LossyDoubler])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("unfitted", [om.method("recommended"), LOGISTIC, "recommended"])
def test_unfitted_model_is_refused(unfitted, tmp_path):
    with pytest.raises(om.OmicsReproError, match="fitted"):
        om.save_model(unfitted, tmp_path / "model.skops")


@pytest.mark.parametrize(
    ("module", "name"), [("os", "mkdir"), ("omicsrepro.filesystem", "create_staging_directory")]
)
def test_function_that_a_file_names_is_not_called(module, name, path):
    marker = path.with_name("marker")
    skops.io.dump((str(marker),), path.with_name("arguments.skops"))
    arguments = json.loads(read_members(path.with_name("arguments.skops"))["schema.json"])
    call = {"__loader__": "ConstructorFromReduceNode", "__module__": module, "__class__": name}
    schema = call | {"content": arguments, "protocol": arguments["protocol"]}
    write_members(path, read_members(path) | {"schema.json": json.dumps(schema)})
    with pytest.raises(om.OmicsReproError, match=f"{module}.{name}.*allow-list"):
        om.load_model(path)
    assert not marker.exists()


def test_newer_format_is_refused(path):
    header = om.read_model_header(path) | {"format_version": model_file.FORMAT_VERSION + 1}
    write_members(path, read_members(path) | {"omicsrepro.json": json.dumps(header)})
    with pytest.raises(om.OmicsReproError, match=r"newer.*Upgrade"):
        om.load_model(path)


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda content: b"", id="empty"),
        pytest.param(lambda content: content[: len(content) // 2], id="truncated"),
        pytest.param(lambda content: content[:90] + bytes(40) + content[130:], id="overwritten"),
        pytest.param(lambda content: skops.io.dumps(LOGISTIC), id="other skops file"),
    ],
)
@pytest.mark.parametrize("allow_pickle", [False, True])
def test_damaged_file_is_refused(damage, allow_pickle, path):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(om.OmicsReproError, match="damaged"):
        om.load_model(path, allow_pickle=allow_pickle)


def test_missing_file_is_named(tmp_path):
    with pytest.raises(om.OmicsReproError, match=r"absent\.skops"):
        om.load_model(tmp_path / "absent.skops")


def test_failed_write_keeps_the_earlier_file(model, path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    original = path.read_bytes()
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(om.OmicsReproError, match="No space left"):
        om.save_model(model, path)
    assert path.read_bytes() == original
    assert list(path.parent.iterdir()) == [path]
