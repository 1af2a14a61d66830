"""Detection of markup that a viewer failed to render."""

import re

_RAW_MARKUP = re.compile(
    r"\{[a-z][\w:-]*\}"  # a MyST role or directive
    r"|:::|^\([\w-]+\)=$|^:[\w-]+:"  # a MyST fence, target or option
    r"|\$|\\\S"  # TeX or a backslash escape
    r"|\*\*|`|\]\(|^#+ |\|-{3}"  # Markdown
    r"|&#?\w+;|</?[a-z]+[ >]",  # HTML
    re.MULTILINE,
)


def find_raw_markup(text: str) -> list[str]:
    """Return each occurrence, with its context, in ``text`` that excludes code and equations."""
    return [
        text[max(0, match.start() - 30) : match.end() + 30] for match in _RAW_MARKUP.finditer(text)
    ]
