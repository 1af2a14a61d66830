"""Downloading a cohort's source files, and converting them once."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from zipfile import BadZipFile

from omicsrepro.data.catalogue.download import DownloadError, get_data_directory, is_offline
from omicsrepro.data.catalogue.entries import COHORTS, validate_cohort_name
from omicsrepro.data.catalogue.sources import (
    fetch_source_files,
    get_source_directory,
    get_source_files,
)

if TYPE_CHECKING:
    import pandas as pd

# Increment this when a cohort's converted tables change, to invalidate the stored ones.
_CONVERSION_VERSION = 1


def is_available(name: str) -> bool:
    """Return whether the cohort ``name`` loads without a download."""
    return _get_converted_path(name).is_file() or all(
        source.path.is_file() for source in get_source_files(name)
    )


def get_download_size(name: str) -> int:
    """Return the size in bytes of the source files of the cohort ``name``; 0 if it is bundled."""
    validate_cohort_name(name)
    return sum(source.size for source in get_source_files(name))


def format_megabytes(byte_count: float) -> str:
    """Return ``byte_count`` in megabytes, with the unit: whole, or in tenths below one."""
    return f"{byte_count / 1e6:,.{0 if byte_count >= 1e6 else 1}f} MB"


def fetch_cohorts(
    names: str | Iterable[str] | None = None, mirror: str | Path | None = None
) -> None:
    """Download and convert cohorts. An interrupted call resumes when it is repeated.

    Any restriction on a cohort's use is printed to standard error before the first download.

    Args:
        names: The cohorts. By default, all of them.
        mirror: A copy of the directory ``sources``, subdirectories included, or the URL of one. A
            local directory may also contain the files in ``.tar.xz`` archives.
    """
    names = [names] if isinstance(names, str) else list(COHORTS if names is None else names)
    pending = [name for name in names if get_download_size(name) and not _load_if_valid(name)]
    if terms := format_terms([name for name in pending if not is_available(name)]):
        print(terms, file=sys.stderr, flush=True)
    for name in dict.fromkeys(pending):
        _fetch_cohort(name, mirror)


def format_terms(names: Iterable[str]) -> str:
    """Return a line for each restriction on the use of the cohorts in ``names``."""
    cohorts_by_terms: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        if terms := COHORTS[name].terms:
            cohorts_by_terms.setdefault(terms, []).append(name)
    return "\n".join(
        f"Terms of {', '.join(cohorts)}: {terms}" for terms, cohorts in cohorts_by_terms.items()
    )


def load_converted_tables(name: str) -> dict[str, pd.DataFrame]:
    """Return the tables of the cohort ``name``, creating them if they are absent or corrupt."""
    from omicsrepro.data.catalogue.store import load_tables

    if tables := _load_if_valid(name):
        return tables
    fetch_cohorts(name)
    return load_tables(_get_converted_path(name))


def _load_if_valid(name: str) -> dict[str, pd.DataFrame] | None:
    from omicsrepro.data.catalogue.store import load_tables

    with suppress(FileNotFoundError, NotADirectoryError, BadZipFile, EOFError, ValueError):
        return load_tables(_get_converted_path(name))
    return None


def _fetch_cohort(name: str, mirror: str | Path | None) -> None:
    from omicsrepro.data.catalogue.recipes import convert_sources
    from omicsrepro.data.catalogue.store import save_tables
    from omicsrepro.data.catalogue.studies import CONVERTERS

    sources = get_source_files(name)
    try:
        fetch_source_files(sources, mirror, f"Fetching {name}")
    except DownloadError as error:
        if mirror is not None:
            raise
        cause = "OMICSREPRO_OFFLINE forbids downloads." if is_offline() else error
        bundled = ", ".join(other for other in COHORTS if not get_download_size(other))
        raise DownloadError(
            f"The cohort {name} is not in {get_data_directory()}. {cause} Download it with "
            f"`omicsrepro data fetch {name}` ({format_megabytes(get_download_size(name))}), adding "
            f"`--mirror DIRECTORY` if you have a copy of its files. These need no download: "
            f"{bundled}.",
            error.status,
        ) from error
    if recipe := COHORTS[name].recipe:
        tables = convert_sources(recipe, {source.path.name: source.path for source in sources})
    else:
        tables = CONVERTERS[name](get_source_directory())
    save_tables(_get_converted_path(name), tables)


def _get_converted_path(name: str) -> Path:
    validate_cohort_name(name)
    return get_data_directory() / "cohorts" / f"{name}.v{_CONVERSION_VERSION}.npz"
