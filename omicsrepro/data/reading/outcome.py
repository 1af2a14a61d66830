"""Stage 6: infer the task, and encode the outcome as classes, follow-up or numbers."""

from dataclasses import replace

import pandas as pd

from omicsrepro.data.reading import follow_up
from omicsrepro.data.reading.cells import (
    MISSING_NUMBERS,
    fold_case,
    format_count,
    format_names,
    is_number,
    list_spellings,
    mask_missing_codes,
    match_values,
    parse_numbers,
    strip_zero_decimals,
    to_strings,
)
from omicsrepro.data.reading.classes import (
    encode_classes,
    encode_two_classes,
    fold_separators,
    format_recode_flag,
    merge_spellings,
)
from omicsrepro.data.reading.names import is_survival_time_column
from omicsrepro.data.reading.options import ReaderOptions
from omicsrepro.data.reading.settings import Settings
from omicsrepro.data.reading.tables import ClinicalTable, MatchedStudy, Outcome, ReadLog
from omicsrepro.errors import OmicsReproError

_MIN_FOLD_COUNT, _DEFAULT_FOLD_COUNT = 3, 5
_MAX_CODE_COUNT = 10
_POSSIBLE_MISSING_CODES = (-9999, -999, -99, -9, -1, 99, 888, 999, 9999)


def encode_outcome(
    study: MatchedStudy, settings: Settings, log: ReadLog, apply_horizon: bool = True
) -> tuple[MatchedStudy, Outcome]:
    """Return the patients whose outcome is known, and their outcome."""
    clinical, options, notes = study.clinical, settings.options, log.notes
    column = clinical.find_column(options.outcome or "")
    time_columns = follow_up.find_time_columns(clinical, column, options)
    values, is_recoded = _recode_values(clinical, column, settings, notes)
    location = clinical.locate_column(column)
    if options.task == "survival" and (column in time_columns or _is_measurement(values)):
        raise OmicsReproError(
            f"{location} contains times or measurements. For task='survival', outcome (--outcome) "
            "must be the event's column, and time (--time) the follow-up time's."
        )
    task = options.task or _infer_task(values, location, options)
    classes: tuple[str, ...] = ()
    if task == "regression":
        labels = _parse_measurements(clinical, values, is_recoded, notes)
        _validate_measurements(labels, is_recoded, location)
    elif task == "multiclass":
        labels, classes = encode_classes(merge_spellings(values, notes), location, settings, notes)
    elif options.threshold is None:
        labels, classes = encode_two_classes(clinical, values, options, bool(time_columns), notes)
    else:
        numbers = _parse_measurements(clinical, values, is_recoded, notes)
        threshold = f"{options.threshold:g}"
        labels = (numbers > options.threshold).astype(float).where(numbers.notna())
        classes = f"{column} at most {threshold}", f"{column} above {threshold}"
        notes.append(f"Positive means {column!r} above {threshold}.")
    reason = f"whose {column!r} is missing{' or in neither class' * (len(classes) == 2)}"
    study = study.filter_rows(labels.notna(), "With a known outcome", reason, log)
    labels, survival = labels.dropna(), None
    if time_columns:
        time = follow_up.compute_follow_up(study.clinical, time_columns, labels, options, notes)
        survival = pd.DataFrame({"time": time, "event": labels == 1})
        if task == "survival":
            study, survival = follow_up.exclude_missing_times(study, survival, log)
            # Censoring is not a class, so a cohort may have none.
            labels, classes = survival["event"], ()
            _check_class_sizes(labels[labels] * 0, ("event",), settings, log)
        elif apply_horizon and options.horizon is not None:
            study, survival = follow_up.exclude_censored(study, survival, options.horizon, log)
            labels, day = survival["time"] < options.horizon, f"day {options.horizon:,g}"
            classes = f"no event before {day}", f"{classes[1]} before {day}"
    _check_class_sizes(labels, classes, settings, log)
    labels = labels.astype(float if task == "regression" else int).rename(column)
    return study, Outcome(task, labels, classes, survival, time_columns)


def align_classes(outcome: Outcome, expected: tuple[str, ...]) -> Outcome:
    """Give an external cohort's classes the training cohort's order and spelling."""
    if outcome.task != "multiclass":
        return outcome
    indices = {fold_separators(name): index for index, name in enumerate(expected)}
    if unknown := [name for name in outcome.classes if fold_separators(name) not in indices]:
        raise OmicsReproError(
            f"The external cohort has the class {unknown[0]!r}, which is not among the training "
            f"classes {format_names(expected, 12)}. Rename it with recode in its cohort.yml, or "
            "exclude it by recoding it as NA."
        )
    codes = {code: indices[fold_separators(name)] for code, name in enumerate(outcome.classes)}
    return outcome._replace(labels=outcome.labels.map(codes), classes=expected)


def _recode_values(
    clinical: ClinicalTable, column: str, settings: Settings, notes: list[str]
) -> tuple[pd.Series, pd.Series]:
    """Return the column as text with ``recode`` applied, and whether each value was recoded."""
    original = clinical.parse_categories(column).map(strip_zero_decimals, na_action="ignore")
    values, is_recoded = original.astype("str"), pd.Series(False, original.index)
    distinct = original.dropna().unique()
    spellings = set().union(*map(list_spellings, distinct))
    for old, new in settings.options.parse_recoding().items():
        is_absent = fold_case(strip_zero_decimals(old)) not in spellings
        if is_absent and (settings.is_new_data or fold_case(old) in MISSING_NUMBERS):
            continue
        is_match = original.isin(match_values(column, [old], distinct))
        values, is_recoded = values.mask(is_match, new), is_recoded | is_match
        replacement = "missing" if new is None else repr(new)
        notes.append(f"In {column!r}, recoded {old!r} ({is_match.sum():,}) as {replacement}.")
    # A replacement in another letter case joins the existing class.
    values = values.groupby(values.str.casefold()).transform("first").astype("str")
    if values.nunique() < 2:
        content = f"only {values.dropna().iloc[0]!r}" if values.count() else "no value"
        raise OmicsReproError(
            f"{clinical.locate_column(column)} contains {content} for the {len(values):,} matched "
            "patients. outcome must have at least two classes or values: choose another column."
        )
    return values.rename(column), is_recoded


