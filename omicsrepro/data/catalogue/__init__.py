"""The book's cohorts: their descriptions, downloads and loading.

Importing this package does not import pandas, so that ``omicsrepro data list`` starts quickly.
"""

from omicsrepro.data.catalogue.entries import COHORTS, SIMULATED
from omicsrepro.data.catalogue.fetching import (
    fetch_cohorts,
    format_megabytes,
    format_terms,
    get_download_size,
    is_available,
)
from omicsrepro.data.catalogue.loading import load_cohort

__all__ = [
    "COHORTS",
    "SIMULATED",
    "fetch_cohorts",
    "format_megabytes",
    "format_terms",
    "get_download_size",
    "is_available",
    "load_cohort",
]
