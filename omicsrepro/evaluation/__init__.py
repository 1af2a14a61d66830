"""The cross-validation loop, its protocols and its results. It depends on no paper."""
