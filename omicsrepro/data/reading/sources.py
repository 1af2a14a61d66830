"""Stage 1: resolve a source to a local path, downloading or extracting it if necessary."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from omicsrepro.data.catalogue import COHORTS
from omicsrepro.data.catalogue.download import (
    DownloadError,
    download_file,
    get_data_directory,
    is_offline,
)
from omicsrepro.data.reading import cache
from omicsrepro.data.reading.files import (
    READ_ERRORS,
    open_binary,
    split_suffix,
    translate_read_errors,
)
from omicsrepro.data.reading.names import find_name
from omicsrepro.data.reading.options import drop_unset_options, parse_options
from omicsrepro.data.reading.settings import Settings, merge_settings, read_settings_file
from omicsrepro.data.table import CLINICAL
from omicsrepro.errors import OmicsReproError
from omicsrepro.filesystem import extract_tar

BASE_URLS = {
    "OMICSREPRO_CBIOPORTAL_URL": "https://datahub.assets.cbioportal.org",
    "OMICSREPRO_XENA_GDC_URL": "https://gdc.xenahubs.net/download",
    "OMICSREPRO_XENA_TCGA_URL": "https://tcga.xenahubs.net/download",
}
_GDC_HUB_FILES = {
    "clinical": "{0}.clinical.tsv.gz",
    "survival": "{0}.survival.tsv.gz",
    "rna": "{0}.star_tpm.tsv.gz",
    "rna_counts": "{0}.star_counts.tsv.gz",
    "cna": "{0}.gene-level_ascat2.tsv.gz",
    "methylation450": "{0}.methylation450.tsv.gz",
    "methylation27": "{0}.methylation27.tsv.gz",
    "mirna": "{0}.mirna.tsv.gz",
}
_TCGA_HUB_FILES = {
    "clinical": "{0}.sampleMap/{1}_clinicalMatrix",
    "survival": "survival/{1}_survival.txt",
    "rna": "{0}.sampleMap/HiSeqV2.gz",
    "cna": "{0}.sampleMap/Gistic2_CopyNumber_Gistic2_all_thresholded.by_genes.gz",
    "cna_continuous": "{0}.sampleMap/Gistic2_CopyNumber_Gistic2_all_data_by_genes.gz",
    "methylation450": "{0}.sampleMap/HumanMethylation450.gz",
    "methylation27": "{0}.sampleMap/HumanMethylation27.gz",
    "mirna": "{0}.sampleMap/miRNA_HiSeq_gene.gz",
}


class Recipe(NamedTuple):
    """A paper's full-size cohort: a public source, and the settings of a ``cohort.yml``."""

    source: str
    settings: dict[str, Any]
    caveat: str


RECIPES = {
    "combine": Recipe(
        "xena:TCGA-BRCA",
        {
            "outcome": "OS",
            "horizon": 1825,
            "layers": ["rna", "methylation"],
            "keep": {
                "gender.demographic": ["female"],
                "race.demographic": ["white", "black or african american"],
            },
            "clinical": [
                "age_at_index.demographic",
                "race.demographic",
                "ajcc_pathologic_stage.diagnoses",
                "ajcc_pathologic_t.diagnoses",
                "ajcc_pathologic_n.diagnoses",
                "ajcc_pathologic_m.diagnoses",
                "primary_diagnosis.diagnoses",
            ],
        },
        "The clinical features are our choice, and the paper does not say how it treats patients "
        "censored before five years.",
    ),
    "ae-gan-blca": Recipe(
        "cbioportal:blca_tcga_pan_can_atlas_2018",
        {"outcome": "TMB_NONSYNONYMOUS", "threshold": 10},
        "The outcome and its threshold come from the authors' related work, not from the paper.",
    ),
    "ae-gan-brca": Recipe(
        "cbioportal:brca_tcga_pub2015",
        {"outcome": "MENOPAUSE_STATUS", "positive": "Pre", "negative": "Post"},
        "The study is our best guess at the paper's, and the outcome comes from the authors' "
        "related work.",
    ),
    "ecnn-svm": Recipe(
        "xena:TARGET-OS",
        {"outcome": "vital_status.demographic", "positive": "Dead"},
        "Xena has no isoforms, the paper's fourth layer, and its 65 patients cannot be identified.",
    ),
}


def is_built_in(source: str | os.PathLike[str]) -> bool:
    """Return whether ``source`` names a built-in cohort. A directory of that name is ``./NAME``."""
    return isinstance(source, str) and (source == "simulated" or source in COHORTS)


def split_source(source: str | os.PathLike[str]) -> tuple[str | None, str]:
    """Return the service and the name of ``xena:TCGA-BRCA``, or None and the path."""
    service, colon, name = os.fspath(source).partition(":")
    if isinstance(source, str) and colon and service.lower() in ("cbioportal", "xena", "recipe"):
        return service.lower(), name
    return None, os.fspath(source)


