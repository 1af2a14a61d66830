"""Feature selection by a genetic algorithm, with non-negative matrix factorisation."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from omicsrepro.data.table import Layer, Table
from omicsrepro.parameter_validation import NonNegativeInt, PositiveInt
from omicsrepro.steps.base import Seed, TableTransformer, estimator
from omicsrepro.steps.validation import encode_binary_labels

_SEARCH_ITERATIONS, _FINAL_ITERATIONS = 20, 200


@estimator
class GeneticNmf(TableTransformer):
    """Transform non-negative features to the NMF factors of a subset found by a genetic search.

    Fitness is Fisher's criterion of the factors on the training rows. Each generation keeps its
    best subset, and replaces the rest by tournament selection, uniform crossover and mutation.

    Args:
        factors: The number of NMF components.
        population: The number of subsets in each generation.
        generations: The number of generations after the first.
        random_state: The seed of the search and of NMF.
    """

    factors: PositiveInt = 8
    population: PositiveInt = 10
    generations: NonNegativeInt = 6
    random_state: Seed = None
    requires_labels = True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Search for the subset of the features of ``X`` that best separates the labels ``y``."""
        values = np.asarray(self._validate_training_data(X))
        labels = encode_binary_labels(y, len(values))[1].to_numpy()
        rng = np.random.default_rng(self.random_state)
        feature_count = values.shape[1]

        def compute_fitness(subset: np.ndarray) -> float:
            if not subset.any():
                return -np.inf
            factors = self._fit_nmf(values[:, subset], _SEARCH_ITERATIONS)[1]
            return _compute_fisher_criterion(factors, labels)

        subsets = rng.random((self.population, feature_count)) < 0.5
        subsets[0] = True
        fitness = np.array([compute_fitness(subset) for subset in subsets])
        self.fitness_ = [fitness.max()]
        for _ in range(self.generations):
            tournaments = rng.integers(self.population, size=(2, 2, self.population - 1))
            parents = subsets[np.where(np.greater(*fitness[tournaments]), *tournaments)]
            children = np.where(rng.random(parents[0].shape) < 0.5, parents[0], parents[1])
            children ^= rng.random(children.shape) < 1 / feature_count
            subsets = np.vstack([subsets[fitness.argmax()], children])
            fitness = np.array([fitness.max(), *map(compute_fitness, children)])
            self.fitness_.append(fitness.max())
        self.support_ = subsets[fitness.argmax()]
        self.nmf_ = self._fit_nmf(values[:, self.support_], _FINAL_ITERATIONS)[0]
        return self

    def _transform_table(self, table: Table) -> Table:
        # Unlike NMF.transform, the pseudo-inverse makes each row independent of its batch.
        factors = np.asarray(table)[:, self.support_] @ np.linalg.pinv(self.nmf_.components_)
        names = pd.Index([f"factor {i + 1}" for i in range(factors.shape[1])])
        return replace(table, layers={"factors": Layer(factors, names)})

    def _fit_nmf(self, values: np.ndarray, max_iter: int) -> tuple[NMF, np.ndarray]:
        rank = min(self.factors, *values.shape)
        nmf = NMF(rank, init="random", max_iter=max_iter, random_state=self.random_state)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return nmf, nmf.fit_transform(values)


def _compute_fisher_criterion(factors: np.ndarray, y: np.ndarray) -> float:
    means = np.array([factors[y == label].mean(axis=0) for label in (0, 1)])
    residuals, difference = factors - means[y], means[1] - means[0]
    return float(difference @ np.linalg.pinv(residuals.T @ residuals / len(y)) @ difference)
