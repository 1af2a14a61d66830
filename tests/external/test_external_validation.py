"""validate_external scores a fixed model on new patients, whose features and classes may differ."""

from dataclasses import replace

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis

import omicsrepro as om

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FINAL_STEPS = {
    "binary": LogisticRegression(),
    "multiclass": LogisticRegression(),
    "survival": CoxPHSurvivalAnalysis(alpha=10),
    "regression": Ridge(),
}


def simulate_cohort(draw, task="binary"):
    layers = {"rna": 120, "cna": 20}
    return om.simulate(120, layers, effect=0.8, missing=0, task=task, draw=draw)


def make_estimator(task="binary", scaler=StandardScaler):
    return make_pipeline(scaler(), clone(FINAL_STEPS[task]))


def rebuild_cohort(cohort, ids=None, groups=None, **layers):
    """Return ``cohort`` with other ids or groups, and ``layers`` replaced or, if None, removed."""
    ids = cohort.outcome.index if ids is None else pd.Index(ids)
    frames = {**cohort.layers, **layers}
    return om.Cohort(
        {name: frame.set_axis(ids) for name, frame in frames.items() if frame is not None},
        cohort.outcome.set_axis(ids),
        classes=cohort.classes,
        groups=None if groups is None else pd.Series(groups, ids),
    )


def validate_quickly(model, cohort, **options):
    return om.validate_external(model, cohort, resamples=100, **options)


TRAINING, NEW = simulate_cohort(0), simulate_cohort(1)


@pytest.fixture(scope="module", params=["method", "pipeline"])
def model(request):
    estimator = om.method("recommended") if request.param == "method" else make_estimator()
    return om.fit_model(estimator, TRAINING)


def test_scores_are_the_models_own_and_the_model_is_unchanged(model):
    expected, state = model.predict_proba(NEW)[:, 1], joblib.hash(model)
    result = validate_quickly(model, NEW)
    assert isinstance(result, om.Result)
    assert_allclose(result.predictions["score"], expected)
    assert result.score().estimate == pytest.approx(roc_auc_score(NEW.outcome, expected))
    assert joblib.hash(model) == state
    assert result.remarks == ()


@pytest.mark.parametrize("task", FINAL_STEPS)
@pytest.mark.parametrize("kind", ["method", "pipeline", "bare"])
def test_every_task_has_metrics_calibration_and_a_prediction_table(task, kind):
    training, new = simulate_cohort(0, task), simulate_cohort(1, task)
    if kind == "bare":
        fitted = make_estimator(task).fit(training.table.to_frame(), training.target)
    else:
        estimator = om.method("recommended") if kind == "method" else make_estimator(task)
        fitted = om.fit_model(estimator, training)
    result = validate_quickly(fitted, new, training=training)
    summary = result.summary()
    assert list(summary.index) == [*new.task.metrics, "calibration_slope", "calibration_intercept"]
    assert (summary["low"] <= summary["high"]).all()
    assert result.score().low > new.task.chance
    assert result.score("calibration_slope").estimate > 0
    assert om.predict_patients(fitted, new).index.equals(new.outcome.index)


def test_prediction_table_names_the_classes(model):
    table = om.predict_patients(model, dict(NEW.layers))
    negative, positive = TRAINING.classes
    assert list(table) == ["predicted", f"probability_{negative}", f"probability_{positive}"]
    assert list(table["predicted"]) == [TRAINING.classes[code] for code in model.predict(NEW)]


def test_repeated_rows_of_a_group_do_not_narrow_the_interval(model):
    rows = np.repeat(np.arange(len(NEW)), 6)
    ids = [f"sample{row}" for row in range(len(rows))]
    layers = {name: frame.iloc[rows].set_axis(ids) for name, frame in NEW.layers.items()}
    repeated = om.Cohort(layers, NEW.outcome.iloc[rows].set_axis(ids), classes=NEW.classes)
    single, grouped, ungrouped = (
        np.ptp(om.validate_external(model, cohort, resamples=300).score("brier")[1:])
        for cohort in (NEW, replace(repeated, groups=pd.Series(rows, ids)), repeated)
    )
    assert grouped == pytest.approx(single, rel=0.25)
    assert ungrouped < 0.6 * single


def test_absent_layer_and_genes_are_reported(model):
    rna = NEW.layers["rna"]
    partial = rebuild_cohort(NEW, cna=None, rna=rna.iloc[:, :19:-1].assign(other=1.0))
    result = validate_quickly(model, partial)
    assert result.features.loc["rna"].tolist() == [120, 100, 20, 1]
    assert result.features.loc["cna"].tolist() == [20, 0, 20, 0]
    assert result.absent_features["rna"].equals(rna.columns[:20])
    assert result.score().low > 0.5
    with pytest.warns(UserWarning, match="missing"):
        table = om.predict_patients(model, partial)
    assert_allclose(table.iloc[:, -1], result.predictions["score"])


