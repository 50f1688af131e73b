"""The instruction-set builds of the kernels."""

import os
import platform
import subprocess
import sys

import pytest

from sacpp import _core
from toolchain import ROOT, need, program, run

x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="one build on this processor")


@pytest.mark.parametrize("other", [name for name in _core.runnable if name != _core.variant])
def test_the_recursions_hold_on_the_other_builds(other):
    command = [sys.executable, "-m", "pytest", "-m", "both_builds", "-p", "no:cacheprovider"]
    report = run(*command, cwd=ROOT, SACPP_VARIANT=other, PYTEST_ADDOPTS="")
    assert f"sacpp build: {other}" in report


@x86_only
@pytest.mark.skipif(sys.platform != "linux", reason="qemu emulates Linux processes")
def test_both_main_jobs_run_on_a_processor_without_avx():
    need("baseline" in _core.runnable, "the baseline build")
    emulator = [program("qemu-x86_64"), "-cpu", "Nehalem"]
    # The kernel that OpenBLAS was told to use on the real processor may not run on this one.
    settings = {"SACPP_VARIANT": "", "OPENBLAS_CORETYPE": "Nehalem"}
    report = run(*emulator, sys.executable, ROOT / "tests/smoke.py", **settings)
    assert "build: baseline" in report


def test_an_unknown_build_is_refused():
    command = [sys.executable, "-c", "import sacpp; sacpp.show_config()"]
    done = subprocess.run(command, env=os.environ | {"SACPP_VARIANT": "v9"}, capture_output=True)
    assert b"ImportError: SACPP_VARIANT is 'v9'" in done.stderr
