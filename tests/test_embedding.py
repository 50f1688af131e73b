"""C++ programs that use the core with no Python.

They are built without optimisation, to be quick. `.ci/release` optimises and runs each variant.
"""

import platform
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sacpp
from toolchain import COMPILER, EIGEN_5, ROOT, SYSTEM_EIGEN, WARNINGS, flags, need, program, run

EXAMPLE = ROOT / "examples/embedding"
CONSUMER = ROOT / "cpp/tests/consumer"


@pytest.fixture
def cmake(tmp_path):
    """Builds a project, with Eigen 5 supplied as an installed package would be."""
    eigen = tmp_path / "eigen"
    eigen.mkdir()
    (eigen / "Eigen3Config.cmake").write_text(
        "add_library(Eigen3::Eigen INTERFACE IMPORTED)\n"
        f'target_include_directories(Eigen3::Eigen INTERFACE "{EIGEN_5.as_posix()}")\n'
    )

    def build(source, *settings):
        folder = tmp_path / f"{source.name}-build"
        usual = [f"-DEigen3_DIR={eigen}", f"-DCMAKE_CXX_FLAGS={' '.join(WARNINGS)}"]
        run(program("cmake"), "-GNinja", "-S", source, "-B", folder, *usual, *settings)
        run(program("cmake"), "--build", folder)
        return folder

    return build


def printed(executable, folder):
    lines = (line.split(":") for line in run(executable, cwd=folder).splitlines())
    return {name: np.array(numbers.split(), float) for name, numbers in lines}


def test_the_example_finds_the_wheel_and_shares_checkpoints_with_python(cmake, tmp_path):
    example = cmake(EXAMPLE, f"-Dsacpp_DIR={sacpp.get_cmake_dir()}") / "embedding"
    callbacks = {"field": sacpp.fields.Quantile(0.9), "sample": lambda rng, w: rng.normal(0, w)}

    first = printed(example, tmp_path)
    model = sacpp.load(tmp_path / "regression.sacpp")
    learner = sacpp.load(tmp_path / "learner.sacpp", **callbacks)
    assert_allclose(model.estimate_, first["estimate"], rtol=1e-9)
    assert_allclose(model.std_error_, first["std error"], rtol=1e-6)
    assert_allclose(learner.run(0)(1.25), first["value at 1.25"], rtol=1e-6)

    # Now the other way, from objects that Python made.
    X = np.random.default_rng(0).normal(size=(5000, 2))
    sacpp.LinearRegression().fit(X, 1 + X @ [2, -3]).save(tmp_path / "regression.sacpp")
    learner = sacpp.ChaosLearner(**callbacks, basis=stats.uniform(1, 1), seed=0)
    learner.run(50_000)
    learner.save(tmp_path / "learner.sacpp")
    second = printed(example, tmp_path)
    assert (second["rows"], second["draws"]) == (15_000, 150_000)
    for report in (first, second):
        assert (abs(report["estimate"] - [1, 2, -3]) < 4 * report["std error"]).all()
        miss = abs(report["value at 1.25"] - 1.25 * stats.norm.ppf(0.9))
        assert miss < 4 * report["its std error"] < 0.1


@pytest.mark.parametrize(
    ("compiler", "eigen"),
    [(COMPILER[-1], SYSTEM_EIGEN), ("clang++", SYSTEM_EIGEN), ("clang++", EIGEN_5)],
    ids=["default-eigen3.4", "clang-eigen3.4", "clang-eigen5"],
)
def test_the_example_compiles_without_warnings(compiler, eigen):
    need(eigen.is_dir(), "libeigen3-dev")
    options = flags(sacpp.get_include(), eigen)
    if (compiler, eigen) == ("clang++", SYSTEM_EIGEN):  # The extension covers them with Eigen 5.
        options += ["-include", "sacpp/sacpp.hpp"]
    run(program(compiler), *options, "-fsyntax-only", EXAMPLE / "main.cpp")


def test_find_package_after_an_install_that_was_moved(cmake, tmp_path):
    run(program("cmake"), "--install", cmake(ROOT), "--prefix", tmp_path / "first")
    prefix = shutil.move(tmp_path / "first", tmp_path / "second")
    build = cmake(CONSUMER, f"-DCMAKE_PREFIX_PATH={prefix}")
    assert f"sacpp_DIR:PATH={prefix}" in (build / "CMakeCache.txt").read_text()
    assert run(build / "consumer") == "3\n"


def test_add_subdirectory(cmake):
    assert run(cmake(CONSUMER, f"-DSACPP_SOURCE={ROOT}") / "consumer") == "3\n"


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="replaces headers of glibc")
def test_the_released_names_compile_and_with_the_integer_types_of_macos(tmp_path):
    """With glibc's own types, the other tests compile the same headers."""
    headers = sorted((ROOT / "cpp/include").rglob("*.hpp"))
    sources = [ROOT / "cpp/tests/released/names.cpp", EXAMPLE / "main.cpp", *headers]
    unit = tmp_path / "unit.cpp"
    unit.write_text(
        "".join(f'#include "{source}"\n' for source in sources)
        + "static_assert(!std::is_same_v<sacpp::Count, sacpp::Index>);\n"
        + "static_assert(!std::is_same_v<std::uint64_t, std::size_t>);\n"
    )
    run(program("clang++"), *flags(), "-I", ROOT / "cpp/tests/macos", "-fsyntax-only", unit)
