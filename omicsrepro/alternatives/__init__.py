"""Methods beyond the papers: linear and image baselines, survival models, and learning curves."""

# ruff: noqa: F401
from omicsrepro.alternatives.images import PacmapCnn, PcaCnn
from omicsrepro.alternatives.learning import learning_curve
from omicsrepro.alternatives.linear import EarlyFusionLogistic, KernelRidge, LateFusionLogistic
from omicsrepro.alternatives.survival import (
    LABEL_RULES,
    Cox,
    YesNo,
    binarise_follow_up,
)
from omicsrepro.data.follow_up import compute_concordance
from omicsrepro.steps.kernels import compute_layer_kernels
