"""Nearest-neighbour imputation of 723 × 20,000 simulated values, 1% missing, on one thread."""

import numpy as np
from sklearn.impute import KNNImputer
from threadpoolctl import threadpool_limits

import omicsrepro as om
from benchmarks.measurement import compare_with_stock, measure_resources, print_table
from omicsrepro.steps import NeighbourImputer


def main() -> None:
    values = np.asarray(om.simulate(723, {"rna": 20_000}, missing=0.01, factors=10).table)
    with threadpool_limits(1):
        with measure_resources() as optimised:
            imputed = np.asarray(NeighbourImputer().fit_transform(values))
        with measure_resources() as stock:
            expected = KNNImputer().fit_transform(values)
    print_table(__doc__, {"KNN imputation": compare_with_stock(stock, optimised, 15)})
    mismatch_count, missing_count = (
        (np.abs(imputed - expected) > 1e-4).sum(),
        np.isnan(values).sum(),
    )
    print(f"{mismatch_count:,} of {missing_count:,} imputed values differ by more than 0.0001")
    # Two neighbours whose distances agree to float32's precision may swap ranks.
    if mismatch_count > missing_count / 100:
        raise SystemExit("More than 1% of the imputed values differ, which ties cannot explain.")


if __name__ == "__main__":
    main()
