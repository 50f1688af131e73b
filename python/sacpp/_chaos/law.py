"""The methods of `ChaosExpansion` that give the law of theta(W)."""

import warnings
from typing import Any

from numpy.typing import ArrayLike

from sacpp import _core
from sacpp._basis.families import Seed
from sacpp._common.arrays import Floats, as_floats
from sacpp._common.errors import ConvergenceWarning
from sacpp._common.options import native_seed, whole
from sacpp._simulation.layout import Layout

_HIGHEST_MOMENT = 1000


def _warned(result: Floats, warning: str) -> Floats:
    if warning:
        warnings.warn(warning, ConvergenceWarning, stacklevel=3)
    return result


class LawMethods:
    _state: _core.ChaosExpansion
    _layout: Layout
    _law: _core.OutputLaw | None  # Made when it is first needed, and kept.

    def moment(self, k: int) -> Any:
        """``E[theta(W)**k]``.

        Parameters
        ----------
        k : int
            From 0 to 1,000.

        Returns
        -------
        float or ndarray
        """
        if whole(k, "k") > _HIGHEST_MOMENT:
            raise ValueError(f"k can be at most {_HIGHEST_MOMENT}, got {k}")
        return self._layout.theta(_warned(*self._state.moment(int(k))))

    def quantile(self, p: ArrayLike) -> Any:
        """Quantiles of theta(W). A tail is within 10% in probability down to 1e-9.

        Parameters
        ----------
        p : float or array
            The levels.

        Returns
        -------
        float or ndarray
        """
        levels = as_floats(p, "p")
        return self._shaped(_warned(*self._output_law().quantile(levels.ravel())), levels.shape)

    def cdf(self, t: ArrayLike) -> Any:
        """``P(theta(W) <= t)``.

        Parameters
        ----------
        t : float or array

        Returns
        -------
        float or ndarray
        """
        thresholds = as_floats(t, "t")
        return self._shaped(_warned(*self._output_law().cdf(thresholds.ravel())), thresholds.shape)

    def sf(self, t: ArrayLike) -> Any:
        """``P(theta(W) > t)``, which keeps its digits where ``1 - cdf`` would not.

        Parameters
        ----------
        t : float or array

        Returns
        -------
        float or ndarray
        """
        thresholds = as_floats(t, "t")
        return self._shaped(_warned(*self._output_law().sf(thresholds.ravel())), thresholds.shape)

    def sample(self, n: int, seed: Seed = None) -> Floats:
        """Independent draws of theta(W).

        Parameters
        ----------
        n : int
        seed : int or numpy.random.Generator, optional

        Returns
        -------
        ndarray
        """
        return self._layout.theta(self._state.sample(whole(n, "n"), native_seed(seed)))

    def _shaped(self, rows: Floats, shape: tuple[int, ...]) -> Any:
        return self._layout.theta(rows.reshape(*shape, rows.shape[1]))

    def _output_law(self) -> _core.OutputLaw:
        if self._law is None:
            self._law = self._state.law()
        return self._law
