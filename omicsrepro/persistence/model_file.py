"""Writing and reading a model file: a skops archive, with a JSON header as one more member."""

import copy
import json
import os
import platform
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
import skops.io

from omicsrepro.errors import OmicsReproError
from omicsrepro.evaluation.fitted_model import get_training_record, predict_probe_rows
from omicsrepro.filesystem import write_atomically
from omicsrepro.parameter_validation import validate_parameter
from omicsrepro.persistence.allow_list import find_disallowed_names, format_type_name
from omicsrepro.persistence.encoding import encode_model
from omicsrepro.persistence.pickles import load_pickle
from omicsrepro.steps import NeighbourImputer

FORMAT_VERSION = 1
MAX_MODEL_BYTES = 8_000_000_000
_HEADER_NAME = "omicsrepro.json"
_LIBRARIES = "omicsrepro", "scikit-learn", "imbalanced-learn", "skops", "numpy", "pandas"
_OPTIONAL_LIBRARIES = "scikit-survival", "xgboost", "xgboost-cpu"
_ROW_ATTRIBUTES = {"_fit_X", "X_fit_", "fit_X_", "X_train_", "support_vectors_"}

type PathLike = str | os.PathLike[str]


def save_model(
    model: Any, path: PathLike, *, trusted: Iterable[Any] = (), fingerprints: bool = True
) -> None:
    """Write a fitted model to one file, which ``load_model`` opens without running its code.

    The file is loaded again and its predictions are compared, before it replaces any at ``path``.

    Args:
        model: A fitted method, the result of ``fit_model``, or any fitted scikit-learn estimator.
        path: The file to write, by convention ``NAME.skops``.
        trusted: As for ``load_model``: the model's classes and functions that are your own.
        fingerprints: Whether to store the hashes and bit signatures of the training patients, by
            which ``validate_external`` recognises them.

    Raises:
        OmicsReproError: If ``model`` is not fitted or could not be loaded, or the write fails.
    """
    path, header = Path(path).expanduser().resolve(), _build_header(model)
    if path.exists() and not path.is_file():
        raise OmicsReproError(f"path must name a regular file, such as model.skops, not {path}.")
    if not validate_parameter("fingerprints", fingerprints, bool) and hasattr(model, "training_"):
        model = copy.copy(model)
        model.training_ = replace(model.training_, fingerprints=None)
    header["has_fingerprints"] = get_training_record(model).fingerprints is not None
    try:
        encoded, estimators = encode_model(model)
        content = skops.io.dumps(encoded, compression=zipfile.ZIP_DEFLATED, compresslevel=1)
    except Exception as error:  # An object's own serialisation can raise any exception.
        raise OmicsReproError(
            f"model cannot be saved: {error}. Replace any lambda, or any function or class that is "
            "defined inside a function, with one at the top level of a module."
        ) from error
    header["steps_with_training_rows"] = sorted(
        {type(step).__name__ for step in estimators if _holds_training_rows(step)}
    )
    try:
        with write_atomically(path) as staged_path:
            staged_path.write_bytes(content)
            with zipfile.ZipFile(staged_path, "a", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr(_HEADER_NAME, json.dumps(header))
            _verify_saved_model(model, staged_path, trusted)
            with staged_path.open("r+b") as file:
                os.fsync(file.fileno())
    except OSError as error:
        raise OmicsReproError(
            f"Cannot write {path}: {error.strerror or error}. Any earlier file is unchanged."
        ) from error


def load_model(path: PathLike, *, allow_pickle: bool = False, trusted: Iterable[Any] = ()) -> Any:
    """Return the fitted model that ``save_model`` wrote.

    Only estimators of omicsrepro, scikit-learn, imbalanced-learn, scikit-survival and XGBoost, and
    the data that they hold, are loaded.

    Args:
        path: The model file.
        allow_pickle: Whether to open a pickle too. A pickle can run any code, so set it only for
            a file that you trust.
        trusted: Other classes and functions to load, as objects or as ``"module.Name"``. The
            file can call them, so list only code that you know.

    Raises:
        OmicsReproError: If the file is damaged, has a newer format, or contains another type.
    """
    path = Path(path).expanduser()
    if allow_pickle is True and not _is_archive(path):
        return load_pickle(path)
    header = read_model_header(path)
    with _report_read_errors(path, header):
        return skops.io.load(path, _list_trusted_names(path, trusted, subject=str(path)))


def read_model_header(path: PathLike) -> dict[str, Any]:
    """Return a model file's task, classes, features, scales and provenance, without loading it.

    Args:
        path: The model file.
    """
    path = Path(path).expanduser()
    if not _is_archive(path):
        raise OmicsReproError(
            f"{path} is damaged, or save_model did not write it. If it is a pickle, which can run "
            "any code, and you trust it, load it with allow_pickle=True (--allow-pickle)."
        )
    with _report_read_errors(path, {}), zipfile.ZipFile(path) as archive:
        if _HEADER_NAME not in archive.namelist():
            raise OmicsReproError(
                f"{path} has no {_HEADER_NAME}: it is damaged, or save_model did not write it."
            )
        if sum(member.file_size for member in archive.infolist()) > MAX_MODEL_BYTES:
            raise OmicsReproError(f"{path} exceeds {MAX_MODEL_BYTES:,} bytes when extracted.")
        header = json.loads(archive.read(_HEADER_NAME))
        if header["format_version"] > FORMAT_VERSION:
            raise OmicsReproError(
                f"{path} has format version {header['format_version']}, which is newer than the "
                f"{FORMAT_VERSION} that this omicsrepro reads. Upgrade omicsrepro."
            )
        return header


def _is_archive(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(2) == b"PK"
    except OSError as error:
        raise OmicsReproError(f"Cannot read {path}: {error.strerror}.") from error


@contextmanager
def _report_read_errors(path: Path, header: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except OmicsReproError:
        raise
    except ImportError as error:
        raise OmicsReproError(
            f"{path} needs a module that cannot be imported: {error}. Install it. The file was "
            f"written with {header.get('versions')}."
        ) from error
    except Exception as error:  # A damaged file can raise an exception of any type.
        message = f"{path} is damaged ({type(error).__name__}: {error}). Copy or save it again."
        if header and header.get("versions") != _get_versions():
            message += f" Or it needs the versions that wrote it: {header.get('versions')}."
        raise OmicsReproError(message) from error


def _list_trusted_names(path: Path, trusted: Iterable[Any], subject: str) -> list[str]:
    """Return the names in the file that skops must be told to trust, if all of them are allowed."""
    items = [trusted] if isinstance(trusted, str) or callable(trusted) else trusted
    if not isinstance(items, Iterable):
        raise OmicsReproError(f"trusted must list classes, functions or names, not {trusted!r}.")
    own_names = {item if isinstance(item, str) else format_type_name(item) for item in items}
    names = skops.io.get_untrusted_types(file=path)
    if disallowed := find_disallowed_names(name for name in names if name not in own_names):
        raise OmicsReproError(
            f"{subject} contains {disallowed}, which the allow-list of model files does not. "
            "Loading them could run their code. Pass those that you wrote or have reviewed as "
            "trusted=[...] (--trust FILE.py) when saving and when loading, or use scikit-learn's "
            "own steps."
        )
    return names


def _verify_saved_model(model: Any, path: Path, trusted: Iterable[Any]) -> None:
    names = _list_trusted_names(path, trusted, subject="model")
    expected = predict_probe_rows(model)
    try:
        actual = predict_probe_rows(skops.io.load(path, names))
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-8, strict=True)
    except Exception as error:
        raise OmicsReproError(
            "model cannot be saved: after loading, it does not give the same predictions. A step "
            "has state that skops cannot store. Replace that step, or pickle the model."
        ) from error


def _holds_training_rows(step: Any) -> bool:
    names = {"learnt_"} if isinstance(step, NeighbourImputer) else _ROW_ATTRIBUTES
    return not names.isdisjoint(vars(step))


def _get_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in (*_LIBRARIES, *_OPTIONAL_LIBRARIES):
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


def _build_header(model: Any) -> dict[str, Any]:
    record = get_training_record(model)
    return {
        "format_version": FORMAT_VERSION,
        "saved": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": _get_versions(),
        "model": " ".join(repr(model).split()),
        "task": record.task,
        "outcome": record.outcome_name,
        "classes": record.classes,
        "horizon": record.horizon,
        "cohort": record.cohort_name,
        "cohort_sha256": record.cohort_sha256,
        "patient_count": record.patient_count,
        "simulated": record.simulated,
        "scales": record.scales,
        "features": {name: features.tolist() for name, features in record.features.items()},
    }
