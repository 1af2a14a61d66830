"""The progress bar, for terminals and notebooks."""

import os
import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

DELAY_SECONDS = 1.0


def create_progress_bar(
    iterable: Iterable[Any] | None = None,
    *,
    total: float | None = None,
    description: str = "",
    **options: Any,
) -> tqdm:
    """Return a tqdm bar that appears after ``DELAY_SECONDS`` and is cleared when it closes.

    It is disabled if the output is a file or a pipe, or if ``OMICSREPRO_PROGRESS=0``.

    Args:
        iterable: The items to iterate over. If None, call ``update`` in a ``with`` block.
        total: The expected number of items.
        description: The bar's prefix.
        **options: Further arguments for tqdm.
    """
    settings: dict[str, Any] = {"delay": DELAY_SECONDS, "leave": False, "disable": None}
    if os.environ.get("OMICSREPRO_PROGRESS") == "0":
        settings["disable"] = True
    elif _is_in_notebook():
        settings |= {"disable": False, "file": _DisplayStream(), "position": 0, "ncols": 88}
    return tqdm(iterable, total=total, desc=description, **(settings | options))


def _is_in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class _DisplayStream:
    """A stream that updates one display output, since a cell's stderr cannot be cleared."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._handle: Any = None

    def write(self, text: str) -> None:
        from IPython.display import display

        line = text.strip()
        content = {"text/plain": line} if line else {}
        if self._handle is not None:
            self._handle.update(content, raw=True)
        elif line:
            self._handle = display(content, raw=True, display_id=True)

    def flush(self) -> None:
        pass
