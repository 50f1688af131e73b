"""The code in the README, the docs, the docstrings and examples/ runs, and docstrings are whole."""

import ast
import doctest
import importlib
import inspect
import pkgutil
import re
import sys
from pathlib import Path

import pytest

import sacpp
from toolchain import ROOT, run

BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if page.exists()]
SOURCES = sorted(Path(sacpp.__file__).parent.rglob("*.py"))
MODULES = ["sacpp", "sacpp.fields", "sacpp.theory", "sacpp.dask"]
PUBLIC = [f"{name}.{own}" for name in MODULES for own in importlib.import_module(name).__all__]
STRICT = """\
import warnings, sacpp
warnings.simplefilter("error", sacpp.ConvergenceWarning)
"""


def text(page):
    return page.read_text(encoding="utf-8")


def module_of(source):
    parts = source.relative_to(Path(sacpp.__file__).parents[1]).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


def python(script, folder):
    return run(sys.executable, script, cwd=folder, MPLBACKEND="agg", PYTHONUTF8="1")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(text(page))], ids=lambda page: page.name
)
def test_the_code_of_a_page_runs_in_order(page, tmp_path):
    script = tmp_path / f"page_{page.stem}.py"
    script.write_text(STRICT + "\n".join(BLOCK.findall(text(page))), encoding="utf-8")
    python(script, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text(page), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("source", [path for path in SOURCES if ">>>" in text(path)], ids=module_of)
def test_the_docstring_examples_give_what_they_show(source):
    """They are taken from the source: `doctest` would skip what is published as `sacpp.<name>`."""
    names = vars(importlib.import_module(module_of(source)))
    runner, parser = doctest.DocTestRunner(), doctest.DocTestParser()
    for node in ast.walk(ast.parse(text(source))):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            docstring = ast.get_docstring(node) or ""
            runner.run(parser.get_doctest(docstring, names, source.name, str(source), 0))
    assert (runner.tries, runner.failures) == (text(source).count(">>>"), 0)


def parts_of(item):
    """A public object, and the public methods and properties that sacpp gave it."""
    yield item
    for name, member in inspect.getmembers(item) if inspect.isclass(item) else ():
        module = getattr(getattr(member, "fget", member), "__module__", None) or ""
        if not name.startswith("_") and module.startswith("sacpp"):
            yield member


def described_parameters(docstring):
    """The names that start an entry in NumPy's sections "Parameters" and "Other Parameters"."""
    sections = re.findall(r"Parameters\n-+\n(.*?)(?=\n[\w ]+\n---|\Z)", docstring, re.DOTALL)
    entries = re.findall(r"^[\w*][\w*, ]*", "\n".join(sections), re.MULTILINE)
    return set(re.findall(r"\w+", " ".join(entries)))


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_a_numpy_style_docstring(name):
    item = pkgutil.resolve_name(name)
    # A class must have its own, and not the signature that a dataclass or named tuple gets.
    assert item.__doc__
    assert not item.__doc__.startswith(f"{item.__name__}(")
    for part in parts_of(item):
        docstring = inspect.getdoc(part)
        assert docstring, part
        if inspect.isfunction(part) or hasattr(part, "get_params"):
            parameters = set(inspect.signature(part).parameters) - {"self"}
            assert parameters <= described_parameters(docstring), part


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs(script, tmp_path):
    assert python(script, tmp_path).strip()


def test_the_lectures_script_draws_the_figures_of_its_page(tmp_path):
    run(sys.executable, ROOT / "bench/lectures", tmp_path, "--quick", PYTHONUTF8="1")
    shown = re.findall(r"\(figures/(\w+\.png)\)", text(ROOT / "docs/lectures.md"))
    assert {path.name for path in tmp_path.iterdir()} == set(shown)
