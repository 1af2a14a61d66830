"""The stored notebooks, as a viewer without MyST renders them."""

import re
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from markup import find_raw_markup
from nbconvert.filters.markdown import markdown2html_mistune
from nbformat.v4 import new_code_cell, new_notebook
from pybtex.database import parse_file

from omicsrepro.publishing import citations, execution, links, sources

NOTEBOOKS = sorted(
    path for path in (sources.ROOT / "notebooks").rglob("*.ipynb") if path.parent.name[0] != "."
)
PAGES = [*NOTEBOOKS, sources.ROOT / links.GLOSSARY, sources.ROOT / "book/checklist.md"]
ENTRIES = parse_file(sources.ROOT / citations.BIBLIOGRAPHY).entries
EQUATION = re.compile(r"\$\$.+?\$\$|\$[^$]+\$", re.DOTALL)

for_each_page = pytest.mark.parametrize("path", PAGES, ids=lambda p: f"{p.parent.name}/{p.stem}")


def read_outputs(path: Path, mime_type: str) -> list[str]:
    cells = execution.read_notebook(path).cells if path.suffix == ".ipynb" else []
    bundles = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    return [bundle[mime_type] for bundle in bundles if mime_type in bundle]


def read_markdown(path: Path) -> list[str]:
    if path.suffix == ".md":
        return [path.read_text(encoding="utf-8")]
    cells = [
        cell.source for cell in execution.read_notebook(path).cells if cell.cell_type == "markdown"
    ]
    return cells + read_outputs(path, "text/markdown")


def find_markup_in_html(html: str) -> list[str]:
    soup = BeautifulSoup(html, "html.parser")
    for element in soup(["code", "pre", "style"]):
        element.decompose()
    return find_raw_markup(EQUATION.sub("", soup.get_text()))


@pytest.mark.parametrize(
    "markdown",
    [
        "A {term}`fold`.",
        "By {cite:t}`feng2023`.",
        ":::{note}\nText\n:::",
        "(label)=\n# Title",
        "<details><summary>Answer</summary>\n**Bold**\n</details>",
        r"An unclosed $\alpha",
    ],
)
def test_raw_markup_is_detected(markdown):
    assert find_markup_in_html(markdown2html_mistune(markdown))


@for_each_page
def test_no_markup_is_visible(path):
    markdown = read_markdown(path)
    rendered = [*map(markdown2html_mistune, markdown), *read_outputs(path, "text/html")]
    assert [markup for html in rendered for markup in find_markup_in_html(html)] == []
    assert "```{" not in "".join(markdown), "a MyST directive renders as a code block"


@for_each_page
def test_equations_are_portable(path):
    equations = [
        equation for markdown in read_markdown(path) for equation in EQUATION.findall(markdown)
    ]
    # MathJax prints a backslash inside \text, and a list marker can end the paragraph.
    unportable = re.compile(r"\\text\w*\{[^}]*\\|\n *[-+*] ")
    assert list(filter(unportable.search, equations)) == []


@for_each_page
def test_no_image_is_embedded_in_html(path):
    assert not any("data:image" in html for html in read_outputs(path, "text/html"))


@for_each_page
def test_relative_links_resolve(path):
    for _, url in links.LINK.findall("\n".join(read_markdown(path))):
        path_part, _, anchor = url.partition("#")
        if ":" not in path_part:
            target = path.parent / path_part if path_part else path
            assert target.is_file(), url
            assert not anchor or anchor in links.read_headings(target), url


@for_each_page
def test_citations_match_the_bibliography(path):
    converted = citations.convert_citations("\n\n".join(read_markdown(path)), ENTRIES)
    citation = re.compile(r"doi\.org|arxiv\.org|\b(19|20)\d\d\)?\]")
    assert [link[0] for link in links.LINK.finditer(converted) if citation.search(link[0])] == []


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_stored_cells_are_collapsed_according_to_their_tags(path):
    normalised = execution.read_notebook(path)
    execution.normalise_notebook(normalised)
    assert [cell.metadata for cell in execution.read_notebook(path).cells] == [
        cell.metadata for cell in normalised.cells
    ]


@pytest.mark.parametrize("saved_state", [True, False])
@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (["hide-input"], True),
        (["remove-input"], True),
        (["parameters", "hide-input"], False),
        ([], False),
    ],
)
def test_tags_decide_whether_a_cell_is_collapsed(tags, expected, saved_state):
    metadata = {"tags": tags, "jupyter": {"source_hidden": saved_state}}
    notebook = new_notebook(cells=[new_code_cell("x = 1", metadata=metadata)])
    execution.normalise_notebook(notebook)
    assert notebook.cells[0].metadata.get("jupyter", {}).get("source_hidden", False) == expected
