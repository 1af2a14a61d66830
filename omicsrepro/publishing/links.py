"""Relative links as JupyterLab follows them, and their conversion to MyST references."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import unquote

from myst_parser.mdit_to_docutils.base import default_slugify

GLOSSARY = "book/glossary.md"
LINK = re.compile(r"(?<![!\\])\[([^\[\]]+)\]\(([^()\s]+)\)")

# A fence that opens a MyST directive contains Markdown, so it does not count as code.
_CODE = re.compile(r"(?<!`)(`+)(?!`)(?!(?<=```)\{).*?(?<!`)\1(?!`)", re.DOTALL)


def replace_outside_code(
    pattern: re.Pattern[str], replace: Callable[[re.Match[str]], str], markdown: str
) -> str:
    """Return ``pattern.sub(replace, markdown)``, skipping matches that start inside code."""
    spans = [range(*code.span()) for code in _CODE.finditer(markdown)]
    return pattern.sub(
        lambda match: match[0] if any(match.start() in span for span in spans) else replace(match),
        markdown,
    )


def read_headings(path: Path) -> dict[str, str]:
    """Return the headings of the page at ``path``, keyed by their JupyterLab anchors."""
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "markdown"]
        text = "\n".join("".join(cell["source"]) for cell in cells)
    headings = re.findall(r"^#+ (.+)", text, re.MULTILINE)
    return {heading.replace("`", "").replace(" ", "-"): heading for heading in headings}


def convert_links(markdown: str, page: Path, root: Path) -> str:
    """Replace glossary links with ``term`` roles, and JupyterLab's anchors with MyST's.

    Args:
        markdown: The text to convert.
        page: The file that contains it, against which relative links resolve.
        root: The directory of ``_config.yml``.
    """

    def convert_link(link: re.Match[str]) -> str:
        path_part, _, anchor = unquote(link[2]).partition("#")
        target = (page.parent / path_part if path_part else page).resolve()
        if not anchor or target.suffix not in (".md", ".ipynb") or not target.is_file():
            return link[0]
        heading = read_headings(target).get(anchor)
        if target == (root / GLOSSARY).resolve():
            # Sphinx warns about an unknown term.
            return f"{{term}}`{' '.join(link[1].split())} <{heading or anchor}>`"
        if heading is None:
            return link[0]
        return f"[{link[1]}]({link[2].partition('#')[0]}#{default_slugify(heading)})"

    return replace_outside_code(LINK, convert_link, markdown)
