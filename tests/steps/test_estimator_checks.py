"""scikit-learn's estimator checks, on every public estimator."""

import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, clone
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import omicsrepro
from omicsrepro import neural, steps
from omicsrepro.alternatives import images, learning, linear, survival  # noqa: F401
from omicsrepro.alternatives.benchmark.baselines import Baseline
from omicsrepro.errors import OmicsReproError
from omicsrepro.extras import is_extra_installed
from omicsrepro.papers.base import Method
from omicsrepro.papers.preprocessing import PreprocessedMethod
from omicsrepro.steps import base, classifiers, sampling

pytestmark = pytest.mark.filterwarnings("ignore")

ABSTRACT_CLASSES = {
    *(base.TableEstimator, base.TableTransformer, base.LayerStep, base.Selector, base.TopSelector),
    *(classifiers.TableClassifier, classifiers.BinaryClassifier, neural.NetworkClassifier),
    *(sampling.Sampler, sampling.Oversampler, Method, PreprocessedMethod),
    *(Baseline, *Baseline.__subclasses__()),  # Internal to the benchmark, and tested with it.
}

# Each value goes to every estimator that has the parameter.
FAST_PARAMETERS = {
    "epochs": 10,
    "learning_rate": 0.03,
    "trees": 2,
    "autoencoder_epochs": 1,
    "gan_steps": 1,
    "min_features": 20,
    "steps": 1,
    "population": 2,
    "generations": 1,
    "shortlists": (1,),
    "member": steps.RidgeLogistic(),
}
CLASS_PARAMETERS = {
    "UseLayers": {"layers": ["features"]},
    "GenePanel": {"genes": ["0"]},
    "DenseClassifier": {"epochs": 50},
    # Each feature count would compile another autoencoder; LayerAutoencoders is checked itself.
    "AeGan": {"reduction": "pca"},
}

FITTING_CHECKS = """
    dict_unchanged dont_overwrite_parameters estimators_dtypes estimators_fit_returns_self
    estimators_overwrite_params estimators_pickle f_contiguous_array_estimator fit2d_predict1d
    fit_check_is_fitted fit_idempotent fit_score_takes_y methods_sample_order_invariance
    methods_subset_invariance n_features_in n_features_in_after_fitting pipeline_consistency
    positive_only_tag_during_fit readonly_memmap_input
"""
CLASSIFIER_CHECKS = """
    classifier_data_not_an_array classifiers_classes classifiers_train supervised_y_2d
"""
TRANSFORMER_CHECKS = """
    transformer_data_not_an_array transformer_general transformer_preserve_dtypes fit2d_1sample
"""
SURVIVAL_CHECKS = f"""
    {FITTING_CHECKS} {CLASSIFIER_CHECKS} classifier_not_supporting_multiclass
    classifiers_regression_target dtype_object estimators_nan_inf fit2d_1feature
"""
# These fail where follow-up is required before X is validated.
INPUT_CHECKS = """
    complex_data estimator_sparse_array estimator_sparse_matrix estimators_empty_data_messages
"""
NO_FOLLOW_UP = "fit requires follow-up times, which the checks' labels do not have"
TOO_FEW_FEATURES = "PaCMAP embeds the features, and the checks' data has fewer than 10"

EXPECTED_FAILURES = {
    **dict.fromkeys(
        ("Recommended", "RidgeBlend"), ("it fits a regression", "classifiers_regression_target")
    ),
    "DropUninformative": ("every feature of a single row is constant", "fit2d_1sample"),
    "HugoSymbols": (
        "the checks' features are not named by gene symbols",
        f"{FITTING_CHECKS} {TRANSFORMER_CHECKS} dtype_object fit2d_1feature",
    ),
    "PacmapCnn": (TOO_FEW_FEATURES, f"{FITTING_CHECKS} {CLASSIFIER_CHECKS}"),
    "PacmapImage": (TOO_FEW_FEATURES, f"{FITTING_CHECKS} {TRANSFORMER_CHECKS} estimators_nan_inf"),
    "Cox": (NO_FOLLOW_UP, SURVIVAL_CHECKS),
    "YesNo": (NO_FOLLOW_UP, SURVIVAL_CHECKS),
    "RelabelledRidge": (NO_FOLLOW_UP, SURVIVAL_CHECKS + INPUT_CHECKS),
    "RidgeCox": (NO_FOLLOW_UP, SURVIVAL_CHECKS),
}
"""For each class, the reason and the checks that fail for it."""


