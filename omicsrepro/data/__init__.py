"""Cohorts: the bundled and downloaded ones, simulated ones, and those read from files."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
