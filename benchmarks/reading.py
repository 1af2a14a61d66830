"""Time and memory to read a text matrix as large as COMBINE's methylation layer.

    python -m benchmarks.reading [--features 395007] [--patients 723] [--patients-as columns]

Each measurement runs in a fresh process. Memory is the rise in its peak resident size over what the
imports took. Both readers use every core, so run it on an idle machine. The values are
simulated, and the file is in the system's cache for every reader.
"""

import argparse
import os
import resource
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measurement import Measurements, run_in_subprocess

STUDY_VARIABLE = "BENCHMARK_STUDY"
READERS = ("pandas.read_csv", "read_cohort", "read_cohort, cached")
MAX_MEMORY_RATIO, MIN_SPEEDUP = 3, 2


def write_study(
    directory: Path, patient_count: int, feature_count: int, patient_axis: str, digits: int
) -> None:
    """Write beta values without trailing zeros, 1% of them missing."""
    rng = np.random.default_rng(0)
    ids = [f"P{number:04}" for number in range(patient_count)]
    probes = [f"cg{number:08}" for number in range(feature_count)]
    betas = [np.format_float_positional(x, digits, trim="-") for x in rng.beta(0.5, 0.5, 99_000)]
    cells = np.array([*betas, *["NA"] * 1000], dtype=object)
    header, rows = (ids, probes) if patient_axis == "columns" else (probes, ids)
    with (directory / "methylation.csv").open("w") as file:
        file.write(",".join(["id", *header]) + "\n")
        for row in rows:
            values = cells[rng.integers(len(cells), size=len(header))].tolist()
            file.write(f"{row},{','.join(values)}\n")
        file.flush()
        os.fsync(file.fileno())
    status = rng.choice(["alive", "dead"], patient_count)
    pd.DataFrame({"id": ids, "status": status}).to_csv(directory / "clinical.csv", index=False)


def get_peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def measure_reader(reader: str) -> Measurements:
    from omicsrepro.data.reading import read_cohort

    directory = Path(os.environ[STUDY_VARIABLE])
    initial_memory, start, cpu_start = get_peak_memory(), time.perf_counter(), time.process_time()
    if reader == "pandas.read_csv":
        pd.read_csv(directory / "methylation.csv")
    else:
        read_cohort(directory, outcome="status", positive="dead")
    return {
        "seconds": time.perf_counter() - start,
        "CPU seconds": time.process_time() - cpu_start,
        "bytes": get_peak_memory() - initial_memory,
        "load": os.getloadavg()[0],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--features", type=int, default=395_007)
    parser.add_argument("--patients", type=int, default=723)
    parser.add_argument("--patients-as", choices=["columns", "rows"], default="columns")
    parser.add_argument("--digits", type=int, default=4, help="decimals of each value")
    parser.add_argument("--runs", type=int, default=3, help="the median of these is shown")
    arguments = parser.parse_args()
    runs: dict[str, list[dict[str, float]]] = {reader: [] for reader in READERS}
    with tempfile.TemporaryDirectory() as study_directory:
        directory = Path(study_directory)
        write_study(
            directory,
            arguments.patients,
            arguments.features,
            arguments.patients_as,
            arguments.digits,
        )
        text_bytes = (directory / "methylation.csv").stat().st_size
        for _ in range(arguments.runs):
            with tempfile.TemporaryDirectory() as data_directory:
                os.environ |= {STUDY_VARIABLE: study_directory, "OMICSREPRO_DATA": data_directory}
                for reader in READERS:
                    runs[reader].append(run_in_subprocess(measure_reader, reader))
    matrix_bytes = 4 * arguments.patients * arguments.features
    table = pd.DataFrame(
        {
            reader: {name: statistics.median(run[name] for run in results) for name in results[0]}
            for reader, results in runs.items()
        }
    ).T
    table["× float32 size"] = table.pop("bytes") / matrix_bytes
    table["× as fast"] = table.loc[READERS[0], "seconds"] / table["seconds"]
    print(
        f"{arguments.patients:,} patients as {arguments.patients_as} × "
        f"{arguments.features:,} features; "
        f"{text_bytes / 1e9:.2f} GB of text, {matrix_bytes / 1e9:.2f} GB as float32; "
        f"{os.cpu_count()} cores, pandas {pd.__version__}"
    )
    print(table.round(2).to_string())
    memory, speed = table.loc["read_cohort", ["× float32 size", "× as fast"]]
    print(f"Memory within {MAX_MEMORY_RATIO}×: {'met' if memory <= MAX_MEMORY_RATIO else 'missed'}")
    print(f"At least {MIN_SPEEDUP}× as fast: {'met' if speed >= MIN_SPEEDUP else 'missed'}")


if __name__ == "__main__":
    main()
