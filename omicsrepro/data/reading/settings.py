"""``cohort.yml``: the reader's options, and facts that cannot be inferred from the files."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

import yaml

from omicsrepro.data.reading.cells import fold_case, normalize_text
from omicsrepro.data.reading.files import open_text
from omicsrepro.data.reading.names import find_name
from omicsrepro.data.reading.options import ReaderOptions, drop_unset_options, parse_options
from omicsrepro.data.reading.tables import TableFile, check_limit
from omicsrepro.data.table import Scale
from omicsrepro.errors import OmicsReproError, build_unknown_name_error
from omicsrepro.parameter_validation import validate_parameter

SETTINGS_FILE_NAMES = ("cohort.yml", "cohort.yaml")
_OPTION_NAMES = [option.name for option in fields(ReaderOptions)]
_TWO_CLASS_OPTIONS = ("positive", "negative", "threshold", "horizon", "time", "time_unit")
OUTCOME_OPTIONS = ("task", "recode", *_TWO_CLASS_OPTIONS)
_SETTING_TYPES: dict[str, Any] = {
    "name": str,
    "description": str,
    "patient_column": str,
    "keep": dict[str, str | list[str]],
    "files": dict[str, dict[str, Any]],
}
_FILE_SETTING_TYPES = {
    "layer": str,
    "sheet": str,
    "columns": dict[str, str | list[str]],
    "patients": Literal["rows", "columns"],
    "scale": Scale,
    "decimal": Literal[".", ","],
}


@dataclass(frozen=True)
class Settings:
    options: ReaderOptions
    name: str
    description: str
    patient_column: str
    keep: Mapping[str, list[str]]
    """For a clinical column, the values whose rows are kept."""
    files: Mapping[str, Mapping[str, Any]]
    """For a case-folded file name, the fields of its ``TableFile``."""
    model_layers: tuple[str, ...] = ()
    """The omics layers of the fitted model that is applied to the study, if one is."""

    @property
    def is_new_data(self) -> bool:
        """Whether the study is only predicted, so that it may lack a layer, column or class."""
        return bool(self.model_layers)


def merge_settings(defaults: Mapping[str, Any], options: Mapping[str, Any]) -> Settings:
    """Override ``defaults`` with ``options``. A different outcome resets the outcome's options."""
    options = drop_unset_options(options)
    outcomes = {
        fold_case(str(part["outcome"])) for part in (defaults, options) if "outcome" in part
    }
    inherited = set(_OPTION_NAMES) - set(OUTCOME_OPTIONS if len(outcomes) > 1 else ())
    if options.get("task") in ("multiclass", "regression"):
        inherited -= set(_TWO_CLASS_OPTIONS)
    return Settings(
        parse_options({name: defaults[name] for name in defaults if name in inherited} | options),
        name=normalize_text(defaults["name"]) or "cohort",
        description=normalize_text(defaults.get("description", "")),
        patient_column=normalize_text(defaults.get("patient_column", "")),
        keep={
            column: values if isinstance(values, list) else [values]
            for column, values in defaults.get("keep", {}).items()
        },
        files={fold_case(name): values for name, values in defaults.get("files", {}).items()},
    )


def read_settings_file(directory: Path) -> dict[str, Any]:
    """Return the validated ``cohort.yml``. Values are text, so ``007`` and ``no`` stay as typed."""
    file_names = sorted(path.name for path in directory.iterdir())
    name = next((name for name in file_names if name.lower() in SETTINGS_FILE_NAMES), None)
    if name is None:
        return {}
    with open_text(TableFile(path := directory / name), []) as stream:
        check_limit("bytes of settings", path.stat().st_size, name)
        try:
            document = yaml.load(stream.read(), yaml.BaseLoader) or {}
        except yaml.YAMLError as error:
            cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
            raise OmicsReproError(f"{name} is not valid YAML: {cause}") from error
    settings = {}
    for key, value in drop_unset_options(validate_parameter(name, document, dict)).items():
        key = find_name(f"setting in {name}:", key, [*_OPTION_NAMES, *_SETTING_TYPES])
        settings[key] = validate_parameter(f"{key} in {name}", value, _SETTING_TYPES.get(key, Any))
    for file_name, file_settings in settings.get("files", {}).items():
        if fold_case(file_name) not in map(fold_case, file_names):
            raise build_unknown_name_error(f"file in {name}:", file_name, file_names)
        for key, value in file_settings.items():
            if key not in _FILE_SETTING_TYPES:
                raise build_unknown_name_error(f"setting of {file_name}:", key, _FILE_SETTING_TYPES)
            validate_parameter(f"{key} for {file_name}", value, _FILE_SETTING_TYPES[key])
    return settings
