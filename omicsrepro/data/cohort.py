"""A cohort: patients, their omics layers and one outcome."""

import hashlib
from collections.abc import Iterable, Mapping, MutableMapping
from dataclasses import dataclass, field, replace
from html import escape
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from omicsrepro.data import rows, screening, validation
from omicsrepro.data.assembly import PatientMatcher
from omicsrepro.data.counts import compute_log_cpm
from omicsrepro.data.permutation import draw_permutation
from omicsrepro.data.table import CLINICAL, Layer, Scale, Table, align_rows
from omicsrepro.data.tasks import BINARY, SURVIVAL, Task, get_label_task, get_task, infer_task
from omicsrepro.data.validation import build_omics_frame, format_examples
from omicsrepro.errors import OmicsReproError, build_unknown_name_error
from omicsrepro.parameter_validation import PositiveFloat, validate_parameter

_SHUFFLED_SUFFIX = " (shuffled)"
_SHUFFLED_NOTE = "The outcomes were shuffled among the patients, as a negative control."
# The patient-flow steps of the reader and of brca-survival that exclude censored patients.
_HORIZON_FLOW_STEPS = ("Not censored before day", "Died, or followed for five years")


class FlowStep(NamedTuple):
    """One row of a patient-flow table: an inclusion criterion, and the patient count after it."""

    step: str
    patients: int


def build_flow_table(steps: Iterable[tuple[str, int]]) -> pd.DataFrame:
    """Return ``steps``, pairs of criterion and patient count, as a table with the exclusions."""
    table = pd.DataFrame(steps, columns=["Step", "Patients"]).set_index("Step")
    return table.assign(**{"Left out": (-table["Patients"].diff()).fillna(0).astype(int)})


