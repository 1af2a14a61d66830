"""Follow-up times: their columns, their units, and the patients that a horizon excludes."""

import re

import pandas as pd

from omicsrepro.data.reading.cells import format_count, format_names, mask_missing_codes
from omicsrepro.data.reading.names import normalize_name
from omicsrepro.data.reading.options import ReaderOptions
from omicsrepro.data.reading.tables import ClinicalTable, MatchedStudy, ReadLog
from omicsrepro.errors import OmicsReproError

_DAYS_PER_UNIT = {"days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}
_MAX_FOLLOW_UP_YEARS = 120
_DEATH_TIME_COLUMN = re.compile(r"days to death|death days to")
_LAST_CONTACT_COLUMN = re.compile(r"days to last follow ?up|last contact days to")


def find_time_columns(clinical: ClinicalTable, outcome: str, options: ReaderOptions) -> list[str]:
    """Return the ``time`` columns; if they are required, they default to the conventional ones."""
    if options.time or (options.horizon is None and options.task != "survival"):
        return list(map(clinical.find_column, options.time))
    names = {column: normalize_name(column) for column in clinical.cells.columns}
    stem = re.sub(" (status|event)$", "", normalize_name(outcome))
    pattern = re.compile(rf"{re.escape(stem)} (time|days|months|years)")
    columns = [column for column in names if pattern.fullmatch(names[column])][:1]
    if not columns and "vital status" in normalize_name(outcome):
        deaths = [column for column in names if _DEATH_TIME_COLUMN.search(names[column])]
        contacts = [column for column in names if _LAST_CONTACT_COLUMN.search(names[column])]
        columns = deaths + contacts if deaths and contacts else []
    if not columns:
        raise OmicsReproError(
            f"{'horizon' if options.horizon else "task='survival'"} requires each patient's "
            "follow-up time. Set time (--time) to one of "
            f"{format_names(list(names), 40)}."
        )
    return columns


def compute_follow_up(
    clinical: ClinicalTable,
    columns: list[str],
    event: pd.Series,
    options: ReaderOptions,
    notes: list[str],
) -> pd.Series:
    """Return the days to the event or to the last contact, which never replaces a death's time."""
    units = {column: _get_time_unit(column, options.time_unit) for column in columns}
    days = pd.DataFrame({c: mask_missing_codes(clinical.parse_numbers(c), notes) for c in columns})
    days *= [_DAYS_PER_UNIT[units[column]] for column in days]
    days = days.round(6)  # A time that equals the horizon must not fall below it by rounding.
    time = days.max(axis=1)
    event_columns = [
        column
        for column in columns
        if "death" in normalize_name(column) or days.loc[event == 0, column].isna().all()
    ]
    if 0 < len(event_columns) < len(columns):
        time = time.mask(event == 1, days[event_columns].max(axis=1))
    sources = " or ".join(f"{column!r} in {units[column]}" for column in columns)
    if time.quantile(0.9) > _MAX_FOLLOW_UP_YEARS * _DAYS_PER_UNIT["years"]:
        raise OmicsReproError(
            f"The follow-up ({sources}) reaches {time.max() / _DAYS_PER_UNIT['years']:,.0f} years. "
            "Correct time_unit (--time-unit), or the unit in the column's name."
        )
    if (time <= 0).sum() > time.count() / 2:
        raise OmicsReproError(
            f"The follow-up ({sources}) is zero or negative for {(time <= 0).sum():,} of "
            f"{time.count():,} patients. Set time (--time) to the time from baseline to the event "
            "or to the last contact."
        )
    notes.append(f"Follow-up is {sources}.")
    if zero_count := int((time == 0).sum()):
        notes.append(f"The follow-up is 0 for {format_count(zero_count, 'patient')}.")
    if (time < 0).any():
        notes.append(
            f"Read as missing the negative follow-up of {format_names(time.index[time < 0])}."
        )
    return time.where(time >= 0)


def _get_time_unit(column: str, time_unit: str | None) -> str:
    words = normalize_name(column).split()
    units = [unit for unit in _DAYS_PER_UNIT if unit in words or unit[:-1] in words]
    if time_unit and units and time_unit not in units:
        raise OmicsReproError(f"time_unit={time_unit!r} contradicts the column name {column!r}.")
    if time_unit or len(units) == 1:
        return time_unit or units[0]
    if re.fullmatch(r"(OS|DSS|DFI|PFI|RFS)\.time", column):
        return "days"  # Xena's convention.
    raise OmicsReproError(
        f"The unit of {column!r} is unknown. Set time_unit (--time-unit) to days, weeks, months or "
        "years."
    )


def exclude_missing_times(
    study: MatchedStudy, survival: pd.DataFrame, log: ReadLog
) -> tuple[MatchedStudy, pd.DataFrame]:
    """Keep the patients who have a follow-up time."""
    has_time = survival["time"].notna()
    for is_event, has_times in has_time.groupby(survival["event"]):
        if has_times.mean() < 0.2:
            raise OmicsReproError(
                f"Only {has_times.sum():,} of the {len(has_times):,} patients "
                f"{'with' if is_event else 'without'} the event have a follow-up time. If events "
                "and last contacts have separate columns, give both as time (--time)."
            )
    study = study.filter_rows(has_time, "With a follow-up time", "without a follow-up time", log)
    return study, survival[has_time]


def exclude_censored(
    study: MatchedStudy, survival: pd.DataFrame, horizon: float, log: ReadLog
) -> tuple[MatchedStudy, pd.DataFrame]:
    """Keep the patients whose state at ``horizon`` is known."""
    study, survival = exclude_missing_times(study, survival, log)
    is_known = survival["event"] | (survival["time"] >= horizon)
    reason = f"censored before day {horizon:,g}, whose class is unknown"
    study = study.filter_rows(is_known, f"Not censored before day {horizon:,g}", reason, log)
    if not is_known.all():
        log.notes.append(
            "Excluding censored patients inflates the rate of early events, so a predicted "
            "probability is not an absolute risk."
        )
    return study, survival[is_known]
