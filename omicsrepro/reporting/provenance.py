"""Whether a method or cohort is the book's own, which decides what a report may say of it."""

from typing import Any

from omicsrepro.data.catalogue import COHORTS
from omicsrepro.data.cohort import Cohort
from omicsrepro.papers import AeGan, Combine, EcnnSvm


def is_book_paper(estimator: Any) -> bool:
    """Return whether ``estimator`` is one of the book's three papers, and not a subclass."""
    return type(estimator) in (Combine, AeGan, EcnnSvm)


def is_user_cohort(cohort: Cohort) -> bool:
    """Return whether ``cohort`` comes from neither the catalogue nor the simulator."""
    # A user's directory may have a catalogue name, so the patient flow is compared too.
    entry = COHORTS.get(cohort.name)
    return not cohort.simulated and (entry is None or entry.flow != cohort.flow)
