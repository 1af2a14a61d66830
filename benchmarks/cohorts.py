"""Every model on every benchmark cohort. Runs that the output file already has are skipped."""

import argparse
import json
import os
import platform
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

import omicsrepro as om
from omicsrepro.alternatives.benchmark import design, runs
from omicsrepro.data.catalogue import fetch_cohorts
from omicsrepro.filesystem import write_atomically

DESIGN: dict[str, Any] = {"repeats": None, "folds": 5, "seed": 0}


def measure_run(cohort_name: str, model: str, protocol: str) -> runs.Run:
    """Return one run, with its CPU seconds per fold. No step is cached or shared."""
    cohort = om.load_cohort(cohort_name)
    experiment = runs.make_experiments(cohort, **DESIGN)[model, protocol]
    # A small fit first, so that the time excludes imports.
    small = om.simulate(40, {"rna": 30}, task=str(cohort.task))
    om.try_experiments({"": replace(experiment, cohort=small, repeats=1, holdout=True)}, n_jobs=1)
    with threadpool_limits(1):
        start_time = time.process_time()
        result = om.try_experiments({"": experiment}, n_jobs=1)[""]
        seconds = (time.process_time() - start_time) / (experiment.repeats * DESIGN["folds"])
    run = runs.summarise_run(cohort, model, protocol, result)
    return run | {"seconds": round(seconds, 3), "sha256": cohort.fingerprint()}


def list_run_keys(cohort_names: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Yield the cohort, model and protocol of each run on the cohorts ``cohort_names``."""
    for name in cohort_names:
        for key in runs.make_experiments(om.load_cohort(name), **DESIGN):
            yield name, *key


def read_runs(path: Path) -> dict[tuple[str, str, str], runs.Run]:
    """Return the runs in the file ``path``, if it exists, by cohort, model and protocol."""
    stored = runs.load_stored_runs(path) if path.exists() else {"design": DESIGN, "runs": []}
    if stored["design"] != DESIGN:
        raise SystemExit(f"{path} has the design {stored['design']}, not {DESIGN}. Delete it.")
    return {(run["cohort"], run["model"], run["protocol"]): run for run in stored["runs"]}


def write_runs(path: Path, runs_by_key: dict[Any, runs.Run]) -> None:
    """Write the runs to ``path`` as JSON, one to a line."""
    header = {
        "command": "python -m benchmarks.cohorts --force",
        "design": DESIGN,
        "machine": f"{platform.machine()}, Python {platform.python_version()}",
        "libraries": {name: version(name) for name in ("scikit-learn", "keras", "numpy")},
    }
    lines = ",\n".join(json.dumps(runs_by_key[key]) for key in sorted(runs_by_key))
    with write_atomically(path) as staged:
        staged.write_text(f'{json.dumps(header)[:-1]}, "runs": [\n{lines}\n]}}\n', encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", nargs="+", choices=design.COHORTS, default=design.COHORTS)
    parser.add_argument("--models", nargs="+", help="by default all")
    parser.add_argument("--force", action="store_true", help="repeat the runs that the file has")
    parser.add_argument("--jobs", type=int, default=2, help="worker processes")
    parser.add_argument("--out", type=Path, default=runs.STORED_PATH)
    arguments = parser.parse_args()
    os.environ |= {"OMICSREPRO_CACHE": "off", "OMICSREPRO_PROGRESS": "0"}
    finished = read_runs(arguments.out)
    fetch_cohorts(arguments.cohorts)
    keys = list(list_run_keys(arguments.cohorts))
    if unknown := set(arguments.models or ()) - {model for _, model, _ in keys}:
        parser.error(f"--models names {unknown.pop()!r}, which runs on none of these cohorts.")
    keys = [key for key in keys if not arguments.models or key[1] in arguments.models]
    parallel = Parallel(arguments.jobs, return_as="generator_unordered", batch_size=1)
    pending = [key for key in keys if arguments.force or key not in finished]
    for run in parallel(delayed(measure_run)(*key) for key in pending):
        key = run["cohort"], run["model"], run["protocol"]
        write_runs(arguments.out, read_runs(arguments.out) | {key: run})
        print(*key, run.get("error", f"{run['seconds']} CPU s per fold"), sep=": ", flush=True)


if __name__ == "__main__":
    main()
