"""Exceptions for invalid input. The command line and IPython show them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class OmicsReproError(ValueError):
    """Invalid input or an unsupported request; the message names the cause and the remedy."""

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython shows instead of the traceback (its documented hook)."""
        return [f"{type(self).__name__}: {self}"]


class FoldError(OmicsReproError):
    """A fold could not be fitted."""


def build_unknown_name_error(kind: str, name: object, valid: Iterable[object]) -> OmicsReproError:
    """Return the error for an unknown name, with the closest match and the valid choices.

    Args:
        kind: What the name identifies, such as ``"protocol"``.
        name: The unknown name.
        valid: The valid names.
    """
    choices = [str(choice) for choice in valid]
    matches = get_close_matches(str(name), choices, n=1, cutoff=0.5)
    hint = f" Did you mean {matches[0]!r}?" if matches else ""
    choice_list = ", ".join(map(repr, choices[:40])) + (", …" if len(choices) > 40 else "")
    return OmicsReproError(f"Unknown {kind} {name!r}.{hint} Choose from: {choice_list}.")
