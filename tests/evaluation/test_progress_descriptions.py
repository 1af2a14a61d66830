import io
import re

import pytest
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tqdm import tqdm

import omicsrepro as om
from omicsrepro.evaluation import loop
from omicsrepro.papers import METHODS

COHORT = om.simulate(60, {"rna": 20})


@pytest.fixture
def get_descriptions(monkeypatch):
    """Return a function that returns the descriptions that progress bars have drawn."""
    stream = io.StringIO()

    def create_bar(description, **options):
        return tqdm(desc=description, file=stream, mininterval=0, miniters=1, **options)

    monkeypatch.setattr(loop, "create_progress_bar", create_bar)
    return lambda: set(re.findall(r"\r([^\r|]+?):? +\d+%", stream.getvalue()))


@pytest.mark.parametrize("name", METHODS)
def test_a_method_is_named_by_its_key(name):
    assert loop.get_model_name(om.method(name)) == name


def test_evaluate_names_the_model_and_the_protocol(get_descriptions):
    model = make_pipeline(StandardScaler(), DummyClassifier())
    om.evaluate(model, COHORT, "as-published", repeats=1, n_jobs=1)
    assert get_descriptions() == {"DummyClassifier: as-published"}


@pytest.mark.parametrize(
    ("strategies", "expected"),
    [
        (["prior"], "prior: leakage-free"),
        (["prior", "uniform"], "prior, uniform: leakage-free"),
        (["prior", "uniform", "stratified"], "prior and 2 more: leakage-free"),
    ],
)
def test_compare_names_the_models_that_share_a_fold(get_descriptions, strategies, expected):
    models = {name: DummyClassifier(strategy=name) for name in strategies}
    om.compare(models, COHORT, repeats=1, n_jobs=1)
    assert get_descriptions() == {expected}


def test_audit_names_each_stage(get_descriptions):
    om.audit(om.method("recommended"), COHORT, repeats=1, permutations=1, n_jobs=1)
    stages = ["leakage-free", "as-published", "split positions", "shuffled labels"]
    stages += ["assumed settings", "positive control", "baselines"]
    assert get_descriptions() == {f"recommended: {stage}" for stage in stages}
