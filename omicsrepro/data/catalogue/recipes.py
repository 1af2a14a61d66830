"""Building a cohort from its ``recipe`` in ``cohorts.yml``.

A recipe has these keys, of which ``patients``, ``columns`` and ``layers`` are required:

- ``patients``: the table that lists the patients, as the arguments of ``read_table``. ``join``
  is a second table with more of their variables.
- ``columns``: the variables to derive from it, each as the arguments of ``derive_column``.
- ``layers``: each layer's ``scale``, and the arguments of ``read_table``.
- ``criteria``: for each step of the flow, a pandas expression that selects the patients.
- ``required_layers``: for each later step, a layer that a patient must have.
- ``outcome``, ``groups`` and ``site`` each name a variable; ``covariates`` and ``annotations``
  list some.
- ``event``: an expression that is true for a death. With the variable ``time``, it is the
  follow-up, which is also the outcome if ``outcome`` is omitted.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from omicsrepro.data.catalogue.entries import CatalogueEntry
from omicsrepro.data.catalogue.formats import read_table
from omicsrepro.data.catalogue.store import PATIENTS
from omicsrepro.data.catalogue.studies.common import MissingLayers, PatientSelection
from omicsrepro.data.cohort import Cohort

_DAYS_PER_UNIT = {"months": 365.25 / 12}


def convert_sources(
    recipe: Mapping[str, Any], paths: Mapping[str, Path]
) -> dict[str, pd.DataFrame]:
    """Return the patient table and the layers of ``recipe``, given the path of each file name."""

    def read_source(file: str, scale: str = "", **options: Any) -> pd.DataFrame:
        return read_table(paths[file], **options)

    table = read_source(**recipe["patients"])
    if "join" in recipe:
        table = table.join(read_source(**recipe["join"]))
    columns = {name: derive_column(table, **column) for name, column in recipe["columns"].items()}
    layers = {name: read_source(**layer) for name, layer in recipe["layers"].items()}
    return {PATIENTS: pd.DataFrame(columns), **layers}


def derive_column(
    table: pd.DataFrame,
    source: str,
    extract: str | None = None,
    replace: Mapping[str, str] | None = None,
    divisor: float | None = None,
    unit: str | None = None,
) -> pd.Series:
    """Return a variable of ``table``: a number if ``divisor`` or ``unit`` is set, and else text.

    Args:
        table: The patient table.
        source: The column to read, or ``patient`` for the ids.
        extract: A regular expression whose group is the value. No match gives a missing value.
        replace: Labels, by a regular expression that matches the whole value. The first match
            applies, and no match gives a missing value.
        divisor: What to divide the number by.
        unit: The unit of a time, which is converted to days.
    """
    values = (table.index.to_series() if source == "patient" else table[source]).astype("str")
    if extract:
        values = values.str.extract(extract, expand=False)
    if replace:
        cases = [(values.str.fullmatch(pattern), label) for pattern, label in replace.items()]
        values = pd.Series(None, table.index, "str").case_when(cases)
    if unit:
        return pd.to_numeric(values) * _DAYS_PER_UNIT[unit]
    return pd.to_numeric(values) / divisor if divisor else values


def build_cohort(
    entry: CatalogueEntry,
    tables: Mapping[str, pd.DataFrame],
    *,
    missing_layers: MissingLayers = "keep",
) -> Cohort:
    """Build a cohort from its recipe.

    Args:
        entry: The cohort's entry.
        tables: The result of ``convert_sources``.
        missing_layers: Whether patients who lack a layer are kept or dropped.
    """
    recipe = entry.recipe or {}
    selection = PatientSelection(tables[PATIENTS], entry.flow[0][0], missing_layers)
    for criterion, expression in recipe.get("criteria", {}).items():
        selection.apply_criterion(criterion, selection.patients.eval(expression, engine="python"))
    for criterion, name in recipe.get("required_layers", {}).items():
        selection.apply_criterion(criterion, selection.patients.index.isin(tables[name].index))
    patients = selection.patients
    roles = recipe.keys() & {"outcome", "groups", "site", "covariates", "annotations"}
    options = {role: patients[recipe[role]] for role in roles}
    if "event" in recipe:
        follow_up = patients[["time"]].assign(event=patients.eval(recipe["event"], engine="python"))
        options["survival" if "outcome" in roles else "outcome"] = follow_up
    if len(entry.classes) == 2:
        options["positive"] = entry.classes[1]
    elif entry.classes:
        options["outcome"] = options["outcome"].astype(pd.CategoricalDtype(entry.classes))
    return selection.build_cohort(
        {name: tables[name] for name in recipe["layers"]},
        task=entry.task,
        scales={name: layer.get("scale", "other") for name, layer in recipe["layers"].items()},
        **options,
    )