def test_missing_values_reach_the_pipelines_own_imputer_in_any_batch():
    training, new = (om.simulate(60, {"rna": 30}, missing=0.2, draw=draw) for draw in (0, 1))
    pipeline = make_pipeline(SimpleImputer(strategy="constant", fill_value=3), LogisticRegression())
    fitted = om.fit_model(pipeline, training)
    expected = pipeline.fit(training.table.to_frame(), training.outcome).predict_proba(
        new.table.to_frame()
    )
    assert_allclose(fitted.predict_proba(new), expected, atol=1e-6)
    assert_allclose(fitted.predict_proba({"rna": new.layers["rna"][:1]}), expected[:1], atol=1e-6)


@pytest.mark.parametrize(
    "estimator", [om.method("recommended"), make_pipeline(SimpleImputer(), make_estimator())]
)
def test_categorical_clinical_features_may_be_absent_or_have_new_levels(estimator):
    training, new = (om.simulate(60, {"rna": 30}, clinical=True, draw=draw) for draw in (0, 1))
    fitted, clinical = om.fit_model(estimator, training), new.layers["clinical"]
    for changed, absent_count in [
        (clinical.drop(columns="stage"), 1),
        (clinical.assign(stage="other"), 0),
        (None, clinical.shape[1]),
    ]:
        result = validate_quickly(fitted, rebuild_cohort(new, clinical=changed))
        assert result.features.loc["clinical", "absent"] == absent_count
        assert np.isfinite(result.predictions["score"]).all()


def test_too_few_shared_features_are_refused(model):
    few = rebuild_cohort(NEW, rna=NEW.layers["rna"].iloc[:, :30])
    with pytest.warns(UserWarning, match="lacks 90 of the model's 120"):
        validate_quickly(model, few)
    with pytest.raises(om.OmicsReproError, match="only 30 of the model's 120"):
        om.predict_patients(model, few)
    renamed = {name: frame.add_prefix("x") for name, frame in NEW.layers.items()}
    with pytest.raises(om.OmicsReproError, match="none of the model's features"):
        validate_quickly(model, rebuild_cohort(NEW, **renamed))


def test_counts_with_absent_genes_keep_their_training_scale():
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(rng.poisson(rng.uniform(50, 900, 60), (80, 60))).add_prefix("gene")
    outcome = pd.Series(np.arange(80) % 2)
    training = om.Cohort.from_frames({"rna": counts[:40]}, outcome[:40])
    new = om.Cohort.from_frames({"rna": 3 * counts.iloc[40:, :35]}, outcome[40:])
    result = validate_quickly(om.fit_model(make_estimator(), training), new)
    assert result.shift.loc["rna", "median_shift"] < 0.5


def test_moderate_shift_is_measured_and_not_removed(model):
    rna = NEW.layers["rna"]
    shifted = rebuild_cohort(NEW, rna=rna + 1.5 * rna.std())
    result = validate_quickly(model, shifted)
    assert result.shift["median_shift"][["rna", "cna"]].tolist() == pytest.approx(
        [1.5, 0.1], abs=0.1
    )
    assert not result.shift["rescaled"].any()
    assert_allclose(result.predictions["score"], model.predict_proba(shifted)[:, 1])


def test_layer_that_predict_refuses_is_rescaled_and_reported(model):
    unlogged = rebuild_cohort(NEW, rna=100 * 2 ** NEW.layers["rna"])
    with pytest.raises(om.OmicsReproError, match=r"far outside.*validate_external"):
        model.predict(unlogged)
    with pytest.warns(UserWarning, match="'rna' is far outside.*training quantiles"):
        result = validate_quickly(model, unlogged)
    assert result.shift.query("rescaled").index.tolist() == ["rna"]
    expected = validate_quickly(model, NEW).score().estimate
    assert result.score().estimate == pytest.approx(expected, abs=0.03)
    table = om.predict_patients(model, unlogged, rescale=True)
    assert_allclose(table.iloc[:, -1], result.predictions["score"])
    with pytest.warns(UserWarning, match="scored as it is"):
        assert not validate_quickly(model, unlogged, rescale="never").shift["rescaled"].any()


def test_binary_classes_are_matched_by_name(model):
    swapped = replace(NEW, outcome=1 - NEW.outcome, classes=NEW.classes[::-1])
    expected = validate_quickly(model, NEW).summary()
    pd.testing.assert_frame_equal(validate_quickly(model, swapped).summary(), expected)


