"""One leakage-free fold of each method. Each returns its scores for the test rows."""

from typing import Any

import numpy as np
import pandas as pd
from imblearn.combine import SMOTETomek
from imblearn.over_sampling import SMOTE
from scipy import stats
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectFromModel, SelectKBest
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler
from sklearn.svm import SVC, LinearSVC

from benchmarks.stock import networks

Layers = dict[str, tuple[Any, Any]]
"""Each layer's training rows and test rows."""


def _fit_and_transform(
    step: Any, train: Any, test: Any, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return step.fit_transform(train, y), step.transform(test)


def _concatenate_layers(
    layer_splits: list[tuple[np.ndarray, np.ndarray]],
) -> tuple[np.ndarray, np.ndarray]:
    train, test = zip(*layer_splits, strict=True)
    return np.hstack(train), np.hstack(test)


def _make_top_selector(model: Any, count: int) -> SelectFromModel:
    return SelectFromModel(model, threshold=-np.inf, max_features=count)


def _compute_variances(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return x.var(axis=0)


def score_combine(method: Any, layers: Layers, scales: Any, y: np.ndarray, seed: int) -> np.ndarray:
    layer_splits = []
    for train, test in layers.values():
        clinical = isinstance(train, pd.DataFrame)
        if clinical:
            one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
            text = make_column_selector(dtype_exclude="number")
            encoder = make_column_transformer((one_hot, text), remainder="passthrough")
            train, test = (
                part.astype(np.float32) for part in _fit_and_transform(encoder, train, test, y)
            )
        is_variable = np.fmax.reduce(train) > np.fmin.reduce(train)
        is_kept = is_variable & (np.isnan(train).mean(axis=0) <= method.max_missing)
        steps = [KNNImputer(n_neighbors=method.neighbours), StandardScaler()]
        if not clinical:
            variable_count = min(method.variable_features, is_kept.sum())
            svc = LinearSVC(C=method.svc_penalty, random_state=seed)
            steps.insert(1, SelectKBest(_compute_variances, k=variable_count))
            steps.append(_make_top_selector(svc, min(method.selected_features, variable_count)))
        layer_splits.append(
            _fit_and_transform(make_pipeline(*steps), train[:, is_kept], test[:, is_kept], y)
        )
    smote = SMOTE(k_neighbors=method.smote_neighbours, random_state=seed)
    x, y = smote.fit_resample(_concatenate_layers(layer_splits)[0], y)
    blocks = np.split(x, np.cumsum([train.shape[1] for train, _ in layer_splits])[:-1], axis=1)
    votes = [
        networks.fit_tanh_network(block, y, method)(test).numpy()[:, 1]
        for block, (_, test) in zip(blocks, layer_splits, strict=True)
    ]
    return np.mean(votes, axis=0)


def _select_differential_features(
    x: np.ndarray, y: np.ndarray, scale: str, method: Any
) -> np.ndarray:
    negative, positive = x[y == 0], x[y == 1]
    p_values = stats.ttest_ind(negative, positive).pvalue
    ranked = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    low, high = np.sort([negative.mean(axis=0)[ranked], positive.mean(axis=0)[ranked]], axis=0)
    passed = p_values[ranked] < method.alpha
    if scale == "log2":
        passed &= high - low >= np.log2(method.fold_change)
    elif scale == "linear":
        passed &= high >= method.fold_change * low
    family = passed.copy() if method.correction == "survivors" else np.ones_like(passed)
    passed[family] &= stats.false_discovery_control(p_values[ranked][family]) <= method.fdr
    count = np.clip(passed.sum(), method.min_features, method.max_features)
    return np.r_[ranked[passed], ranked[~passed]][:count]


def score_ae_gan(method: Any, layers: Layers, scales: Any, y: np.ndarray, seed: int) -> np.ndarray:
    codes = []
    for name, (train, test) in layers.items():
        if np.isnan(train).any() or np.isnan(test).any():
            train, test = _fit_and_transform(SimpleImputer(), train, test, y)
        selected = _select_differential_features(train, y, scales.get(name), method)
        if not len(selected):
            continue
        scaler = make_pipeline(StandardScaler(), MinMaxScaler())
        train, test = _fit_and_transform(scaler, train[:, selected], test[:, selected], y)
        encoder = networks.fit_encoder(train, method)
        codes.append((encoder(train).numpy(), encoder(test).numpy()))
    if not codes:
        return np.full(len(test), y.mean())
    train, test = _fit_and_transform(MinMaxScaler(), *_concatenate_layers(codes), y)
    x, validation_x, y, validation_y = train_test_split(
        train, y, test_size=method.validation_fraction, stratify=y, random_state=seed
    )
    counts = np.bincount(y)
    synthetic = networks.generate_gan_rows(x[y == counts.argmin()], np.ptp(counts), method, seed)
    x, y = np.vstack([x, synthetic]), np.r_[y, np.full(len(synthetic), counts.argmin())]
    return networks.fit_relu_network(x, y, (validation_x, validation_y), method)(test).numpy()[:, 0]


def score_ecnn_svm(
    method: Any, layers: Layers, scales: Any, y: np.ndarray, seed: int
) -> np.ndarray:
    layer_splits = []
    for train, test in layers.values():
        if np.isnan(train).any() or np.isnan(test).any():
            train, test = _fit_and_transform(SimpleImputer(), train, test, y)
        forest = RandomForestClassifier(method.trees, random_state=seed)
        layer_splits.append(
            _fit_and_transform(_make_top_selector(forest, method.selected_features), train, test, y)
        )
    train, test = _fit_and_transform(StandardScaler(), *_concatenate_layers(layer_splits), y)
    x, validation_x, y, validation_y = train_test_split(
        train, y, test_size=method.validation_fraction, stratify=y, random_state=seed
    )
    smote = SMOTE(k_neighbors=method.smote_neighbours, random_state=seed)
    x, y = SMOTETomek(smote=smote).fit_resample(x, y)
    features = networks.fit_excitation_features(x, y, (validation_x, validation_y), method)
    x, y = np.vstack([validation_x, x]), np.r_[validation_y, y]
    svm = SVC(C=method.svm_penalty, cache_size=3000).fit(features(x).numpy(), y)
    return svm.decision_function(features(test).numpy())


FOLD_SCORERS = {"combine": score_combine, "ae-gan": score_ae_gan, "ecnn-svm": score_ecnn_svm}
