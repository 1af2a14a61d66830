"""The commands for a user's study: ``audit``, ``fit`` and ``predict``."""

import textwrap
import time
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omicsrepro.cli.user_code import get_model_file, list_trusted_names, load_estimator
from omicsrepro.data.reading.options import drop_unset_options, get_reader_options
from omicsrepro.errors import OmicsReproError

if TYPE_CHECKING:
    from omicsrepro.data.cohort import Cohort


def audit_cohort(arguments: Namespace) -> None:
    from omicsrepro.data.reading import open_external_cohort
    from omicsrepro.data.reading.sources import is_built_in
    from omicsrepro.evaluation.external import validate_external
    from omicsrepro.evaluation.fitted_model import fit_model
    from omicsrepro.publishing import output, record, run
    from omicsrepro.publishing.audit import REPORT_DEFAULTS, audit

    start_time, seed = time.monotonic(), arguments.seed
    directory = arguments.out or run.choose_output_directory("audit", arguments.overwrite)
    output.validate_output_directory(directory, "audit", overwrite=arguments.overwrite)
    estimator = load_estimator(arguments.model)
    options = training_options = get_reader_options(arguments)
    if is_built_in(arguments.cohort) and arguments.external and not is_built_in(arguments.external):
        training_options = {"missing_layers": options.get("missing_layers")}
    cohorts, external = [_open_cohort(arguments.cohort, training_options)], None
    if arguments.external is not None:  # It comes first, so that a mismatch is reported early.
        cohorts.append(
            open_external_cohort(arguments.external, arguments.cohort, cohorts[0], **options)
        )
        _print_cohort(cohorts[1])
        external = validate_external(fit_model(estimator, cohorts[0], seed), cohorts[1], seed=seed)
    settings = {**REPORT_DEFAULTS, "seed": seed} | drop_unset_options(
        {"repeats": arguments.repeats, "permutations": arguments.permutations}
    )
    with output.stage_output(directory, "audit", overwrite=arguments.overwrite) as staging:
        findings = audit(estimator, cohorts[0], n_jobs=arguments.jobs, **settings)
        findings.write_report(
            staging / "report.html", external, notebook_path=staging / "report.ipynb"
        )
        record.write_csv(findings.scores(), staging / "scores.csv")
        record.write_csv(findings.results["leakage-free"].predictions, staging / "predictions.csv")
        if external is not None:
            record.write_csv(external.summary(), staging / "external_scores.csv")
        parameters = {"model": arguments.model, **settings, "reader_options": options}
        summaries = list(map(record.summarise_cohort, cohorts))
        run.write_provenance(staging, "audit", start_time, parameters, summaries)
    for question, answer in findings.answers(external).items():
        _print_lines(
            [question, *textwrap.wrap(answer, 80, initial_indent="  ", subsequent_indent="  ")]
        )
    print(f"\nThe report is {directory / 'report.html'}")


def fit_cohort(arguments: Namespace) -> None:
    import skops.io

    from omicsrepro.evaluation.fitted_model import fit_model
    from omicsrepro.persistence.model_file import read_model_header, save_model

    path, model_file = arguments.out, get_model_file(arguments.model)
    code = [*arguments.trust, *([str(model_file)] if model_file else [])]
    _validate_output_file(path, [arguments.cohort, *code], read_model_header, arguments.overwrite)
    estimator, trusted = load_estimator(arguments.model), list_trusted_names(code)
    cohort = _open_cohort(arguments.cohort, get_reader_options(arguments))
    save_model(fit_model(estimator, cohort, arguments.seed), path, trusted=trusted)
    print(f"The model, fitted to all {len(cohort):,} patients, is {path}")
    if set(trusted) & set(skops.io.get_untrusted_types(file=path)):
        print(
            "It contains your own code, so `predict` needs", *(f"--trust {item}" for item in code)
        )
    if steps := read_model_header(path)["steps_with_training_rows"]:
        print(
            f"It contains training patients' values, in {', '.join(steps)}: share it as you "
            "would the data."
        )


