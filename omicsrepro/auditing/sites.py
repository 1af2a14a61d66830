"""Whether a score comes from the site or batch of the patients."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

import pandas as pd

from omicsrepro.auditing.association import compute_explained_variance
from omicsrepro.auditing.baselines import get_clinical_columns, make_category_baseline
from omicsrepro.auditing.wording import format_interval
from omicsrepro.data.cohort import Cohort
from omicsrepro.errors import FoldError, OmicsReproError, build_unknown_name_error
from omicsrepro.evaluation.intervals import Interval
from omicsrepro.evaluation.loop import Experiment, get_model_name, run_experiments, try_experiments
from omicsrepro.evaluation.result import Result

type SiteOption = str | pd.Series | Literal[False] | None

EXPLAINS = "Site explains the score"
EXPLAINS_PART = "Site explains part of the score"
HOLDS = "Site predicts the outcome, but the score holds within sites"
UNDETERMINED = "Site may explain the score"
NO_SIGNAL = "Site predicts the outcome, whereas the method is not shown to beat chance"
UNRELATED = "Site is not shown to predict the outcome"
HELD_OUT = "Each site lies in one group, so every fold already holds whole sites out"
WARNING_VERDICTS = (EXPLAINS, EXPLAINS_PART, UNDETERMINED)
"""The verdicts that a headline must show."""

RULE = (
    "Site explains the score if site alone and the method are both better than chance, and within "
    "sites the method loses over a quarter of its margin above chance or cannot be scored. It "
    "explains only part of it if the method is also shown to beat site alone. It may explain it if "
    "the loss is smaller, but the interval within sites includes chance, or includes such a loss "
    "while site alone scores as high as the method; or if the loss is uncertain, and the method "
    "loses nothing with whole sites held out."
)
_MIN_RETAINED_MARGIN = 0.75

_BARCODE_SOURCE = "the tissue source site in the TCGA barcodes"
_TCGA_BARCODE = r"^TCGA[-._]([A-Z0-9]{2})[-._][A-Z0-9]{4}"
# The whole name must match: "primary site" is anatomical, and "hospital stay" is a duration.
_SITE_COLUMN = re.compile(
    r"((tissue )?source |(study|trial|collection|collecting|recruitment|recruiting|enroll?ment"
    r"|enrolling|clinical|medical|treating|referring|sequencing|processing|hospital) )?"
    r"(site|hospital|clinic|institution|institute|cent(er|re)|lab|laboratory|tss)"
    r"( ?(id|code|name|number|no|label))?"
    r"|.*\b(batch|plate|plex)(id)?\b.*"
)


@dataclass(frozen=True, eq=False, repr=False)
class SiteFindings:
    """A method's score beside the site of each patient."""

    sites: pd.Series
    """Each patient's site, or NaN. Its name says where the sites come from."""
    overall: Result
    """The method's leakage-free result."""
    alone: Result
    """A model of the site alone, on the same folds."""
    within: Interval | None
    """The method's score among patients of one site. None if no two can be compared."""
    held_out: Result | FoldError
    """The method's result in folds that hold whole sites out."""
    other_sources: tuple[str, ...] = ()
    """The other site or batch variables found, which are less related to the outcome."""

    @property
    def source(self) -> str:
        """Where the sites come from, such as "the column 'hospital'"."""
        return str(self.sites.name)

    @property
    def verdict(self) -> str:
        """The conclusion of ``RULE``, as a sentence without its full stop."""
        chance, score, alone = self.overall.task.chance, self.overall.score(), self.alone.score()
        if self.held_out is self.overall:
            return HELD_OUT
        if not alone.low > chance:
            return UNRELATED
        if not score.low > chance:
            return NO_SIGNAL
        min_score = chance + _MIN_RETAINED_MARGIN * (score.estimate - chance)
        if self.within is None or self.within.estimate < min_score:
            if self._is_loss_uncertain(score.estimate):
                return UNDETERMINED
            return EXPLAINS_PART if self.overall.minus(self.alone).low > 0 else EXPLAINS
        min_low = min_score if alone.estimate >= score.estimate else chance
        return HOLDS if self.within.low > min_low else UNDETERMINED

    def _is_loss_uncertain(self, score: float) -> bool:
        """Return whether ``score`` is reached on held-out sites, and plausible within sites."""
        if self.within is None or not isinstance(self.held_out, Result):
            return False
        return min(self.within.high, self.held_out.score().estimate) >= score

    @property
    def explains_score(self) -> bool:
        """Whether site explains the score, or part of it."""
        return self.verdict in (EXPLAINS, EXPLAINS_PART)

    def table(self) -> pd.DataFrame:
        """Return the four scores with their intervals; NaN where one is undefined."""
        undefined = Interval(*[float("nan")] * 3)
        scores = {
            "all patients": self.overall.score(),
            "site alone": self.alone.score(),
            "within sites": self.within or undefined,
            "sites held out": self.held_out.score()
            if isinstance(self.held_out, Result)
            else undefined,
        }
        return pd.DataFrame(scores.values(), pd.Index(scores, name="analysis"))

    def describe(self) -> str:
        """Return the verdict and its scores, as plain text."""
        within = (
            "No two test patients of one site can be compared, so there is no score within sites"
            if self.within is None
            else f"Within sites the method scores {format_interval(self.within)}"
        )
        held_out = (
            f"with whole sites held out it scores {format_interval(self.held_out.score())}"
            if isinstance(self.held_out, Result)
            else "it could not be fitted with whole sites held out"
        )
        return (
            f"{self.verdict}. Site alone gives a {self.overall.task.primary_label} of "
            f"{format_interval(self.alone.score())}, against the method's "
            f"{self.overall.score().estimate:.2f}. {within}; {held_out}."
        )

    def __repr__(self) -> str:
        return f"{self.sites.nunique():,} sites, from {self.source}. {self.describe()}"


