"""One plain sentence for each paper, built from its chapter's results."""

import os
import re
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from omicsrepro.auditing.baselines import MAJORITY
from omicsrepro.auditing.verdicts import get_difference_verdict
from omicsrepro.evaluation.intervals import Interval
from omicsrepro.evaluation.protocols import LEAKAGE_FREE
from omicsrepro.publishing.record import load_results
from omicsrepro.publishing.sources import ROOT

STUDIES = {
    ("combine", "brca-survival"): "COMBINE (Feng et al.): breast cancer survival",
    ("ae-gan", "blca-tmb"): "Autoencoder and GAN (Al-Hurani et al.): bladder cancer mutation load",
    ("ae-gan", "ae-gan-brca-tables"): "Autoencoder and GAN (Al-Hurani et al.): breast cancer",
    ("ecnn-svm", "target-os"): "E-CNN-SVM (Zhang et al.): osteosarcoma survival",
}
"""The title of each chapter and cohort on which a paper's verdict rests."""

FUSION_CLAIM = "gain from fusion, Black minus White"
"""The ``model`` under which COMBINE's chapter stores its test of the paper's claim."""

_HEADLINE_BLOCK = re.compile(r"(?<=<!-- headlines -->\n).*?(?=<!-- /headlines -->)", re.DOTALL)


def format_headlines(results: pd.DataFrame) -> dict[str, str]:
    """Return a Markdown sentence by chapter, for each paper whose ``STUDIES`` have results.

    Args:
        results: Scores with the columns of ``load_results``.
    """
    headlines = {}
    for chapter, format_sentence in _SENTENCE_FORMATTERS.items():
        scores = results[results["chapter"] == chapter]
        studies = [scores[scores["cohort"] == cohort] for key, cohort in STUDIES if key == chapter]
        if all((study["protocol"] == "shuffled").any() for study in studies):
            headlines[chapter] = format_sentence(*studies)
    return headlines


def insert_headlines(markdown: str, page: Path, root: Path = ROOT) -> str:
    """Return ``markdown`` with a list of the current headlines between its two marker comments.

    Args:
        markdown: The text of the page. Without the markers, it is returned unchanged.
        page: The page's file, against which the links to the chapters are relative.
        root: The directory of the book's sources and stored results.
    """
    directory = Path(os.path.relpath(root / "notebooks", page.parent)).as_posix()

    def format_items(_: re.Match[str]) -> str:
        items = [
            f"- {headline} [Read the chapter]({directory}/{chapter}.ipynb).\n"
            for chapter, headline in format_headlines(load_results(root)).items()
        ]
        return f"\n{''.join(items)}\n"

    return _HEADLINE_BLOCK.sub(format_items, markdown)


def _select_rows(scores: pd.DataFrame, **values: str) -> pd.DataFrame:
    return scores[scores[list(values)].eq(pd.Series(values)).all(axis=1)]


def _format_claim(scores: pd.DataFrame) -> str:
    is_claim = scores["protocol"].str.startswith("claimed") & (scores["metric"] == "accuracy")
    return " or ".join(
        dict.fromkeys(f"{claim:.0%}" for claim in sorted(scores["estimate"][is_claim]))
    )


def _format_accuracy(scores: pd.DataFrame) -> str:
    accuracies = _select_rows(scores, metric="accuracy")
    chapter = scores["chapter"].iloc[0]
    measured = _select_rows(accuracies, model=chapter, protocol=LEAKAGE_FREE).iloc[0]
    majority = _select_rows(accuracies, model=MAJORITY, protocol="baseline").iloc[0]
    return (
        f"**{measured.estimate:.0%}** (95% confidence interval {measured.low:.0%} to "
        f"{measured.high:.0%}), where always guessing the larger class gets {majority.estimate:.0%}"
    )


def _count_patients(scores: pd.DataFrame) -> int:
    return int(scores["patients"].iloc[0])


def _format_combine(scores: pd.DataFrame) -> str:
    verdicts = {"better": "we find the same", "worse": "we find the opposite"}
    verdict = "we can neither confirm nor refute that"
    for row in _select_rows(scores, model=FUSION_CLAIM).itertuples():
        difference = Interval(row.estimate, row.low, row.high)
        verdict = verdicts.get(get_difference_verdict(difference), verdict)
    return (
        "[Feng et al. (2023)](https://doi.org/10.21203/rs.3.rs-3008385/v1) claim that combining "
        "kinds of data improves the prediction of **breast cancer** survival more for African "
        f"American women; on {_count_patients(scores)} patients, after our choice to leave out "
        f"those whose five-year outcome is unknown, {verdict}, and get an accuracy of "
        f"{_format_accuracy(scores)}."
    )


def _format_ae_gan(bladder: pd.DataFrame, breast: pd.DataFrame) -> str:
    return (
        "[Al-Hurani et al. (2024)](https://arxiv.org/abs/2405.09756) claim "
        f"{_format_claim(pd.concat([bladder, breast]))} accuracy in **bladder and breast cancer**; "
        "assuming that their unnamed outcomes are mutational burden and menopausal status, on "
        f"{_count_patients(bladder)} bladder patients we get {_format_accuracy(bladder)}, and on "
        f"{_count_patients(breast)} breast patients, in what is probably their own table, "
        f"{_format_accuracy(breast)}."
    )


def _format_ecnn_svm(scores: pd.DataFrame) -> str:
    return (
        "[Zhang et al. (2022)](https://doi.org/10.1155/2022/9464182) claim "
        f"{_format_claim(scores)} accuracy in predicting who survives **osteosarcoma**, a bone "
        f"cancer; on {_count_patients(scores)} patients, with only two of their four layers of "
        f"data, we get {_format_accuracy(scores)}."
    )


_SENTENCE_FORMATTERS: dict[str, Callable[..., str]] = {
    "combine": _format_combine,
    "ae-gan": _format_ae_gan,
    "ecnn-svm": _format_ecnn_svm,
}
