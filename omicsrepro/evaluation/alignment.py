"""Giving new patients the features of a fitted model, and measuring how their values differ."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from omicsrepro.data.cohort import Cohort
from omicsrepro.data.counts import normalise_counts
from omicsrepro.data.table import DEFAULT_LAYER, Layer, Table
from omicsrepro.errors import OmicsReproError
from omicsrepro.evaluation.training_record import (
    QUANTILE_LEVELS,
    TrainingRecord,
    compute_feature_statistics,
)
from omicsrepro.steps.validation import convert_features, require_finite

MIN_RESCALED_ROW_COUNT = 10


def select_shared_features(
    X: Any, record: TrainingRecord, count_layers: Collection[str] = ()
) -> Table:
    """Return the features of ``X`` that are in ``record``, with counts normalised.

    Args:
        X: A cohort, a table, a dict of layers or a data frame.
        record: The model's training record.
        count_layers: The layers that were log2(CPM + 1) in training.
    """
    table = convert_features(X, allow_text=True)
    if isinstance(X, Cohort):  # Library sizes must be sums over the training features.
        raw = {name: Layer.from_frame(X.layers[name]) for name in count_layers if name in X.layers}
        table = replace(table, layers={**table.layers, **raw})
    require_finite(table, allow_nan=True)
    if list(record.features) == [DEFAULT_LAYER] and DEFAULT_LAYER not in table.layers:
        table = _merge_layers(table, record.features[DEFAULT_LAYER])

    def select_features(name: str, layer: Layer) -> Layer:
        is_shared = layer.features.isin(record.features.get(name, ()))
        if (duplicates := layer.features[is_shared & layer.features.duplicated()]).size:
            raise OmicsReproError(
                f"Layer {name!r} has the duplicate feature name {duplicates[0]!r}. Make the names "
                "unique."
            )
        return layer.select_columns(np.flatnonzero(is_shared))

    shared = table.map(select_features)
    if not shared.layers:
        raise OmicsReproError(
            f"The patients have none of the model's features. It has "
            f"{_format_examples(record.features)}, and they have "
            f"{_format_examples({name: layer.features for name, layer in table.layers.items()})}. "
            "Name the layers and features as in training."
        )
    return normalise_counts(shared, count_layers).map(
        lambda name, layer: (
            layer if layer is shared.layers[name] else _correct_library_size(layer, record, name)
        )
    )


def _format_examples(features: Mapping[str, pd.Index]) -> str:
    return ", ".join(f"{name!r} with {names[:2].tolist()}" for name, names in features.items())


def _merge_layers(table: Table, features: pd.Index) -> Table:
    """Return one layer with the ``features`` of a model whose training columns named no layer."""
    frames = {name: table[name] for name in table.layers}
    frames = {name: frame.loc[:, frame.columns.isin(features)] for name, frame in frames.items()}
    merged = pd.concat(frames.values(), axis=1)
    if not merged.columns.is_unique:
        raise OmicsReproError(
            f"The model's features name no layer, and several layers have "
            f"{merged.columns[merged.columns.duplicated()][0]!r}. Give only the layer that the "
            "model was fitted on, or fit it with om.fit_model."
        )
    if merged.columns.empty:
        return table
    return replace(table, layers={DEFAULT_LAYER: Layer.from_frame(merged)})


def _correct_library_size(layer: Layer, record: TrainingRecord, name: str) -> Layer:
    """Give absent genes their training share of each library, so that the others do not rise."""
    is_shared = record.features[name].isin(layer.features)
    if is_shared.all() or name not in record.statistics:
        return layer
    typical_cpm = np.nan_to_num(np.exp2(record.statistics[name].means) - 1)
    share = typical_cpm[is_shared].sum() / typical_cpm.sum()
    return layer.with_values(np.log2((np.exp2(layer.values) - 1) * share + 1))


def drop_empty_features(table: Table) -> Table:
    """Return the features of ``table`` that have a value for any patient."""
    return table.map(
        lambda _, layer: layer.select_columns(np.flatnonzero(~np.isnan(layer.values).all(axis=0)))
    )


def find_absent_features(shared: Table, record: TrainingRecord) -> dict[str, pd.Index]:
    """Return the features of ``record`` that ``shared`` lacks, for each layer that lacks any."""
    absent = {
        name: features.drop(shared.layers[name].features) if name in shared.layers else features
        for name, features in record.features.items()
    }
    return {name: features for name, features in absent.items() if len(features)}


def describe_absent_features(shared: Table, record: TrainingRecord) -> dict[str, str]:
    """Return a sentence for each layer of ``record`` that ``shared`` lacks, wholly or in part."""
    return {
        name: f"Layer {name!r} lacks {len(absent):,} of the model's "
        f"{len(record.features[name]):,} features, such as {absent[0]!r}. They count as missing."
        if name in shared.layers
        else f"Layer {name!r} is absent, and counts as missing for every patient."
        for name, absent in find_absent_features(shared, record).items()
    }


def add_absent_features(shared: Table, record: TrainingRecord) -> Table:
    """Return ``shared`` with every feature of ``record`` in order, and NaN for the absent ones."""
    layers = {}
    for name, features in record.features.items():
        layer = shared.layers.get(name, Layer(np.empty((len(shared), 0)), pd.Index([])))
        values = np.full((len(shared), len(features)), np.nan, np.float32)
        values[:, features.get_indexer(layer.features)] = layer.values
        absent_categories = {
            feature: levels
            for feature, levels in record.categories.get(name, {}).items()
            if feature not in layer.features
        }
        categories = {**layer.categories, **absent_categories}
        layers[name] = Layer(values, features, layer.scale, categories)
    return replace(shared, layers=layers)


def impute_training_means(
    table: Table, record: TrainingRecord, absent: Mapping[str, pd.Index], impute_all: bool
) -> Table:
    """Impute the ``absent`` features of ``table``; with ``impute_all``, every missing number."""

    def impute_layer(name: str, layer: Layer) -> Layer:
        if name not in record.statistics:
            return layer
        # The indices of categories match those of training only if the feature is absent.
        is_numeric = ~layer.features.isin(list(layer.categories))
        is_eligible = layer.features.isin(absent.get(name, ())) | (impute_all & is_numeric)
        is_imputed = np.isnan(layer.values) & is_eligible
        return layer.with_values(np.where(is_imputed, record.statistics[name].means, layer.values))

    return table.map(impute_layer)


def map_to_training_quantiles(
    table: Table, record: TrainingRecord, name: str, feature: str | None = None
) -> Table:
    """Replace each value by the training quantile of its rank among the rows of ``table``.

    This undoes any increasing transformation of a feature, and uses no outcome.

    Args:
        table: The new patients, with every feature of ``record``.
        record: The model's training record.
        name: The layer to rescale.
        feature: The feature to rescale; by default all the numeric ones.
    """
    layer, statistics = table.layers[name], record.statistics.get(name)
    if statistics is None or statistics.quantiles is None:
        raise OmicsReproError(
            f"Rescaling layer {name!r} needs its training quantiles, which this model lacks. Pass "
            "training=COHORT to om.validate_external, or fit the model with om.fit_model."
        )
    if (row_count := layer.is_present.sum()) < MIN_RESCALED_ROW_COUNT:
        raise OmicsReproError(
            f"Rescaling layer {name!r} needs at least {MIN_RESCALED_ROW_COUNT} patients who have "
            f"it, not {row_count}. Give it the units and the transformation of the training data."
        )
    frame, values = pd.DataFrame(layer.values), layer.values.copy()
    levels = ((frame.rank() - 0.5) / frame.count()).to_numpy()
    is_rescaled = ~layer.features.isin(list(layer.categories)) & frame.notna().any().to_numpy()
    for column in np.flatnonzero(is_rescaled & (feature is None or layer.features == feature)):
        quantiles = statistics.quantiles[:, column]
        values[:, column] = np.interp(levels[:, column], QUANTILE_LEVELS, quantiles)
    return replace(table, layers={**table.layers, name: layer.with_values(values)})


def measure_shift(table: Table, record: TrainingRecord) -> pd.DataFrame:
    """Return how each layer of ``table`` differs from ``record``; see ``ExternalResult.shift``."""
    shifts = {}
    for name in [name for name in table.layers if name in record.statistics]:
        training, new = record.statistics[name], compute_feature_statistics(table.layers[name])
        unit = pd.Series(training.deviations, dtype=float).where(training.deviations > 0)
        differences = ((new.means - training.means) / unit).abs().dropna()
        if len(differences):
            spread_ratio = (new.deviations / unit).median()
            shifts[name] = differences.median(), (differences > 1).mean(), spread_ratio
    columns = ["median_shift", "shifted_share", "spread_ratio"]
    shift = pd.DataFrame(list(shifts.values()), list(shifts), columns, dtype=float)
    return shift.reindex(list(table.layers)).rename_axis("layer")
