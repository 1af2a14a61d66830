"""Citations as ordinary author-year links, and their conversion to MyST ``cite`` roles."""

import re
from collections.abc import Mapping

from pybtex.database import Entry
from pybtex.richtext import Text

from omicsrepro.publishing.links import LINK, replace_outside_code

BIBLIOGRAPHY = "book/references.bib"

_LINK_GROUP = re.compile(rf"\({LINK.pattern}(?:;\s+{LINK.pattern})*\)")


def format_label(entry: Entry, *, in_text: bool) -> str:
    """Return the label of ``entry``: ``Feng et al. (2023)`` if ``in_text``, else with a comma."""
    names = [
        str(Text.from_latex(" ".join(author.prelast_names + author.last_names)))
        for author in entry.persons["author"]
    ]
    authors = " and ".join(names) if len(names) < 3 else f"{names[0]} et al."
    year = entry.fields["year"]
    return f"{authors} ({year})" if in_text else f"{authors}, {year}"


def get_url(entry: Entry) -> str | None:
    """Return the URL of the DOI or arXiv preprint of ``entry``, else its ``url`` field."""
    if doi := entry.fields.get("doi"):
        return "https://doi.org/" + doi.replace("(", "%28").replace(")", "%29")
    if eprint := entry.fields.get("eprint"):
        return f"https://arxiv.org/abs/{eprint}"
    return entry.fields.get("url")


def convert_citations(markdown: str, entries: Mapping[str, Entry]) -> str:
    """Replace each link in ``markdown`` that cites one of ``entries`` with a ``cite`` role."""
    keys_by_url = {get_url(entry): key for key, entry in entries.items()}

    def find_key(link: re.Match[str], *, in_text: bool) -> str:
        key, label = keys_by_url.get(link[2]), " ".join(link[1].split())
        return key if key and label == format_label(entries[key], in_text=in_text) else ""

    def convert_parenthetical(group: re.Match[str]) -> str:
        keys = [find_key(link, in_text=False) for link in LINK.finditer(group[0])]
        return f"{{cite:p}}`{','.join(keys)}`" if all(keys) else group[0]

    def convert_in_text(link: re.Match[str]) -> str:
        key = find_key(link, in_text=True)
        return f"{{cite:t}}`{key}`" if key else link[0]

    markdown = replace_outside_code(_LINK_GROUP, convert_parenthetical, markdown)
    return replace_outside_code(LINK, convert_in_text, markdown)
