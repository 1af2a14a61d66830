import ast
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest

NOTEBOOK_DIRECTORY = Path(__file__).parents[2] / "notebooks"


def is_definition(statement):
    if isinstance(statement, ast.Assign):
        return ast.unparse(statement.targets[0]).isupper()
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef)


@pytest.fixture(scope="session")
def import_notebook():
    """Return a function that loads a notebook's imports, constants and functions only."""

    def load_definitions(name):
        cells = nbformat.read(NOTEBOOK_DIRECTORY / f"{name}.ipynb", as_version=4).cells
        module = ast.parse("\n".join(cell.source for cell in cells if cell.cell_type == "code"))
        module.body = list(filter(is_definition, module.body))
        namespace = {}
        exec(compile(module, name, "exec"), namespace)
        return SimpleNamespace(**namespace)

    return load_definitions
