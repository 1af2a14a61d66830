"""The audit: how much of a score is data leakage, and how much generalises to new patients."""

from omicsrepro.auditing.findings import Audit
from omicsrepro.auditing.runner import CONTROL_COHORT, run_audit

__all__ = ["CONTROL_COHORT", "Audit", "run_audit"]
