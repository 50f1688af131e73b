"""Builds and runs cpp/tests. SACPP_SANITIZE names sanitizers: "address,undefined" or "thread"."""

import os
import re

from toolchain import COMPILER, ROOT, flags, run


def test_the_cpp_tests_pass(tmp_path):
    folder = ROOT / "cpp/tests"
    sources = [folder / "main.cpp", *sorted(folder.glob("test_*.cpp"))]
    # One translation unit compiles the templates once.
    unit = tmp_path / "tests.cpp"
    unit.write_text("".join(f'#include "{source}"\n' for source in sources))
    options = ["-O0", "-D_GLIBCXX_ASSERTIONS"]
    if sanitizers := os.environ.get("SACPP_SANITIZE"):
        options += [f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all", "-g1"]
    run(*COMPILER, *flags(), *options, unit, "-o", tmp_path / "tests")
    report = run(tmp_path / "tests", cwd=tmp_path)
    assert re.search(r"^[1-9]\d* cases, 0 failed$", report, re.MULTILINE)
