"""A field and a basis of your own: an expectile of a loss whose law jumps with w."""

from typing import Any

import numpy as np

import sacpp


class Haar(sacpp.Basis):
    """Wavelets for a uniform w on [0, 1]. They fit a jump, where polynomials would ring."""

    def evaluate(self, w: Any, n_terms: int) -> Any:
        k = np.arange(1, n_terms)
        cells = 2 ** np.floor(np.log2(k))
        place = np.asarray(w)[:, None] * cells - (k - cells)
        waves = np.sqrt(cells) * ((place >= 0) & (place < 1)) * np.where(place < 0.5, 1, -1)
        return np.column_stack([np.ones(len(w)), waves])

    def quantile(self, levels: Any) -> Any:
        return np.asarray(levels)


def expectile(theta: Any, x: Any, w: Any = None) -> Any:
    """The gradient of a squared error that counts nine times more above theta than below."""
    return np.where(x > theta, 0.9, 0.1) * (theta - x)


def scale(w: Any) -> Any:
    return np.where(w < 0.25, 3.0, 1.0)


def loss(rng: np.random.Generator, w: Any) -> Any:
    return rng.exponential(scale(w))


theta = sacpp.ChaosLearner(expectile, loss, Haar(), truncation=7, seed=0).run(1_000_000)
print(theta.summary(), end="\n\n")

# An expectile scales with its loss, so one root gives the whole curve.
unit = sacpp.find_root(expectile, lambda rng, n: rng.exponential(size=n), 4_000_000, seed=0)
for w in (0.1, 0.24, 0.26, 0.8):
    learnt = f"{theta(w):.3f} ± {theta.std_error(w):.3f}"
    print(f"w = {w:4}: {learnt}, by find_root {scale(w) * unit.estimate:.3f}")
