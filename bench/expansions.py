"""`expand` and `expand_table` on standard models.

Arguments pick studies (peers, errors), sets of models (tuned, rough, held-out) and numbers of runs.
"""

import math
import sys
import time
import warnings
from typing import Any

import harness

# isort: split
import chaospy
import numpy as np
import openturns as ot
from scipy import stats

import sacpp
from further_models import FURTHER, HELD_OUT, ROUGH
from standard_models import MODELS, Array, Model

RUNS = [int(word) for word in sys.argv[1:] if word.isdigit()] or [100, 300, 1000]
CANDIDATES = 1000  # The most terms that OpenTURNS's LARS is offered.
ot.TBB.Disable()
ot.Log.Show(ot.Log.NONE)


def standardised(model: Model, w: Array) -> tuple[Array, list[bool]]:
    """The peers get each input as a uniform variable if its law is bounded, else as a normal one.
    A uniform or a normal input then keeps its own polynomials."""
    bounded = [bool(np.isfinite(law.support()).all()) for law in model.laws]
    columns = [
        np.interp(x, law.support(), [-1, 1]) if ends else stats.norm.ppf(law.cdf(x))
        for law, x, ends in zip(model.laws, w.T, bounded, strict=True)
    ]
    return np.column_stack(columns), bounded


def lars(z: Array, y: Array, bounded: list[bool], q: float) -> Any:
    """On whole degrees, under the hyperbolic truncation of norm q."""
    order = ot.HyperbolicAnisotropicEnumerateFunction(len(bounded), q)
    families = [ot.LegendreFactory() if ends else ot.HermiteFactory() for ends in bounded]
    basis = ot.OrthogonalProductPolynomialFactory(families, order)
    degree = 1
    while degree < 14 and order.getBasisSizeFromTotalDegree(degree + 1) <= CANDIDATES:
        degree += 1
    terms = ot.FixedStrategy(basis, order.getBasisSizeFromTotalDegree(degree))
    selection = ot.LeastSquaresStrategy(ot.LeastSquaresMetaModelSelectionFactory())
    algorithm = ot.FunctionalChaosAlgorithm(z, y[:, None], basis.getMeasure(), terms, selection)
    algorithm.run()
    return algorithm.getResult().getMetaModel()


def peers(model: Model, w: Array, test: Array) -> tuple[float, float]:
    """The least squared error in hindsight, of LARS with q = 1 or 0.6 and of chaospy's least
    squares at any degree. And the seconds of one fit by LARS, the mean of the two."""
    (z, bounded), (at, _) = standardised(model, w), standardised(model, test)
    y, start = model.function(w), time.process_time()
    sparse = [lars(z, y, bounded, q) for q in (1, 0.6)]
    seconds = (time.process_time() - start) / 2
    fits = [np.ravel(fit(at)) for fit in sparse]
    # These are chaospy's own polynomials, multiplied here since its products are slow to build.
    laws = {True: chaospy.Uniform(-1, 1), False: chaospy.Normal()}
    own = {ends: chaospy.generate_expansion(12, law, normed=True) for ends, law in laws.items()}
    tables = [own[ends](x) for ends, x in zip(bounded, np.vstack([z, at]).T, strict=True)]
    for degree in range(1, 13):
        if math.comb(len(bounded) + degree, degree) < len(w):
            indices = chaospy.glexindex(degree + 1, dimensions=len(bounded))
            values = math.prod(table[k] for table, k in zip(tables, indices.T, strict=True)).T
            fits.append(values[len(w) :] @ np.linalg.lstsq(values[: len(w)], y)[0])
    return min(np.mean((fit - model.function(test)) ** 2) for fit in fits), seconds


def fits(model: Model, n: int, seed: int) -> list[sacpp.ChaosExpansion]:
    """By `expand`, and by `expand_table` on independent draws."""
    w, bases = model.points(n, seed), model.bases
    return [
        sacpp.expand(model.function, bases, n, seed=seed),
        sacpp.expand_table(w, model.function(w), bases),
    ]


