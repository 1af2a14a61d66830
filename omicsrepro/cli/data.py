"""The commands for cohorts, users' files and the caches."""

import shutil
from argparse import Namespace

from omicsrepro.data.reading.options import get_reader_options


def list_data(arguments: Namespace) -> None:
    from omicsrepro.data import catalogue
    from omicsrepro.data.catalogue.download import get_data_directory
    from omicsrepro.publishing.cohorts import format_megabytes

    width = max(map(len, catalogue.COHORTS)) + 1
    for name, entry in catalogue.COHORTS.items():
        size = catalogue.get_download_size(name)
        state = "on disk" if size else "bundled"
        if not catalogue.is_available(name):
            state = f"to fetch, {format_megabytes(size)}"
        size_and_task = f"{entry.patients:>4} patients  {entry.task:<12}"
        print(f"{name:<{width}}{size_and_task}{state:<18}{entry.summary}")
    print(f"\n{catalogue.format_terms(catalogue.COHORTS)}")
    print(f"\nDownloads are kept in {get_data_directory()}")


def fetch_data(arguments: Namespace) -> None:
    from omicsrepro.data import catalogue

    catalogue.fetch_cohorts(arguments.cohorts or None, mirror=arguments.mirror)
    print("Ready:", ", ".join(arguments.cohorts or catalogue.COHORTS))


def check_data(arguments: Namespace) -> None:
    from omicsrepro.data import reading

    print(reading.check(arguments.path, **get_reader_options(arguments)))


def show_cache(arguments: Namespace) -> None:
    from omicsrepro.data.reading.cache import get_reader_cache_directory
    from omicsrepro.evaluation.cache import get_cache_directory, get_cache_size
    from omicsrepro.publishing.cohorts import format_megabytes

    directory = get_cache_directory()
    reader_directory = get_reader_cache_directory()
    byte_count = sum(file.stat().st_size for file in reader_directory.rglob("*") if file.is_file())
    print(
        "Cached fits:",
        f"{format_megabytes(get_cache_size())} in {directory}" if directory else "disabled",
    )
    print(f"Parsed copies of your files: {format_megabytes(byte_count)} in {reader_directory}")


def clear_caches(arguments: Namespace) -> None:
    from omicsrepro.data.reading.cache import get_reader_cache_directory
    from omicsrepro.evaluation.cache import clear_cache

    clear_cache()
    for origin_file in list(get_reader_cache_directory().glob("*/origin.json")):
        shutil.rmtree(origin_file.parent)
    print("The cache is empty.")
