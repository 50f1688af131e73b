"""The textbook recursions for roots and expansions, and their bases, in plain NumPy."""

import math

import numpy as np
from numpy.polynomial import hermite_e, legendre


def legendre_values(w, n_terms):
    return legendre.legvander(w, n_terms - 1) * np.sqrt(2 * np.arange(n_terms) + 1)


def hermite_values(w, n_terms):
    norms = np.sqrt([float(math.factorial(k)) for k in range(n_terms)])
    return hermite_e.hermevander(w, n_terms - 1) / norms


def trigonometric_values(w, n_terms):
    waves = [
        np.sqrt(2) * (np.cos if k % 2 else np.sin)((k + 1) // 2 * w) for k in range(1, n_terms)
    ]
    return np.column_stack([np.ones_like(w), *waves])


def batches(n, batch):
    """The step number and the slice of each whole batch."""
    t, first = 1, 0
    while first + batch(t) <= n:
        yield t, slice(first, first + batch(t))
        t, first = t + 1, first + batch(t)


def root_iterates(field, x, theta, step, batch=lambda t: 1, project=lambda theta: theta):
    iterates = []
    for t, rows in batches(len(x), batch):
        theta = project(theta - step(t) * field(theta, x[rows]).mean(axis=0))
        iterates.append(theta)
    return np.array(iterates)


def learner_iterates(
    field,
    x,
    w,
    values,
    step,
    truncation,
    batch,
    size=1,
    weighted=False,
    radius=np.inf,
    box=(-np.inf, np.inf),
):
    """The coefficients after each step, with zeros for the terms not yet begun."""
    steps = list(batches(len(w), batch))
    u = np.zeros((truncation(len(steps)) + 1, size))
    iterates = []
    for t, rows in steps:
        terms = truncation(t) + 1
        basis = values(w[rows], terms)
        theta = np.clip(basis @ u[:terms], *box)
        h = field(theta if size > 1 else theta[:, 0], x[rows], w[rows]).reshape(-1, size)
        if weighted:
            h = h / (basis**2).mean(axis=1, keepdims=True)
        u[:terms] -= step(t) * basis.T @ h / len(h)
        u *= min(1, radius / max(np.linalg.norm(u), 1e-300))
        iterates.append(u.copy())
    return np.array(iterates) if size > 1 else np.array(iterates)[..., 0]
