"""The questions on the first screen of a report, answered in plain text from an audit."""

from typing import NamedTuple

from omicsrepro.auditing import layers, sites, verdicts
from omicsrepro.auditing.baselines import CLINICAL_ONLY
from omicsrepro.auditing.findings import Audit
from omicsrepro.auditing.wording import (
    format_difference,
    format_interval,
    format_list,
    format_metric_name,
)
from omicsrepro.data.reading.cells import format_count
from omicsrepro.errors import FoldError
from omicsrepro.evaluation.external import ExternalResult
from omicsrepro.evaluation.intervals import Interval
from omicsrepro.evaluation.protocols import LEAKAGE_FREE
from omicsrepro.evaluation.result import Result

_NOT_CHECKED = "Not checked."
_MISCALIBRATED = "No: "
_MAX_LISTED_LAYERS = 4
_ACCEPTABLE_SLOPES = (0.5, 2.0)
"""A slope's interval must lie within these bounds to rule out serious miscalibration."""


class Answer(NamedTuple):
    """A verdict, and the scores that it rests on."""

    verdict: str
    evidence: str

    def __str__(self) -> str:
        return f"{self.verdict} {self.evidence}".strip()


def build_answers(audit: Audit, external: ExternalResult | None = None) -> dict[str, Answer]:
    """Return the answer to each question, from ``audit`` and any ``external`` validation."""
    subjects = list(list_unchecked(audit, external))
    unchecked = "; ".join(subjects)
    return {
        "Is there signal?": _answer_signal(audit),
        "Does it beat clinical variables and site?": _answer_baselines(audit),
        "Which layers add something, and how much?": _answer_layers(audit),
        "Is it calibrated?": assess_calibration(audit.results[LEAKAGE_FREE]),
        "Does it hold externally?": _answer_external(audit, external),
        "What couldn't be checked?": Answer("", f"{unchecked[0].upper()}{unchecked[1:]}."),
    }


def list_unchecked(audit: Audit, external: ExternalResult | None = None) -> dict[str, str]:
    """Return the reason for each subject that ``audit`` and ``external`` could not check."""
    result, site, reasons = audit.results[LEAKAGE_FREE], audit.site, {}
    if CLINICAL_ONLY not in (*audit.baseline_results, *audit.baseline_errors):
        reasons["clinical variables"] = (
            "The cohort has no covariates and no clinical layer. Name them with the reader "
            "option clinical, or with covariates in Cohort.from_frames."
        )
    if site is None:
        reasons["site and batch"] = (
            "The audit had no variable with several sites or batches. The option site names one."
        )
    else:
        if site.within is None:
            reasons["the score within sites"] = (
                "No test set had two patients of one site whose outcomes can be compared."
            )
        if unknown_count := site.sites.isna().sum():
            reasons[f"the site of {format_count(unknown_count, 'patient')}"] = (
                "A patient with no recorded site is left out of the score within sites. When "
                "sites are held out, such patients count as one site."
            )
        if site.other_sources:
            reasons["further site or batch variables"] = (
                f"Only the one most related to the outcome was checked, and not "
                f"{format_list(site.other_sources)}. The option site names another."
            )
    if len(audit.cohort.layers) > 1 and not audit.layer_results:
        reasons["the layers' contributions"] = "The audit was run with layers=False."
    if not result.can_calibrate:
        subject = "calibration" + " and net benefit" * audit.cohort.task.has_positive_class
        reasons[subject] = "The method gives no probabilities."
    failures = {
        **{f"the baseline {name}": error for name, error in audit.baseline_errors.items()},
        **{f"the split before {name}": run for name, run in audit.rungs.items()},
        **{f"only {format_list(names)}": run for names, run in audit.layer_results.items()},
        "sites held out": site and site.held_out,
    }
    for subject, error in failures.items():
        if isinstance(error, FoldError):
            reasons[f"the score with {subject}"] = str(error)
    if errors := [run for run in audit.shuffles[LEAKAGE_FREE] if isinstance(run, FoldError)]:
        reasons[format_count(len(errors), "permutation")] = (
            f"A permutation that fails counts against the method. The first failure: {errors[0]}"
        )
    if external is None:
        reasons["external validity"] = "No external cohort was given."
    else:
        reasons["site and batch within the external cohort"] = (
            "If its outcome differs between its sites or batches, they can raise its score."
        )
    if audit.cohort.simulated:
        reasons["performance on real patients"] = "The cohort is simulated."
    reasons["anything done before the audit"] = (
        "Features that were selected, normalised or batch-corrected on all patients before the "
        "data was loaded, and a model that was chosen by its score on these patients, can raise "
        "every score here."
    )
    return reasons


