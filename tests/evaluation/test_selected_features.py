"""The features that a user's pipeline selects are reported under the cohort's names."""

import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import RFE, SelectFromModel, SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import omicsrepro as om
from omicsrepro import steps
from omicsrepro.alternatives.linear import KernelRidge
from omicsrepro.auditing.biomarkers import build_feature_table

BASE = om.simulate(60, {"rna": 8}, effect=0, missing=0)
FEATURES = BASE.layers["rna"].set_axis(["empty", *"abc", "k__weak", "d", "x0:strong", "e"], axis=1)
FEATURES = (FEATURES - FEATURES.mean()) / FEATURES.std()
FEATURES["k__weak"] += 2.5 * BASE.outcome
FEATURES["x0:strong"] += 9 * BASE.outcome
COHORT = om.Cohort.from_frames({"rna": FEATURES.drop(columns="empty")}, BASE.outcome)
EXPECTED = ["x0:strong", "k__weak"]
CLASSIFIER, SELECTOR = LogisticRegression(), SelectKBest(k=2)


class NamedSelector(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.feature_names_in_ = X.columns.to_numpy()
        return self

    def transform(self, X):
        return X[self.get_feature_names_out()].to_numpy()

    def get_feature_names_out(self, input_features=None):
        return [f"rna:{feature}" for feature in EXPECTED]


def evaluate_model(model, cohort=COHORT, protocol="leakage-free"):
    return om.evaluate(model, cohort, protocol, repeats=1, n_jobs=1, folds=2)


RANKING_MODELS = {
    "frame": make_pipeline(SELECTOR, CLASSIFIER),
    "array": make_pipeline(SimpleImputer(), SMOTE(k_neighbors=2), SELECTOR, CLASSIFIER),
    "two selectors": make_pipeline(SelectKBest(k=5), StandardScaler(), SELECTOR, CLASSIFIER),
    "then components": make_pipeline(SELECTOR, PCA(2), SelectKBest(k=1), CLASSIFIER),
    "model": make_pipeline(SelectFromModel(CLASSIFIER, threshold=0, max_features=2), CLASSIFIER),
    "final step": RFE(CLASSIFIER, n_features_to_select=2),
    "search": GridSearchCV(make_pipeline(SimpleImputer(), SELECTOR, CLASSIFIER), {}, cv=2),
    "names only": make_pipeline(NamedSelector(), CLASSIFIER),
    "table step": make_pipeline(steps.MostVariable(2), CLASSIFIER),
    "table step on an array": make_pipeline(SimpleImputer(), steps.MostVariable(2), CLASSIFIER),
    "after a table step": GridSearchCV(
        make_pipeline(steps.MeanImputer(), SELECTOR, CLASSIFIER), {}, cv=2
    ),
    "method in a search": GridSearchCV(om.method("recommended", reported_features=2), {}, cv=2),
}
COMPOSITE_MODELS = {
    "columns": make_pipeline(
        make_column_transformer((SELECTOR, make_column_selector("^rna:"))), CLASSIFIER
    ),
    "union": make_pipeline(SimpleImputer(), make_union(PCA(1), SELECTOR), CLASSIFIER),
}


@pytest.mark.parametrize("name", RANKING_MODELS | COMPOSITE_MODELS)
def test_selected_features_are_reported(name):
    table = build_feature_table(evaluate_model((RANKING_MODELS | COMPOSITE_MODELS)[name]))
    assert table[["layer", "frequency"]].to_numpy().tolist() == [["rna", 1]] * 2
    assert table["feature"].tolist() == (EXPECTED if name in RANKING_MODELS else EXPECTED[::-1])


def test_a_column_that_an_imputer_drops_does_not_shift_the_names():
    layer = FEATURES.assign(empty=np.nan).astype("float32")
    cohort = om.Cohort({"rna": layer}, BASE.outcome)
    with pytest.warns(UserWarning, match="without any observed values"):
        selecting = evaluate_model(make_pipeline(SimpleImputer(), SELECTOR, CLASSIFIER), cohort)
        imputing = evaluate_model(make_pipeline(SimpleImputer(), CLASSIFIER), cohort)
    assert build_feature_table(selecting)["feature"].tolist() == EXPECTED
    assert imputing.selection_frequency.empty


def test_a_selection_before_the_split_is_reported():
    result = evaluate_model(RANKING_MODELS["array"], protocol="as-published")
    assert build_feature_table(result)["feature"].tolist() == EXPECTED


@pytest.mark.parametrize("step", [PCA(4), FunctionTransformer(lambda X: np.asarray(X)[:, ::-1])])
def test_an_untraceable_selection_gives_a_note_and_no_features(step):
    result = evaluate_model(make_pipeline(step, SELECTOR, CLASSIFIER))
    assert result.selection_frequency.empty
    assert result.notes["note"].str.contains("selection is not reported").any()


def test_the_variance_filter_of_a_method_is_not_a_selection():
    assert evaluate_model(KernelRidge(variable_features=3)).selection_frequency.empty
