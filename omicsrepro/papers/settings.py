"""A method's settings, each marked as stated by its paper or assumed by us."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from annotated_types import Interval, MinLen


@dataclass(frozen=True)
class Setting:
    """The declaration of one setting. See ``assumed`` for the fields."""

    source: str
    description: str
    alternatives: tuple[Any, ...] = ()
    choices: Sequence[Any] = ()
    least: float | None = None
    most: float | None = None

    def constrain_annotation(self, annotation: Any, default: Any) -> Any:
        """Return ``annotation`` with this setting's limits on each value that it contains.

        Where the annotation is ``Any``, the type of ``default`` takes its place.
        """
        if annotation is Any and default is not None:
            annotation = type(default)
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
        if origin is Union:
            return Union[*(self.constrain_annotation(member, default) for member in arguments)]
        if origin in (Sequence, tuple, list):
            item_annotation = arguments[0] if len(set(arguments) - {...}) == 1 else Any
            item_default = default[0] if isinstance(default, tuple) and default else None
            item: Any = self.constrain_annotation(item_annotation, item_default)
            return Annotated[Sequence[item], MinLen(1 if default else 0)]
        if self.choices:
            return Literal[*self.choices]
        if annotation in (int, float):
            exclusive_minimum = 0 if self.least is None else None
            return Annotated[
                annotation, Interval(gt=exclusive_minimum, ge=self.least, le=self.most)
            ]
        return annotation


def stated(default: Any, description: str, **limits: Any) -> Any:
    """Declare a setting whose value the paper gives.

    Args:
        default: The paper's value.
        description: The text for the class's docstring and for ``settings()``.
        **limits: ``least``, ``most`` and ``choices``, as in ``assumed``.
    """
    return field(default=default, metadata={"setting": Setting("stated", description, **limits)})


def assumed(default: Any, description: str, *alternatives: Any, **limits: Any) -> Any:
    """Declare a setting whose value the paper does not give.

    Args:
        default: The assumed value.
        description: The text for the class's docstring and for ``settings()``.
        *alternatives: Other plausible values, which the audit tries.
        **limits: ``least`` and ``most`` are a number's inclusive bounds; without ``least``, it
            must be greater than 0. ``choices`` lists the valid values.
    """
    setting = Setting("assumed", description, alternatives, **limits)
    return field(default=default, metadata={"setting": setting})
