from .api import check as check
from .api import open_cohort as open_cohort
from .api import open_external_cohort as open_external_cohort
from .api import read_cohort as read_cohort
from .api import read_horizon as read_horizon
from .api import read_mutsig as read_mutsig
from .api import read_patients as read_patients
