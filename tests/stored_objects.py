"""The objects in fixtures/v1-objects.zip: every kind of public object that v1.zip lacks.

Release 0.1.0 wrote that archive, by `python tests/stored_objects.py`. It is never rewritten.
"""

import json
import pickle
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sacpp

ARCHIVE = Path(__file__).parent / "fixtures" / "v1-objects.zip"
X = pd.DataFrame({"a": np.arange(60) * 37 % 101, "b": np.arange(60) * 53 % 97 / 8})
Y = X["a"] / 32 - X["b"] / 4 + (np.arange(60) * 71 % 89 - 44) / 16
POINTS = np.array([0.3, 1.0, 2.0])


class OwnMean(sacpp.Mean):
    pass


class OwnBasis(sacpp.Basis):
    def evaluate(self, w, n_terms):
        return sacpp.Legendre(0, 1).evaluate(w, n_terms)

    def quantile(self, levels):
        return np.asarray(levels)


def normal(rng, n):
    return rng.standard_normal(n)


def shifted(rng, w):
    return w + rng.standard_normal(len(w))


def summed(rng, w):
    return shifted(rng, w.sum(axis=1))


def stored_bases():
    laws = [stats.lognorm(0.5), stats.poisson(2), stats.beta(2, 3, scale=3), [0.3, 1.0, 2.0, 2.0]]
    families = [sacpp.Hermite(1, 2), sacpp.Legendre(0, 3), sacpp.Trigonometric(0, 3)]
    return families + [sacpp.basis_for(law) for law in laws]


def tagged():
    model = OwnMean().fit(X)
    model.owner = "me"
    return model


def learner(basis, simulator):
    made = sacpp.ChaosLearner(sacpp.fields.Mean(), simulator, basis, seed=0)
    made.run(3000)
    return made


def references():
    names = """Ball Basis Box ChaosExpansion ChaosLearner CompiledSampler ConvergenceStudy
        ConvergenceWarning Covariance DivergenceError GeometricMedian Hermite IdentifiabilityWarning
        Legendre LinearRegression LogisticRegression Mean PowerGrowth PowerStep Quantile
        QuantileRegression Root SobolIndices Summary Trigonometric TwoLevel UnavailableError
        basis_for convergence_study find_root get_cmake_dir get_include gradient_descent load
        nested_monte_carlo show_config weiszfeld"""
    theory = [sacpp.theory.check_schedule, sacpp.theory.mse_bound, sacpp.theory.ScheduleCheck]
    return [getattr(sacpp, name) for name in names.split()] + theory + [sacpp.Mean.fit]


def plain_values():
    """These equal their copies."""
    fields = sacpp.fields
    return [
        *(sacpp.PowerStep(2, 0.7), sacpp.PowerGrowth(3, 0.5), sacpp.Box(0, [1, 2]), sacpp.Ball(3)),
        *(sacpp.TwoLevel(normal, shifted, 4), sacpp.CompiledSampler(normal, 2)),
        *(fields.Mean(), fields.Quantile(0.2), fields.ExpectedShortfall(0.9)),
        fields.GeometricMedian(),
        sacpp.Summary("title", ["a"], {"estimate": [1.5]}, ["note"]),
        sacpp.theory.Constants(1.0, 2.0),
        sacpp.theory.check_schedule(0.8, 0.2, basis=sacpp.Legendre(), decay=3),
    ]


def errors():
    kinds = "ConvergenceWarning DivergenceError IdentifiabilityWarning UnavailableError"
    return [getattr(sacpp, kind)("why") for kind in kinds.split()]


def study():
    return sacpp.convergence_study(
        sacpp.Mean(), 0.0, [10, 100, 1000, 3000], sample=normal, replications=8
    )


def expansion_readings(expansion, w):
    return [expansion.mean, expansion.variance, *expansion(w), expansion.n_draws]


def goes_on(w):
    """A learner's count, and whether it is near the root, sum(w), before and after more draws."""

    def read(learner):
        draws, expansions = learner.n_draws, (learner.expansion, learner.run(2000))
        near = [bool(abs(expansion(w)[0] - np.sum(w)) < 0.1) for expansion in expansions]
        return [draws, *near, learner.n_draws > draws + 1000]

    return read


# For each name: how the object was made, and the numbers or text that it must still give.
OBJECTS = {
    "unfitted": (
        lambda: sacpp.QuantileRegression(0.3, method="sgd", step=sacpp.PowerStep(0.01, 0.6)),
        lambda model: [model.level, model.n_samples_seen_, *model.fit(X, Y).estimate_],
    ),
    "pipeline": (
        lambda: make_pipeline(StandardScaler(), sacpp.LogisticRegression(penalty=1)).fit(X, Y > 0),
        lambda pipeline: pipeline.predict_proba(X[:3]).ravel().tolist(),
    ),
    "subclass": (tagged, lambda model: f"{model!r} {model.owner} {model.mean_.round(6)}"),
    "flat": (
        lambda: sacpp.Quantile([0.5]).fit(Y),
        lambda model: repr((model.update(1e3).quantile_, model.n_samples_seen_)),
    ),
    "changed": (
        lambda: sacpp.Mean().fit(X).set_params(nan_policy="omit"),
        lambda model: [*model.update([np.nan, 1]).mean_, model.n_omitted_],
    ),
    "names": (
        lambda: sacpp.LogisticRegression(penalty=1).fit(
            X.set_axis(pd.Index([("a", 1), ("b", 2)]), axis=1), np.where(Y > 0, b"y", b"n")
        ),
        lambda model: repr(
            model.predict(pd.DataFrame({("b", 2): [0, 9], ("a", 1): [90, 0]})).tolist()
        ),
    ),
    "bases": (
        stored_bases,
        lambda bases: np.ravel([b.evaluate(POINTS, 3) for b in bases]).tolist(),
    ),
    "own basis": (lambda: learner(OwnBasis(), shifted), goes_on([0.3])),
    "normal inputs": (
        lambda: learner(stats.multivariate_normal([0, 1], [[1, 0.5], [0.5, 2]]), summed),
        goes_on([[0.3, 1.0]]),
    ),
    "own expansion": (
        lambda: learner({"u": OwnBasis(), "k": stats.poisson(2)}, summed).expansion,
        lambda expansion: expansion_readings(expansion, {"k": [1], "u": [0.3]}),
    ),
    "sobol": (lambda: learner([stats.norm(), stats.uniform()], summed).expansion.sobol(), repr),
    "root": (
        lambda: sacpp.find_root(sacpp.fields.Mean(), normal, 2000, seed=0),
        lambda root: [root.estimate, root.converged, *root.conf_int(), len(root.summary().names)],
    ),
    "study": (study, lambda study: [study.rate, *study.mse, len(study.summary().names)]),
    "references": (references, lambda found: str(found == references())),
    "values": (plain_values, lambda found: str(found == plain_values())),
    "errors": (errors, lambda found: repr([(type(e) in references(), e) for e in found])),
}

if __name__ == "__main__":
    from stored_objects import OBJECTS  # Pickles must name this module, not __main__.

    warnings.simplefilter("error")
    pickles = {name: pickle.dumps(make(), protocol=4) for name, (make, _) in OBJECTS.items()}
    with zipfile.ZipFile(ARCHIVE, "x", zipfile.ZIP_LZMA) as archive:
        for name, (_, read) in OBJECTS.items():
            archive.writestr(f"{name}.pickle", pickles[name])
            archive.writestr(f"{name}.json", json.dumps(read(pickle.loads(pickles[name]))))
