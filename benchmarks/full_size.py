"""One k-fold at the papers' full sizes, on simulated patients with 1% of values missing."""

from typing import Any

import omicsrepro as om
from benchmarks.measurement import (
    WORKER_COUNT,
    Measurements,
    compare_with_stock,
    format_target_status,
    measure_resources,
    print_table,
    run_in_subprocess,
    start_workers,
)
from benchmarks.stock.folds import compute_fold_aucs

SIZES = {
    "combine": (723, {"rna": 39_953, "methylation": 395_007, "clinical variables": 16}),
    "ecnn-svm": (65, {"cna": 60_447, "methylation": 385_292, "rna": 59_956, "isoforms": 201_759}),
}
SLICE_DIVISOR = 20
"""Stock code is timed on one feature in this many, and so is ours beside it."""


def _simulate_cohort(name: str, feature_divisor: int) -> Any:
    patients, layers = SIZES[name]
    return om.simulate(
        patients, {k: max(n // feature_divisor, 16) for k, n in layers.items()}, missing=0.01
    )


def measure_full_size(name: str) -> Measurements:
    cohort, method, evaluate = _simulate_cohort(name, 1), om.method(name), om.evaluate
    with measure_resources() as measurements:
        evaluate(method, cohort, repeats=1)
    return measurements | {"data": cohort.table.nbytes}


def measure_stock_slice() -> Measurements:
    cohort, method = _simulate_cohort("combine", SLICE_DIVISOR), om.method("combine")
    start_workers("benchmarks.stock.methods", "omicsrepro.papers", stock=True)
    with measure_resources() as measurements:
        compute_fold_aucs("combine", method, cohort, 1, WORKER_COUNT)
    return measurements


def measure_package_slice() -> Measurements:
    cohort, method, evaluate = (
        _simulate_cohort("combine", SLICE_DIVISOR),
        om.method("combine"),
        om.evaluate,
    )
    start_workers("omicsrepro.neural.networks", "omicsrepro.papers")
    with measure_resources() as measurements:
        evaluate(method, cohort, repeats=1, n_jobs=WORKER_COUNT)
    return measurements


def main() -> None:
    table = {}
    for name in SIZES:
        result = run_in_subprocess(measure_full_size, name)
        limit = 4 * result["data"] + 1e9
        table[name] = {
            "wall s": result["wall"],
            "CPU s": result["cpu"],
            "data GB": result["data"] / 1e9,
            "peak GB": result["bytes"] / 1e9,
            "limit GB": limit / 1e9,
            "memory": format_target_status(result["bytes"] <= limit),
            "load": result["load"],
        }
    print_table(f"{__doc__} TensorFlow's import is included.", table)
    row = compare_with_stock(
        run_in_subprocess(measure_stock_slice, stock=True),
        run_in_subprocess(measure_package_slice),
        10,
    )
    print_table(f"A slice: every patient, and 1 feature in {SLICE_DIVISOR}", {"combine": row})


if __name__ == "__main__":
    main()
