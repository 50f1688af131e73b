"""Which inputs decide whether a river tops its dyke? A sensitivity study from 200 runs.

python examples/sensitivity_study.py [figure.png]
"""

import sys

import numpy as np
from matplotlib import pyplot
from numpy.typing import NDArray
from scipy import stats

import sacpp

# In metres and seconds. The river's bed is high upstream when it is high downstream.
bed = {"bed downstream": stats.triang(0.5, 49, 2), "bed upstream": stats.triang(0.5, 54, 2)}
inputs = {
    "flow": stats.gamma(5, scale=267),
    "smoothness": stats.lognorm(0.25, scale=30),
    "bed": sacpp.GaussianCopula(bed, 0.5),
    "crest": stats.uniform(56, 1),
    "width": stats.triang(0.5, 295, 10),
    "length": 5000.0,
}


def overflow(w: NDArray[np.float64]) -> NDArray[np.float64]:
    """The water's height above the crest, by Manning and Strickler's formula."""
    flow, smoothness, downstream, upstream, crest, width, length = w.T
    slope = (upstream - downstream) / length
    return downstream + (flow / (width * smoothness * np.sqrt(slope))) ** 0.6 - crest


e = sacpp.expand(overflow, inputs, n_runs=200, seed=0)
indices = e.sobol()
print(e, indices, sep="\n\n")
print("\nThe bed as a whole:", indices.group(list(bed)).total)
print("The chance of a flood:", e.sf(0.0))
print("By a million more runs:", np.mean(overflow(sacpp.design(inputs, 10**6, seed=1)) > 0))

figure, axes = pyplot.subplots(1, 3, figsize=(13, 3.6), layout="constrained")
indices.plot(axes[0]).legend(loc="lower right", frameon=False)
e.plot(axes[1], along="flow")
e.plot_law(axes[2])
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "sensitivity_study.png", dpi=90)
