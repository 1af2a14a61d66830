"""Matching a cohort's tables by patient id, with a record of every exclusion."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from omicsrepro.data import validation
from omicsrepro.data.table import CLINICAL
from omicsrepro.data.tasks import Task
from omicsrepro.data.validation import format_examples
from omicsrepro.errors import OmicsReproError, build_unknown_name_error


class PatientMatcher:
    """Selects the patients who have an outcome and the layers, and aligns tables with them.

    Args:
        layers: A frame for each layer, indexed by patient id.
        labels: The encoded outcome, with NaN where it is unknown, indexed by patient id.
        flow: The inclusion criteria that were already applied, each with its patient count.
        notes: The cohort's notes so far.
        keep_incomplete: Whether one layer suffices. Otherwise a patient needs every layer.
    """

    def __init__(
        self,
        layers: Mapping[str, pd.DataFrame],
        labels: pd.Series,
        flow: Iterable[tuple[str, int]],
        notes: Iterable[str],
        keep_incomplete: bool,
    ) -> None:
        ids = validation.get_patient_ids(labels, "outcome")
        row_indices = {
            name: validation.find_row_indices(frame, ids, f"Layer {name!r}")
            for name, frame in layers.items()
        }
        self.flow = list(flow) or [("Listed with the outcome", len(ids))]
        self.notes = [*notes, *_validate_default_indexes([labels, *layers.values()])]
        criteria = {"a known outcome": labels.notna().to_numpy()}
        if keep_incomplete:
            criteria["any layer"] = np.any(
                [
                    (rows >= 0) & _find_observed_rows(layers[n])[rows]
                    for n, rows in row_indices.items()
                ],
                axis=0,
            )
        else:
            criteria |= {f"the layer {name}": rows >= 0 for name, rows in row_indices.items()}
        is_included = np.ones(len(ids), dtype=bool)
        for criterion, is_met in criteria.items():
            excluded_ids = ids[is_included & ~is_met]
            is_included &= is_met
            if len(excluded_ids):
                self.flow.append((f"With {criterion}", int(is_included.sum())))
                self.notes.append(
                    f"Excluded for lack of {criterion}: {len(excluded_ids):,} "
                    f"({format_examples(excluded_ids)})."
                )
        self.outcome = labels[is_included]
        self._ids, self._is_included = ids[is_included], is_included
        self._layers, self._row_indices = layers, row_indices
        self._keep_incomplete = keep_incomplete

    def validate_outcome(self, task: Task, classes: tuple[str, ...]) -> None:
        """Raise unless ``task``, with ``classes``, can be learnt from the selected patients."""
        remaining = task.describe_degeneracy(self.outcome, classes) if len(self._ids) else "no row"
        if remaining:
            counts = "; ".join(f"{criterion}: {count:,}" for criterion, count in self.flow)
            remedy = " Remove the layer that excludes the others, or use missing_layers='keep'."
            is_layer_excluding = any(step.startswith("With the layer") for step, _ in self.flow)
            raise OmicsReproError(
                f"Among the patients with an outcome and "
                f"{'a' if self._keep_incomplete else 'every'} layer, {remaining} remains. "
                f"{counts}.{remedy * is_layer_excluding}"
            )

    def find_present_rows(self, name: str, layer: pd.DataFrame) -> np.ndarray:
        """Return which patients have the aligned ``layer`` called ``name``, and note the others."""
        is_present = self._row_indices[name][self._is_included] >= 0
        if self._keep_incomplete and name != CLINICAL:
            is_present &= _find_observed_rows(layer)
        if len(absent_ids := self._ids[~is_present]):
            self.notes.append(
                f"Kept without the layer {name}: {len(absent_ids):,} "
                f"({format_examples(absent_ids)})."
            )
        return is_present

    def align_layer(self, name: str) -> pd.DataFrame:
        """Return the selected rows of the layer ``name``, converted to its storage types."""
        frame, rows, source = self._layers[name], self._row_indices[name], f"Layer {name!r}"
        if len(unlisted_ids := frame.index.delete(rows[rows >= 0])):
            self.notes.append(
                f"{source} has patients who are not listed with the outcome: "
                f"{len(unlisted_ids):,} excluded ({format_examples(unlisted_ids)})."
            )
        if name == CLINICAL:
            aligned = self._select_rows(frame, rows[self._is_included])
            return validation.convert_clinical_table(aligned, source, self.outcome.name)
        return validation.convert_omics_layer(
            frame, rows[self._is_included], self.outcome.index, source
        )

    def align_table(self, frame: pd.DataFrame, source: str) -> pd.DataFrame:
        """Return the selected rows of ``frame``, which messages call ``source``."""
        validation.validate_columns(frame, source)
        rows = validation.find_row_indices(frame, self._ids, source)
        if len(absent_ids := self._ids[rows < 0]):
            self.notes.append(
                f"{source} has no row for {len(absent_ids):,} patients "
                f"({format_examples(absent_ids)})."
            )
        return self._select_rows(frame, rows)

    def align_clinical_table(self, frame: pd.DataFrame, source: str) -> pd.DataFrame:
        """Return ``align_table(frame, source)`` as float32 and categorical columns."""
        aligned = self.align_table(frame, source)
        return validation.convert_clinical_table(aligned, source, self.outcome.name)

    def align_groups(self, groups: pd.Series) -> pd.Series:
        """Return the value of ``groups`` for each selected patient."""
        validation.validate_series(groups, "groups")
        groups = self._select_rows(groups, validation.find_row_indices(groups, self._ids, "groups"))
        if groups.isna().any():
            raise OmicsReproError(
                f"groups has no value for {format_examples(self._ids[groups.isna()])}. Every row "
                "needs one."
            )
        return groups

    def align_site(self, site: pd.Series | str, tables: Iterable[Any]) -> pd.Series:
        """Return each patient's ``site``, which may name a column of one of ``tables``."""
        if isinstance(site, str):
            columns = {n: table[n] for table in tables if table is not None for n in table}
            if not columns:
                raise OmicsReproError(
                    f"site={site!r} must name a column of annotations, covariates or the clinical "
                    "layer, and none is given. Pass a Series indexed by patient id."
                )
            if site not in columns:
                raise build_unknown_name_error("site column", site, columns)
            site = columns[site]
        validation.validate_series(site, "site")
        aligned = self.align_table(site.to_frame("site"), "site")["site"]
        return validation.normalize_labels(aligned).rename(site.name or "site")

    def _select_rows(self, table: Any, rows: np.ndarray) -> Any:
        """Return ``rows`` of ``table``, with missing values for the row index -1."""
        return table.reset_index(drop=True).reindex(rows).set_axis(self.outcome.index)


def _find_observed_rows(frame: pd.DataFrame) -> np.ndarray:
    return frame.notna().any(axis=1).to_numpy()


def _validate_default_indexes(tables: list[pd.DataFrame | pd.Series]) -> list[str]:
    """Accept row numbers as ids only if every table has the same ones, and return a note."""
    if not any(t.index.name is None and t.index.equals(pd.RangeIndex(len(t))) for t in tables):
        return []
    if len({frozenset(table.index) for table in tables}) > 1:
        raise OmicsReproError(
            "A table is indexed by row numbers and the others have a different index, so patients "
            "cannot be matched. Make the patient id the index of each, with set_index."
        )
    return ["The tables have no patient ids, so their row numbers are used as the ids."]
