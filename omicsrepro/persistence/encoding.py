"""Copying a model into the form that skops stores.

skops cannot store pandas objects or most dict keys, and writes each string of an array separately.
The copy has an ``Encoded`` in place of each of these, and omits what only fitting needed.
"""

import copy
import io
import json
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator, clone

from omicsrepro.data.tasks import Task, get_task
from omicsrepro.evaluation.inner_splits import GroupedSplitter

_DISTRIBUTION_TYPES = stats.rv_continuous, stats.rv_discrete
_INPUT_ATTRIBUTES = "columns_", "feature_names_in_", "n_features_in_"


def _decode_distribution(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # A distribution's own state contains source code, so only SciPy's names are accepted.
    if not isinstance(distribution := getattr(stats, name), _DISTRIBUTION_TYPES):
        raise TypeError(f"{name!r} is not a distribution of scipy.stats.")
    return distribution(*args, **kwargs)


_DECODERS: dict[str, Callable[..., Any]] = {
    "strings": lambda text, shape: np.array(json.loads(text), dtype=object).reshape(shape),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "index": lambda values, dtype, name: pd.Index(values, dtype, name=name, tupleize_cols=False),
    "multi_index": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "series": lambda values, index, dtype, name: pd.Series(values, index, dtype, name),
    "frame": lambda series, index, columns: pd.DataFrame(dict(enumerate(series)), index).set_axis(
        columns, axis=1
    ),
    "distribution": _decode_distribution,
    "task": get_task,
}


class Encoded:
    """A decoder's name and arguments. skops loads it by calling the class, which decodes it."""

    arguments: tuple[Any, ...]

    def __new__(cls, kind: str, *arguments: Any) -> Any:
        return _DECODERS[kind](*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoded, self.arguments


class _Encoder(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.estimators: list[BaseEstimator] = []

    def persistent_id(self, value: Any) -> tuple[Any, ...] | None:
        match value:
            case Task():
                return "task", str(value)
            case pd.MultiIndex():
                return "multi_index", list(value.levels), list(value.codes), list(value.names)
            case pd.Index():
                return "index", value.to_numpy(), str(value.dtype), value.name
            case pd.Series():
                return "series", value.to_numpy(), value.index, str(value.dtype), value.name
            case pd.DataFrame():
                return "frame", [column for _, column in value.items()], value.index, value.columns
            case dict() if type(value) is dict and any(type(key) is not str for key in value):
                return "dict", list(value), list(value.values())
            case np.ndarray() if type(value) is np.ndarray and value.dtype == object:
                if all(type(item) is str for item in value.flat):
                    return "strings", json.dumps(value.ravel().tolist()), value.shape
            case stats.distributions.rv_frozen():
                return "distribution", value.dist.name, value.args, value.kwds
        return None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, GroupedSplitter):  # It holds the training patients' ids.
            return copy.copy, (value.splitter,)
        if _is_sampler(value):  # Prediction skips it, and it may hold training rows.
            inputs = {name: item for name, item in vars(value).items() if name in _INPUT_ATTRIBUTES}
            return object.__new__, (type(value),), vars(clone(value)) | inputs
        if isinstance(value, BaseEstimator):
            self.estimators.append(value)
        return NotImplemented


class _EncodingUnpickler(pickle.Unpickler):
    def persistent_load(self, arguments: tuple[Any, ...]) -> Encoded:
        encoded = object.__new__(Encoded)
        encoded.arguments = arguments
        return encoded


def _is_sampler(value: Any) -> bool:
    cls = type(value)
    is_used_in_prediction = hasattr(cls, "predict") or hasattr(cls, "transform")
    return hasattr(cls, "fit_resample") and hasattr(cls, "get_params") and not is_used_in_prediction


def encode_model(model: Any) -> tuple[Any, list[BaseEstimator]]:
    """Return the copy of ``model`` for skops, and the estimators whose fitted state it includes."""
    buffer = io.BytesIO()  # Pickle only traverses and copies the model. No pickle is stored.
    encoder = _Encoder(buffer)
    encoder.dump(model)
    buffer.seek(0)
    return _EncodingUnpickler(buffer).load(), encoder.estimators
