"""Parameter validation: pydantic checks a value against its type annotation."""

from dataclasses import fields
from functools import lru_cache
from typing import Annotated, Any, Literal, get_args, get_origin

import numpy as np
from annotated_types import Ge, Gt, Interval
from pydantic import ConfigDict, TypeAdapter, ValidationError

from omicsrepro.errors import OmicsReproError, build_unknown_name_error

type PositiveInt = Annotated[int, Ge(1)]
type NonNegativeInt = Annotated[int, Ge(0)]
type PositiveFloat = Annotated[float, Gt(0)]
type NonNegativeFloat = Annotated[float, Ge(0)]
type Proportion = Annotated[float, Interval(ge=0, le=1)]


def validate_parameter(name: str, value: Any, annotation: Any, *, strict: bool = True) -> Any:
    """Return ``value`` as validated against ``annotation``.

    Args:
        name: The parameter's name, for the error message.
        value: The value to check. NumPy scalars and arrays count as their Python equivalents.
        annotation: A type, with any bounds given through ``Annotated``.
        strict: If false, text such as ``"3"`` is converted to the annotated type.

    Raises:
        OmicsReproError: Naming the parameter, its constraint and the value.
    """
    try:
        return _get_adapter(annotation).validate_python(_convert_numpy(value), strict=strict)
    except ValidationError as error:
        if get_origin(annotation) is Literal:
            raise build_unknown_name_error(
                f"value of {name}", value, get_args(annotation)
            ) from None
        constraints = dict.fromkeys(
            detail["msg"].removeprefix("Input should be ") for detail in error.errors()
        )
        first_error = error.errors()[0]
        if first_error["loc"] and isinstance(first_error["loc"][-1], int):
            name, value = f"{name}[{first_error['loc'][-1]}]", first_error["input"]
        if all(detail["msg"].startswith("Input should be ") for detail in error.errors()):
            message = f"{name} must be {' or '.join(constraints)}, not {value!r}."
        else:
            message = f"{name}={value!r} is invalid: {'; '.join(constraints)}."
        raise OmicsReproError(message) from None


def validate_fields(instance: Any) -> None:
    """Validate each field of the dataclass ``instance`` against its annotation."""
    for field in fields(instance):
        validate_parameter(field.name, getattr(instance, field.name), field.type)


@lru_cache(maxsize=1024)
def _get_adapter(annotation: Any) -> TypeAdapter[Any]:
    config = ConfigDict(allow_inf_nan=False, arbitrary_types_allowed=True)
    return TypeAdapter(annotation, config=config)


def _convert_numpy(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_convert_numpy, value))
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value
