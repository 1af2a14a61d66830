"""What is reused between folds: fitted steps, and worker processes.

The steps are those of E-CNN-SVM and its five baselines, on one 5-fold split.
"""

from collections import Counter
from typing import Any
from unittest.mock import patch

import omicsrepro as om
from benchmarks.measurement import (
    Measurements,
    format_target_status,
    measure_resources,
    print_table,
    run_in_subprocess,
)
from omicsrepro.evaluation import workers
from omicsrepro.evaluation.fold import PlanNode

FOLD_COUNT = 5
SHARED_STEPS = ("encode", "impute", "select", "normalise", "validation", "smote", "tomek")
GROWTH_LIMITS = {"loky's limit": 300_000_000, "our limit": workers.MAX_WORKER_GROWTH_BYTES}


def measure_step_reuse() -> Measurements:
    """Return each step's fit count, and the run time with a cold and a warm cache."""
    import omicsrepro.neural.training  # noqa: F401  # Excludes TensorFlow's import from the time.

    method, cohort = om.method("ecnn-svm"), om.load_cohort("target-os")
    models = {"E-CNN-SVM": method, **method.get_baselines()}
    fit_counts: Counter[str] = Counter()
    clone_step = PlanNode.clone_step

    def count_and_clone(node: PlanNode) -> Any:
        fit_counts[node.name] += 1
        return clone_step(node)

    with patch.object(PlanNode, "clone_step", count_and_clone), measure_resources() as cold:
        om.compare(models, cohort, repeats=1, n_jobs=1)
    with measure_resources() as warm:
        om.compare(models, cohort, repeats=1, n_jobs=1)
    return {"fit_counts": fit_counts, "times": {"cold cache": cold, "warm cache": warm}}


def measure_worker_reuse(max_growth_bytes: int) -> Measurements:
    """Return the run time of a network method in workers that have not imported TensorFlow."""
    cohort = om.load_cohort("brca-survival")
    with patch.object(workers, "MAX_WORKER_GROWTH_BYTES", max_growth_bytes):
        om.evaluate(om.method("recommended"), cohort, repeats=1, n_jobs=2)
        with measure_resources() as times:
            om.evaluate(om.method("combine"), cohort, repeats=5, n_jobs=2)
    return times


def show_times(title: str, times: dict[str, Measurements]) -> None:
    """Print the wall and CPU seconds of each measurement in ``times``."""
    print_table(
        title, {name: {"wall": row["wall"], "CPU": row["cpu"]} for name, row in times.items()}
    )


def main() -> None:
    measurements = run_in_subprocess(measure_step_reuse)
    fit_counts = measurements["fit_counts"]
    print_table(
        "Fits", {step: {"per fold": count / FOLD_COUNT} for step, count in fit_counts.items()}
    )
    is_fitted_once = all(fit_counts[step] == FOLD_COUNT for step in SHARED_STEPS)
    print(f"Each shared step is fitted once per fold: {format_target_status(is_fitted_once)}")
    show_times("Seconds", measurements["times"])
    times = {
        name: run_in_subprocess(measure_worker_reuse, limit)
        for name, limit in GROWTH_LIMITS.items()
    }
    show_times("Seconds, by the memory growth at which a worker is restarted", times)
    speedup = times["loky's limit"]["cpu"] / times["our limit"]["cpu"]
    print(f"Our limit is {speedup:.1f}× faster; target 2×: {format_target_status(speedup >= 2)}")


if __name__ == "__main__":
    main()
