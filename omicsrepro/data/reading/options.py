"""The reader's options. The command line imports this module, so it loads no large library."""

from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from omicsrepro.errors import OmicsReproError, build_unknown_name_error

_BINARY_OPTIONS = ("positive", "negative", "threshold", "horizon", "time")
_MISSING_WORDS = ("", "na", "nan", "null")


def _define_option(kind: type, metavar: str, help: str) -> Any:
    metadata = {"kind": kind, "metavar": metavar, "help": help}
    return field(default=() if kind is tuple else None, metadata=metadata)


@dataclass(frozen=True)
class ReaderOptions:
    """Each field's metadata holds its ``kind`` (str, float or tuple), ``metavar`` and ``help``."""

    outcome: str | None = _define_option(str, "COLUMN", "the clinical column to predict")
    task: str | None = _define_option(
        str, "TASK", "binary, multiclass, survival or regression (default: inferred if certain)"
    )
    positive: tuple[str, ...] = _define_option(
        tuple, "VALUE", "a value of the outcome that is positive; with a time, the event"
    )
    negative: tuple[str, ...] = _define_option(
        tuple, "VALUE", "a value that is negative; unlisted values are then excluded"
    )
    recode: tuple[str, ...] = _define_option(
        tuple, "OLD=NEW", "replace a value of the outcome; OLD=NA excludes those patients"
    )
    threshold: float | None = _define_option(float, "NUMBER", "an outcome above this is positive")
    horizon: float | None = _define_option(
        float,
        "DAYS",
        "an event before this day is positive, and patients censored before are excluded; with "
        "--task survival, the day of the predicted event probability",
    )
    time: tuple[str, ...] = _define_option(
        tuple, "COLUMN", "a column of follow-up time; give two if deaths have their own"
    )
    time_unit: str | None = _define_option(
        str, "UNIT", "days, weeks, months or years, if the time column's name has no unit"
    )
    groups: str | None = _define_option(
        str, "COLUMN", "a clinical column, such as family, whose groups are never split"
    )
    site: str | None = _define_option(
        str, "COLUMN", "the column of each patient's hospital or batch; it is never a feature"
    )
    clinical: tuple[str, ...] = _define_option(tuple, "COLUMN", "a clinical feature")
    layers: tuple[str, ...] = _define_option(tuple, "LAYER", "a layer to read (default: all)")
    missing_layers: str | None = _define_option(
        str, "drop|keep", "whether to keep patients who lack a layer"
    )
    scale: tuple[str, ...] = _define_option(
        tuple, "[LAYER=]SCALE", "counts, linear, log2 or other: the scale of one layer or of all"
    )
    id_column: str | None = _define_option(str, "COLUMN", "the clinical column that holds the ids")

    def parse_recoding(self) -> dict[str, str | None]:
        """Return the replacement of each value in ``recode``, with None for a missing value."""
        pairs = (map(str.strip, item.rsplit("=", 1)) for item in self.recode)
        return {old: None if new.lower() in _MISSING_WORDS else new for old, new in pairs}

    def list_binary_options(self) -> list[str]:
        """Return the names of the options that are set and that define two classes."""
        return list(drop_unset_options({name: getattr(self, name) for name in _BINARY_OPTIONS}))


def parse_options(options: Mapping[str, Any]) -> ReaderOptions:
    """Validate and convert ``options``. A single value is accepted in place of a list."""
    from omicsrepro.parameter_validation import PositiveFloat, validate_parameter

    kinds = {option.name: option.metadata["kind"] for option in fields(ReaderOptions)}
    constraints = {
        "task": Literal["binary", "multiclass", "survival", "regression"],
        "horizon": PositiveFloat,
        "time_unit": Literal["days", "weeks", "months", "years"],
        "missing_layers": Literal["drop", "keep"],
    }
    if unknown_names := [name for name in options if name not in kinds]:
        raise build_unknown_name_error("reader option", unknown_names[0], kinds)
    values: dict[str, Any] = {}
    for name, value in drop_unset_options(options).items():
        if name in ("scale", "recode") and isinstance(value, Mapping):
            value = [f"{key}={'NA' if item is None else item}" for key, item in value.items()]
        is_list = isinstance(value, Iterable) and not isinstance(value, str)
        if kinds[name] is tuple:
            values[name] = tuple(map(str, value if is_list else [value]))
        else:
            value = str(value) if kinds[name] is str and not is_list else value
            annotation = constraints.get(name, kinds[name])
            values[name] = validate_parameter(name, value, annotation, strict=False)
    if "threshold" in values and values.keys() & {"positive", "negative", "horizon"}:
        raise OmicsReproError(
            f"threshold={values['threshold']:g} defines both classes, so it cannot be combined "
            "with positive, negative or horizon."
        )
    if invalid_items := [item for item in values.get("recode", ()) if "=" not in item[1:]]:
        raise OmicsReproError(f"recode must have the form OLD=NEW, not {invalid_items[0]!r}.")
    parsed = ReaderOptions(**values)
    accepted = {
        "survival": {"positive", "negative", "horizon", "time"},
        "multiclass": (),
        "regression": (),
    }
    for name in parsed.list_binary_options():
        if name not in accepted.get(parsed.task or "", _BINARY_OPTIONS):
            raise OmicsReproError(
                f"task={parsed.task!r} cannot be combined with {name}. Remove one of them."
            )
    return parsed


def get_reader_options(arguments: object) -> dict[str, Any]:
    """Return the options that are set among the parsed command-line ``arguments``."""
    names = (option.name for option in fields(ReaderOptions))
    return drop_unset_options({name: getattr(arguments, name, None) for name in names})


def drop_unset_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return ``options`` without the values that are None or empty."""
    return {
        name: value
        for name, value in options.items()
        if value is not None and not (isinstance(value, Sized) and len(value) == 0)
    }
