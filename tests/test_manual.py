"""The code in the README, the docs, the docstrings and examples/ runs."""

import ast
import doctest
import importlib
import re
import sys
from pathlib import Path

import pytest

import sacpp
from toolchain import ROOT, run

BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if page.exists()]
SOURCES = sorted(Path(sacpp.__file__).parent.rglob("*.py"))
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


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_an_example_runs(script, tmp_path):
    assert python(script, tmp_path).strip()


def test_the_lectures_script_draws_the_figures_of_its_page(tmp_path):
    run(sys.executable, ROOT / "bench/lectures", tmp_path, "--quick", PYTHONUTF8="1")
    shown = re.findall(r"\(figures/(\w+\.png)\)", text(ROOT / "docs/lectures.md"))
    assert {path.name for path in tmp_path.iterdir()} == set(shown)
