from ._checkpoint import load as load
from ._config import show_config as show_config
from ._errors import ConvergenceWarning as ConvergenceWarning
from ._errors import DivergenceError as DivergenceError
from ._errors import IdentifiabilityWarning as IdentifiabilityWarning
from ._errors import UnavailableError as UnavailableError
from ._options import Ball as Ball
from ._options import Box as Box
from ._options import PowerGrowth as PowerGrowth
from ._options import PowerStep as PowerStep
from ._summary import Summary as Summary

__version__: str
