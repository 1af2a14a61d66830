"""How often the audit says that site explains a score, on simulated cohorts.

The method is the tuned ridge. A cohort counts as flagged if the verdict is that site explains the
score or part of it.
"""

import argparse
from dataclasses import replace

import pandas as pd

import omicsrepro as om
from omicsrepro.auditing.baselines import make_ridge_baseline
from omicsrepro.auditing.sites import check_sites
from omicsrepro.data.tasks import TASKS

PATIENT_COUNT = 150
REPEATS = 3
# The arguments of simulate: effect, sites and site_effect; and whether sites shift the features.
DESIGNS = {
    "no signal, 6 confounded sites": (0.0, 6, 1.0, True),
    "no signal, 30 confounded sites": (0.0, 30, 1.0, True),
    "signal, 6 unrelated sites": (1.0, 6, 0.0, True),
    "signal, 6 sites with different case mix": (1.0, 6, 0.4, False),
}


def run_check(design: str, task: str, seed: int) -> dict[str, object]:
    """Return the site verdict on one simulated cohort."""
    effect, site_count, site_effect, has_shift = DESIGNS[design]
    options = {"effect": effect, "sites": site_count, "task": task, "seed": seed}
    cohort = om.simulate(PATIENT_COUNT, {"rna": 60}, 10, site_effect=site_effect, **options)
    if not has_shift:
        cohort = replace(om.simulate(PATIENT_COUNT, {"rna": 60}, 10, **options), site=cohort.site)
    model = make_ridge_baseline()
    result = om.evaluate(model, cohort, repeats=REPEATS, n_jobs=1)
    findings = check_sites(model, cohort, result, n_jobs=1, side_repeats=1)
    return {
        "design": design,
        "task": task,
        "better than chance": result.score().low > cohort.task.chance,
        "flagged": findings.explains_score,
        "verdict": findings.verdict,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=8, help="for each design and task")
    seeds = range(parser.parse_args().cohorts)
    runs = pd.DataFrame(
        [run_check(design, task, seed) for design in DESIGNS for task in TASKS for seed in seeds]
    )
    columns = ["better than chance", "flagged"]
    print(runs.groupby(["design", "task"], sort=False)[columns].sum().to_string())
    print(runs.groupby("design", sort=False)["verdict"].value_counts().to_string())


if __name__ == "__main__":
    main()