def against_peers(models: list[Model], seeds: int = 1) -> None:
    """Each fit is compared with the peers on its own points."""
    floor = 0.05
    harness.print_header("Error over the best peer's: `expand` / table", *map(str, RUNS), "Speed")
    ratios, speeds = np.zeros((len(models), len(RUNS), 2)), np.zeros((len(models), len(RUNS)))
    for m, model in enumerate(models):
        test = model.points(2000, 0)
        fits(model, 10, 0)  # It tabulates the laws, which the peers are not timed for either.
        for k, n in enumerate(RUNS):
            ours, theirs, seconds = np.zeros(2), np.zeros(2), np.zeros(2)
            for seed in range(1, seeds + 1):
                start = time.process_time()
                found = fits(model, n, seed)
                seconds[0] += time.process_time() - start
                ours += [np.mean((e(test) - model.function(test)) ** 2) for e in found]
                points = sacpp.design(model.bases, n, seed), model.points(n, seed)
                errors, times = np.transpose([peers(model, w, test) for w in points])
                theirs += errors
                seconds[1] += times.sum()
            ratios[m, k], speeds[m, k] = np.maximum(ours / theirs, floor), seconds[1] / seconds[0]
        cells = (f"{a:.2f} / {b:.2f}" for a, b in ratios[m])
        harness.print_row(model.name, *cells, " / ".join(f"{x:.0f}" for x in speeds[m]))
    cells = (f"{a:.2f} / {b:.2f}" for a, b in stats.gmean(ratios))
    mean_speeds = " / ".join(f"{x:.0f}" for x in stats.gmean(speeds))
    harness.print_row("Geometric mean", *cells, mean_speeds)


def errors(models: list[Model], seeds: int = 5) -> None:
    """`loo_error`, and the errors of theta(w) and of Sobol indices, beside the true ones."""
    harness.print_header(
        "Model",
        "`loo_error` within 3×",
        "θ(w) covered",
        "Mean covered",
        "Sobol covered",
        "Sobol error over true",
    )
    rows = []
    for model in models:
        test = model.points(20_000, 0)
        exact, truth = model.function(test), model.sobol()
        mean = model.function(sacpp.design(model.bases, 2**21, 0)).reshape(8, -1).mean(axis=1)
        within, covered, centred, gaps, widths = [], [], [], [], []
        for n in RUNS:
            for e in (e for seed in range(1, seeds + 1) for e in fits(model, n, seed)):
                gap, indices = np.abs(e(test) - exact), e.sobol()
                if (error := np.mean(gap**2) / exact.var()) < 1e-16:
                    continue
                within.append(1 / 3 < e.loo_error / error < 3)
                covered.append(np.mean(gap[:1000] <= 1.96 * e.std_error(test[:1000])))
                # The truth must be known far better than the fit knows it.
                if e.mean_std_error > 3 * stats.sem(mean):
                    centred.append(abs(e.mean - mean.mean()) <= 1.96 * e.mean_std_error)
                width = np.array([indices.first_std_error, indices.total_std_error])
                known = (width > 3 * truth[1]) & (truth[0] > 1e-3)
                gaps.extend(np.abs([indices.first, indices.total] - truth[0])[known])
                widths.extend(width[known])
        ratios = np.divide(widths, gaps)
        rows.append((within, covered, centred, ratios > 1 / 1.96, ratios))
        print_errors(model.name, *rows[-1])
    print_errors("All", *(np.concatenate(column) for column in zip(*rows, strict=True)))


def print_errors(name: str, *columns: Any) -> None:
    shares = (f"{np.mean(column):.0%}" if len(column) else "" for column in columns[:4])
    harness.print_row(name, *shares, f"{np.median(columns[4]):.1f}" if len(columns[4]) else "")


def picked(choices: dict[str, Any]) -> list[Any]:
    return [choices[word] for word in sys.argv[1:] if word in choices] or list(choices.values())


if __name__ == "__main__":
    warnings.simplefilter("ignore", sacpp.ConvergenceWarning)
    for study in picked({"peers": against_peers, "errors": errors}):
        for models in picked({"tuned": MODELS + FURTHER, "rough": ROUGH, "held-out": HELD_OUT}):
            study(models)
