"""Read a user's files, or a public study, as a cohort. ``api`` lists the stages."""

import lazy_loader

# The names of __init__.pyi load on first use, so that listing the options imports no pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
