"""The networks and their training loop. TensorFlow loads when a network is first used."""

from omicsrepro.neural.estimators import (
    ConvolutionalClassifier,
    DenseClassifier,
    GanOversampler,
    LayerAutoencoders,
    NetworkClassifier,
)

__all__ = [
    "ConvolutionalClassifier",
    "DenseClassifier",
    "GanOversampler",
    "LayerAutoencoders",
    "NetworkClassifier",
]
