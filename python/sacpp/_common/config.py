"""Facts about this installation."""

from pathlib import Path

from sacpp import _core
from sacpp._common.public import public

_INSTRUCTION_SETS = {"baseline": "baseline", "v3": "x86-64-v3", "v4": "x86-64-v4"}


@public
def show_config() -> dict[str, str]:
    """Print which build of the core is in use.

    Returns
    -------
    dict
        The same facts, by name.
    """
    from importlib.metadata import version

    facts = {
        "version": version("sacpp"),
        "build": _INSTRUCTION_SETS[_core.variant],
        "builds that run here": ", ".join(_INSTRUCTION_SETS[name] for name in _core.runnable),
        "compiler": _core.compiler,
        "eigen": _core.eigen,
        "checkpoint format": str(_core.format_version),
    }
    for name, value in facts.items():
        print(f"{name}: {value}")
    return facts


@public
def get_include() -> str:
    """The folder of the C++ headers. The program supplies Eigen.

    Returns
    -------
    str
        The path, for a compiler's ``-I``.
    """
    return str(Path(_core.__file__).with_name("include"))


@public
def get_cmake_dir() -> str:
    """The folder in which CMake's ``find_package(sacpp)`` finds the package.

    Returns
    -------
    str
        The path, for ``sacpp_DIR``.
    """
    return str(Path(_core.__file__).with_name("share") / "cmake" / "sacpp")
