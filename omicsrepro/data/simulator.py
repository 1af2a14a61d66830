"""Simulated cohorts, with a known ground truth."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from annotated_types import Ge, Interval, MinLen
from scipy.optimize import brentq
from scipy.special import ndtri

from omicsrepro.data.cohort import Cohort, FlowStep
from omicsrepro.data.table import CLINICAL, SEPARATOR
from omicsrepro.data.tasks import get_task
from omicsrepro.data.validation import MAX_CLASS_COUNT, build_omics_frame
from omicsrepro.errors import OmicsReproError, build_unknown_name_error
from omicsrepro.parameter_validation import NonNegativeInt, PositiveInt, validate_parameter

HORIZON_DAYS = 1825
MAX_VALUE_COUNT = 2_000_000_000
_LOG_HAZARD_RATIO = 1.5
_DEFAULT_LAYERS = MappingProxyType({"rna": 500, "methylation": 300})


@dataclass(frozen=True, eq=False, repr=False)
class SimulatedCohort(Cohort):
    """A cohort that records which of its features are informative."""

    informative: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For each layer, the features whose mean depends on the outcome."""


def simulate(
    patients: int = 120,
    layers: Mapping[str, int] = _DEFAULT_LAYERS,
    informative: int | Mapping[str, int] = 20,
    effect: float | Mapping[str, float] = 1.0,
    prevalence: float = 0.3,
    missing: float = 0.01,
    seed: int = 0,
    *,
    factors: int = 0,
    correlation: float = 0.5,
    clinical: bool = False,
    draw: int = 0,
    task: str = "binary",
    classes: int = 3,
    censoring: float = 0.3,
    sites: int = 0,
    site_effect: float = 0.0,
    absent: float = 0.0,
) -> SimulatedCohort:
    """Simulate patients whose features are, given the outcome, normal with variance 1.

    The values represent centred log2 abundances. Every cohort also has the covariates age and
    stage. A binary one has a follow-up, in which the positive patients die within five years.

    For ``"multiclass"``, the classes are of equal size, and each informative feature marks one.
    For ``"regression"``, the outcome is standard normal. For ``"survival"``, a standard normal
    risk multiplies a constant hazard by exp(1.5 risk). In the last two, ``effect`` is the
    difference between patients one standard deviation above and below the mean.

    Args:
        patients: The number of patients.
        layers: The number of features in each omics layer.
        informative: The number of informative features in each layer, or a dict of them by layer.
            A layer with fewer features is informative throughout.
        effect: The difference between the class means of an informative feature, in standard
            deviations. 0 gives pure noise. A dict gives it by layer, with ``"clinical"`` for age
            and stage, and 0 for the layers it omits.
        prevalence: The proportion of positive patients in a binary cohort, rounded to a patient.
        missing: The probability that an omics value is missing, at random.
        seed: Chooses the population: which features are informative, and the factors' loadings.
        factors: The number of latent factors that all layers share. They are unrelated to the
            outcome, and make features correlate.
        correlation: The proportion of each feature's variance that the factors explain, if any.
        clinical: Whether age and stage are also a layer.
        draw: Chooses the patients. Another draw with the same seed gives new patients from the
            same population, on whom a fitted model's true score can be measured.
        task: ``"binary"``, ``"multiclass"``, ``"survival"`` or ``"regression"``.
        classes: The number of classes in a multiclass cohort.
        censoring: The probability that a patient of a survival cohort is censored, at a time
            that is independent of the features.
        sites: The number of sites, of equal size.
        site_effect: The strength of confounding by site. It sets both how strongly the site
            depends on the outcome, and the sites' differences in every omics feature.
        absent: The probability that a patient lacks an omics layer other than the first.

    >>> cohort = simulate(patients=50, layers={"rna": 100}, informative=2)
    >>> cohort
    Cohort 'simulated': 50 simulated patients (15 positive, 35 negative); rna 100
    >>> len(cohort.informative["rna"])
    2
    """
    validate_parameter("patients", patients, Annotated[int, Ge(2)])
    for name, integer in {"seed": seed, "factors": factors, "draw": draw, "sites": sites}.items():
        validate_parameter(name, integer, NonNegativeInt)
    proportions = {"prevalence": prevalence, "missing": missing, "correlation": correlation}
    proportions |= {"censoring": censoring, "absent": absent}
    for name, proportion in proportions.items():
        validate_parameter(name, proportion, Annotated[float, Interval(ge=0, lt=1)])
    _validate_layers(layers, patients)
    counts = _expand_by_layer("informative", informative, NonNegativeInt, list(layers))
    effects = _expand_by_layer("effect", effect, float, [*layers, CLINICAL])
    validate_parameter("site_effect", site_effect, Annotated[float, Ge(0)])
    if site_effect and sites < 2:
        raise OmicsReproError(f"site_effect={site_effect} needs at least 2 sites, not {sites}.")

    index = pd.Index([f"SIM{draw}-{row + 1:04d}" for row in range(patients)], name="patient")
    patient_rng = _create_rng(seed, "people", draw)
    simulate_outcome, setting = {
        "binary": (_simulate_binary, prevalence),
        "multiclass": (_simulate_multiclass, classes),
        "survival": (_simulate_survival, censoring),
        "regression": (_simulate_regression, None),
    }[get_task(task)]
    labels, signals, class_names, survival = simulate_outcome(patient_rng, patients, setting)
    covariates = _simulate_covariates(patient_rng, signals[:, 0], effects[CLINICAL]).set_axis(index)
    if get_task(task).has_positive_class:
        survival = _simulate_follow_up(patient_rng, labels)
    site_scores = _create_rng(seed, "sites", draw).normal(2 * site_effect * signals[:, 0])
    site_codes = site_scores.argsort().argsort() * sites // patients
    factor_scores = patient_rng.standard_normal((patients, factors), dtype=np.float32)

    frames: dict[str, pd.DataFrame] = {}
    informative_features = {}
    for name, feature_count in layers.items():
        population_rng = _create_rng(seed, f"population:{name}")
        informative_indices = np.sort(population_rng.permutation(feature_count)[: counts[name]])
        mean_differences = effects[name] * population_rng.choice([-1, 1], len(informative_indices))
        loadings = population_rng.standard_normal((factors, feature_count), dtype=np.float32)
        if factors:
            loadings *= correlation**0.5 / np.linalg.norm(loadings, axis=0)
        noise_rng = _create_rng(seed, f"noise:{name}", draw)
        missing_rng = _create_rng(seed, f"holes:{name}", draw)
        values = noise_rng.standard_normal((patients, feature_count), dtype=np.float32)
        site_offsets = population_rng.normal(0, site_effect / 2, (sites, feature_count))
        signal_columns = np.arange(len(informative_indices)) % signals.shape[1]
        for row, signal, scores, site in zip(
            values, signals, factor_scores, site_codes, strict=True
        ):
            if factors:
                row *= (1 - correlation) ** 0.5
                row += scores @ loadings
            row[informative_indices] += mean_differences * signal[signal_columns]
            if site_effect:
                row += site_offsets[site]
            row[
                missing_rng.choice(
                    feature_count, missing_rng.binomial(feature_count, missing), replace=False
                )
            ] = np.nan
        if frames:
            values[_create_rng(seed, f"absent:{name}", draw).random(patients) < absent] = np.nan
        features = pd.Index([f"{name}_{column + 1}" for column in range(feature_count)])
        frames[name] = build_omics_frame(values, index, features)
        informative_features[name] = tuple(features[informative_indices]) if effects[name] else ()
    if clinical:
        frames[CLINICAL] = covariates
        informative_features[CLINICAL] = tuple(covariates.columns) if effects[CLINICAL] else ()

    informative_count = sum(map(len, informative_features.values()))
    return SimulatedCohort(
        layers=frames,
        outcome=pd.Series(labels, index, name="outcome"),
        name="simulated",
        description=(
            f"Simulated data, in which {informative_count:,} features are related to the outcome."
        ),
        covariates=covariates,
        classes=class_names,
        survival=None if survival is None else survival.set_axis(index),
        scales=dict.fromkeys(layers, "log2"),
        flow=(FlowStep("Simulated", patients),),
        notes=("These patients are simulated. Scores on them say nothing about any disease.",),
        simulated=True,
        task=get_task(task),
        site=pd.Series(site_codes + 1, index, name="site").map("site {}".format) if sites else None,
        informative=informative_features,
    )


