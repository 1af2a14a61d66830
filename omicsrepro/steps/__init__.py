"""The steps that methods are made of. Each is a scikit-learn or imbalanced-learn estimator."""

from omicsrepro.steps.classifiers import BoostedTrees, RidgeLogistic
from omicsrepro.steps.encoding import EncodeCategories
from omicsrepro.steps.filters import (
    DropLowVariance,
    DropUninformative,
    GenePanel,
    HugoSymbols,
    MostVariable,
    UseLayers,
)
from omicsrepro.steps.fusion import LateFusion
from omicsrepro.steps.genetic import GeneticNmf
from omicsrepro.steps.imputation import MeanImputer, NeighbourImputer
from omicsrepro.steps.projection import PrincipalComponents
from omicsrepro.steps.ranks import MostVariableObserved, RankNormalise
from omicsrepro.steps.ridge import TunedRidge
from omicsrepro.steps.sampling import RemoveTomekLinks, SetAsideValidation, Smote
from omicsrepro.steps.scaling import Standardise, UnitRange
from omicsrepro.steps.selection import DifferentialSelector, ForestSelector, SvcSelector

__all__ = [
    "BoostedTrees",
    "DifferentialSelector",
    "DropLowVariance",
    "DropUninformative",
    "EncodeCategories",
    "ForestSelector",
    "GenePanel",
    "GeneticNmf",
    "HugoSymbols",
    "LateFusion",
    "MeanImputer",
    "MostVariable",
    "MostVariableObserved",
    "NeighbourImputer",
    "PrincipalComponents",
    "RankNormalise",
    "RemoveTomekLinks",
    "RidgeLogistic",
    "SetAsideValidation",
    "Smote",
    "Standardise",
    "SvcSelector",
    "TunedRidge",
    "UnitRange",
    "UseLayers",
]
