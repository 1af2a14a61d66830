import re
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pytest

from omicsrepro.errors import OmicsReproError
from omicsrepro.parameter_validation import PositiveInt, Proportion, validate_parameter


@pytest.mark.parametrize(
    ("value", "annotation", "message"),
    [
        (-3, PositiveInt, "keep must be greater than or equal to 1, not -3."),
        (True, PositiveInt, "keep must be a valid integer, not True."),
        ("3", PositiveInt, "keep must be a valid integer, not '3'."),
        (np.nan, Proportion, "keep must be a finite number, not nan."),
        ((4, 0), Sequence[PositiveInt], "keep[1] must be greater than or equal to 1, not 0."),
        ("rna", Sequence[str], "keep='rna' is invalid"),
        ("Soft", Literal["soft", "hard"], "Unknown value of keep 'Soft'. Did you mean 'soft'?"),
    ],
)
def test_error_names_the_parameter_the_constraint_and_the_value(value, annotation, message):
    with pytest.raises(OmicsReproError, match=re.escape(message)):
        validate_parameter("keep", value, annotation)


def test_numpy_values_are_accepted():
    assert validate_parameter("hidden", np.array([8, 4]), Sequence[PositiveInt]) == [8, 4]
    assert validate_parameter("hidden", (np.int64(8),), Sequence[PositiveInt]) == (8,)


def test_text_is_converted_when_not_strict():
    assert validate_parameter("repeats", "3", PositiveInt, strict=False) == 3