def assess_calibration(result: Result) -> Answer:
    """Return whether the predictions in ``result`` are calibrated, by slope and intercept."""
    if not result.can_calibrate:
        return Answer(_NOT_CHECKED, "The method gives no probabilities.")
    table = result.calibration()
    if table.isna().any(axis=None):
        return Answer("Can't tell.", "These predictions do not determine a calibration slope.")
    slope, intercept = (Interval(*table.loc[name]) for name in ("slope", "intercept"))
    faults = {
        "too extreme": slope.high < 1,
        "too close to their average": slope.low > 1,
        "too high on average": intercept.high < 0,
        "too low on average": intercept.low > 0,
    }
    if any(faults.values()):
        verdict = f"{_MISCALIBRATED}the predictions are {format_list(filter(faults.get, faults))}."
    elif _ACCEPTABLE_SLOPES[0] <= slope.low and slope.high <= _ACCEPTABLE_SLOPES[1]:
        verdict = "No miscalibration was detected."
    else:
        verdict = "Can't tell: the slope's interval is too wide."
    return Answer(
        verdict,
        f"For the {result.task.calibration_subject}, the slope is {format_interval(slope)} and the "
        f"intercept is {format_difference(intercept)}. The ideal values are 1 and 0.",
    )


def describe_external_input(external: ExternalResult) -> str:
    """Return which features ``external`` lacked and which layers were rescaled, if any."""
    sentences = []
    if absent_count := external.features["absent"].sum():
        sentences.append(
            f"The external cohort lacked {absent_count:,} of the model's "
            f"{external.features['training'].sum():,} features."
        )
    if rescaled := external.shift.query("rescaled").index.tolist():
        sentences.append(
            f"The external {format_list(rescaled)} values were rescaled to match the training data."
        )
    return " ".join(sentences)


def _describe_score(result: Result) -> str:
    return f"{format_metric_name(result.task.primary_label)} is {format_interval(result.score())}"


def _answer_signal(audit: Audit) -> Answer:
    task, score = audit.cohort.task, audit.results[LEAKAGE_FREE].score()
    p_value, count = audit.p_value(LEAKAGE_FREE), len(audit.shuffles[LEAKAGE_FREE])
    is_significant, is_minimal = p_value <= verdicts.SIGNIFICANCE_LEVEL, p_value < 1.5 / (count + 1)
    if score.low > task.chance:
        verdict = "Yes"
        if not is_significant:
            test = "needs more permutations" if is_minimal else "does not confirm it"
            verdict = f"Probably: the interval is above chance, but the permutation test {test}"
        if audit.site and audit.site.verdict in sites.WARNING_VERDICTS:
            verdict += f"{', but' if is_significant else '; and'} {audit.site.verdict.lower()}"
    elif score.high < task.chance:
        verdict = "No: the score is worse than chance"
    elif is_significant:
        verdict = "Possibly: the permutation test says so, but the interval includes chance"
    else:
        verdict = "Not shown: the interval includes chance"
    return Answer(
        f"{verdict}.",
        f"In cross-validation {_describe_score(audit.results[LEAKAGE_FREE])}, where chance is "
        f"{task.chance:g}. With {format_count(count, 'permutation')} of the outcome, "
        f"p = {p_value:.2g}{', the smallest possible' * is_minimal}. "
        f"{layers.describe_availability(audit.layer_availability())}",
    )


