"""The classes of a categorical outcome: which values are classes, and which is positive."""

import re
from collections.abc import Container
from difflib import SequenceMatcher, get_close_matches
from itertools import combinations

import pandas as pd

from omicsrepro.data.reading.cells import fold_case, format_names, list_spellings, match_values
from omicsrepro.data.reading.names import ENDPOINTS, normalize_name
from omicsrepro.data.reading.options import ReaderOptions
from omicsrepro.data.reading.settings import Settings
from omicsrepro.data.reading.tables import ClinicalTable
from omicsrepro.data.validation import MAX_CLASS_COUNT, is_unknown_label
from omicsrepro.errors import OmicsReproError

_DEATH_WORDS = {"dead", "deceased", "died", "death", "expired"}
_SURVIVAL_WORDS = {"alive", "living", "censored"}
_BOOLEAN_PAIRS = (("1", "0"), ("true", "false"), ("yes", "no"))
# The two sides of outcomes that have only two values.
_ANTONYMS = (
    (_DEATH_WORDS, _SURVIVAL_WORDS),
    ({"yes", "y", "true"}, {"no", "n", "false"}),
    ({"positive", "pos"}, {"negative", "neg"}),
    ({"relapse", "relapsed", "recurred", "recurrence"}, {"remission", "disease free"}),
    ({"resistant"}, {"sensitive"}),
    ({"case", "cases"}, {"control", "controls"}),
    ({"responder", "r"}, {"non responder", "nonresponder", "nr"}),
)
_CENSORING_NAME = re.compile(r"censor|\b(cens|cnsr)\b")
_NON_EVENT_NAME = re.compile(r"alive|living|surviv(ed|or|ing)|free|\b(no|non|not|without)\b")
_EVENT_NAME = re.compile(
    rf"dea(th|d)|died|deceas|mortal|event|relaps|recur|progress|metasta|fail"
    rf"|^(({ENDPOINTS})( ?status)?|status|fustat)$"
)
_FILLER_WORDS = {"like", "enriched", "type", "subtype", "stage", "grade", "group", "class"}
_ROMAN_NUMERALS = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}
_UNASSESSED_STAGE = re.compile(r"[cp]?[tgnm]x|(stage|grade) x")


def encode_two_classes(
    clinical: ClinicalTable,
    values: pd.Series,
    options: ReaderOptions,
    is_event: bool,
    notes: list[str],
) -> tuple[pd.Series, tuple[str, str]]:
    """Return ``values`` as 1, 0 or missing, and the names of the classes 0 and 1."""
    column, counts = str(values.name), values.value_counts().sort_index()
    location = clinical.locate_column(column)
    positive = match_values(column, options.positive, counts.index)
    if options.task == "survival":
        if any(_get_words(value) in _SURVIVAL_WORDS for value in positive):
            raise OmicsReproError(
                f"{location}: positive={positive[0]!r} means censoring. For task='survival', set "
                "positive (--positive) to the value that means the event."
            )
        positive = positive or [v for v in counts.index if _get_words(v) in _DEATH_WORDS]
    positive = positive or _infer_positive_values(counts.index, column, is_event, location)
    if is_event and not options.positive:
        for name in clinical.cells.filter(regex="(?i)death|dod").columns.drop(
            column, errors="ignore"
        ):
            is_recorded = (clinical.cells[name] != "").groupby(values.isin(positive)).mean()
            if is_recorded.get(False, 0) > is_recorded.get(True, 0) + 0.5:
                raise OmicsReproError(
                    f"{location}: {name!r} is recorded for patients without {positive[0]!r}. Set "
                    "positive (--positive) to the value that means the event."
                )
    negative = match_values(column, options.negative, counts.index)
    if overlap := [value for value in positive if value in negative]:
        raise OmicsReproError(f"{format_names(overlap)} cannot be both positive and negative.")
    negative = negative or _infer_negative_values(counts, positive, is_event, location)

    def format_class(members: list[str]) -> str:
        text = ", ".join(f"{value!r} ({counts[value]:,})" for value in members[:12])
        return text + (f" and {len(members) - 12:,} more values" if len(members) > 12 else "")

    notes.append(
        f"In {column!r}, positive is {format_class(positive)} and negative is "
        f"{format_class(negative)}."
    )
    positive_name = " or ".join(positive)
    classes = " or ".join(negative) if len(negative) < 3 else f"not {positive_name}", positive_name
    if all(any(fold_case(name) in pair for pair in _BOOLEAN_PAIRS) for name in classes):
        classes = f"{column} {classes[0]}", f"{column} {classes[1]}"
    codes = dict.fromkeys(negative, 0.0) | dict.fromkeys(positive, 1.0)
    return values.map(codes).astype(float), classes


