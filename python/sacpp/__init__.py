"""Stochastic approximation: one-pass estimators, roots of expectations and chaos expansions."""

import lazy_loader

from sacpp._storage import format1 as _format1

# The public names are listed in __init__.pyi, and each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("dask")  # A star import must not hide the real Dask.
__version__ = "0.2.0"

_format1.serve_old_modules()