def predict_files(arguments: Namespace) -> None:
    from omicsrepro.data.fingerprints import find_overlap
    from omicsrepro.data.reading import open_cohort, read_patients
    from omicsrepro.data.reading.discovery import is_predictions_file
    from omicsrepro.data.reading.sources import is_built_in
    from omicsrepro.data.table import CLINICAL
    from omicsrepro.evaluation.fitted_model import (
        get_training_record,
        predict_patients,
        select_model_features,
    )
    from omicsrepro.filesystem import write_atomically
    from omicsrepro.persistence.model_file import load_model
    from omicsrepro.publishing.record import write_csv

    path, options = arguments.out, get_reader_options(arguments)
    if path.suffix.lower() != ".csv":
        raise OmicsReproError(f"--out must end in .csv, not {path.name!r}.")
    inputs = [arguments.model, arguments.path, *arguments.trust]
    _validate_output_file(path, inputs, is_predictions_file, arguments.overwrite)
    trusted = list_trusted_names(arguments.trust)
    model = load_model(arguments.model, allow_pickle=arguments.allow_pickle, trusted=trusted)
    record = get_training_record(model)
    if is_built_in(arguments.path) and not Path(arguments.path).exists():
        layers = open_cohort(arguments.path, **options).layers
    else:
        layers = read_patients(arguments.path, record, **options)
        _print_lines([*layers.notes, ""])
    predictions = predict_patients(model, layers, rescale=arguments.rescale)
    if record.fingerprints is not None:
        overlap = find_overlap(record.fingerprints, select_model_features(model, layers, record))
        if count := (overlap.by_id | overlap.by_values).sum():
            warnings.warn(
                f"{count:,} of these patients match the training cohort by id or by values, so "
                "their predictions may be too optimistic. `omicsrepro audit` gives held-out ones.",
                stacklevel=1,
            )
    is_absent = {
        name: layers[name].isna().all(axis=1) if name in layers else True
        for name in record.features
        if name != CLINICAL
    }
    absent = predictions[[]].assign(**is_absent)
    if absent.any(axis=None):
        predictions["missing_layers"] = [
            "; ".join(absent.columns[row]) for row in absent.to_numpy()
        ]
    try:
        with write_atomically(path.resolve()) as staged_path:
            write_csv(predictions, staged_path)
    except OSError as error:
        raise OmicsReproError(
            f"Cannot write {path}: {error.strerror or error}. Any earlier file is unchanged."
        ) from error
    print(f"The predictions for {len(predictions):,} patients are in {path}")


def _open_cohort(source: str, options: dict[str, Any]) -> Cohort:
    from omicsrepro.data.reading.api import open_cohort, resolve_options

    resolved = resolve_options(source, **options)
    if resolved.time and not resolved.task and resolved.horizon is None:
        raise OmicsReproError(
            f"time={resolved.time[0]!r} is set without a task or a horizon. Add --task survival to "
            "use every follow-up, --horizon DAYS to predict an event before that day, or --task "
            "binary to ignore the time."
        )
    cohort = open_cohort(source, **options)
    _print_cohort(cohort)
    return cohort


def _print_cohort(cohort: Cohort) -> None:
    from omicsrepro.data.reading.report import describe_cohort

    print(describe_cohort(cohort), end="\n\n", flush=True)


def _print_lines(lines: Iterable[str]) -> None:
    from omicsrepro.data.reading.report import join_printable_lines

    print(join_printable_lines(lines))


def _validate_output_file(
    path: Path,
    inputs: Iterable[str | Path],
    is_same_kind: Callable[[Path], object],
    overwrite: bool,
) -> None:
    """Raise unless ``path`` is new, is this command's earlier output, or may be overwritten."""
    if not path.exists():
        return
    if not path.is_file():
        raise OmicsReproError(f"--out must be a file, and {path} is not.")
    try:
        is_earlier_output = bool(is_same_kind(path))
    except OmicsReproError:
        is_earlier_output = False
    for source in (Path(item).expanduser() for item in inputs):
        members = source.rglob("*") if source.is_dir() and not is_earlier_output else [source]
        if any(member.is_file() and member.samefile(path) for member in members):
            raise OmicsReproError(f"--out {path} is one of the inputs. Choose another file name.")
    if not (is_earlier_output or overwrite or path.stat().st_size == 0):
        raise OmicsReproError(
            f"--out {path} exists, and is not this command's output. Choose another file name, or "
            "add --overwrite."
        )
