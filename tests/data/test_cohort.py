import pickle
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from omicsrepro import Cohort, OmicsReproError, simulate

IDS = list("abcdef")
RNA = pd.DataFrame({"g1": [1.0, 2, 3, 4, 5, 6], "g2": [7, 8, 9, 10, 11, 12]}, index=IDS)
Y = pd.Series([0, 1, 0, 1, 0, 1], index=IDS, name="status")
TEXT_LABELS = Y.map({0: "alive", 1: "dead"})


def build_cohort(rna=RNA, outcome=Y, **options):
    return Cohort.from_frames({"rna": rna}, outcome=outcome, **options)


@pytest.mark.parametrize(
    ("rna", "outcome", "positive"),
    [
        (RNA[::-1], Y, None),
        (RNA.set_axis([f" {patient} " for patient in IDS]), Y, None),
        (RNA.astype(str), Y, None),
        (RNA.convert_dtypes(), Y.astype("Int64"), None),
        (RNA.astype("category"), Y.astype("category"), None),
        (RNA.astype(np.float32), Y.astype(float), 1),
        (RNA, Y.astype(bool), None),
        (RNA, Y.astype(bool), 1),
        (RNA, Y.astype(str), True),
        (RNA, 1 - Y, 0),
        (RNA, Y + 1.0, "2"),
        (RNA, TEXT_LABELS + [" ", " ", "", "", "", ""], "dead"),  # noqa: RUF005
    ],
)
def test_equivalent_input_gives_the_same_cohort(rna, outcome, positive):
    assert (
        build_cohort(rna, outcome, positive=positive).fingerprint() == build_cohort().fingerprint()
    )


def test_integer_ids_match_string_ids():
    cohort = build_cohort(RNA.set_axis(list("654321")), Y.set_axis([1, 2, 3, 4, 5, 6]))
    assert cohort.layers["rna"].loc[1, "g1"] == 6


def test_excluded_patients_are_counted():
    extra = RNA.iloc[:1].set_axis(["z"])
    cohort = build_cohort(
        pd.concat([RNA.drop("b"), extra]), TEXT_LABELS.drop("a").reindex(IDS), positive="dead"
    )
    assert list(cohort.outcome.index) == list("cdef")
    assert cohort.classes == ("alive", "dead")
    assert cohort.flow_table().to_numpy().tolist() == [[6, 0], [5, 1], [4, 1]]
    notes = " ".join(cohort.notes)
    assert all(name in notes for name in ("'a'", "'b'", "'z'"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rna": RNA.set_axis(list("aacdef"))}, "duplicate patient ids: 'a'"),
        ({"outcome": Y.set_axis(list("aacdef"))}, "outcome has duplicate"),
        ({"rna": RNA.set_axis([None, *"bcdef"])}, "without a patient id"),
        ({"rna": RNA.set_axis(["g", "g"], axis=1)}, "duplicate column names"),
        ({"rna": RNA.set_axis(list("uvwxyz"))}, "shares no patient"),
        ({"rna": RNA.T}, "transpose"),
        ({"rna": RNA.to_numpy()}, "must be a pandas DataFrame"),
        ({"rna": RNA[[]]}, "at least one column"),
        ({"rna": RNA.assign(g3="high")}, "text in column 'g3': 'high' for patient 'a'"),
        ({"rna": RNA.replace(4.0, -np.inf)}, "column 'g1', for patient 'd'"),
        ({"rna": RNA.replace(4.0, 1e60)}, "too large"),
        ({"rna": RNA.loc[["a", "c"]]}, "only the class 'negative'"),
        ({"rna": RNA[1:].reset_index(drop=True), "outcome": Y.reset_index(drop=True)}, "row num"),
        ({"outcome": Y.to_numpy()}, "never by position"),
        ({"outcome": Y.to_frame()}, "one column"),
        ({"outcome": Y * 0}, "has 1"),
        ({"outcome": Y * np.nan}, "all are missing"),
        ({"outcome": TEXT_LABELS.mask(RNA.g1 == 1, "unknown"), "positive": "dead"}, "has 3"),
        ({"outcome": TEXT_LABELS}, "positive="),
        ({"outcome": Y + 1}, "positive="),
        ({"outcome": TEXT_LABELS, "positive": "Dead"}, "Did you mean 'dead'"),
        ({"covariates": Y.to_frame()}, "contains the outcome column"),
        ({"groups": Y[1:]}, "groups has no value for 'a'"),
        ({"scales": {"rna": "log"}}, "Did you mean 'log2'"),
        ({"rna": -RNA, "scales": {"rna": "counts"}}, "without negative values"),
        ({"survival": RNA}, "'time'"),
        ({"survival": pd.DataFrame({"time": -RNA.g1, "event": Y})}, "negative"),
        ({"survival": pd.DataFrame({"time": RNA.g1, "event": Y + 1})}, "'event' must be"),
    ],
)
def test_invalid_input_raises_with_its_cause(arguments, message):
    with pytest.raises(OmicsReproError, match=message):
        build_cohort(**arguments)


