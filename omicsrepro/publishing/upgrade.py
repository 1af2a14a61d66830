"""``omicsrepro course --upgrade``: migrate a student pack that an earlier version wrote."""

import re
import shutil
from pathlib import Path

import nbformat

from omicsrepro.errors import OmicsReproError
from omicsrepro.publishing import output

_KAPLAN_MEIER_DEFINITION = """\
def kaplan_meier_estimator(event, time):
    from scipy.stats import CensoredData, ecdf

    survival = ecdf(CensoredData.right_censored(time, ~event)).sf
    return survival.quantiles, survival.probabilities
"""
# The patterns match only the released code, so a student's own names never change.
_REPLACEMENTS = {
    r"^from sksurv\.nonparametric import kaplan_meier_estimator$": _KAPLAN_MEIER_DEFINITION,
    r"^(from omicsrepro\.evaluation\.intervals import) (permutation_p_value)$": (
        r"\1 compute_permutation_p_value as \2"
    ),
    r"\bstyle\.layer_colours\b": "style.get_layer_colours",
    # Two lessons passed steps fitted on other data, which compare refuses.
    r"^(results = om\.compare\()pipelines,": (
        r"from sklearn.base import clone\n\n\1clone(pipelines),"
    ),
}


def upgrade_course(pack_directory: Path, output_directory: Path) -> None:
    """Copy a student pack, replacing the code in its cells that this version cannot run.

    Args:
        pack_directory: The pack, which is not modified. Answers, outputs and other files are kept.
        output_directory: A new or empty directory outside ``pack_directory``.
    """
    paths = list(pack_directory.rglob("*.ipynb"))
    if not paths:
        raise OmicsReproError(
            f"--upgrade must be a student pack, but {pack_directory} has no notebook."
        )
    if output_directory.resolve().is_relative_to(pack_directory.resolve()):
        raise OmicsReproError(f"--out must be outside {pack_directory}, not {output_directory}.")
    with output.stage_output(output_directory, "course", overwrite=None) as staging:
        ignore = shutil.ignore_patterns(output.MANIFEST)
        shutil.copytree(pack_directory, staging, symlinks=True, ignore=ignore, dirs_exist_ok=True)
        for path in paths:
            _upgrade_notebook(path, staging / path.relative_to(pack_directory))


def _upgrade_notebook(source: Path, destination: Path) -> None:
    try:
        notebook = nbformat.read(source, as_version=4)
    except ValueError, nbformat.ValidationError:
        print(f"{source} is not a valid notebook, and was copied unchanged.")
        return
    original_sources = [cell.source for cell in notebook.cells]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            for pattern, replacement in _REPLACEMENTS.items():
                cell.source = re.sub(pattern, replacement, cell.source, flags=re.MULTILINE)
    if [cell.source for cell in notebook.cells] != original_sources:
        destination.unlink()  # It may be a link to the original.
        nbformat.write(notebook, destination)