def test_multiclass_cohort_may_reorder_or_lack_classes_but_not_add_one():
    fitted = om.fit_model(make_estimator(), simulate_cohort(0, "multiclass"))
    new = simulate_cohort(1, "multiclass")
    expected = validate_quickly(fitted, new).score()
    reordered = replace(new, outcome=2 - new.outcome, classes=new.classes[::-1])
    assert validate_quickly(fitted, reordered).score().estimate == expected.estimate

    names = new.outcome.map(dict(enumerate(new.classes)))
    two_classes = om.Cohort.from_frames(new.layers, names[new.outcome > 0], positive=new.classes[1])
    result = validate_quickly(fitted, two_classes)
    assert result.score().low > 0.5
    assert set(result.predictions["label"]) == {1, 2}
    assert "no patient of the classes" in result.remarks[0]

    renamed = replace(new, classes=(*new.classes[:2], "other"))
    with pytest.raises(om.OmicsReproError, match=r"classes \['other'\]"):
        validate_quickly(fitted, renamed)
    assert validate_quickly(fitted, renamed, classes={"other": new.classes[2]}).score() == expected


def test_other_outcome_type_is_refused(model):
    with pytest.raises(om.OmicsReproError, match=r"two-class outcome.*numeric outcome"):
        validate_quickly(model, simulate_cohort(1, "regression"))


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda frame: frame, id="copy"),
        pytest.param(lambda frame: frame.round(1), id="rounded"),
        pytest.param(lambda frame: frame.iloc[:, frame.shape[1] // 4 :], id="absent features"),
        pytest.param(lambda frame: 3 * frame + 10, id="other units"),
        pytest.param(
            lambda frame: frame + np.random.default_rng(0).normal(0, 0.15, frame.shape), id="noise"
        ),
    ],
)
def test_training_patients_are_refused_under_new_ids(model, change):
    layers = {
        name: change(pd.concat([frame[:3], NEW.layers[name][3:]]))
        for name, frame in TRAINING.layers.items()
        if name != "clinical"
    }
    mixed = rebuild_cohort(NEW, **layers)
    assert om.find_training_patients(model, mixed).equals(NEW.outcome.index[:3])
    with pytest.raises(om.OmicsReproError, match=r"3 of the 120 patients.*training"):
        validate_quickly(model, mixed)


@pytest.mark.parametrize("template", ["{}", "P{:03}", "sample_{}"])
def test_unrelated_cohorts_may_share_serial_numbers(template):
    ids, groups = [template.format(row + 1) for row in range(120)], np.arange(120) // 2
    fitted = om.fit_model(make_estimator(), rebuild_cohort(TRAINING, ids, groups))
    result = validate_quickly(fitted, rebuild_cohort(NEW, ids, groups))
    assert "120 patients have the serial number" in result.remarks[0]
    noise = np.random.default_rng(0).normal(0, 1, (120, 120))
    remeasured = rebuild_cohort(TRAINING, ids, rna=TRAINING.layers["rna"] + noise, cna=None)
    assert len(om.find_training_patients(fitted, remeasured)) == 120


def test_distinctive_id_or_shared_group_is_refused_whatever_the_values():
    ids = [f"TCGA-02-{row:04}" for row in range(240)]
    groups = np.arange(240) // 2
    fitted = om.fit_model(make_estimator(), rebuild_cohort(TRAINING, ids[:120], groups[:120]))
    other_sample = rebuild_cohort(NEW, [f"{ids[0]}-01A", *ids[121:]])
    assert om.find_training_patients(fitted, other_sample).tolist() == [f"{ids[0]}-01A"]
    same_group = rebuild_cohort(NEW, ids[120:], [0, *groups[121:]])
    assert om.find_training_patients(fitted, same_group).tolist() == [ids[120]]


def test_bare_pipeline_is_checked_as_far_as_it_can_be():
    labels = TRAINING.outcome.map({0: "well", 1: "ill"})
    bare = make_estimator().fit(TRAINING.layers["rna"], labels)
    training, new = (replace(cohort, classes=("well", "ill")) for cohort in (TRAINING, NEW))
    with pytest.warns(UserWarning, match="could not be checked"):
        result = validate_quickly(bare, new)
    assert_allclose(
        result.predictions["score"], bare.predict_proba(NEW.layers["rna"])[:, 0], atol=1e-6
    )
    with pytest.raises(om.OmicsReproError, match="fitted on cohort"):
        validate_quickly(bare, training)
    with pytest.raises(om.OmicsReproError, match="50 of the 50"):
        validate_quickly(bare, training.subset(training.outcome.index[:50]), training=training)


def test_bare_pipeline_needs_the_training_cohort_for_what_it_did_not_record():
    partial = rebuild_cohort(NEW, cna=None)
    bare = make_estimator(scaler=MinMaxScaler).fit(TRAINING.table.to_frame(), TRAINING.outcome)
    unnamed = make_estimator().fit(np.asarray(TRAINING.table), TRAINING.outcome)
    for fitted in (bare, unnamed):
        with pytest.raises(om.OmicsReproError, match="training=COHORT"):
            validate_quickly(fitted, partial)
        assert validate_quickly(fitted, partial, training=TRAINING).score().low > 0.5
