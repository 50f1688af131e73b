"""Builds and runs cpp/tests. SACPP_SANITIZE names sanitizers: "address,undefined" or "thread"."""

import os
import re
import zipfile

from toolchain import COMPILER, ROOT, flags, run

LARGEST_FUZZED = 2**20  # Bytes. One checkpoint is larger, and all but a few of its words are rows.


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
    for name in ("v1.zip", "v1-streams.zip"):
        with zipfile.ZipFile(ROOT / "tests/fixtures" / name) as archive:
            for file in archive.infolist():
                if file.filename.endswith(".sacpp") and file.file_size < LARGEST_FUZZED:
                    archive.extract(file, tmp_path / "format1")
    report = run(tmp_path / "tests", cwd=tmp_path, ASAN_OPTIONS="max_allocation_size_mb=512")
    assert re.search(r"^[1-9]\d* cases, 0 failed$", report, re.MULTILINE)