@pytest.mark.parametrize("frames", [{}, RNA, {"rna:seq": RNA}, {1: RNA}])
def test_invalid_layer_names_raise(frames):
    with pytest.raises(OmicsReproError, match="layer"):
        Cohort.from_frames(frames, outcome=Y)


def test_only_the_clinical_layer_has_categories():
    clinical = pd.DataFrame(
        {"age": list("123456"), "stage": ["I", "I ", "", "II", "II", None]}, IDS
    )
    layer = Cohort.from_frames({"clinical": clinical[::-1]}, Y).table.layers["clinical"]
    assert layer.categories == {"stage": ("I", "II")}
    np.testing.assert_array_equal(layer.values.T, [range(1, 7), [0, 0, np.nan, 1, 1, np.nan]])


def test_text_in_a_continuous_column_raises():
    outcome = simulate(30).outcome
    ages = pd.DataFrame({"age": [*range(40, 69), "unknown"]}, outcome.index)
    with pytest.raises(OmicsReproError, match="text in column 'age': 'unknown'"):
        Cohort.from_frames({"clinical": ages}, outcome)


def test_covariates_survival_and_groups_are_matched_by_id():
    survival = pd.DataFrame({"time": RNA.g1, "event": Y})[:0:-1]
    cohort = build_cohort(covariates=RNA[::-1], survival=survival, groups=TEXT_LABELS[::-1])
    assert cohort.covariates["g1"].tolist() == RNA["g1"].tolist()
    assert cohort.groups.tolist() == TEXT_LABELS.tolist()
    assert cohort.survival["event"].tolist() == Y.astype(bool).tolist()
    assert cohort.survival["time"].isna().tolist() == [True] + [False] * 5


def test_a_float32_layer_is_not_copied_until_the_input_is_modified():
    frame = pd.DataFrame(np.ones((6, 3), np.float32), IDS, copy=False)
    cohort = build_cohort(frame)
    assert np.shares_memory(cohort.table.layers["rna"].values, frame.to_numpy())
    frame.iloc[0, 0] = 9
    assert cohort.layers["rna"].iloc[0, 0] == 1


def test_a_subset_stays_aligned_and_needs_no_copy_for_its_table():
    cohort = build_cohort().subset(["d", "a"], "Two")
    assert cohort.layers["rna"]["g1"].to_dict() == {"d": 4, "a": 1}
    assert cohort.flow[-1] == ("Two", 2)
    assert np.shares_memory(cohort.table.layers["rna"].values, cohort.layers["rna"].to_numpy())
    for invalid_selection in (["z"], ["a", "a"], [True], "a"):
        with pytest.raises(OmicsReproError):
            cohort.subset(invalid_selection)


def test_a_users_text_is_escaped_in_html():
    tag = "<b>x</b>"
    cohort = Cohort.from_frames(
        {tag: RNA}, Y, name=tag, description=tag, classes=(tag, tag), notes=[tag]
    )
    assert tag not in cohort._repr_html_()
    assert cohort._repr_html_().count("&lt;b&gt;x") == 6


