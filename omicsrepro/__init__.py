"""Three multi-omics papers, implemented in full and tested on real patients."""

import lazy_loader

# The names of __init__.pyi load on first use, so that the command line starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
