"""Compilers and other programs for the tests that need more than Python."""

import os
import shlex
import shutil
import subprocess
import sysconfig
from importlib.metadata import distribution
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
COMPILER = shlex.split(os.environ.get("CXX", "c++"))
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
EIGEN_5 = Path(distribution("eigency").locate_file("eigency/eigen"))
SYSTEM_EIGEN = Path("/usr/include/eigen3")
# Programs from pip, such as cmake, are found even if the environment is not activated.
PATH = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])


def need(found, what):
    """Skip a test that lacks a tool. CI installs them all, so there it fails instead."""
    if not found:
        (pytest.fail if os.environ.get("SACPP_ALL_TOOLS") else pytest.skip)(f"needs {what}")
    return found


def program(name):
    return need(shutil.which(name, path=PATH), name)


def run(*command, cwd=None, **environment):
    """The output of a command that must succeed."""
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=os.environ | {"PATH": PATH} | environment,
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, (done.stdout[-6000:] + done.stderr[:6000]).strip()
    return done.stdout


def flags(include=ROOT / "cpp/include", eigen=EIGEN_5):
    return ["-std=c++17", "-pthread", "-I", include, "-isystem", eigen, *WARNINGS]
