"""A description of an audit, for the methods section of a paper."""

import re
from importlib.metadata import version
from typing import Any, NamedTuple

from sklearn import config_context

from omicsrepro.auditing import layers
from omicsrepro.auditing.answers import describe_external_input
from omicsrepro.auditing.baselines import CLINICAL_ONLY, LOGISTIC, TUNED_RIDGE
from omicsrepro.auditing.findings import Audit
from omicsrepro.auditing.wording import format_list, format_metric_name, format_time
from omicsrepro.data.cohort import Cohort
from omicsrepro.data.reading.cells import format_count
from omicsrepro.evaluation.external import ExternalResult
from omicsrepro.evaluation.loop import get_model_name
from omicsrepro.evaluation.protocols import LEAKAGE_FREE, get_steps, is_method
from omicsrepro.evaluation.result import Result

_MEMORY_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_MAX_REPR_LENGTH = 5000


class ModelDescription(NamedTuple):
    """An estimator as text, which another process can read without the estimator's code."""

    name: str
    steps: dict[str, str]
    """Each step's constructor call with its non-default parameters, by step name."""
    summary: str = ""
    """The first line of a method's docstring, if it has its default settings."""


def describe_model(estimator: Any) -> ModelDescription:
    """Return the name and the steps of ``estimator``, without the category encoder."""
    steps = {}
    with config_context(print_changed_only=True):
        for name, step in get_steps(estimator)[1:]:
            try:
                text = step.__repr__(N_CHAR_MAX=_MAX_REPR_LENGTH)
            except TypeError:  # The class defines its own __repr__.
                text = repr(step)
            steps[name] = _MEMORY_ADDRESS.sub("", " ".join(text.split()))
    name, summary = get_model_name(estimator), ""
    if is_method(estimator):
        name = f"the method {name!r}"
        if getattr(estimator, "method_name", "") and "changed" not in set(
            estimator.settings()["source"]
        ):
            summary = estimator.__doc__.partition("\n")[0]
    elif len(steps) > 1:
        name = f"a pipeline that ends in {name}"
    return ModelDescription(name, steps, summary)


def describe_patients(cohort: Cohort) -> str:
    """Return the size and outcome of ``cohort``, and whether it is grouped or simulated."""
    noun = "simulated " * cohort.simulated + ("patient" if cohort.groups is None else "sample")
    groups = "" if cohort.groups is None else f" in {cohort.groups.nunique():,} groups"
    name = cohort.outcome.name
    label = f"outcome {name!r}" if isinstance(name, str) and name != "outcome" else "outcome"
    outcome = f"{label}: {cohort.task.describe_outcome(cohort)}"
    return f"{format_count(len(cohort), noun)}{groups} ({outcome})"


def write_methods_paragraph(
    audit: Audit, model: ModelDescription, external: ExternalResult | None = None
) -> str:
    """Return a paragraph of plain text that describes what was run.

    Args:
        audit: The audit.
        model: The description of its estimator.
        external: The result of an external validation, if there was one.
    """
    cohort, task, result = audit.cohort, audit.cohort.task, audit.results[LEAKAGE_FREE]
    layer_sizes = format_list(
        f"{name} ({format_count(frame.shape[1], 'feature')})"
        for name, frame in cohort.layers.items()
    )
    repeats = format_count(len(result.records) // result.folds, "repeat")
    is_partly_frozen = any("FrozenEstimator(" in step for step in model.steps.values())
    frozen_clause = ", apart from its frozen estimators," * is_partly_frozen
    side_repeats = format_count(audit.side_repeats, "repeat")
    baseline_descriptions = {
        task.null_model_name: f"a model without features ({task.null_model_name})",
        CLINICAL_ONLY: "a tuned ridge model of the clinical variables",
        LOGISTIC: "an untuned L2-penalised logistic regression on all features",
        TUNED_RIDGE: "a tuned ridge model of all features",
    }
    baselines = [
        baseline_descriptions.get(name, f"a tuned ridge model of {name}")
        for name in audit.baseline_results
    ]
    sentences = [
        f"We evaluated {model.name} for predicting {task.description} in "
        f"{describe_patients(cohort)}, given {layer_sizes}.",
        model.summary and f"In outline: {model.summary}",
        f"The model was {', then '.join(model.steps.values())}.",
        f"Performance was estimated by {repeats} of {result.folds}-fold cross-validation "
        f"(seed {audit.seed}), {task.split_description}"
        f"{', with each group kept in one fold' * (cohort.groups is not None)}. "
        f"The whole model{frozen_clause} was fitted anew on each training set.",
        f"The primary metric was {format_metric_name(task.primary_label)}, averaged over the test "
        "sets. Its 95% confidence intervals, and those of paired differences, are Nadeau and "
        "Bengio's corrected resampled t intervals, widened where the sample size implies a larger "
        "error.",
        f"The score of the first repeat was tested against "
        f"{format_count(len(audit.shuffles[LEAKAGE_FREE]), 'permutation')} of the outcome"
        f"{' that respect the groups' * (cohort.groups is not None)}, each with its own "
        "cross-validation.",
        f"On the same folds we evaluated {format_list(baselines)}; each tuned penalty was chosen "
        "by cross-validation within the training set.",
    ]
    if incomplete_count := (~cohort.has_layer.all(axis=1)).sum():
        sentences.append(
            f"We kept {incomplete_count:,} who lacked a layer, and tested whether having a layer "
            f"was related to the outcome with {layers.AVAILABILITY_PERMUTATION_COUNT} permutations."
        )
    if audit.layer_contributions()["gain"].notna().any():
        sentences.append(
            "A layer's contribution was the paired difference from the same model fitted without "
            f"that layer's data ({side_repeats})."
        )
    if site := audit.site:
        checks = ["a model of site alone"]
        checks += ["the score among test patients of the same site"] * (site.within is not None)
        checks += ["folds that held out whole sites"] * isinstance(site.held_out, Result)
        sentences.append(
            f"Confounding by site ({site.sites.nunique():,} sites, from {site.source}) was "
            f"assessed with {format_list(checks)}."
        )
    if result.can_calibrate:
        horizon = f" (follow-up time {format_time(result.horizon)})" if result.horizon else ""
        sentences.append(
            f"Calibration of the {task.calibration_subject}{horizon} was assessed on the "
            "held-out predictions by its slope and intercept, with bootstrap intervals."
        )
    if external is not None:
        sentences.append(
            "One fitted model was applied, without refitting, to an external cohort of "
            f"{len(external.predictions):,}{' simulated' * external.simulated} samples, with "
            f"intervals from {external.bootstrap_count:,} bootstrap resamples."
        )
        sentences.append(describe_external_input(external))
    sentences.append(
        f"The analysis used omicsrepro {version('omicsrepro')} and scikit-learn "
        f"{version('scikit-learn')}."
    )
    return " ".join(filter(None, sentences))
