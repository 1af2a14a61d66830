"""Conversion of cell text to strings, numbers and missing values."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pandas as pd

from omicsrepro.errors import OmicsReproError, build_unknown_name_error

_MISSING_WORDS = ("not available", "not applicable", "not evaluated", "not reported", "unknown")
MISSING_VALUES = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "-nan", "<na>", "#n/a", "#na", "\\n", "--", "'--", ".", "?"}
    | {"missing", "null", "[null]", "[pending]", "[discrepancy]", "[completed]", *_MISSING_WORDS}
    | {f"[{word}]" for word in _MISSING_WORDS}
)
# In a categorical column these can be values: no treatment, or a negative receptor.
MISSING_NUMBERS = MISSING_VALUES | {"none", "-", "–", "—"}

_NUMBER_PATTERN = r"[-+−]?(?:[0-9]+(?:{0}[0-9]*)?|{0}[0-9]+)(?:[eE][-+]?[0-9]+)?"
# Digit groups are unambiguous if spaces separate them, or if a decimal mark follows them.
_GROUPED_PATTERN = (
    "[-+−]?[1-9][0-9]{0,2}(?:(?:[ '\xa0\u202f][0-9]{3})+(?:[.,][0-9]+)?"
    r"|(?:,[0-9]{3})+\.[0-9]+|(?:\.[0-9]{3})+,[0-9]+)"
)
_THOUSANDS_PATTERN = r"[-+]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"


def normalize_text(text: str) -> str:
    """Collapse whitespace and compose accents."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def fold_case(text: str) -> str:
    """Return the key for a case-insensitive comparison."""
    return unicodedata.normalize("NFKC", normalize_text(text)).casefold()


def format_cell(value: object) -> str:
    """Return a value from a workbook or a data frame as a text file would store it."""
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return normalize_text(str(value))


def to_strings(cells: Iterable[str]) -> pd.Series:
    """Return the stripped cells as a string series with a default index."""
    values = cells.array if isinstance(cells, pd.Series) else list(cells)
    return pd.Series(values, dtype="str").str.strip()


def is_missing_number(cells: pd.Series) -> pd.Series:
    return cells.str.lower().isin(MISSING_NUMBERS)


def is_number(cells: pd.Series) -> pd.Series:
    return cells.str.fullmatch(f"(?:{_NUMBER_PATTERN.format('[.,]')}|{_GROUPED_PATTERN})")


def infer_decimal_mark(cells: pd.Series, separator: str, location: str) -> str:
    """Return the decimal mark of ``cells``; raise if it could be a thousands separator."""
    default_mark = "," if separator == ";" else "."
    cells = cells[is_number(cells)]
    cells_by_mark = {mark: cells[cells.str.contains(mark, regex=False)] for mark in ".,"}
    comma_count, point_count = len(cells_by_mark[","]), len(cells_by_mark["."])
    if comma_count == point_count:
        return default_mark
    mark = "," if comma_count > point_count else "."
    marked_cells = cells_by_mark[mark]
    is_ambiguous = marked_cells.str.fullmatch(_THOUSANDS_PATTERN.format(re.escape(mark))).all()
    has_hundreds = len(marked_cells) > 2 and cells.str.fullmatch("-?[1-9][0-9]{2}").any()
    is_unexpected = mark != default_mark and (mark == "," or point_count < len(cells))
    if is_ambiguous and (is_unexpected or has_hundreds):
        raise OmicsReproError(
            f"{location}: in {marked_cells.iloc[0]!r}, {mark!r} could separate decimals or "
            f"thousands. Save the file without thousands separators, or set 'decimal: \"{mark}\"' "
            "for it in cohort.yml."
        )
    return mark