def _create_rng(seed: int, purpose: str, draw: int = 0) -> np.random.Generator:
    """Return a generator per purpose, so that changing one parameter changes no other draws."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), draw])


class _Outcome(NamedTuple):
    labels: np.ndarray
    signals: np.ndarray
    """What shifts the informative features, which use its columns in turn."""
    classes: tuple[str, ...] = ()
    survival: pd.DataFrame | None = None


def _simulate_binary(rng: np.random.Generator, patient_count: int, prevalence: Any) -> _Outcome:
    positive_count = round(prevalence * patient_count)
    if not 0 < positive_count < patient_count:
        raise OmicsReproError(
            f"prevalence={prevalence} with patients={patient_count} leaves a class empty."
        )
    labels = rng.permutation(np.arange(patient_count) < positive_count).astype(int)
    return _Outcome(labels, labels[:, None] - 0.5, ("negative", "positive"))


def _simulate_multiclass(rng: np.random.Generator, patient_count: int, classes: Any) -> _Outcome:
    max_count = min(patient_count, MAX_CLASS_COUNT)
    validate_parameter("classes", classes, Annotated[int, Interval(ge=3, le=max_count)])
    labels = rng.permutation(patient_count) % classes
    names = tuple(f"class {code + 1}" for code in range(classes))
    return _Outcome(labels, np.eye(classes)[labels] - 1 / classes, names)


def _simulate_regression(rng: np.random.Generator, patient_count: int, _: Any) -> _Outcome:
    values = rng.standard_normal(patient_count)
    return _Outcome(values, values[:, None] / 2)


def _simulate_survival(rng: np.random.Generator, patient_count: int, censoring: Any) -> _Outcome:
    risks = rng.standard_normal(patient_count)
    hazards = np.exp(_LOG_HAZARD_RATIO * risks)
    # The censoring hazard is solved for on the population, so that it is the same in every draw.
    population = np.exp(_LOG_HAZARD_RATIO * ndtri(np.linspace(0.005, 0.995, 100)))
    rate = brentq(lambda rate: np.mean(rate / (rate + population)) - censoring, 0, 1e18)
    times = HORIZON_DAYS * rng.exponential(1 / (hazards + rate))
    events = rng.random(patient_count) < hazards / (hazards + rate)
    survival = pd.DataFrame({"time": times, "event": events})
    return _Outcome(events.astype(int), risks[:, None] / 2, ("censored", "event"), survival)


def _simulate_covariates(
    rng: np.random.Generator, signal: np.ndarray, effect: float
) -> pd.DataFrame:
    age, stage_score = rng.standard_normal((2, len(signal))) + effect * signal
    stage = pd.cut(stage_score, [-np.inf, -0.5, 0.5, np.inf], labels=["I", "II", "III"])
    years = (60 + 10 * age).clip(18, 100).round().astype(np.float32)
    return pd.DataFrame({"age": years, "stage": stage})


def _simulate_follow_up(rng: np.random.Generator, labels: np.ndarray) -> pd.DataFrame:
    early_times = rng.integers(1, HORIZON_DAYS, len(labels))
    late_times = rng.integers(HORIZON_DAYS, 2 * HORIZON_DAYS, len(labels))
    died = (labels == 1) | (rng.random(len(labels)) < 0.2)
    return pd.DataFrame(
        {"time": np.where(labels, early_times, late_times).astype(float), "event": died}
    )


def _expand_by_layer(
    parameter: str, value: Any, annotation: Any, layer_names: list[str]
) -> dict[str, Any]:
    """Return a validated value for each layer, from a scalar or from a dict that defaults to 0."""
    if not isinstance(value, Mapping):
        return dict.fromkeys(layer_names, validate_parameter(parameter, value, annotation))
    for name in value:
        if name not in layer_names:
            raise build_unknown_name_error("layer", name, layer_names)
    return {
        name: validate_parameter(f"{parameter}[{name!r}]", value.get(name, 0), annotation)
        for name in layer_names
    }


def _validate_layers(layers: Mapping[str, int], patient_count: int) -> None:
    validate_parameter("layers", layers, Annotated[Mapping[str, Any], MinLen(1)], strict=False)
    for name, feature_count in layers.items():
        if SEPARATOR in name or name == CLINICAL:
            raise OmicsReproError(
                f"layers has the invalid name {name!r}. A name must not contain {SEPARATOR!r}, "
                "and only clinical=True adds the clinical layer."
            )
        validate_parameter(f"layers[{name!r}]", feature_count, PositiveInt)
    if (value_count := patient_count * sum(layers.values())) > MAX_VALUE_COUNT:
        raise OmicsReproError(
            f"patients times the features of layers must be at most {MAX_VALUE_COUNT:,} (8 GB), "
            f"not {value_count:,}."
        )
