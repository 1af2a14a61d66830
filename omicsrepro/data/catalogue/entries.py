"""The description of each cohort, available without loading it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from omicsrepro.errors import build_unknown_name_error

SIMULATED = "simulated"


@dataclass(frozen=True)
class CatalogueEntry:
    """The description of a cohort with its default options: an entry of ``cohorts.yml``."""

    summary: str
    use: str
    """What the book uses it for."""
    credit: str
    layers: Mapping[str, int]
    """The number of features in each layer."""
    flow: tuple[tuple[str, int], ...]
    """Each inclusion criterion, and the patient count after it."""
    notes: tuple[str, ...]
    """How it differs from the paper's cohort, and its limitations."""
    task: str = "binary"
    class_counts: Mapping[str, int] = field(default_factory=dict)
    """The patient count of each class. Of two classes, the second is the positive."""
    event_count: int | None = None
    """The number of deaths, for a survival outcome."""
    terms: str = ""
    """A restriction on its use, which is shown before the download."""
    recipe: Mapping[str, Any] | None = field(default=None, repr=False)
    """How to build it from its source files, unless a module of ``studies`` does."""

    @property
    def patients(self) -> int:
        return self.flow[-1][1]

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self.class_counts)


def _read_entries() -> dict[str, CatalogueEntry]:
    document = yaml.safe_load(Path(__file__).with_name("cohorts.yml").read_bytes())
    return {
        name: CatalogueEntry(
            **entry | {"flow": tuple(map(tuple, entry["flow"])), "notes": tuple(entry["notes"])}
        )
        for name, entry in document.items()
    }


COHORTS: Mapping[str, CatalogueEntry] = _read_entries()


def validate_cohort_name(name: str) -> None:
    """Raise unless ``name`` is a cohort of the catalogue or ``"simulated"``."""
    if name not in (valid_names := [*COHORTS, SIMULATED]):
        raise build_unknown_name_error("cohort", name, valid_names)