def test_shuffling_renames_the_cohort_and_permutes_follow_up():
    cohort = simulate()
    shuffled = cohort.shuffled(1).shuffled(2)
    assert shuffled.name == "simulated (shuffled)"
    assert shuffled.outcome.sum() == cohort.outcome.sum()
    assert not shuffled.outcome.equals(cohort.outcome)
    assert shuffled.outcome.equals(cohort.shuffled(1).shuffled(2).outcome)
    assert ((shuffled.survival["time"] < 1825) == shuffled.outcome).all()


@pytest.mark.parametrize(
    "label",
    ["unk", "Unknown", "[Not Available]", "lost to follow-up", "pending", "N/A", "?", "--", -99.0],
)
def test_an_unknown_value_never_becomes_a_class(label):
    with pytest.raises(OmicsReproError, match="denotes an unknown outcome"):
        build_cohort(outcome=Y.map({0: label, 1: "dead"}), positive="dead")


@pytest.mark.parametrize("label", ["none", "not detected", "NR", "NAT", "unmutated", "-", -1, "<9"])
def test_a_negative_finding_is_a_class(label):
    cohort = build_cohort(outcome=Y.map({0: label, 1: "case"}), positive="case")
    assert cohort.classes == (str(label), "case")


@pytest.mark.parametrize("layer_name", ["rna", "clinical"])
def test_values_that_float32_would_zero_raise(layer_name):
    with pytest.raises(OmicsReproError, match="column 'g2' is below 1e-38"):
        Cohort.from_frames({layer_name: RNA * [1, -1e-50]}, Y)
    tiny = Cohort.from_frames({layer_name: (RNA * 1e-25).replace(1e-25, 1e-300)}, Y)
    np.testing.assert_allclose(tiny.layers[layer_name]["g2"], RNA["g2"] * 1e-25, rtol=1e-6)


@pytest.mark.parametrize("name", ["covariates", "annotations", "survival", "groups"])
def test_the_constructor_and_replace_align_every_table(name):
    table = RNA["g1"] if name == "groups" else RNA
    constructed = Cohort({"rna": RNA[::-1]}, Y, **{name: table[::-1]})
    for cohort in (
        constructed,
        replace(build_cohort(), layers={"rna": RNA[::-1]}, **{name: table[::-1]}),
    ):
        assert getattr(cohort, name).equals(table)
        assert cohort.layers["rna"].equals(RNA)
    assert getattr(replace(constructed, outcome=Y[::-1]), name).equals(table[::-1])
    assert replace(constructed, outcome=Y[::-1]).layers["rna"].equals(RNA[::-1])
    for invalid in table[1:], table.reset_index(drop=True), table.to_numpy():
        with pytest.raises(OmicsReproError, match=name):
            replace(constructed, **{name: invalid})


@pytest.mark.parametrize("copy", [lambda c: c, deepcopy, lambda c: pickle.loads(pickle.dumps(c))])
def test_an_assigned_layer_is_aligned_or_refused(copy):
    cohort = copy(build_cohort())
    cohort.layers["assigned"] = RNA[::-1]
    cohort.layers.update(updated=RNA[::-1])
    assert cohort.layers["assigned"].equals(RNA)
    assert cohort.layers["updated"].equals(RNA)
    with pytest.raises(OmicsReproError, match=r"Layer 'rna' has other patients .* 'a'"):
        cohort.layers["rna"] = RNA[1:]


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_a_layer_that_is_sorted_in_place_stays_aligned():
    cohort = build_cohort()
    cohort.layers["rna"].sort_index(ascending=False, inplace=True)
    assert cohort.fingerprint() == build_cohort().fingerprint()
    assert cohort.subset(["a"]).layers["rna"]["g1"].tolist() == [1]


def test_shuffling_shares_the_layers():
    cohort = build_cohort()
    assert cohort.shuffled().layers is cohort.layers
    assert cohort.shuffled().scales is cohort.scales
