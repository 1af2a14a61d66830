"""Screening a new cohort for outcome copies, raw counts and duplicate rows.

Each function appends what it found to ``notes``.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from omicsrepro.data.counts import is_count_matrix
from omicsrepro.data.duplicates import find_duplicate_clusters, merge_groups
from omicsrepro.data.outcome_copies import find_label_copies, find_monotonic_copies
from omicsrepro.data.table import CLINICAL, Layer, Scale, Table
from omicsrepro.data.tasks import Task
from omicsrepro.data.validation import build_omics_frame, format_examples
from omicsrepro.errors import OmicsReproError


def drop_outcome_copies(
    frame: pd.DataFrame,
    source: str,
    task: Task,
    outcome: pd.Series,
    survival: pd.DataFrame | None,
    notes: list[str],
    is_present: np.ndarray | None = None,
) -> pd.DataFrame:
    """Return ``frame`` without the columns that copy or recode the outcome or the follow-up.

    Args:
        frame: A layer or the covariates, aligned with ``outcome``.
        source: The frame's name in the note.
        task: The outcome type.
        outcome: Each row's encoded outcome.
        survival: Each row's ``time`` and ``event``.
        notes: The cohort's notes.
        is_present: Which patients have the layer. Lacking a layer is no property of its columns.
    """
    layer = Layer.from_frame(frame)
    is_present = np.ones(len(frame), dtype=bool) if is_present is None else is_present

    def select_rows(mask: np.ndarray) -> np.ndarray:
        return layer.values if mask.all() else layer.values[mask]

    columns = task.find_outcome_copies(select_rows(is_present), outcome.to_numpy()[is_present])
    if survival is not None:
        is_followed = is_present & survival["time"].notna().to_numpy()
        values = select_rows(is_followed)
        columns += find_label_copies(values, survival["event"].to_numpy()[is_followed])
        columns += find_monotonic_copies(values, survival["time"].to_numpy()[is_followed])
    if not (columns := sorted(set(columns))):
        return frame
    notes.append(
        f"{source}: excluded {format_examples(frame.columns[columns], 8)} ({len(columns):,} in "
        "all), as a copy or recoding of the outcome or the follow-up."
    )
    if layer.categories:
        return frame.drop(columns=frame.columns[columns])
    layer = layer.select_columns(np.delete(np.arange(frame.shape[1]), columns))
    return build_omics_frame(layer.values, frame.index, layer.features)


def infer_scales(
    layers: Mapping[str, pd.DataFrame], scales: Mapping[str, Scale], notes: list[str]
) -> dict[str, Scale]:
    """Return the stated ``scales``, and ``"counts"`` for the other ``layers`` that are counts."""
    scales = {name: scale for name, scale in scales.items() if name in layers}
    for name, frame in layers.items():
        if name not in scales and name != CLINICAL and is_count_matrix(frame.to_numpy()):
            scales[name] = "counts"
        if scales.get(name) == "counts":
            if name == CLINICAL or (frame.to_numpy() < 0).any():
                raise OmicsReproError(
                    f"scales[{name!r}] is 'counts', which requires an omics layer without negative "
                    "values. Use 'log2' or 'other'."
                )
            notes.append(
                f"Layer {name!r} contains raw counts, so models receive log2(CPM + 1). To prevent "
                "that, set its scale to 'linear' or 'other'."
            )
    return scales


def group_duplicates(table: Table, notes: list[str]) -> pd.Series | None:
    """Return the groups of ``table``, merged so that duplicate rows share a group."""
    clusters = find_duplicate_clusters(table)
    groups = table.index.to_series(name="group") if table.groups is None else table.groups
    merged = merge_groups(groups, clusters)
    if merged.nunique() == groups.nunique():
        return table.groups
    is_duplicate = np.bincount(clusters)[clusters] > 1
    ids = pd.Series(table.index.astype(str)[is_duplicate])
    examples = ids.groupby(clusters[is_duplicate]).agg(" = ".join)
    notes.append(
        f"{len(ids):,} rows are duplicates or near-duplicates, probably samples of "
        f"{len(examples):,} patients ({format_examples(examples, 5)}). Each set stays on one side "
        f"of every split: {merged.nunique():,} groups."
    )
    return merged
