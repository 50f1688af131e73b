"""Maximum likelihood with latent data, whose posterior is sampled by MCMC.

Each count is Poisson with the mean exp(x), where x is normal with an unknown mean and log sd. The
score is the posterior mean of the complete data's score, so the estimate is a root of that mean.
"""

from typing import Any

import numpy as np
from scipy import optimize, stats

import sacpp

data = np.random.default_rng(0)
counts = data.poisson(np.exp(data.normal(1.0, 0.7, size=100)))


def metropolis(rng: np.random.Generator, theta: Any, x: Any) -> Any:
    """One sweep of each chain. A chain is a row, with a latent value for each count."""

    def log_posterior(x: Any) -> Any:
        return counts * x - np.exp(x) - ((x - theta[0]) / np.exp(theta[1])) ** 2 / 2

    proposal = x + 2 * rng.standard_normal(x.shape) / np.sqrt(counts + 2)
    accept = -rng.exponential(size=x.shape) < log_posterior(proposal) - log_posterior(x)
    return np.where(accept, proposal, x)


def minus_score(theta: Any, x: Any) -> Any:
    z = (x - theta[0]) / np.exp(theta[1])
    return -np.column_stack([z.mean(axis=1) / np.exp(theta[1]), (z**2 - 1).mean(axis=1)])


root = sacpp.find_root(
    minus_score, None, 100_000, [0, 0], transition=metropolis, x0=[np.log(counts + 0.5)], seed=0
)
print(root.summary())
print("The errors are those of the simulation, not of the data.")

# In this small model the likelihood is also within reach of quadrature.
nodes, weights = sacpp.Hermite().quadrature(80)


def minus_log_likelihood(theta: Any) -> float:
    means = np.exp(theta[0] + np.exp(theta[1]) * nodes)
    return -np.log(stats.poisson.pmf(counts[:, None], means) @ weights).sum()


print("By quadrature:", optimize.minimize(minus_log_likelihood, [0, 0]).x)
