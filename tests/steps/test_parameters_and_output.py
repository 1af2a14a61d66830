"""Parameter validation, feature names and output containers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import omicsrepro as om
from omicsrepro import neural, steps
from omicsrepro.data.table import Table
from omicsrepro.errors import OmicsReproError
from omicsrepro.parameter_validation import PositiveInt
from omicsrepro.steps.base import estimator

COHORT = om.simulate(40, {"rna": 6, "cna": 4}, informative=2, missing=0, clinical=True)
RNA, Y = COHORT.layers["rna"], COHORT.outcome


@estimator
class UserStep(steps.MostVariable):
    window: "PositiveInt" = 1  # noqa: UP037

    def fit(self, X, y=None):
        return self


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (steps.MostVariable(keep=-3), "keep must be greater than or equal to 1, not -3"),
        (steps.MostVariable(keep=2.5), "keep must be a valid integer"),
        (steps.LateFusion(steps.RidgeLogistic(), "Soft"), "vote 'Soft'. Did you mean 'soft'"),
        (steps.LateFusion(), "member=None is invalid: .* predict_proba"),
        (steps.UseLayers("rna"), "layers='rna' is invalid"),
        (steps.DropLowVariance(layer="mrna"), "Unknown layer 'mrna'"),
        (steps.DropUninformative(20), "max_missing must be less than or equal to 1"),
        (steps.UnitRange(clip="no"), "clip must be a valid boolean"),
        (steps.Smote(neighbours=0), "neighbours must be greater"),
        (steps.SetAsideValidation(rotation=-1), "rotation must be greater"),
        (neural.ConvolutionalClassifier(head="exitation"), "Did you mean 'excitation'"),
        (neural.ConvolutionalClassifier(dropout=1), "dropout must be less than 1"),
        (neural.DenseClassifier(activation="rellu"), "activation='rellu' is invalid"),
        (neural.DenseClassifier(outputs=3), "outputs 3"),
        (UserStep(window=0), "window must be greater"),
        (UserStep(keep=0), "keep must be greater"),
    ],
    ids=str,
)
def test_an_invalid_parameter_is_refused_at_fit(step, message):
    with pytest.raises(OmicsReproError, match=message):
        getattr(step, "fit_resample", step.fit)(RNA, Y)


def test_numpy_and_pandas_values_are_valid_parameters():
    assert steps.MostVariable(np.int64(2)).fit_transform(RNA).shape == (40, 2)
    assert steps.GenePanel(RNA.columns[:3]).fit_transform(RNA).shape == (40, 3)


def test_pandas_output_keeps_patient_ids_and_names_each_column():
    pipeline = make_pipeline(
        steps.EncodeCategories(), steps.UseLayers(["rna", "clinical"]), steps.MostVariable(2)
    )
    expected = pipeline.fit_transform(COHORT).to_frame()
    pipeline = clone(pipeline.set_output(transform="pandas"))
    pd.testing.assert_frame_equal(pipeline.fit_transform(COHORT), expected)
    pd.testing.assert_frame_equal(pipeline.transform(COHORT), expected)
    assert_array_equal(pipeline.get_feature_names_out(), expected.columns)
    assert "clinical:stage=I" in expected


def test_pandas_output_keeps_the_scale_that_a_fold_change_needs():
    cohort = om.simulate(200, {"rna": 20}, informative=10, effect=0.8, missing=0)
    cohort = om.Cohort.from_frames(dict(cohort.layers), cohort.outcome, scales={"rna": "log2"})
    pipeline = make_pipeline(steps.MeanImputer(), steps.DifferentialSelector(fold_change=100))
    passed = pipeline.set_output(transform="pandas").fit(cohort, cohort.outcome)[-1].passed_["rna"]
    assert passed["t-test"] > passed["fold change"] == 0


def test_feature_names_follow_scikit_learn_transformers():
    pipeline = make_pipeline(MinMaxScaler(), steps.MostVariable(2)).fit(RNA)
    expected = RNA.columns[np.sort(np.argsort(-MinMaxScaler().fit_transform(RNA).var(axis=0))[:2])]
    assert_array_equal(pipeline.get_feature_names_out(), expected)
    columns = make_column_transformer((steps.PrincipalComponents(1), list(RNA)))
    frame = columns.set_output(transform="pandas").fit_transform(RNA)
    assert list(frame) == ["principalcomponents__PC1"]
    assert frame.index.equals(RNA.index)


def test_the_global_pandas_setting_applies_to_frames_and_not_to_tables():
    with config_context(transform_output="pandas"):
        assert list(steps.Standardise().fit_transform(RNA)) == list(RNA)
        assert isinstance(steps.EncodeCategories().fit_transform(COHORT.table), Table)
