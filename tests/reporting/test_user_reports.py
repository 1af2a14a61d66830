"""What the shared sections say of a user's own method or cohort."""

import re
from dataclasses import replace

import pytest
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

import omicsrepro as om
from omicsrepro import display
from omicsrepro.auditing.baselines import make_ridge_baseline
from omicsrepro.data.catalogue import COHORTS, is_available
from omicsrepro.data.reading.report import PRESELECTION_CAVEAT
from omicsrepro.papers import Combine
from omicsrepro.reporting import ChapterResults
from omicsrepro.reporting.audit import show_assumptions, show_baselines, show_ladder, show_shuffles
from omicsrepro.reporting.biomarkers import show_selection_stability
from omicsrepro.reporting.provenance import is_user_cohort
from omicsrepro.reporting.results import (
    show_cohort,
    show_design,
    show_protocol_scores,
    show_takeaways,
)

SECTIONS = [
    *(show_takeaways, show_design, show_protocol_scores, show_ladder, show_shuffles),
    *(show_baselines, show_assumptions, show_selection_stability),
]
BOOK_STATEMENTS = ["our reading of the authors' text", "We filled the gaps"]


class UserCombine(Combine):
    pass


def capture_prose(subject, *sections):
    paragraphs = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(display, "say", paragraphs.append)
        for section in sections:
            section(subject)
    return "\n".join(paragraphs)


@pytest.fixture(scope="module")
def user_cohort():
    simulated = om.simulate(60, {"rna": 30}, prevalence=0.4, missing=0)
    return om.Cohort.from_frames(simulated.layers, simulated.outcome, name="my-study")


def run_audit(estimator, cohort):
    return om.audit(estimator, cohort, repeats=1, permutations=2, n_jobs=1, control=False)


@pytest.fixture(scope="module")
def audit(user_cohort):
    pipeline = Pipeline([("kbest", SelectKBest(k=5)), ("model", LogisticRegression())])
    return run_audit(pipeline, user_cohort)


def test_a_users_pipeline_is_described_by_its_steps(audit):
    prose = capture_prose(audit, *SECTIONS)
    assert "before the train/test split: *encode categories* and *kbest*." in prose
    assert "none was varied" in prose
    assert [text for text in [*BOOK_STATEMENTS, "selects no", "paper"] if text in prose] == []


@pytest.mark.parametrize(("estimator", "expected"), [(Combine(), True), (UserCombine(), False)])
@pytest.mark.parametrize("statement", BOOK_STATEMENTS)
def test_only_the_books_papers_are_called_its_reading(audit, estimator, expected, statement):
    prose = capture_prose(replace(audit, estimator=estimator), show_design, show_assumptions)
    assert (statement in prose) == expected


@pytest.mark.parametrize("task", ["multiclass", "survival", "regression"])
def test_the_sections_describe_any_outcome_type(task):
    cohort = om.simulate(90, {"rna": 20}, task=task, missing=0)
    audit = run_audit(make_ridge_baseline(), cohort)
    prose = capture_prose(audit, *SECTIONS) + capture_prose(cohort, show_cohort)
    assert f"the {cohort.task.primary_label} is" in prose
    assert f"guessing gives {cohort.task.chance:g}." in prose
    assert re.findall("(?<!macro )ROC AUC|positive class|larger class", prose) == []
    chapter = ChapterResults("study")
    chapter.add_audit(audit)
    chapter.save({})


def test_an_unrecorded_selection_is_not_reported_as_absent(user_cohort):
    lasso = LogisticRegression(l1_ratio=1, solver="liblinear")
    prose = capture_prose(run_audit(lasso, user_cohort), show_selection_stability)
    assert "A step may still select features internally" in prose


def test_a_users_cohort_gets_the_preselection_caveat(audit):
    assert PRESELECTION_CAVEAT in capture_prose(audit, show_takeaways)
    assert PRESELECTION_CAVEAT in capture_prose(audit.cohort, show_cohort)
    assert PRESELECTION_CAVEAT not in capture_prose(om.simulate(40), show_cohort)


@pytest.mark.parametrize("name", list(filter(is_available, COHORTS)))
def test_a_catalogue_name_does_not_make_a_catalogue_cohort(name, user_cohort):
    assert not is_user_cohort(om.load_cohort(name))
    assert is_user_cohort(replace(user_cohort, name=name))