def resolve_source(
    source: str | os.PathLike[str],
    options: Mapping[str, Any],
    notes: list[str],
    model_layers: tuple[str, ...] = (),
) -> tuple[Path, Settings]:
    """Return the study's directory or file, and its settings overridden by ``options``.

    With ``model_layers``, the study is new data for a fitted model, and may be a single table.
    """
    parse_options(options)  # Fail before any download.
    service, name = split_source(source)
    defaults: dict[str, Any] = {"name": f"{service}:{name}"} if service else {}
    if service == "recipe":
        recipe = RECIPES[find_name("recipe", name, RECIPES)]
        defaults |= recipe.settings
        notes.append(f"From {recipe.source}. {recipe.caveat}")
        service, name = split_source(recipe.source)
    if service and not re.fullmatch(r"[A-Za-z0-9][\w.-]*", name, re.ASCII):
        raise OmicsReproError(
            f"{name!r} is not a valid study name. Examples are xena:TCGA-BRCA and "
            "cbioportal:blca_tcga_pan_can_atlas_2018."
        )
    if service == "xena":
        path = get_data_directory() / service / name
        layers = merge_settings(defaults, options).options.layers or model_layers
        options = {**options, "layers": _download_xena_project(path, layers, notes)}
    elif service:
        directory = get_data_directory() / service
        path = _download_study_file("OMICSREPRO_CBIOPORTAL_URL", f"{name}.tar.gz", directory)
    elif not name or not os.path.exists(path := Path(os.path.expanduser(name))):
        raise OmicsReproError(f"source {name!r} is not an existing directory or file.")
    defaults.setdefault("name", path.resolve().name if path.is_dir() else split_suffix(path)[0])
    if path.is_file() and split_suffix(path)[1] in (".tar", ".tgz"):
        path = _extract_archive(path)
    if path.is_dir():
        defaults |= drop_unset_options(read_settings_file(path))
    elif path.suffix.lower() != ".h5mu" and not model_layers:
        raise OmicsReproError(
            f"source {path.name!r} is a single file. It must be a directory with a clinical table "
            "and a table for each layer, a .tar.gz of one, or an .h5mu file."
        )
    return path, replace(merge_settings(defaults, options), model_layers=model_layers)


def _extract_archive(path: Path) -> Path:
    with translate_read_errors(path):
        entry = cache.get_entry_path(path)
        if not entry.exists():
            with cache.create_entry(entry, path) as directory:
                extract_tar(path, directory / "files")
    directory = entry / "files"
    while len(children := list(directory.iterdir())) == 1 and children[0].is_dir():
        directory = children[0]
    return directory


def _download_xena_project(directory: Path, layers: Sequence[str], notes: list[str]) -> list[str]:
    """Download the tables of the project ``directory.name``, and return the layers found."""
    project = directory.name
    is_tcga_hub = project.startswith("TCGA.")
    url_variable = "OMICSREPRO_XENA_TCGA_URL" if is_tcga_hub else "OMICSREPRO_XENA_GDC_URL"
    templates = _TCGA_HUB_FILES if is_tcga_hub else _GDC_HUB_FILES
    hub_layers = ["methylation", *list(templates)[2:]]
    requested = [find_name("layer", name, hub_layers) for name in layers if name != CLINICAL]
    default_layers = ["rna", "methylation"] if is_tcga_hub else ["rna", "cna", "methylation"]

    def download_table(table: str, is_required: bool) -> bool:
        url_path = templates[table].format(project, project.removeprefix("TCGA."))
        absence_marker = directory / f".no-{table.removesuffix('450')}"  # For offline use.
        try:
            _download_study_file(url_variable, url_path, directory)
        except DownloadError as error:
            is_known_absent = is_offline() and (absence_marker.exists() or table == "methylation27")
            if is_required or not (error.status in (403, 404) or is_known_absent):
                raise
            if error.status:
                absence_marker.touch()
            return False
        return True

    available = []
    for table in [CLINICAL, "survival", *(requested or default_layers)]:
        is_required = table in (CLINICAL, *requested)
        if table == "methylation":  # Discovery selects the platform with more samples.
            has_27k = download_table("methylation27", False)
            is_available = download_table("methylation450", is_required and not has_27k) or has_27k
        else:
            is_available = download_table(table, is_required)
        if not is_available:
            notes.append(f"Xena has no {table} table for {project}.")
        elif table in hub_layers:
            available.append(table)
    if not available:
        raise OmicsReproError(f"Xena has no omics matrix for {project}. Choose another project.")
    return available


def _download_study_file(url_variable: str, url_path: str, directory: Path) -> Path:
    """Download a file once. Neither service publishes checksums, so gzip's own is verified."""
    url = f"{os.environ.get(url_variable, BASE_URLS[url_variable]).rstrip('/')}/{url_path}"
    destination = directory / Path(url_path).name
    if destination.is_file() or is_offline():
        return download_file(url, destination)
    # It is in the same directory on every run, so that an interrupted download can resume.
    unverified_path = directory / f".{os.getpid()}-{destination.name}"
    try:
        for _ in range(2):
            unverified_path.unlink(missing_ok=True)
            if _is_intact(download_file(url, unverified_path, description=destination.name)):
                return unverified_path.replace(destination)
    finally:
        unverified_path.unlink(missing_ok=True)
    raise DownloadError(f"{url} twice failed its checksum, or was a web page. Try again later.")


def _is_intact(path: Path) -> bool:
    try:
        with open_binary(path) as stream:
            prefix = stream.read(100).strip()
            while stream.read(1 << 22):
                pass
    except READ_ERRORS:
        return False
    return bool(prefix) and not prefix.startswith(b"<")
