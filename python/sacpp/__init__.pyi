from . import dask as dask
from ._checkpoint import load as load
from ._config import get_cmake_dir as get_cmake_dir
from ._config import get_include as get_include
from ._config import show_config as show_config
from ._descent import gradient_descent as gradient_descent
from ._descent import weiszfeld as weiszfeld
from ._errors import ConvergenceWarning as ConvergenceWarning
from ._errors import DivergenceError as DivergenceError
from ._errors import IdentifiabilityWarning as IdentifiabilityWarning
from ._errors import UnavailableError as UnavailableError
from ._options import Ball as Ball
from ._options import Box as Box
from ._options import PowerGrowth as PowerGrowth
from ._options import PowerStep as PowerStep
from ._regressions import LinearRegression as LinearRegression
from ._regressions import LogisticRegression as LogisticRegression
from ._regressions import QuantileRegression as QuantileRegression
from ._statistics import Covariance as Covariance
from ._statistics import GeometricMedian as GeometricMedian
from ._statistics import Mean as Mean
from ._statistics import Quantile as Quantile
from ._summary import Summary as Summary

__version__: str
