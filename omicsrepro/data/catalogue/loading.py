"""Loading a cohort by name."""

import inspect
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from omicsrepro.data.catalogue.entries import COHORTS, SIMULATED, validate_cohort_name
from omicsrepro.data.catalogue.fetching import get_download_size, load_converted_tables
from omicsrepro.errors import build_unknown_name_error

if TYPE_CHECKING:
    from omicsrepro.data.cohort import Cohort


# The annotation is quoted because autodoc evaluates it, and Cohort is imported lazily.
def load_cohort(name: str, **options: Any) -> "Cohort":  # noqa: UP037
    """Load a cohort of the catalogue, downloading it if necessary, or ``"simulated"``.

    Args:
        name: A name that ``omicsrepro data list`` shows, or ``simulated``.
        options: ``missing_layers`` is ``"keep"`` or ``"drop"``, for patients who lack a layer. Only
            ``brca-menopause``, ``blca-tmb`` and ``target-os`` drop them by default.
            For a ``brca-`` cohort, ``mixed=True`` keeps the women whose tumour was averaged with
            a second sample. For ``brca-survival``, ``censored="short-term"`` keeps those censored
            before five years and labels them short-term survivors. ``simulated`` takes the
            arguments of ``simulate``.

    >>> load_cohort("brca-basal").layers["rna"].shape
    (664, 5000)
    """
    from omicsrepro.data.catalogue.recipes import build_cohort
    from omicsrepro.data.catalogue.studies import BUILDERS
    from omicsrepro.data.catalogue.studies.common import MissingLayers
    from omicsrepro.data.simulator import simulate
    from omicsrepro.parameter_validation import validate_parameter

    validate_cohort_name(name)
    if name == SIMULATED:
        _validate_option_names(name, _get_option_types(simulate), options)
        return simulate(**options)
    entry = COHORTS[name]
    build = partial(build_cohort, entry) if entry.recipe else BUILDERS[name]
    option_types = _get_option_types(build) | {"missing_layers": MissingLayers}
    _validate_option_names(name, option_types, options)
    for option, value in options.items():
        validate_parameter(option, value, option_types[option])
    if get_download_size(name):
        cohort = build(load_converted_tables(name), **options)
    else:
        options.pop("missing_layers", None)  # Every bundled patient has every layer.
        cohort = build(**options)
    return replace(
        cohort,
        name=name,
        description=f"{entry.summary}.",
        classes=entry.classes or cohort.classes,
        notes=(*cohort.notes, *entry.notes),
    )


def _get_option_types(build: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(build).parameters.values()
    return {each.name: each.annotation for each in parameters if each.default is not each.empty}


def _validate_option_names(name: str, valid_names: Collection[str], options: Iterable[str]) -> None:
    for option in options:
        if option not in valid_names:
            raise build_unknown_name_error(f"{name} option", option, valid_names)