def list_site_variables(cohort: Cohort, site: SiteOption = None) -> list[pd.Series]:
    """Return the variables with at least two sites, the one most related to the outcome first.

    Each is named after its source. ``cohort`` and ``site`` are as for ``audit``.
    """
    if site is False:
        return []
    columns = get_clinical_columns(cohort)
    if isinstance(site, str):
        if site not in columns:
            if cohort.site is None or cohort.site.name != site:
                raise build_unknown_name_error("site column", site, columns)
            columns[site] = cohort.site
        site = columns[site].rename(site)
    site = cohort.site if site is None else site
    if site is not None:
        sites = _align_sites(site, cohort)
        return [sites] if sites.nunique() > 1 else []

    ids = cohort.outcome.index.to_series().astype(str).str.upper()
    candidates = [
        _align_sites(column.rename(name), cohort)
        for name, column in columns.items()
        if _SITE_COLUMN.fullmatch(_split_words(name)) and name != cohort.outcome.name
    ]
    candidates.append(ids.str.extract(_TCGA_BARCODE, expand=False).rename(_BARCODE_SOURCE))
    # A column that repeats the barcodes' sites under other names is the same partition.
    partitions = {
        pd.factorize(sites)[0].tobytes(): sites
        for sites in reversed(candidates)
        if 1 < sites.nunique() < sites.count()
    }
    targets = cohort.task.get_numeric_targets(cohort.labels)
    return sorted(
        partitions.values(),
        key=lambda sites: -compute_explained_variance(targets, pd.factorize(sites)[0]),
    )


def find_sites(cohort: Cohort, site: SiteOption = None) -> pd.Series | None:
    """Return each patient's site, or None if there are fewer than two sites.

    ``cohort`` and ``site`` are as for ``audit``.
    """
    return next(iter(list_site_variables(cohort, site)), None)


def check_sites(
    estimator: Any,
    cohort: Cohort,
    result: Result,
    site: SiteOption = None,
    seed: int = 0,
    n_jobs: int | None = None,
    *,
    side_repeats: int = 2,
    scheduler: str | None = None,
) -> SiteFindings | None:
    """Compare a method's result with the patients' sites; return None if there are no sites.

    Args:
        estimator: The method.
        cohort: The patients.
        result: The leakage-free result of ``estimator`` on ``cohort``, with ``seed``.
        site: As for ``audit``.
        seed: The seed of the folds.
        n_jobs: As for ``evaluate``.
        side_repeats: The number of k-folds that hold whole sites out.
        scheduler: As for ``evaluate``.
    """
    if not (variables := list_site_variables(cohort, site)):
        return None
    sites, *others = variables
    repeats = result.predictions["repeat"].nunique()
    site_model = Experiment(
        *make_category_baseline(cohort, sites.to_frame("site")),
        repeats=repeats,
        seed=seed,
        folds=result.folds,
        model_name=get_model_name(estimator),
        stage="site alone",
    )
    (alone,) = run_experiments({"site alone": site_model}, n_jobs, scheduler).values()
    by_site = replace(
        site_model,
        estimator=estimator,
        cohort=replace(cohort, site=sites),
        stage="sites held out",
        split_by_site=True,
    )
    site_count = len(set(by_site.site_codes or ()))
    held_out: Result | FoldError = FoldError("Groups span the sites, so none can be held out.")
    if cohort.groups is not None and (cohort.groups.groupby(sites).nunique() == 1).all():
        held_out = result
    elif site_count > 1:
        # With a fold for each site, every repeat would have the same folds.
        by_site = replace(by_site, repeats=side_repeats if site_count > result.folds else 1)
        (held_out,) = try_experiments({"": by_site}, n_jobs, scheduler).values()
    within, other_sources = score_within_strata(result, sites), [other.name for other in others]
    return SiteFindings(sites, result, alone, within, held_out, tuple(other_sources))


def score_within_strata(result: Result, strata: pd.Series) -> Interval | None:
    """Return ``result.score_within(strata)``, or None if no stratum has a comparable pair."""
    try:
        return result.score_within(strata)
    except OmicsReproError:
        return None


def _align_sites(site: object, cohort: Cohort) -> pd.Series:
    index = cohort.outcome.index
    if not isinstance(site, pd.Series):
        raise OmicsReproError(
            "site must be a column name, a Series indexed by patient id, False or None, not "
            f"a value of type {type(site).__name__}."
        )
    if not site.index.is_unique or not index.isin(site.index).any():
        raise OmicsReproError(
            f"site must be indexed by unique patient ids, such as {index[0]!r}, and its index "
            f"starts with {site.index[:3].tolist()}."
        )
    source = "the given sites" if site.name is None else f"the column {site.name!r}"
    names = site.reindex(index).astype("str").str.strip()
    return names.mask(names == "").rename(source)


def _split_words(name: str) -> str:
    """Return ``name`` in lower case with a space between words, as in "hospital id"."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()
