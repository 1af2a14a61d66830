import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from omicsrepro.publishing import execution, sources


@pytest.mark.parametrize(("paragraphs", "expected"), [(["a", "b"], "a\n\nb"), ([], "stored")])
def test_findings_are_copied_from_their_source_cell(paragraphs, expected):
    def create_cell(texts, tags):
        outputs = [new_output("display_data", {"text/markdown": text}) for text in texts]
        return new_code_cell(outputs=outputs, metadata={"tags": tags})

    target = new_markdown_cell("stored", metadata={"tags": ["findings"]})
    cells = [target, create_cell(["other"], []), create_cell(paragraphs, ["findings-source"])]
    notebook = new_notebook(cells=cells)
    execution.normalise_notebook(notebook)
    assert notebook.cells[0].source == expected


@pytest.mark.parametrize("name", ["scorecard", "tour", "combine", "ae-gan", "ecnn-svm"])
def test_findings_precede_the_run_time_and_all_code(name):
    cells = execution.read_notebook(sources.find_notebook(name)).cells
    assert [execution.get_cell_tags(cell) for cell in cells[:2]] == [[], ["findings"]]
    assert cells[0].cell_type == "markdown"
    assert any(character.isdigit() for character in cells[1].source)
