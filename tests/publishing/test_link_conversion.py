import pytest
from pybtex.database import parse_file

from omicsrepro.publishing import citations, links, sources
from omicsrepro.publishing.markdown import MarkdownRenderer

ENTRIES = parse_file(sources.ROOT / citations.BIBLIOGRAPHY).entries
ZHANG_URL = "https://doi.org/10.1155/2022/9464182"
IN_TEXT_CITATION = f"[Zhang et al. (2022)]({ZHANG_URL})"
TERM_LINK = "[AUC](../book/glossary.md#ROC-AUC)"


def convert_markdown(markdown: str) -> str:
    page = sources.ROOT / "notebooks/tour.ipynb"
    return links.convert_links(citations.convert_citations(markdown, ENTRIES), page, sources.ROOT)


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        (TERM_LINK, "{term}`AUC <ROC AUC>`"),
        (f"`a` {TERM_LINK} `b`", "`a` {term}`AUC <ROC AUC>` `b`"),
        ("[CV](../book/glossary.md#cross-validation)", "{term}`CV <cross-validation>`"),
        ("[x](../book/glossary.md#unknown)", "{term}`x <unknown>`"),
        ("[x](data.ipynb#Mixed-samples)", "[x](data.ipynb#mixed-samples)"),
        (IN_TEXT_CITATION, "{cite:t}`zhang2022`"),
        (
            f"([Zhang et al., 2022]({ZHANG_URL});\n"
            "[Al-Hurani et al., 2024](https://arxiv.org/abs/2405.09756))",
            "{cite:p}`zhang2022,alhurani2024`",
        ),
    ],
)
def test_a_plain_link_is_converted(markdown, expected):
    assert convert_markdown(markdown) == expected


@pytest.mark.parametrize(
    "markdown",
    [
        f"`{TERM_LINK}`",
        f"```text\n{IN_TEXT_CITATION}\n```",
        f"[the paper]({ZHANG_URL})",
        f"[Zhang et al. (2021)]({ZHANG_URL})",
        "[x](https://example.org/page.md#Section)",
        "[x](#Explicit_target)",
        "{term}`fold` and {cite:p}`zhang2022`",
    ],
)
def test_other_markdown_is_unchanged(markdown):
    assert convert_markdown(markdown) == markdown


def test_a_report_lists_a_work_cited_by_a_plain_link(tmp_path):
    markdown = MarkdownRenderer(tmp_path)
    assert 'href="#cite-zhang2022"' in markdown.render(IN_TEXT_CITATION)
    assert 'id="cite-zhang2022"' in markdown.render_references()
