import os
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress

import pytest

import omicsrepro as om
from omicsrepro.evaluation.fold import PlanNode


@pytest.fixture
def cohort():
    return om.simulate(60, {"rna": 80, "cna": 40})


@pytest.fixture
def model():
    """Return a method with seeded steps that does not import TensorFlow."""
    return om.method("ecnn-svm", model="SVM", trees=10, selected_features=5)


@pytest.fixture
def fit_counts(monkeypatch):
    """Return the number of times that each step is fitted in this process."""
    counts, clone_step = Counter(), PlanNode.clone_step

    def count_and_clone(node):
        counts[node.name] += 1
        return clone_step(node)

    monkeypatch.setattr(PlanNode, "clone_step", count_and_clone)
    return counts


@pytest.fixture
def evaluate_uncached(monkeypatch):
    def evaluate(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setenv("OMICSREPRO_CACHE", "off")
            return om.evaluate(*arguments, **({"n_jobs": 1} | options)).predictions

    return evaluate


@pytest.fixture(scope="module")
def start_process():
    """Start a command in its own process group, which is killed when the module's tests end."""
    processes = []

    def start_process(*command, **options):
        processes.append(subprocess.Popen(command, start_new_session=True, **options))
        return processes[-1]

    yield start_process
    for process in processes:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.fixture(scope="session")
def wait_until():
    def wait_until(condition, timeout=300):
        deadline = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < deadline, f"condition was still false after {timeout} s."
            time.sleep(0.02)

    return wait_until