class _AlignedLayers(dict[str, pd.DataFrame]):
    """A dict that aligns each assigned frame with ``index``."""

    def __init__(self, index: pd.Index, frames: Mapping[str, pd.DataFrame]) -> None:
        self.index = index
        self.update(frames)

    def __setitem__(self, name: str, frame: pd.DataFrame) -> None:
        super().__setitem__(name, align_rows(frame, self.index, f"Layer {name!r}"))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.index, dict(self))

    update = MutableMapping.update  # dict.update bypasses __setitem__.


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """Patients with their layers and outcome. Every table is aligned with the outcome by id."""

    layers: Mapping[str, pd.DataFrame]
    """The features. Omics layers are float32; the layer ``clinical`` may hold categories."""
    outcome: pd.Series
    """The class code (1 is the positive of two), the value, or for survival the event as 0 or 1."""
    name: str = "cohort"
    description: str = ""
    classes: tuple[str, ...] = ("negative", "positive")
    """The names of the codes in ``outcome``; empty for regression."""
    covariates: pd.DataFrame | None = None
    """Clinical variables known at diagnosis, for the clinical-only baseline."""
    annotations: pd.DataFrame | None = None
    """Patient attributes that are never features, such as the year of diagnosis."""
    survival: pd.DataFrame | None = None
    """Follow-up, as the columns ``time`` (days) and ``event`` (True for a death)."""
    groups: pd.Series | None = None
    """Each row's group. No split separates the rows of a group."""
    scales: Mapping[str, Scale] = field(default_factory=dict)
    """The scale of each layer as it is stored in ``layers``; by default ``"other"``."""
    flow: tuple[FlowStep, ...] = ()
    notes: tuple[str, ...] = ()
    """How the data differs from a paper's, and what was excluded."""
    simulated: bool = False
    task: Task = BINARY
    """The outcome type, which equals "binary", "multiclass", "survival" or "regression"."""
    site: pd.Series | None = None
    """Each patient's hospital or batch. It is not a feature."""
    horizon: float | None = None
    """The time at which survival probabilities are scored; by default the median event time."""

    def __post_init__(self) -> None:
        validation.validate_series(self.outcome, "outcome")
        task, index = get_task(self.task), self.outcome.index
        object.__setattr__(self, "task", task)
        if task.label_dtype is float:
            object.__setattr__(self, "classes", ())
        if task.has_follow_up and (self.survival is None or self.survival["time"].hasnans):
            raise OmicsReproError(
                "With task='survival', survival must have every patient's time. Use "
                "Cohort.from_frames, or to_survival() on a cohort with follow-up."
            )
        validate_parameter("horizon", self.horizon, PositiveFloat | None)
        # Derived cohorts share one dict, whose identity keys the evaluation's table cache.
        if not (isinstance(self.layers, _AlignedLayers) and self.layers.index.equals(index)):
            object.__setattr__(self, "layers", _AlignedLayers(index, self.layers))
        for name in ("covariates", "annotations", "survival", "groups", "site"):
            if (table := getattr(self, name)) is not None:
                object.__setattr__(self, name, align_rows(table, index, name))

    @staticmethod
    def from_frames(
        frames: Mapping[str, pd.DataFrame],
        outcome: pd.Series | pd.DataFrame,
        *,
        task: str | None = None,
        positive: object = None,
        name: str = "cohort",
        description: str = "",
        classes: tuple[str, ...] | None = None,
        covariates: pd.DataFrame | None = None,
        annotations: pd.DataFrame | None = None,
        survival: pd.DataFrame | None = None,
        groups: pd.Series | None = None,
        site: pd.Series | str | None = None,
        missing_layers: Literal["drop", "keep"] = "drop",
        horizon: float | None = None,
        scales: Mapping[str, Scale] | None = None,
        flow: Iterable[tuple[str, int]] = (),
        notes: Iterable[str] = (),
        find_duplicates: bool = True,
    ) -> Cohort:
        """Build a cohort from data frames that have patients as rows and their ids as the index.

        Rows are matched by id. A patient who lacks the outcome, or by default a layer, is excluded
        and counted in ``flow`` and ``notes``. A feature that copies or recodes the outcome or the
        follow-up is dropped, and named in ``notes``.

        Args:
            frames: A frame for each layer. Only the layer ``clinical`` may contain text.
            outcome: Classes or numbers, with NaN where the outcome is unknown. For survival, a
                frame with the columns ``time`` and ``event``.
            task: ``"binary"``, ``"multiclass"``, ``"survival"`` or ``"regression"``. It is
                inferred, except from numbers that could be either classes or measurements.
            positive: The value of the positive class; optional for 0 and 1, or False and True.
            name: The cohort's name in tables and reports.
            description: A sentence that describes the cohort.
            classes: Names for the negative and the positive class, by default their values. For
                more classes, the values in another order, or new names for the sorted values.
            covariates: Clinical variables known at diagnosis, for the clinical-only baseline.
            annotations: Patient attributes that are never features.
            survival: Follow-up, as the columns ``time`` (days) and ``event``.
            groups: Each row's group, such as its patient. No split separates a group.
            site: Each patient's hospital or batch, or the name of its column in ``annotations``,
                ``covariates`` or the clinical layer.
            missing_layers: ``"keep"`` keeps each patient who has any layer, with missing values
                in the others. ``"drop"`` keeps only those who have every layer.
            horizon: The time at which survival probabilities are scored.
            scales: ``"log2"``, ``"linear"``, ``"counts"`` or ``"other"``, by layer name. Counts
                reach models as log2(CPM + 1), and are recognised if the layer is not listed.
            flow: The inclusion criteria that were already applied, each with its patient count.
            notes: Remarks to show with the cohort.
            find_duplicates: Whether rows with identical or nearly identical features are grouped.

        >>> rna = pd.DataFrame({"ESR1": [9.1, 2.5, 8.7]}, index=["a", "b", "c"])
        >>> status = pd.Series({"b": "dead", "a": "alive", "c": None})
        >>> Cohort.from_frames({"rna": rna}, outcome=status, positive="dead")
        Cohort 'cohort': 2 patients (1 dead, 1 alive); rna 1
        """
        validation.validate_layers(frames)
        scales = dict(scales or {})
        for layer_name, scale in scales.items():
            if layer_name not in frames:
                raise build_unknown_name_error("layer", layer_name, frames)
            validate_parameter(f"scales[{layer_name!r}]", scale, Scale)
        validate_parameter("missing_layers", missing_layers, Literal["drop", "keep"])
        task = infer_task(outcome, positive) if task is None else get_task(task)
        if positive is not None and not task.has_positive_class:
            raise OmicsReproError(
                f"positive={positive!r} applies only to task='binary', not to task={task!r}. "
                "Omit it, or recode the outcome."
            )
        labels, class_names, follow_up = task.encode_outcome(outcome, positive, classes)
        if classes is not None and len(classes) != len(class_names):
            raise OmicsReproError(
                f"classes must have {len(class_names)} names, for {list(class_names)}, "
                f"not {classes!r}."
            )
        survival = survival if follow_up is None else follow_up
        matcher = PatientMatcher(frames, labels, flow, notes, missing_layers == "keep")
        matcher.validate_outcome(task, class_names)
        labels = matcher.outcome.astype(task.label_dtype)
        if site is not None:
            site = matcher.align_site(site, [frames.get(CLINICAL), covariates, annotations])
        layers = {layer_name: matcher.align_layer(layer_name) for layer_name in frames}
        if covariates is not None:
            covariates = matcher.align_clinical_table(covariates, "The covariate table")
        if annotations is not None:
            annotations = matcher.align_table(annotations, "The annotation table")
        if survival is not None:
            survival = matcher.align_table(survival, "The survival table")
            survival = validation.convert_survival_table(survival)
        if groups is not None:
            groups = matcher.align_groups(groups)
        notes = matcher.notes

        def screen_frame(frame: pd.DataFrame, source: str, is_present: Any = None) -> pd.DataFrame:
            return screening.drop_outcome_copies(
                frame, source, task, labels, survival, notes, is_present
            )

        layers = {
            key: screen_frame(frame, f"Layer {key!r}", matcher.find_present_rows(key, frame))
            for key, frame in layers.items()
        }
        if not (layers := {key: frame for key, frame in layers.items() if not frame.empty}):
            raise OmicsReproError(f"frames has no usable feature. {notes[-1]}")
        if covariates is not None:
            covariates = screen_frame(covariates, "The covariate table")
        cohort = Cohort(
            layers,
            labels,
            name,
            description,
            classes=tuple(classes or class_names),
            covariates=None if covariates is None or covariates.empty else covariates,
            annotations=annotations,
            survival=survival,
            groups=groups,
            scales=screening.infer_scales(layers, scales, notes),
            flow=tuple(FlowStep(*step) for step in matcher.flow),
            task=task,
            site=site,
            horizon=horizon,
        )
        cohort.validate_horizon(horizon)
        if validate_parameter("find_duplicates", find_duplicates, bool):
            groups = screening.group_duplicates(cohort.table, notes)
        return replace(cohort, groups=groups, notes=tuple(notes))

    @property
    def table(self) -> Table:
        """The layers as the ``X`` of ``fit`` and ``predict``, with counts as log2(CPM + 1)."""
        index, layers = self.outcome.index, {}
        for name, frame in self.layers.items():
            frame = align_rows(frame, index, f"Layer {name!r}")  # It may have been sorted in place.
            layer = Layer.from_frame(frame, self.scales.get(name, "other"))
            if layer.scale == "counts":
                layer = replace(layer, values=compute_log_cpm(layer.values), scale="log2")
            layers[name] = layer
        return Table(layers, index, self.groups)

    @property
    def labels(self) -> pd.Series:
        """The outcome as a step receives it, indexed by patient, role, group and any follow-up."""
        follow_up = self.survival if self.task.has_follow_up else None
        if self.classes and not (is_code := np.isin(self.outcome, range(len(self.classes)))).all():
            raise OmicsReproError(
                f"With task={self.task!r}, outcome must hold the codes 0 to {len(self.classes) - 1}"
                f" of classes, not {self.outcome[~is_code].tolist()[0]!r}. Use Cohort.from_frames."
            )
        outcome = self.outcome.astype(self.task.label_dtype)
        return rows.attach_row_metadata(outcome, self.groups, follow_up)

    @property
    def target(self) -> np.ndarray:
        """The outcome as the ``y`` of a scikit-learn or scikit-survival estimator."""
        return self.task.get_target(self.labels)

    @property
    def has_layer(self) -> pd.DataFrame:
        """Whether each patient (row) has any value in each layer (column)."""
        masks = {
            name: pd.Series(Layer.from_frame(frame).is_present, frame.index)
            for name, frame in self.layers.items()
        }
        return pd.DataFrame(masks, self.outcome.index)

    def get_horizon(self) -> float | None:
        """Return ``horizon`` or else the median event time; None unless the task is survival."""
        if not self.task.has_follow_up:
            return None
        return float(self.horizon) if self.horizon else self.task.get_default_horizon(self.labels)

    def validate_horizon(self, horizon: float | None) -> None:
        """Raise ``OmicsReproError`` unless ``horizon`` is None or within the follow-up."""
        if horizon is None:
            return
        if not self.task.has_follow_up or self.survival is None:
            raise OmicsReproError(
                f"horizon={horizon!r} applies only to task='survival', not to task={self.task!r}."
            )
        times = self.survival["time"]
        if not (first := times[self.outcome == 1].min()) <= horizon < times.max():
            raise OmicsReproError(
                f"horizon must be from the first event, at {first:g}, to before the end of "
                f"follow-up, at {times.max():g}, in the unit of the times, not {horizon!r}."
            )

    def drop_empty_classes(self) -> Cohort:
        """Return the cohort with only the classes that have patients, if two or more do."""
        codes, present = pd.factorize(self.outcome, sort=True)
        if not self.task.has_classes or not 2 <= len(present) < len(self.classes):
            return self
        outcome = pd.Series(codes, self.outcome.index, name=self.outcome.name)
        classes = tuple(self.classes[code] for code in present)
        return replace(self, outcome=outcome, classes=classes, task=get_label_task(outcome))

    def to_survival(self) -> Cohort:
        """Return the patients with follow-up, with the time to the event as their outcome.

        Raises:
            OmicsReproError: If there is no follow-up, or a horizon has excluded censored patients.
        """
        if self.survival is None:
            raise OmicsReproError(
                f"The cohort {self.name!r} has no follow-up times. Use target-os, or set the "
                "reader option time (--time) to your time column."
            )
        for before, after in pairwise(self.flow):
            if after.step.startswith(_HORIZON_FLOW_STEPS) and after.patients < before.patients:
                raise OmicsReproError(
                    f"The cohort {self.name!r} excludes {before.patients - after.patients:,} "
                    f"censored patients ({after.step!r}), which biases a survival model. Read it "
                    "with task='survival' or apply_horizon=False. For brca-survival, use "
                    'load_cohort("brca-survival", censored="short-term").'
                )
        events, classes, _ = SURVIVAL.encode_outcome(self.survival)
        cohort = self.subset(events.notna(), "With a follow-up time") if events.hasnans else self
        return replace(cohort, outcome=events.dropna().astype(int), classes=classes, task=SURVIVAL)

    def __len__(self) -> int:
        return len(self.outcome)

    def fingerprint(self) -> str:
        """Return a SHA-256 hash of the layers, the outcome and the groups."""
        groups = None if self.groups is None else self.groups.tolist()
        parts = (self.table.fingerprint(), self.target.tolist(), groups)
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def flow_table(self) -> pd.DataFrame:
        """Return each inclusion criterion, with the number of patients remaining and excluded."""
        return build_flow_table(self.flow or [FlowStep("Patients", len(self))])

    def layer_table(self) -> pd.DataFrame:
        """Return each layer's number of features, scale and percentage of missing values."""
        records = [
            (
                name,
                len(layer.features),
                self.scales.get(name, "other"),
                _compute_missing_percentage(layer.values),
            )
            for name, layer in self.table.layers.items()
        ]
        columns = ["Layer", "Features", "Scale", "Missing (%)"]
        return pd.DataFrame(records, columns=columns).set_index("Layer")

    def shuffled(self, seed: int = 0) -> Cohort:
        """Return the same patients with the outcome permuted: a negative control.

        Groups exchange their outcomes as blocks, which are also permuted within. Follow-up is
        permuted with the outcome.

        Args:
            seed: The seed of the permutation.

        Raises:
            OmicsReproError: If too few permutations exist, or they would retain most outcomes.
        """
        rng, targets = np.random.default_rng(seed), self.task.get_numeric_targets(self.labels)
        source_indices = draw_permutation(targets, self.groups, rng)

        def permute_rows(table: Any) -> Any:
            return (
                None if table is None else table.iloc[source_indices].set_axis(self.outcome.index)
            )

        return replace(
            self,
            outcome=permute_rows(self.outcome),
            survival=permute_rows(self.survival),
            name=self.name.removesuffix(_SHUFFLED_SUFFIX) + _SHUFFLED_SUFFIX,
            notes=tuple(dict.fromkeys((_SHUFFLED_NOTE, *self.notes))),
        )

    def subset(self, patients: Any, reason: str = "Chosen subset") -> Cohort:
        """Return the cohort of some of the patients.

        Args:
            patients: A boolean mask, or a list of patient ids.
            reason: The inclusion criterion to record in ``flow``.
        """
        try:
            index = self.outcome.loc[patients].index
        except (KeyError, IndexError, AttributeError, pd.errors.IndexingError) as error:
            raise OmicsReproError(
                f"patients must be a list of the cohort's ids or a boolean mask: {error}"
            ) from error
        if not index.is_unique:
            raise OmicsReproError(
                f"patients has duplicate ids: {format_examples(index[index.duplicated()])}."
            )

        def select_rows(table: Any) -> Any:
            return None if table is None else table.loc[index]

        def select_layer_rows(frame: pd.DataFrame) -> pd.DataFrame:
            if set(frame.dtypes) != {np.dtype(np.float32)}:
                return select_rows(frame)
            return build_omics_frame(
                frame.to_numpy()[frame.index.get_indexer(index)], index, frame.columns
            )

        return replace(
            self,
            layers={name: select_layer_rows(frame) for name, frame in self.layers.items()},
            outcome=select_rows(self.outcome),
            covariates=select_rows(self.covariates),
            annotations=select_rows(self.annotations),
            survival=select_rows(self.survival),
            groups=select_rows(self.groups),
            site=select_rows(self.site),
            flow=(*self.flow, FlowStep(reason, len(index))),
        )

    def _format_patient_counts(self) -> str:
        unit = "simulated patients" if self.simulated else "patients"
        if self.groups is not None:
            unit += f" in {self.groups.nunique():,} groups"
        return f"{len(self):,} {unit} ({self.task.describe_outcome(self)})"

    def __repr__(self) -> str:
        feature_counts = ", ".join(
            f"{name} {self.layers[str(name)].shape[1]:,}" + f" ({count:,} lack it)" * bool(count)
            for name, count in (~self.has_layer).sum().items()
        )
        return f"Cohort {self.name!r}: {self._format_patient_counts()}; {feature_counts}"

    def _repr_html_(self) -> str:
        layers = self.layer_table().reset_index()
        formats = {"Features": "{:,}".format, "Missing (%)": "{:.2f}".format}
        table = layers.to_html(index=False, border=0, formatters=formats)
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{escape(self.name)}</strong>: {escape(self._format_patient_counts())}. "
            f"{escape(self.description)}</p>"
            + f'<div class="om-table om-scroll">{table}</div>'
            + (f"<details><summary>Notes</summary><ul>{notes}</ul></details>" if notes else "")
            + "</div>"
        )


def _compute_missing_percentage(values: np.ndarray) -> float:
    return 100 * sum(np.count_nonzero(np.isnan(row)) for row in values) / max(values.size, 1)