def _answer_baselines(audit: Audit) -> Answer:
    result, site = audit.results[LEAKAGE_FREE], audit.site
    baselines = {
        "Clinical variables": audit.baseline_results.get(CLINICAL_ONLY),
        "Site": site.alone if site else None,
    }
    outcomes = {"better": "yes", "worse": "no, it is worse", verdicts.INCONCLUSIVE: "not shown"}
    sentences, evidence = [], []
    for name, baseline in baselines.items():
        if baseline is None:
            sentences.append(f"{name}: not checked.")
            continue
        lead = result.minus(baseline)
        sentences.append(f"{name}: {outcomes[verdicts.get_difference_verdict(lead)]}.")
        evidence.append(
            f"With {name.lower()} alone the score is {baseline.score().estimate:z.2f}, and the "
            f"method's lead is {format_difference(lead)}."
        )
    if site:
        within = f"is {format_interval(site.within)}" if site.within else "is undefined"
        evidence.append(f"{site.verdict}. Within sites, the method's score {within}.")
    best_name = audit.best_baseline()
    if best_name != CLINICAL_ONLY:
        evidence.append(
            f"The lead over the best simple baseline, picked in hindsight ({best_name}), is "
            f"{format_difference(result.minus(audit.baseline_results[best_name]))}."
        )
    return Answer(" ".join(sentences), " ".join(evidence))


def _answer_layers(audit: Audit) -> Answer:
    if len(audit.cohort.layers) == 1:
        return Answer(f"There is only one layer, {next(iter(audit.cohort.layers))}.", "")
    contributions = audit.layer_contributions()
    table = contributions[["gain", "gain_low", "gain_high"]].dropna()
    if table.empty:
        return Answer(_NOT_CHECKED, "")
    table = table.sort_values("gain", ascending=False)
    helpful, harmful = table.index[table["gain_low"] > 0], table.index[table["gain_high"] < 0]
    verdict = "No layer is shown to add to the rest."
    if len(helpful):
        verdict = f"Shown to add to the rest: {format_list(helpful)}."
    if len(harmful):
        verdict += f" Shown to lower the score: {format_list(harmful)}."
    gains = [f"{name} {format_difference(Interval(*gain))}" for name, *gain in table.itertuples()]
    subject = "The largest gains" if len(gains) > _MAX_LISTED_LAYERS else "Gain"
    evidence = (
        f"{subject} in {audit.cohort.task.primary_label} over the same method without the layer: "
        f"{'; '.join(gains[:_MAX_LISTED_LAYERS])}."
    )
    if len(alone := contributions["alone"].dropna()):
        evidence += f" The best layer alone scores {alone.max():z.2f} ({alone.idxmax()})."
    return Answer(verdict, evidence)


def _answer_external(audit: Audit, external: ExternalResult | None) -> Answer:
    if external is None:
        return Answer(_NOT_CHECKED, "No external cohort was given.")
    task, score, internal = external.task, external.score(), audit.results[LEAKAGE_FREE].score()
    if score.high < task.chance:
        verdict = "No: the external score is worse than chance."
    elif not score.low > task.chance:
        verdict = "Not shown: the external interval includes chance."
    elif score.high < internal.estimate:
        verdict = "In part: it is better than chance, but below the cross-validated score."
    else:
        verdict = "Yes: it is better than chance, and not shown to be lower."
    if (calibration := assess_calibration(external).verdict).startswith(_MISCALIBRATED):
        verdict += f" There, {calibration.removeprefix(_MISCALIBRATED)}"
    noun = "patient" if external.groups is None else "sample"
    subjects = format_count(len(external.predictions), f"{'simulated ' * external.simulated}{noun}")
    return Answer(
        verdict,
        f"On {subjects} of the external cohort {_describe_score(external)}, against "
        f"{internal.estimate:z.2f} in cross-validation. {describe_external_input(external)}",
    )
