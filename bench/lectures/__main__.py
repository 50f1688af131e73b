"""Reproduces the experiments of both lectures: python bench/lectures [folder for the figures]"""

import argparse
import sys
from pathlib import Path

import chaos
import double_monte_carlo
import gradients
from figures import Figures

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "folder", nargs="?", type=Path, default=Path(__file__).parents[2] / "docs/figures"
)
parser.add_argument("--quick", action="store_true", help="two runs a curve: too few to compare")
arguments = parser.parse_args()
figures = Figures(arguments.folder, arguments.quick)

gradients.reproduce(figures)
worst = chaos.reproduce(figures)
double_monte_carlo.reproduce(figures)
print(f"\nThe figures are in {figures.folder}.")
if worst > 1.5 and not arguments.quick:
    sys.exit(f"A reference value is missed by a factor of {worst:.2f}.")
