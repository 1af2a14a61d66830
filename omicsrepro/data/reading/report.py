"""The text that ``omicsrepro data check`` prints."""

from collections.abc import Iterable, Mapping

from omicsrepro.data.cohort import Cohort, FlowStep
from omicsrepro.data.reading.cells import format_count
from omicsrepro.data.reading.names import is_id_column
from omicsrepro.data.reading.tables import ClinicalTable, MatchedStudy, ReadLog

_MAX_LISTED_CLASSES = 8
PRESELECTION_CAVEAT = (
    "Feature selection done before the data was loaded can't be detected. If the outcome helped "
    'to choose these features, every score here is too high, including the "leakage-free" ones.'
)


def describe_cohort(cohort: Cohort) -> str:
    """Return a plain-text summary of the outcome, layers, patient flow and notes of ``cohort``."""
    layers = [
        f"{name}: {format_count(feature_count, 'feature')}, {missing:.1f}% missing, scale {scale}"
        for name, feature_count, scale, missing in cohort.layer_table().itertuples()
    ]
    outcome = [f"{cohort.task}: {cohort.task.describe_outcome(cohort)}"]
    if cohort.task.has_positive_class:
        outcome = [
            f"{name}: {cohort.classes[label]} ({(cohort.outcome == label).sum():,})"
            for label, name in ((1, "positive"), (0, "negative"))
        ]
    return _format_report(
        f"{cohort.name}: {len(cohort):,} patients, ready to run",
        {"Outcome": outcome, "Layers": layers, **_build_log_sections(cohort.flow, cohort.notes)},
    )


def describe_study(name: str, study: MatchedStudy, log: ReadLog) -> str:
    """Return the same summary for a study without an outcome, with the candidate outcomes."""
    layers = [f"{n}: {format_count(len(m.features), 'feature')}" for n, m in study.layers.items()]
    candidates = _list_candidate_outcomes(study.clinical) or ["none has two values"]
    return _format_report(
        f"{name}: {len(study.clinical.cells):,} patients; no outcome is chosen yet",
        {
            "Layers": layers,
            **_build_log_sections(log.flow, log.notes),
            "Columns that could be the --outcome": candidates,
        },
    )


def _list_candidate_outcomes(clinical: ClinicalTable) -> list[str]:
    categorical, numeric = [], []
    for column in clinical.cells.columns:
        values = clinical.parse_annotation(column).dropna()
        counts, is_text = values.value_counts(), values.dtype == "str"
        if len(counts) < 2 or column == clinical.id_column or is_id_column(column):
            continue
        if len(counts) <= _MAX_LISTED_CLASSES:
            classes = (f"{value:{'' if is_text else 'g'}} ({n:,})" for value, n in counts.items())
            categorical.append(f"{column}: {', '.join(classes)}")
        elif not is_text:
            numeric.append(f"{column}: numbers from {values.min():g} to {values.max():g}")
    return categorical + numeric


def _build_log_sections(flow: Iterable[FlowStep], notes: Iterable[str]) -> dict[str, list[str]]:
    return {
        "Patients": [f"{count:>7,}  {step}" for step, count in flow],
        "What was read, matched and excluded": list(notes),
    }


def _format_report(title: str, sections: Mapping[str, list[str]]) -> str:
    lines = [title]
    for heading, items in sections.items():
        lines += ["", heading, *(f"  {item}" for item in items)] if items else []
    return join_printable_lines(lines)


def join_printable_lines(lines: Iterable[str]) -> str:
    """Join ``lines`` without control characters: a cell may contain terminal escape codes."""
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)
