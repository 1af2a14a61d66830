"""The reader's entry points. Each runs the stages once, in this order:

``sources``, ``discovery``, ``parsing``, ``samples``, ``matching``, ``outcome``, ``building``.

No stage imports another. They exchange the types in ``tables``.
"""

import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from omicsrepro.data.catalogue import COHORTS, load_cohort
from omicsrepro.data.cohort import Cohort
from omicsrepro.data.reading.building import build_cohort
from omicsrepro.data.reading.cells import format_names
from omicsrepro.data.reading.discovery import discover_files
from omicsrepro.data.reading.matching import match_patients
from omicsrepro.data.reading.names import find_name
from omicsrepro.data.reading.options import ReaderOptions, drop_unset_options, parse_options
from omicsrepro.data.reading.outcome import align_classes, encode_outcome
from omicsrepro.data.reading.parsing import parse_files, parse_table
from omicsrepro.data.reading.patients import (
    Patients,
    Schema,
    build_id_table,
    build_patients,
    get_schema,
)
from omicsrepro.data.reading.report import describe_cohort, describe_study
from omicsrepro.data.reading.samples import resolve_samples
from omicsrepro.data.reading.settings import OUTCOME_OPTIONS, Settings
from omicsrepro.data.reading.sources import is_built_in, resolve_source, split_source
from omicsrepro.data.reading.tables import (
    MatchedStudy,
    ReadLog,
    TableFile,
    TextColumn,
)
from omicsrepro.data.simulator import simulate
from omicsrepro.data.table import CLINICAL
from omicsrepro.errors import OmicsReproError, build_unknown_name_error


def read_cohort(
    source: str | os.PathLike[str],
    outcome: str | None = None,
    positive: str | float | Sequence[str | float] | None = None,
    *,
    apply_horizon: bool = True,
    **options: Any,
) -> Cohort:
    """Read a cohort from your own files or from a public study.

    Args:
        source: A directory, a tar archive, an ``.h5mu`` file, ``cbioportal:STUDY``,
            ``xena:PROJECT`` or ``recipe:NAME``.
        outcome: The clinical column to predict; for survival, the event's.
        positive: The value, or values, of its positive class or of the event.
        apply_horizon: If false, a ``horizon`` excludes no patient and the outcome is the event,
            as a survival model requires.
        **options: ``task`` (``"binary"``, ``"multiclass"``, ``"survival"`` or ``"regression"``),
            ``negative``, ``recode``, ``threshold``, ``horizon``, ``time``, ``time_unit``,
            ``groups``, ``site``, ``clinical``, ``layers``, ``missing_layers`` (``"drop"`` or
            ``"keep"``), ``scale`` and ``id_column``. They override the directory's ``cohort.yml``.

    Returns:
        The cohort. Its ``flow`` and ``notes`` report what was read, matched and excluded.
    """
    log = ReadLog()
    options |= {"outcome": outcome, "positive": positive}
    path, settings = resolve_source(source, options, log.notes)
    study = _read_study(path, settings, log, needs_outcome=True)
    return build_cohort(*encode_outcome(study, settings, log, apply_horizon), settings, log)


def read_horizon(source: str | os.PathLike[str], **options: Any) -> float | None:
    """Return the horizon in days that ``options``, ``cohort.yml`` or a recipe sets, if any.

    Args:
        source: A built-in cohort, or a source of :func:`read_cohort`.
        **options: The reader's options.
    """
    return resolve_options(source, **options).horizon


def resolve_options(source: str | os.PathLike[str], **options: Any) -> ReaderOptions:
    """Return the options that apply to ``source``: its own, overridden by ``options``."""
    _validate_source_name(source)
    return (
        ReaderOptions() if is_built_in(source) else resolve_source(source, options, [])[1].options
    )


def _read_study(
    path: Path,
    settings: Settings,
    log: ReadLog,
    *,
    needs_outcome: bool,
    schema: Schema | None = None,
) -> MatchedStudy:
    files = discover_files(path, settings, log.notes)
    study = parse_files(files, settings, log.notes, needs_outcome=needs_outcome)
    if schema is not None and not study.tables:
        study.tables.append(build_id_table(study.matrices, schema))
    clinical, layers = resolve_samples(study, settings, log.notes)
    return match_patients(
        clinical, layers, settings, log, bool(schema and schema.compares_sample_types)
    )


def open_cohort(
    source: str | os.PathLike[str], *, apply_horizon: bool = True, **options: Any
) -> Cohort:
    """Return a built-in cohort, or read any other source.

    Args:
        source: A name in the catalogue, ``"simulated"``, or a source of :func:`read_cohort`.
        apply_horizon: As for :func:`read_cohort`.
        **options: The options of :func:`read_cohort`. A built-in cohort accepts only ``site`` and
            ``missing_layers``.
    """
    if is_built_in(source):
        return _open_built_in_cohort(str(source), **drop_unset_options(options))
    _validate_source_name(source)
    return read_cohort(source, apply_horizon=apply_horizon, **options)


def _validate_source_name(source: str | os.PathLike[str]) -> None:
    is_name = os.path.basename(source) == source and split_source(source)[0] is None
    if is_name and not is_built_in(source) and not os.path.exists(os.path.expanduser(source)):
        others = ["simulated", "a path", "cbioportal:STUDY", "xena:PROJECT", "recipe:NAME"]
        raise build_unknown_name_error("cohort or path", source, [*COHORTS, *others])


