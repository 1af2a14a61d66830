import csv

import pandas as pd
import pytest

import omicsrepro as om
from omicsrepro.errors import OmicsReproError
from omicsrepro.publishing import record


def save_scores(estimate=0.7, metric="roc_auc", seed=0, data_seed=0, row_count=1):
    scores = pd.DataFrame(
        [["c", "m", "p", metric, estimate, 0, 1]] * row_count, columns=record.COLUMNS
    )
    record.save_results("toy", om.simulate(seed=data_seed), {"seed": seed}, scores)


@pytest.fixture
def stored_record(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv(record.STORE_DIRECTORY_VARIABLE, str(tmp_path))
        save_scores()
    monkeypatch.setenv(record.CHECK_DIRECTORY_VARIABLE, str(tmp_path))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"estimate": 0.76}, "changed by"),
        ({"estimate": float("nan")}, "changed by"),
        ({"metric": "f1"}, "only one"),
        ({"seed": 1}, "parameters changed"),
        ({"data_seed": 1}, "data changed"),
    ],
)
def test_only_a_change_within_the_tolerance_passes(stored_record, change, message):
    save_scores(estimate=0.74)
    with pytest.raises(AssertionError, match=message):
        save_scores(**change)


def test_a_gan_chapters_score_may_also_move_within_its_interval(stored_record, monkeypatch):
    monkeypatch.setattr(record, "GAN_CHAPTERS", ("toy",))
    save_scores(estimate=0.9)
    with pytest.raises(AssertionError, match="changed by"):
        save_scores(estimate=1.1)


def test_an_interactive_run_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_scores()
    assert list(tmp_path.iterdir()) == []
    assert "toy" not in set(record.load_results()["chapter"])


def test_duplicate_score_keys_are_refused():
    with pytest.raises(OmicsReproError, match="two rows"):
        save_scores(row_count=2)


def test_a_table_with_a_reserved_name_is_refused():
    scores = pd.DataFrame(columns=record.COLUMNS)
    with pytest.raises(OmicsReproError, match="tables must not have the keys"):
        record.save_results("toy", [], {}, scores, tables={"predictions": scores})


def test_the_current_builds_results_replace_the_stored_ones(tmp_path, monkeypatch):
    for directory, estimate in [(tmp_path / record.RESULTS, 0.1), (tmp_path / "build", 0.9)]:
        directory.mkdir(parents=True)
        monkeypatch.setenv(record.STORE_DIRECTORY_VARIABLE, str(directory))
        save_scores(estimate)
    scores = record.load_results(tmp_path)
    assert scores[["chapter", "estimate"]].values.tolist() == [["toy", 0.9]]


def test_write_csv_escapes_formulas(tmp_path):
    frame = pd.DataFrame(
        {"=head": pd.Categorical(["@a", " +b"]), "score": [-1.5, 2.0]},
        index=pd.Index(["=1+1", "007"], name="patient"),
    )
    record.write_csv(frame, tmp_path / "t.csv")
    assert list(csv.reader((tmp_path / "t.csv").read_text().splitlines())) == [
        ["patient", "'=head", "score"],
        ["'=1+1", "'@a", "-1.5"],
        ["007", "' +b", "2.0"],
    ]
