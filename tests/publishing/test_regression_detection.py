"""The notebook tests can fail: a small chapter is stored, then a step of its method is broken."""

import os
import re
import subprocess
import sys

import nbformat
import pytest

from omicsrepro.publishing import CellError, execution, record, sources
from omicsrepro.publishing.refresh import refresh_notebook

pytestmark = pytest.mark.slow

CELLS = [
    """\
import omicsrepro as om
from sklearn.pipeline import make_pipeline
from omicsrepro import display, steps
from omicsrepro.publishing.record import save_results
study = om.simulate(patients=80, layers={"rna": 200}, informative=5, effect=2.0, missing=0.0)
""",
    "display.say(', '.join(steps.SvcSelector(5).fit(study.table, study.outcome)"
    ".transform(study.table).layers['rna'].features))",
    """\
model = make_pipeline(steps.SvcSelector(5), steps.RidgeLogistic())
summary = om.evaluate(model, study, repeats=1, n_jobs=1).summary()
scores = summary.rename_axis("metric").reset_index().assign(cohort="c", model="m", protocol="p")
""",
    "save_results('toy', study, {'seed': seed}, scores)",
]
INVERT_SELECTOR_SCORES = """\
from omicsrepro.steps import SvcSelector
SvcSelector._score = lambda *arguments, score=SvcSelector._score: -score(*arguments)
"""


@pytest.fixture(scope="module")
def stored_notebook(tmp_path_factory, write_notebook):
    path = write_notebook(tmp_path_factory.mktemp("nbval") / "toy.ipynb", *CELLS)
    refresh_notebook(path)
    return path


def run_nbval(path, **environment):
    command = [sys.executable, "-m", "pytest", "-p", "conftest", "--nbval", "-v", path]
    command += ["--nbval-kernel-startup-timeout=300"]  # A startup script may import scikit-learn.
    environment = {**os.environ, "PYTHONPATH": str(sources.ROOT), **environment}
    process = subprocess.run(
        command, cwd=path.parent, env=environment, capture_output=True, text=True
    )
    return re.findall(r"Cell \d+ (PASSED|FAILED)", process.stdout), process.stdout


def test_an_unchanged_chapter_passes(stored_notebook):
    statuses, log = run_nbval(stored_notebook)
    assert statuses == ["PASSED"] * 5, log


def test_a_broken_step_fails_its_own_cell_and_the_scores(stored_notebook, tmp_path):
    (startup_script := tmp_path / "startup.py").write_text(INVERT_SELECTOR_SCORES)
    statuses, log = run_nbval(stored_notebook, PYTHONSTARTUP=str(startup_script))
    assert statuses == ["PASSED", "PASSED", "FAILED", "PASSED", "FAILED"], log
    assert "These scores changed" in log


def test_changed_code_makes_results_stale_and_changed_prose_does_not(stored_notebook):
    results, notebook = (
        record.read_record(stored_notebook.with_suffix(".json")),
        execution.read_notebook(stored_notebook),
    )
    notebook.cells[0].source += " again"
    assert record.compute_source_hash(results, notebook) == results["source_hash"]
    notebook.cells[-2].source = notebook.cells[-2].source.replace("repeats=1", "repeats=2")
    assert record.compute_source_hash(results, notebook) != results["source_hash"]


def test_a_failed_refresh_changes_nothing(tmp_path):
    path = tmp_path / "toy.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("1 / 0")]), path)
    before = path.read_bytes()
    with pytest.raises(CellError, match="ZeroDivisionError"):
        refresh_notebook(path)
    assert path.read_bytes() == before