def find_subclasses(cls):
    return {cls}.union(*map(find_subclasses, cls.__subclasses__()))


PUBLIC_CLASSES = sorted(
    (
        cls
        for cls in find_subclasses(BaseEstimator) - ABSTRACT_CLASSES
        if cls.__module__.startswith("omicsrepro.") and not cls.__name__.startswith("_")
    ),
    key=lambda cls: cls.__name__,
)


def make_estimator(cls):
    names = inspect.signature(cls).parameters
    parameters = {name: value for name, value in FAST_PARAMETERS.items() if name in names}
    return cls(**parameters | CLASS_PARAMETERS.get(cls.__name__, {}))


def get_expected_failures(estimator):
    reason, names = EXPECTED_FAILURES.get(type(estimator).__name__, ("", ""))
    return {f"check_{name}": reason for name in names.split()}


ESTIMATORS = [
    make_estimator(cls)
    for cls in PUBLIC_CLASSES
    if is_extra_installed("pacmap") or not cls.__name__.startswith("Pacmap")
]


def assert_float32_close(actual, expected, err_msg="", **tolerances):
    assert_allclose(actual, expected, atol=1e-5, err_msg=err_msg)


@parametrize_with_checks(
    ESTIMATORS, expected_failed_checks=get_expected_failures, xfail_strict=True
)
def test_an_estimator_passes_the_scikit_learn_check(estimator, check, monkeypatch, request):
    if "_invariance" in request.node.name:
        # Their tolerance is float64's, and float32 rounding depends on a row's index in its batch.
        monkeypatch.setattr(estimator_checks, "assert_allclose", assert_float32_close)
        monkeypatch.setattr(estimator_checks, "assert_allclose_dense_sparse", assert_float32_close)
    check(estimator)


@pytest.mark.parametrize(
    "transformer",
    [
        estimator
        for estimator in ESTIMATORS
        if hasattr(estimator, "transform")
        and "check_transformer_general" not in get_expected_failures(estimator)
    ],
    ids=lambda transformer: type(transformer).__name__,
)
def test_a_transformer_names_its_output_columns(transformer):
    X = pd.DataFrame(np.random.default_rng(0).random((20, 3)), range(5, 25))
    transformer = clone(transformer).set_output(transform="pandas")
    frame = transformer.fit_transform(X, np.arange(20) % 2)
    assert list(frame) == list(transformer.get_feature_names_out())
    assert frame.index.equals(X.index)
    with pytest.raises(OmicsReproError, match="input_features should have length"):
        transformer.get_feature_names_out(["a"])


@pytest.mark.parametrize("cls", PUBLIC_CLASSES)
def test_every_parameter_is_documented_and_validated(cls):
    docstrings = "".join(parent.__doc__ or "" for parent in cls.__mro__)
    for name in inspect.signature(cls).parameters:
        assert f"\n    {name}: " in docstrings
        with pytest.raises(OmicsReproError, match=name):
            make_estimator(cls).set_params(**{name: object()}).validate_parameters()


def test_every_module_that_declares_an_estimator_is_covered():
    declaring_files = {
        str(path)
        for path in Path(omicsrepro.__file__).parent.rglob("*.py")
        if "\n@estimator\n" in path.read_text(encoding="utf-8")
    }
    assert declaring_files <= set(map(inspect.getfile, {*PUBLIC_CLASSES, *ABSTRACT_CLASSES}))