def _is_measurement(values: pd.Series) -> bool:
    cells = to_strings(values.dropna().unique()).str.strip("<>≤≥=() ")
    return is_number(cells).sum() > _MAX_CODE_COUNT


def _infer_task(values: pd.Series, location: str, options: ReaderOptions) -> str:
    """Return the task, if the options or the values leave only one."""
    distinct = values.value_counts().index
    if options.list_binary_options() or len(distinct) == 2:
        return "binary"
    numbers = distinct[is_number(to_strings(distinct))]
    if not _is_measurement(values) and len(numbers) < len(distinct):
        return "multiclass"
    if is_survival_time_column(str(values.name)):
        raise OmicsReproError(
            f"{location} is named like a follow-up time, whose censoring a regression would "
            "ignore. Set task (--task) to survival, time (--time) to this column and outcome to "
            "the event's column; or, if no time is censored, set task to regression."
        )
    if _is_measurement(values) and numbers.str.contains(r"[.,]|[eE]-").any():
        return "regression"
    raise OmicsReproError(
        f"{location} contains {len(numbers):,} distinct numbers ({format_names(numbers, 6)}), "
        "which could be class codes or measurements. Set task (--task) to multiclass or "
        "regression; or, for two classes, set positive (--positive) or threshold (--threshold)."
    )


def _parse_measurements(
    clinical: ClinicalTable, values: pd.Series, is_recoded: pd.Series, notes: list[str]
) -> pd.Series:
    """Return the outcome as numbers. A recoded value is never taken for a missing-value code."""
    column = str(values.name)
    text = values[values.notna() & ~values.str.lower().isin(MISSING_NUMBERS)]
    text = text[~is_number(text)]
    text = text[
        ~text.str.fullmatch(r"(?i)[-+]?(inf\w*|[\d.,' ]+)")
    ]  # parse_numbers explains these.
    if len(text):
        value = text.iloc[0][:60]
        cause = "is a limit, not a measurement" if value[0] in "<>≤≥" else "is not a number"
        raise OmicsReproError(
            f"{clinical.locate_column(column)}, id {text.index[0]!r}: {value!r} {cause}. Replace "
            f"it with {format_recode_flag(value, 'NUMBER')}, or exclude those patients with "
            f"{format_recode_flag(value, 'NA')}."
        )
    cells = clinical.cells.assign(**{column: clinical.cells[column].mask(is_recoded, "")})
    numbers = mask_missing_codes(replace(clinical, cells=cells).parse_numbers(column), notes)
    replacements = values[is_recoded].fillna("")
    decimal_mark = "," if replacements.str.contains(",").any() else "."
    numbers[is_recoded] = parse_numbers(replacements, lambda _: "recode", decimal_mark)
    return numbers


def _validate_measurements(numbers: pd.Series, is_recoded: pd.Series, location: str) -> None:
    """Reject a two-valued outcome, and an extreme value that may be a missing-value code."""
    if numbers.nunique() < 3:
        raise OmicsReproError(
            f"{location} has {format_count(numbers.nunique(), 'distinct number')}, and "
            "task='regression' requires at least 3. Omit task for two classes."
        )
    for code in _POSSIBLE_MISSING_CODES:
        if not (count := ((numbers == code) & ~is_recoded).sum()):
            continue
        others = numbers[numbers != code].dropna()
        gap = max(others.min() - code, code - others.max())
        is_only_integer = (others % 1 == 0).mean() < 0.2 and (count > 1 or code != -1)
        is_only_negative = code < 0 <= others.min() and others.nunique() > _MAX_CODE_COUNT
        is_distant = gap > (others.max() - others.min()) / 2 and code != -1
        if gap > 0 and (is_only_integer or is_only_negative or is_distant):
            raise OmicsReproError(
                f"{location}: {code} ({format_count(count, 'patient')}) may be a missing-value "
                f"code, since the other values range from {others.min():g} to {others.max():g}. "
                f"Exclude it with {format_recode_flag(str(code), 'NA')}, or keep it with "
                f"{format_recode_flag(str(code), str(code))}."
            )


def _check_class_sizes(
    labels: pd.Series, classes: tuple[str, ...], settings: Settings, log: ReadLog
) -> None:
    if settings.is_new_data:  # It is scored once, not cross-validated.
        return
    for label, name in enumerate(classes):
        size = int((labels == label).sum())
        summary = f"The class {name!r} has {format_count(size, 'patient')}"
        if size < _MIN_FOLD_COUNT:
            remedy = "Change outcome, threshold, horizon or layers."
            if len(classes) > 2:
                remedy = (
                    f"Exclude it with {format_recode_flag(name, 'NA')}, or merge it with "
                    f"{format_recode_flag(name, 'OTHER_CLASS')}."
                )
            raise OmicsReproError(
                f"{summary}, and cross-validation needs at least {_MIN_FOLD_COUNT} in each class "
                f"({log.format_flow()}). {remedy}"
            )
        if size < _DEFAULT_FOLD_COUNT:
            log.notes.append(f"{summary}: too few for the default {_DEFAULT_FOLD_COUNT} folds.")
