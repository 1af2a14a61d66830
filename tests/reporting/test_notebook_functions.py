"""Statistics that a chapter defines in its own cells."""

import ast

import pytest
from sklearn.dummy import DummyClassifier

import omicsrepro as om
from omicsrepro.publishing.execution import read_notebook
from omicsrepro.publishing.sources import find_notebook


def load_function(chapter, name):
    cells = [
        cell for cell in read_notebook(find_notebook(chapter)).cells if cell.cell_type == "code"
    ]
    statements = [
        node
        for cell in cells
        for node in ast.parse(cell.source).body
        if isinstance(node, ast.Import | ast.ImportFrom) or getattr(node, "name", None) == name
    ]
    namespace = {}
    exec(compile(ast.Module(statements, []), chapter, "exec"), namespace)
    return namespace[name]


def test_errors_of_separate_groups_add_in_quadrature():
    compute_difference = load_function("combine", "compute_independent_difference")
    difference = compute_difference(om.Interval(0.5, 0.2, 0.8), om.Interval(0.4, 0.0, 0.8))
    assert difference == pytest.approx((0.1, -0.4, 0.6))


def test_fusion_gain_is_over_the_average_layer():
    models = [om.make_logistic_baseline(), DummyClassifier()]
    cohort = om.simulate(60, {"rna": 30}, effect=1.5)
    fused, chance = (om.evaluate(model, cohort, repeats=1, n_jobs=1) for model in models)
    gain = load_function("combine", "compute_fusion_gain")(fused, [fused, chance])
    assert gain.estimate == pytest.approx((fused.score().estimate - 0.5) / 2)
    assert gain.estimate > 0.1
