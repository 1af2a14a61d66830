"""A user's Python file, as ``--model FILE.py:OBJECT`` and ``--trust FILE.py`` name it."""

import importlib
import inspect
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from omicsrepro.errors import OmicsReproError, build_unknown_name_error


def get_model_file(specification: str) -> Path | None:
    """Return the file of ``FILE.py:OBJECT``, or None for the name of a built-in method."""
    if specification.endswith(".py"):
        raise OmicsReproError(
            f"--model must name an estimator in the file, as in {specification}:pipeline."
        )
    file_name = specification.rpartition(":")[0]
    return Path(file_name).expanduser() if file_name else None


def load_estimator(specification: str) -> Any:
    """Return a built-in method or a file's estimator. A class or function is called to make it."""
    from omicsrepro.papers import method

    if (path := get_model_file(specification)) is None:
        return method(specification)
    variables, name = vars(_import_file(path)), specification.rpartition(":")[2]
    if name not in variables:
        names = [key for key in variables if not key.startswith("_")]
        raise build_unknown_name_error(f"object in {path.name}:", name, names)
    estimator = variables[name]
    if inspect.isclass(estimator) or inspect.isfunction(estimator):
        with _translate_errors(path):
            estimator = estimator()
    if not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")):
        raise OmicsReproError(
            f"--model {specification} must be a scikit-learn estimator, or a function that returns "
            f"one, not {type(estimator).__name__}."
        )
    return estimator


def list_trusted_names(items: Iterable[str]) -> list[str]:
    """Return ``items``, with each Python file replaced by the classes and functions it defines."""
    names = []
    for item in items:
        if not item.endswith(".py"):
            names.append(item)
            continue
        module = _import_file(Path(item).expanduser())
        names += [
            f"{module.__name__}.{name}"
            for name, value in vars(module).items()
            if getattr(value, "__module__", None) == module.__name__
        ]
    return names


def _import_file(path: Path) -> ModuleType:
    """Import a file under its own name, by which worker processes and model files find it."""
    if path.suffix != ".py" or not path.is_file():
        raise OmicsReproError(f"{str(path)!r} is not an existing .py file.")
    name_error = OmicsReproError(
        f"{path.name} cannot be imported: its name has a dot, or is another module's. Rename it."
    )
    if "." in path.stem:
        raise name_error
    # Appended, so that no file beside it replaces a library that is imported later.
    sys.path.append(str(path.parent.resolve()))
    with _translate_errors(path):
        module = importlib.import_module(path.stem)
    if not path.samefile(getattr(module, "__file__", None) or path.parent):
        raise name_error
    return module


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The user's code can raise an exception of any type.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {f.lineno}" for f in frames if Path(f.filename).name == path.name]
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise OmicsReproError(f"{path.name}{''.join(lines[-1:])}: {cause}") from error
