"""Stands for the fastest build of the extension that this processor can run."""

import importlib
import os
import sys

from sacpp._cpu import runnable

_variant = os.environ.get("SACPP_VARIANT") or runnable[-1]
if _variant not in runnable:
    raise ImportError(f"SACPP_VARIANT is {_variant!r}, but only {runnable} can run here")
sys.modules[__name__] = importlib.import_module(f"sacpp._core_{_variant}")
