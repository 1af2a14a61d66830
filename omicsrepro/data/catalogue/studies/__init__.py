"""The cohorts that need more than a recipe: the bundle, and those assembled from raw files."""

from collections.abc import Callable

from omicsrepro.data.catalogue.studies import bladder, breast, osteosarcoma
from omicsrepro.data.cohort import Cohort

BUILDERS: dict[str, Callable[..., Cohort]] = {
    "brca-survival": breast.build_survival_cohort,
    "brca-basal": breast.build_basal_cohort,
    "brca-pam50": breast.build_pam50_cohort,
    "brca-menopause": breast.build_menopause_cohort,
    "blca-tmb": bladder.build_tmb_cohort,
    "target-os": osteosarcoma.build_vital_status_cohort,
}
"""A builder takes the converted tables, if its cohort has source files, and then the options."""

CONVERTERS = {
    "brca-menopause": breast.convert_sources,
    "blca-tmb": bladder.convert_sources,
    "target-os": osteosarcoma.convert_sources,
}
