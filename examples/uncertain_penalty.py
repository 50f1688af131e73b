"""An estimate as a function of a prior that we would rather not fix.

A normal prior on logistic coefficients is a ridge penalty. One run learns the posterior mode for
every penalty in a range, from one random row of the data at a time.
"""

from typing import Any

import numpy as np
from scipy import special, stats

import sacpp

data = np.random.default_rng(0)
X = data.normal(size=(200, 3))
y = data.logistic(size=len(X)) < X @ [2, -1, 0]


def pick_rows(rng: np.random.Generator, log_penalty: Any) -> Any:
    return rng.integers(len(X), size=len(log_penalty))


def gradient(theta: Any, rows: Any, log_penalty: Any) -> Any:
    residuals = special.expit((theta * X[rows]).sum(axis=1)) - y[rows]
    return residuals[:, None] * X[rows] + 10 ** log_penalty[:, None] / len(X) * theta


prior = stats.uniform(0, 2)  # The penalty is somewhere between 1 and 100.
mode = sacpp.ChaosLearner(gradient, pick_rows, prior, theta0=np.zeros(3), seed=0).run(1_000_000)
print(mode.summary(), end="\n\n")

np.set_printoptions(precision=3, floatmode="fixed", sign=" ", suppress=True)
for penalty in (2, 10, 50):
    exact = sacpp.LogisticRegression(fit_intercept=False, penalty=penalty).fit(X, y)
    w = np.log10(penalty)
    print(f"penalty {penalty:2}: {mode(w)} ± {mode.std_error(w).max():.3f}, exact {exact.coef_}")
