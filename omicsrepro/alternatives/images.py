"""Two image encodings of a patient for a CNN. The designs are published; the details are ours."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from omicsrepro import steps
from omicsrepro.data.table import Layer, Table
from omicsrepro.errors import OmicsReproError
from omicsrepro.extras import require_extra
from omicsrepro.neural.estimators import FilterCounts, NetworkClassifier
from omicsrepro.papers.base import Steps
from omicsrepro.papers.preprocessing import PreprocessedMethod
from omicsrepro.papers.settings import assumed
from omicsrepro.parameter_validation import PositiveInt
from omicsrepro.steps.base import LayerStep, Seed, TableTransformer, estimator
from omicsrepro.steps.validation import align_columns

CHANNEL_NAMES = ("red", "green", "blue")
MIN_FEATURE_COUNT = 10


@estimator
class PacmapImage(TableTransformer):
    """Encode each patient as a square image, with a channel for each of the first three layers.

    PaCMAP embeds the *features*, by their values in the training rows, so a new patient is never
    embedded. A pixel's value is the mean of the features that fall in it.

    Args:
        side: The image's width and height, in pixels.
        random_state: PaCMAP's seed.
    """

    side: PositiveInt = 12
    random_state: Seed = None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Assign each feature of ``X`` to a pixel. ``y`` is ignored."""
        table = self._validate_training_data(X)
        columns = list(self.columns_.items())
        self.columns_ = dict(columns[: len(CHANNEL_NAMES)])
        self.notes_ = [
            f"{name}: no colour left for it" for name, _ in columns[len(CHANNEL_NAMES) :]
        ]
        embedding = self._embed_features(np.asarray(align_columns(table, self.columns_)).T)
        scaled = (embedding - embedding.min(axis=0)) / np.maximum(np.ptp(embedding, axis=0), 1e-12)
        pixels = np.minimum(scaled * self.side, self.side - 1).astype(int) @ [self.side, 1]
        boundaries = np.cumsum([len(features) for features in self.columns_.values()])[:-1]
        self.pixels_ = dict(zip(self.columns_, np.split(pixels, boundaries), strict=True))
        return self

    def _transform_table(self, table: Table) -> Table:
        channels = {}
        names = pd.Index([f"pixel {i + 1}" for i in range(self.side**2)])
        for channel, (name, pixels) in zip(CHANNEL_NAMES, self.pixels_.items(), strict=False):
            membership = pixels[:, None] == np.arange(len(names))
            pooling = (membership / np.maximum(membership.sum(axis=0), 1)).astype(np.float32)
            channels[channel] = Layer(table.layers[name].values @ pooling, names)
        return replace(table, layers=channels)

    def _embed_features(self, profiles: np.ndarray) -> np.ndarray:
        if len(profiles) < MIN_FEATURE_COUNT:
            raise OmicsReproError(
                f"PaCMAP needs {MIN_FEATURE_COUNT} features, and there are "
                f"{len(profiles)} feature(s) in X."
            )
        require_extra("pacmap", "PaCMAP-CNN")
        import numba
        from pacmap import PaCMAP

        # PaCMAP logs a warning whenever it is given a seed.
        logging.getLogger("pacmap").setLevel(logging.ERROR)
        seed = None if self.random_state is None else int(self.random_state)
        # On a few hundred points, thread synchronisation takes far longer than the computation.
        thread_count = numba.get_num_threads()
        numba.set_num_threads(1)
        try:
            with threadpool_limits(1):
                return PaCMAP(random_state=seed).fit_transform(profiles)
        finally:
            numba.set_num_threads(thread_count)


@estimator
class PadLayers(LayerStep):
    """Append columns of zeros to each layer that has too few features.

    Args:
        width: The minimum number of features per layer.
    """

    width: PositiveInt = 16

    def _fit_layer(self, name: str, layer: Layer, y: np.ndarray) -> pd.Index:
        return pd.Index([f"padding {i + 1}" for i in range(len(layer.features), self.width)])

    def _transform_layer(self, layer: Layer, state: pd.Index) -> Layer:
        values = np.pad(layer.values, [(0, 0), (0, len(state))])
        return Layer(values, pd.Index([*layer.features, *state]))


@estimator
class ImageClassifier(NetworkClassifier):
    """A convolutional network with one channel per layer, and ``NetworkClassifier``'s parameters.

    Args:
        lines: The image's height, which must divide each layer's number of features.
        filters: The number of filters in each convolution.
    """

    lines: PositiveInt = 1
    filters: FilterCounts = (8, 16)

    def _network(self) -> Any:
        from omicsrepro.neural.networks import ImageNetwork

        counts = [len(features) for features in self.columns_.values()]
        if len(set(counts)) > 1 or counts[0] % self.lines:
            raise OmicsReproError(
                f"The layers' feature counts must be equal and divisible by lines={self.lines}, "
                f"not {counts}."
            )
        shape = len(counts), self.lines, counts[0] // self.lines
        return ImageNetwork(shape, tuple(self.filters))


@estimator
class _ImageMethod(PreprocessedMethod):
    filters: Sequence[int] = assumed((8, 16), "Filters in each convolution")
    epochs: int = assumed(40, "Maximum epochs")
    patience: int = assumed(8, "Epochs without a lower validation loss before stopping")
    learning_rate: float = assumed(0.003, "Adam's learning rate")

    def _get_classification_steps(self, height: int) -> Steps:
        network = ImageClassifier(
            self.epochs,
            learning_rate=self.learning_rate,
            patience=self.patience,
            class_weight="balanced",
            lines=height,
            filters=self.filters,
        )
        return [("validation", steps.SetAsideValidation()), ("classify", network)]


@estimator
class PacmapCnn(_ImageMethod):
    """After Qattous et al.: features embedded by PaCMAP, one channel per layer, and a CNN."""

    selected_features: int = assumed(100, "Features per layer, by the t-test's p-value")
    side: int = assumed(12, "The image's width and height in pixels")

    def _steps(self) -> Steps:
        count = self.selected_features
        return [
            *self._get_preprocessing_steps(),
            ("select", steps.DifferentialSelector(at_least=count, at_most=count)),
            ("paint", PacmapImage(self.side)),
            *self._get_classification_steps(self.side),
        ]


@estimator
class PcaCnn(_ImageMethod):
    """Each layer's principal components as one channel of a one-dimensional CNN."""

    components: int = assumed(16, "Principal components per layer")

    def _steps(self) -> Steps:
        return [
            *self._get_preprocessing_steps(),
            ("compress", steps.PrincipalComponents(self.components)),
            ("rescale", steps.Standardise()),
            ("pad", PadLayers(self.components)),
            *self._get_classification_steps(1),
        ]
