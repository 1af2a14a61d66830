"""Loading the methods that this or an earlier version pickled."""

import pickle
from pathlib import Path
from typing import Any

from omicsrepro.errors import OmicsReproError

# A pickle refers to each class by its import path, so a class that moves needs an entry here.
_MOVED_MODULES = {
    "omicsrepro.alternatives.blend": "omicsrepro.steps.blend",
    "omicsrepro.alternatives.kernels": "omicsrepro.steps.kernels",
    "omicsrepro.alternatives.recommended": "omicsrepro.papers.recommended",
}
_RENAMED_CLASSES = {
    ("omicsrepro.alternatives.linear", "EarlyFusion"): "EarlyFusionLogistic",
    ("omicsrepro.alternatives.linear", "LateFusion"): "LateFusionLogistic",
}


class _MigratingUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        name = _RENAMED_CLASSES.get((module, name), name)
        return super().find_class(_MOVED_MODULES.get(module, module), name)


def load_pickle(path: Path) -> Any:
    """Return the object pickled at ``path``. This can run any code."""
    with path.open("rb") as file:
        try:
            return _MigratingUnpickler(file).load()
        except (ImportError, AttributeError) as error:
            raise OmicsReproError(
                f"{path} needs a class that is not defined here: {error}. Import or install it."
            ) from error
        except Exception as error:  # A damaged pickle can raise an exception of any type.
            raise OmicsReproError(
                f"{path} is damaged, or pickle.dump did not write it: {error}"
            ) from error
