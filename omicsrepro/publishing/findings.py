"""Copy a notebook's findings above its parameters, which must precede every computation."""

from nbformat import NotebookNode


def copy_findings(notebook: NotebookNode) -> None:
    """Set the Markdown cell tagged ``findings`` to the prose of cells tagged ``findings-source``.

    Nothing changes if the source cells of ``notebook`` have no Markdown output.
    """
    paragraphs = [
        output.data["text/markdown"]
        for cell in notebook.cells
        if "findings-source" in cell.metadata.get("tags", [])
        for output in cell.get("outputs", [])
        if "text/markdown" in output.get("data", {})
    ]
    for cell in notebook.cells:
        if paragraphs and "findings" in cell.metadata.get("tags", []):
            cell.source = "\n\n".join(paragraphs)