def parse_numbers(
    cells: pd.Series, locate_cell: Callable[[int], str], decimal_mark: str
) -> np.ndarray:
    """Convert ``cells`` to floats. ``locate_cell`` describes an invalid cell, given its index."""
    if (is_grouped := cells.str.fullmatch(f"(?:{_GROUPED_PATTERN})")).any():
        digits = cells[is_grouped].str.replace("[ '\xa0\u202f]|[.,](?=.*[.,])", "", regex=True)
        cells = cells.mask(is_grouped, digits)
    is_valid = cells.str.fullmatch(_NUMBER_PATTERN.format(re.escape(decimal_mark)))
    digits = cells.where(is_valid).str.replace(decimal_mark, ".", regex=False).str.replace("−", "-")
    values = digits.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    is_finite = np.abs(values) <= np.finfo(np.float32).max
    is_invalid = ~is_finite & ~is_missing_number(cells).to_numpy()
    if is_invalid.any():
        index = int(is_invalid.argmax())
        raise build_number_error(locate_cell(index), cells.iloc[index], decimal_mark)
    return values


def mask_missing_codes(numbers: pd.Series, notes: list[str]) -> pd.Series:
    """Replace codes such as -99 and 999 with NaN, if they are far outside the other values."""
    is_code = numbers.abs().isin([99, 999, 9999, 99999, 888, 8888]) | (numbers == -9)
    others = numbers[~is_code]
    is_code &= (numbers < 3 * min(0, others.min())) | (numbers > 3 * others.abs().max())
    if is_code.any():
        notes.append(f"In {numbers.name!r}, read {numbers[is_code].iloc[0]:g} as a missing value.")
    return numbers.mask(is_code)


def build_number_error(location: str, cell: str, decimal_mark: str = ".") -> OmicsReproError:
    number_pattern = _NUMBER_PATTERN.format(re.escape(decimal_mark))
    if re.fullmatch(rf"[-+]?(inf|infinity|∞)|{number_pattern}", cell.lower()):
        cause = "is infinite or too large. If it is the logarithm of 0, use log2(x + 1)"
    elif re.fullmatch(r"[-+]?[0-9][0-9.,' ]*", normalize_text(cell)):
        cause = (
            f"does not match the other numbers, whose decimal mark is {decimal_mark!r}. Use one "
            "decimal mark, and no thousands separator"
        )
    else:
        cause = "is not a number. Replace it with a number, or with an empty cell if it is missing"
    return OmicsReproError(f"{location}: {cell[:60]!r} {cause}.")


def strip_zero_decimals(text: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", text)


def list_spellings(value: str) -> set[str]:
    """Return the keys that select ``value``: either half of ``1:DECEASED``; ``Pre (…)``'s first."""
    match = re.fullmatch(r"(\d):(\D.*)", value) or re.fullmatch(r"(.+?) \(.*\)", value)
    parts = match.groups() if match else ()
    return {fold_case(strip_zero_decimals(value)).rstrip("."), *map(fold_case, parts)}


def match_values(column: str, requested: Iterable[str], values: Iterable[str]) -> list[str]:
    """Return the ``values`` of ``column`` that the ``requested`` ones select."""
    values, selected = list(values), []
    for text in requested:
        key = fold_case(strip_zero_decimals(text)).rstrip(".")
        matches = [value for value in values if key in list_spellings(value)]
        if any(fold_case(value) == key and value.isalpha() for value in matches):
            matches = [value for value in matches if "(" not in value]
        if not matches:
            raise build_unknown_name_error(f"value of {column!r}:", text, values)
        selected += matches
    return list(dict.fromkeys(selected))


def format_location(source: str, row_name: str, column_name: str) -> str:
    return f"{source}, row {row_name[:40]!r}, column {column_name[:40]!r}"


def format_names(names: Sequence[str] | pd.Index, max_count: int = 3) -> str:
    """Quote the first ``max_count`` names, and count the rest."""
    quoted = ", ".join(repr(str(name)[:100]) for name in names[:max_count])
    return quoted + (f" and {len(names) - max_count:,} more" if len(names) > max_count else "")


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
