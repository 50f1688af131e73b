"""Time each job beside its fastest peer: python bench/speed.py [tables|headline|surface] [job]

Roots and expansions are in speed_chaos.py.
"""

import importlib
import sys
import warnings

from harness import report

GROUPS = {
    "tables": ("speed_tables", "table_jobs"),
    "headline": ("speed_estimators", "headline_jobs"),
    "surface": ("speed_surface", "surface_jobs"),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for group in sys.argv[1:2] or GROUPS:
        module, jobs = GROUPS[group]
        report(getattr(importlib.import_module(module), jobs)(), *sys.argv[2:3])