def _open_built_in_cohort(
    name: str, site: str | None = None, missing_layers: str | None = None, **options: Any
) -> Cohort:
    parse_options({"missing_layers": missing_layers})
    if options:
        raise OmicsReproError(
            f"The built-in cohort {name} has a fixed outcome and features, so it does not "
            f"accept {format_names(list(options), 12)}. Omit that. To read a directory of that "
            f"name, write ./{name}."
        )
    load_options = drop_unset_options({"missing_layers": missing_layers})
    cohort = simulate() if name == "simulated" else load_cohort(name, **load_options)
    if site is None:
        return cohort
    tables = [
        cohort.covariates,
        cohort.annotations,
        None if cohort.site is None else cohort.site.to_frame(),
    ]
    columns = {str(c): table[c] for table in tables if table is not None for c in table}
    return replace(cohort, site=columns[find_name("site", site, columns)].astype("str"))


def open_external_cohort(
    source: str | os.PathLike[str],
    training_source: str | os.PathLike[str],
    training_cohort: Cohort,
    **options: Any,
) -> Cohort:
    """Open a cohort for external validation, with the training cohort's outcome and features.

    Args:
        source: A source of :func:`open_cohort`. It may lack a layer, a column or a class.
        training_source: The training cohort's source. Its ``cohort.yml`` applies unless that of
            ``source`` overrides it.
        training_cohort: The training cohort.
        **options: The options of :func:`read_cohort`, which override both files.
    """
    if is_built_in(source):
        return open_cohort(source, missing_layers=options.get("missing_layers"))
    _validate_source_name(source)
    log, layers = ReadLog(), get_schema(training_cohort).omics_layers
    inherited: dict[str, Any] = {"clinical": list(training_cohort.layers.get(CLINICAL, ()))}
    if not is_built_in(training_source):
        names = {"groups", "site", "missing_layers"}
        if not resolve_source(source, {}, [], layers)[1].options.outcome:
            names |= {"outcome", *OUTCOME_OPTIONS}
        training_options = resolve_options(training_source, **options)
        inherited |= {name: getattr(training_options, name) for name in names}
    path, settings = resolve_source(source, options, log.notes, layers)
    merged = drop_unset_options(inherited) | drop_unset_options(asdict(settings.options))
    settings = replace(settings, options=parse_options({"task": training_cohort.task} | merged))
    study = _read_study(path, settings, log, needs_outcome=True)
    study, outcome = encode_outcome(study, settings, log)
    return build_cohort(study, align_classes(outcome, training_cohort.classes), settings, log)


def check(source: str | os.PathLike[str], **options: Any) -> str:
    """Return a plain-text report of what would be read.

    Args:
        source: A built-in cohort, or a source of :func:`~omicsrepro.read_cohort`.
        **options: Its options. Without an ``outcome``, the report lists the candidates.
    """
    if is_built_in(source):
        return describe_cohort(open_cohort(source, **options))
    log = ReadLog()
    path, settings = resolve_source(source, options, log.notes)
    study = _read_study(path, settings, log, needs_outcome=bool(settings.options.outcome))
    if not settings.options.outcome:
        return describe_study(settings.name, study, log)
    study, outcome = encode_outcome(study, settings, log)
    return describe_cohort(build_cohort(study, outcome, settings, log))


def read_patients(source: str | os.PathLike[str], like: Any, **options: Any) -> Patients:
    """Read new patients, without an outcome, for a fitted model to predict.

    Args:
        source: Files laid out as for :func:`~omicsrepro.read_cohort`, or a single table. A clinical
            table is required only if ``like`` has clinical features.
        like: The fitted model, in which case layers and features may be absent; or the training
            cohort, all of whose layers and features are required.
        **options: Reader options, such as ``id_column``. ``missing_layers`` is by default
            ``"keep"`` for a model, and ``"drop"`` for a cohort.

    Returns:
        A data frame for each layer. A warning names any patient who was excluded.
    """
    log, schema = ReadLog(), get_schema(like)
    path, settings = resolve_source(source, options, log.notes, schema.omics_layers)
    missing_layers = settings.options.missing_layers or ("keep" if schema.allows_absent else "drop")
    reader_options = replace(settings.options, outcome=None, missing_layers=missing_layers)
    settings = replace(settings, options=reader_options, keep={})
    study = _read_study(path, settings, log, needs_outcome=False, schema=schema)
    patients = build_patients(study, schema, log.notes)
    for note in log.notes:
        if re.search("^Excluded|clinical table does not list|has no patient with", note):
            warnings.warn(note, stacklevel=2)
    return patients


def read_mutsig(
    path: str | os.PathLike[str], fdr: float = 0.1, alpha: float = 0.05
) -> tuple[str, ...]:
    """Return the genes that MutSig calls significantly mutated, in the file's order.

    Args:
        path: MutSigCV's ``sig_genes.txt`` or cBioPortal's ``data_mutsig.txt``.
        fdr: The exclusive upper bound on a gene's q-value.
        alpha: The exclusive upper bound on its p-value.
    """
    table = parse_table(TableFile(Path(path).expanduser()), [])
    genes = table.get_column("gene")
    is_significant = genes != ""
    for name, bound in (("p", alpha), ("q", fdr)):
        cells = table.get_column(name)
        column = TextColumn(name, cells.str.removeprefix("<").tolist())
        values = pd.Series(column.parse(table.source, genes.tolist()))
        is_significant &= (values < bound) | (cells.str.startswith("<") & (values == bound))
    if not is_significant.any():
        raise OmicsReproError(
            f"No gene in {table.source} has p below alpha={alpha:g} and q below fdr={fdr:g}. "
            "Increase those bounds, or list the genes yourself."
        )
    return tuple(genes[is_significant].unique())