def _infer_positive_values(
    values: pd.Index, column: str, is_event: bool, location: str
) -> list[str]:
    """Return the true values of a boolean column, if their meaning is certain."""
    for true, false in _BOOLEAN_PAIRS:
        if all({true, false} & list_spellings(value) for value in values):
            positive = [value for value in values if true in list_spellings(value)]
            meaning = normalize_name("".join(positive).partition(":")[2] or column)
            names_event = _EVENT_NAME.search(meaning) and not _NON_EVENT_NAME.search(meaning)
            if positive and not _CENSORING_NAME.search(meaning) and (names_event or not is_event):
                return positive
    raise OmicsReproError(
        f"{location} contains {format_names(values, 12)}. Set positive (--positive) to the value "
        + ("that means the event, and not censoring." if is_event else "of the positive class.")
    )


def _infer_negative_values(
    counts: pd.Series, positive: list[str], is_event: bool, location: str
) -> list[str]:
    """Return every other value, unless one could be unknown or a variant of a positive value."""
    others = counts.drop(positive).sort_values(ascending=False, kind="stable")
    if others.empty:
        raise OmicsReproError(f"{location}: positive lists every value. Remove one.")
    words = {value: _get_words(value) for value in counts.index}
    positive_words = {words[value] for value in positive}
    # Among grades, 9 is an ordinary value; the rule for isolated codes below decides it.
    ambiguous = [
        value
        for value in others.index
        if value != "9" and is_unknown_label(re.sub(r"^\d:", "", value))
    ]
    opposites = {
        word
        for pair in _ANTONYMS
        for a, b in (pair, pair[::-1])
        if a & positive_words
        for word in b
    }
    opposites |= {f"{prefix} {word}" for prefix in ("no", "non", "not") for word in positive_words}
    if opposites & {words[value] for value in others.index}:
        ambiguous += [value for value in others.index if words[value] not in opposites]
    elif len(others) > 1:
        for value, count in zip(others.index, others, strict=True):
            is_typo = count <= 2 and get_close_matches(words[value], positive_words, cutoff=0.75)
            if is_typo or _is_isolated_code(value, counts) or words[value] in ("none", "nil"):
                ambiguous.append(value)
        # An event has two values, and so has a column in which all the rest are rare.
        if is_event or others.iloc[1:].sum() <= max(2, 0.1 * counts.sum()):
            ambiguous += others.index[1:].tolist()
    if ambiguous:
        raise OmicsReproError(
            f"{location}: {format_names(list(dict.fromkeys(ambiguous)))} may not belong to the "
            f"negative class. List every --positive and every --negative value, from "
            f"{format_names(counts.index, 12)}; patients with any other value are excluded."
        )
    return others.index.sort_values().tolist()


def _get_words(value: str) -> str:
    """Return the normalized words of ``value``, without a cBioPortal code such as ``1:``."""
    return normalize_name(re.sub(r"^\d:", "", value))


