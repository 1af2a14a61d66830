"""Keras models trained with ``fit``. Each function returns the input of the next step."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

# Two folds run in parallel on two cores, so more threads would only contend.
tf.config.threading.set_intra_op_parallelism_threads(1)
tf.config.threading.set_inter_op_parallelism_threads(1)


def _compile_and_fit(
    model: Any, loss: str, x: Any, y: Any, method: Any, epochs: int, **options: Any
) -> None:
    model.compile(keras.optimizers.Adam(method.learning_rate), loss)
    model.fit(x, y, batch_size=method.batch_size, epochs=epochs, verbose=0, **options)


def _build_dense(
    feature_count: int, hidden: Sequence[int], activation: str, output_layer: Any
) -> keras.Model:
    hidden_layers = [layers.Dense(units, activation) for units in hidden]
    return keras.Sequential([keras.Input((feature_count,)), *hidden_layers, output_layer])


def fit_tanh_network(x: np.ndarray, y: np.ndarray, method: Any) -> keras.Model:
    model = _build_dense(x.shape[1], method.hidden, "tanh", layers.Dense(2, "softmax"))
    _compile_and_fit(model, "sparse_categorical_crossentropy", x, y, method, method.epochs)
    return model


def fit_relu_network(x: np.ndarray, y: np.ndarray, validation: Any, method: Any) -> keras.Model:
    model = _build_dense(x.shape[1], [method.hidden_units], "relu", layers.Dense(1, "sigmoid"))
    _compile_and_fit(
        model, "binary_crossentropy", x, y, method, method.epochs, validation_data=validation
    )
    return model


def fit_encoder(x: np.ndarray, method: Any) -> Any:
    feature_count = x.shape[1]
    latent = max(min(method.latent_units, feature_count - 1), 1)
    model = _build_dense(feature_count, [latent], "relu", layers.Dense(feature_count, "sigmoid"))
    _compile_and_fit(model, "mean_squared_error", x, x, method, method.autoencoder_epochs)
    return model.layers[0]


def fit_excitation_features(
    x: np.ndarray, y: np.ndarray, validation: Any, method: Any
) -> keras.Model:
    inputs = keras.Input((x.shape[1],))
    feature_maps = layers.Reshape((1, x.shape[1]))(inputs)
    for filters in method.filters:
        feature_maps = layers.Dropout(method.dropout)(
            layers.Conv1D(filters, 1, activation="relu")(feature_maps)
        )
    channels = method.filters[-1]
    squeezed = layers.GlobalAveragePooling1D(keepdims=True)(feature_maps)
    bottleneck = layers.Dense(channels // method.excitation_ratio, "relu")(squeezed)
    features = layers.Flatten()(
        feature_maps + feature_maps * layers.Dense(channels, "sigmoid")(bottleneck)
    )
    model = keras.Model(inputs, layers.Dense(2, "softmax")(features))
    early_stopping = keras.callbacks.EarlyStopping(
        patience=method.patience, restore_best_weights=True
    )
    options = {"validation_data": validation, "callbacks": [early_stopping]}
    _compile_and_fit(
        model, "sparse_categorical_crossentropy", x, y, method, method.epochs, **options
    )
    return keras.Model(inputs, features)


class Gan(keras.Model):
    """Both updates in one ``train_step``, which ``fit`` compiles to a graph."""

    def __init__(self, feature_count: int, method: Any) -> None:
        super().__init__()
        self.noise, hidden = method.noise_units, [method.gan_units]
        self.generator = _build_dense(
            self.noise, hidden, "relu", layers.Dense(feature_count, "sigmoid")
        )
        self.discriminator = _build_dense(feature_count, hidden, "relu", layers.Dense(1, "sigmoid"))
        self.optimizers = [
            keras.optimizers.Adam(method.gan_learning_rate, method.gan_beta_1) for _ in range(2)
        ]
        self.built = True

    def generate_rows(self, count: Any) -> Any:
        return self.generator(tf.random.normal((count, self.noise)))

    def compute_cross_entropy(self, rows: Any, label: float) -> Any:
        probability = self.discriminator(rows)
        return tf.reduce_mean(
            keras.losses.binary_crossentropy(tf.ones_like(probability) * label, probability)
        )

    def train_step(self, real: Any) -> dict[str, Any]:
        count = tf.shape(real)[0]
        fake = self.generate_rows(count)
        with tf.GradientTape() as tape:
            discriminator_loss = self.compute_cross_entropy(real, 1.0) + self.compute_cross_entropy(
                fake, 0.0
            )
        weights = self.discriminator.trainable_weights
        self.optimizers[0].apply(tape.gradient(discriminator_loss, weights), weights)
        with tf.GradientTape() as tape:
            generator_loss = self.compute_cross_entropy(self.generate_rows(count), 1.0)
        weights = self.generator.trainable_weights
        self.optimizers[1].apply(tape.gradient(generator_loss, weights), weights)
        return {"discriminator": discriminator_loss, "generator": generator_loss}


def generate_gan_rows(real: np.ndarray, count: int, method: Any, seed: int) -> np.ndarray:
    gan = Gan(real.shape[1], method)
    gan.compile()
    indices = np.random.default_rng(seed).integers(
        len(real), size=method.gan_steps * method.gan_batch_size
    )
    gan.fit(real[indices], batch_size=method.gan_batch_size, shuffle=False, verbose=0)
    return gan.generate_rows(count).numpy()


def reset_session(seed: int) -> None:
    keras.backend.clear_session(free_memory=False)
    keras.utils.set_random_seed(seed)
