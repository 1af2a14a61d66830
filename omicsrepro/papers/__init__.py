"""One module per paper: its pipeline, baselines, claims and assumptions."""

from pkgutil import resolve_name
from typing import Any

from omicsrepro.errors import build_unknown_name_error
from omicsrepro.papers.ae_gan import AeGan
from omicsrepro.papers.base import Method
from omicsrepro.papers.combine import Combine
from omicsrepro.papers.ecnn_svm import EcnnSvm
from omicsrepro.papers.recommended import Recommended

METHODS: dict[str, type[Method]] = {
    "combine": Combine,
    "ae-gan": AeGan,
    "ecnn-svm": EcnnSvm,
    "recommended": Recommended,
}


def method(name: str, **settings: Any) -> Any:
    """Return a built-in method as an unfitted scikit-learn estimator.

    Args:
        name: "combine", "ae-gan", "ecnn-svm", "recommended" or "cox".
        **settings: Values in place of the defaults. The method's ``settings()`` lists them.

    Example:
        >>> method("ecnn-svm", selected_features=20)
        EcnnSvm(selected_features=20)
    """
    if name == "cox":  # Imported by name, because alternatives imports this package.
        return resolve_name("omicsrepro.alternatives.survival:Cox")().but(**settings)
    if name not in METHODS:
        raise build_unknown_name_error("method", name, [*METHODS, "cox"])
    return METHODS[name]().but(**settings)