def encode_classes(
    values: pd.Series, location: str, settings: Settings, notes: list[str]
) -> tuple[pd.Series, tuple[str, ...]]:
    """Return each value's class index, and the names of three or more classes."""
    options = settings.options
    counts, recoded_names = values.value_counts(), set(options.parse_recoding().values())
    if not (2 if settings.is_new_data else 3) <= len(counts) <= MAX_CLASS_COUNT:
        raise OmicsReproError(
            f"{location} has {len(counts):,} distinct values ({format_names(counts.index)}), and a "
            f"multiclass outcome must have 3 to {MAX_CLASS_COUNT}. Change outcome or task."
        )
    for value in counts.index:
        if value not in recoded_names and _may_mean_unknown(value, counts.index):
            raise OmicsReproError(
                f"{location}: {value!r} may mean unknown. Exclude those patients with "
                f"{format_recode_flag(value, 'NA')}, or make it a class with "
                f"{format_recode_flag(value, value)}."
            )
    for common, rare in combinations(counts.index, 2):
        is_rare = counts[rare] <= max(2, 0.1 * counts[common])
        if not {common, rare} & recoded_names and _are_variants(common, rare, is_rare):
            raise OmicsReproError(
                f"{location}: {rare!r} ({counts[rare]:,}) and {common!r} ({counts[common]:,}) may "
                f"be one class. Merge them with {format_recode_flag(rare, common)}, or keep both "
                f"with {format_recode_flag(rare, rare)}."
            )
    words = set(map(_get_words, counts.index))
    words = {re.sub(r"^(no|non|not) ", "no ", word) for word in words}
    has_opposites = any(a & words and b & words for a, b in _ANTONYMS)
    if not options.task and (has_opposites or any(f"no {word}" in words for word in words)):
        raise OmicsReproError(
            f"{location} contains two opposite values among {format_names(counts.index, 12)}. For "
            "two classes, set positive (--positive) and negative (--negative); patients with any "
            "other value are excluded. For a class per value, set task (--task) to multiclass."
        )
    classes = tuple(sorted(counts.index, key=lambda name: (name.isdecimal() * len(name), name)))
    summary = ", ".join(f"{name!r} ({counts[name]:,})" for name in classes)
    notes.append(f"In {values.name!r}, the {len(classes)} classes are {summary}.")
    return values.map({name: index for index, name in enumerate(classes)}).astype(float), classes


def format_recode_flag(value: str, replacement: str) -> str:
    """Return the option that replaces ``value``, for an error message."""
    return f"--recode {f'{value}={replacement}'!r}"


def _is_isolated_code(value: str, values: Container[str]) -> bool:
    """Return whether ``value`` is an integer apart from the other codes, as 9 is from 1, 2, 3."""
    if value == "-1":
        return True
    return (
        "1" in values and value.isdecimal() and int(value) > 2 and str(int(value) - 1) not in values
    )


def _may_mean_unknown(value: str, values: Container[str]) -> bool:
    if value in ("8", "9"):
        return _is_isolated_code(value, values)
    is_unassessed = bool(_UNASSESSED_STAGE.fullmatch(fold_case(value)))
    return is_unassessed or is_unknown_label(re.sub(r"^\d:", "", value))


def fold_separators(value: str) -> str:
    """Return a key without case and separators. A sign (HER2-) and a decimal point are kept."""
    return re.sub(r"(?<=[^\W\d])[ _.-]+(?=\w)|(?<=\d)[ _.]+(?=[^\W\d])", "", fold_case(value))


def merge_spellings(values: pd.Series, notes: list[str]) -> pd.Series:
    """Give values that differ only in spaces and separators their most frequent spelling."""
    names: dict[str, str] = {}
    replacements = {}
    for value in values.value_counts().index:
        key = fold_separators(value)
        if names.setdefault(key, value) != value:
            replacements[value] = names[key]
            notes.append(f"In {values.name!r}, read {value!r} as {names[key]!r}.")
    return values.replace(replacements)


def _are_variants(first: str, second: str, is_rare: bool) -> bool:
    """Return whether one name may be a synonym, an abbreviation or a misspelling of the other."""
    if any({_get_words(first), _get_words(second)} <= side for pair in _ANTONYMS for side in pair):
        return True
    first_words, second_words = (
        [_ROMAN_NUMERALS.get(w, w) for w in _get_words(name).split() if w not in _FILLER_WORDS]
        for name in (first, second)
    )
    first_signs, second_signs = (
        re.findall(r"[+<>≤≥]|-(?![a-z])", n, re.I) for n in (first, second)
    )
    if first_signs != second_signs or not first_words or len(first_words) != len(second_words):
        return False

    def are_similar(word: str, other: str) -> bool:
        short, long = sorted((word, other), key=len)
        if len(short) < 3 or not (short + long).isalpha() or re.fullmatch("[ivx]+[a-d]?", short):
            return short == long
        similarity = SequenceMatcher(None, short, long).ratio()
        return long.startswith(short) or similarity >= (0.75 if is_rare else 0.9)

    return all(map(are_similar, first_words, second_words, strict=True))
