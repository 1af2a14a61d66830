"""The cost of Cohort.from_frames on one thread, and the duplicates that it finds."""

import time
import tracemalloc

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import omicsrepro as om

SHAPES = (723, {"rna": 40_000, "methylation": 395_000}), (20_000, {"rna": 2000})
DUPLICATE_COUNT = 20
NOISE_LEVELS = 0.1, 0.3, 0.7


def count_pairs(*keys: np.ndarray) -> int:
    """Return the number of pairs of rows that agree in all ``keys``."""
    sizes = pd.DataFrame(np.column_stack(keys)).value_counts()
    return int((sizes * (sizes - 1) // 2).sum())


def score_groups(cohort: om.Cohort, patients: np.ndarray) -> dict[str, int]:
    """Compare the groups of ``cohort`` with each row's true patient."""
    groups = pd.factorize(cohort.outcome.index if cohort.groups is None else cohort.groups)[0]
    found_count = count_pairs(patients, groups)
    return {
        "true pairs": count_pairs(patients),
        "found": found_count,
        "false": count_pairs(groups) - found_count,
    }


def measure_cost(row_count: int, feature_counts: dict[str, int]) -> dict[str, float]:
    """Return CPU time and additional memory for a simulated cohort with a few noisy duplicates."""
    rng, cohort = np.random.default_rng(0), om.simulate(row_count, feature_counts, factors=5)
    patients = np.arange(row_count)
    patients[-DUPLICATE_COUNT:] = patients[:DUPLICATE_COUNT]
    for name, frame in cohort.layers.items():
        values = frame.to_numpy()[patients]
        values[-DUPLICATE_COUNT:] += rng.normal(0, 0.3, (DUPLICATE_COUNT, values.shape[1]))
        cohort.layers[name] = pd.DataFrame(values, frame.index, frame.columns, copy=False)

    def build_cohort() -> om.Cohort:
        return om.Cohort.from_frames(cohort.layers, cohort.outcome, survival=cohort.survival)

    start = time.process_time()
    screened = build_cohort()
    seconds = time.process_time() - start
    tracemalloc.start()  # Tracing slows the code, so it gets a separate run.
    build_cohort()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"CPU s": seconds, "added MB": peak_bytes / 1e6, **score_groups(screened, patients)}


def measure_recall(cohort: om.Cohort, noise: float) -> dict[str, int]:
    """Score the groups of 80 real patients, each with two or three noisy samples."""
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(80), [2, 3] * 40)
    layers = {}
    for name, layer in cohort.table.layers.items():
        values = layer.values[patients]
        deviations = pd.DataFrame(layer.values).std().to_numpy()
        layers[name] = pd.DataFrame(values + noise * deviations * rng.normal(size=values.shape))
    outcome = pd.Series(cohort.outcome.to_numpy()[patients])
    return score_groups(om.Cohort.from_frames(layers, outcome), patients)


def main() -> None:
    with threadpool_limits(1):
        cohort = om.load_cohort("brca-basal")
        recall = {f"noise {noise} SD": measure_recall(cohort, noise) for noise in NOISE_LEVELS}
        print(pd.DataFrame(recall).T.to_string(), flush=True)
        costs = {
            f"{row_count:,} × {sum(feature_counts.values()):,}": measure_cost(
                row_count, feature_counts
            )
            for row_count, feature_counts in SHAPES
        }
        print(pd.DataFrame(costs).T.round(1).to_string())
    if any(row["false"] for row in (*recall.values(), *costs.values())):
        raise SystemExit("Unrelated patients were grouped.")


if __name__ == "__main__":
    main()
