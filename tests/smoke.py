"""Both main jobs, on an installation with no extras: python tests/smoke.py"""

from pathlib import Path

import numpy as np

import sacpp

sacpp.show_config()

rng = np.random.default_rng(0)
model = sacpp.LogisticRegression()
for _ in range(5):
    X = rng.normal(size=(10_000, 2))
    model.partial_fit(X, rng.logistic(size=len(X)) < 0.5 + X @ [1, -2])
print(model.summary())
assert (abs(model.estimate_ - [0.5, 1, -2]) < 4 * model.std_error_).all()

learner = sacpp.ChaosLearner(
    sacpp.fields.Quantile(0.5), lambda rng, w: rng.normal(w**2), sacpp.Legendre(), seed=0
)
median = learner.run(100_000)
print(median.summary())
assert abs(median(0.5) - 0.25) < 4 * median.std_error(0.5) < 0.1

assert (Path(sacpp.get_include()) / "sacpp/estimators.hpp").is_file()
assert (Path(sacpp.get_cmake_dir()) / "sacppConfig.cmake").is_file()
