"""Sphinx's settings. From the top of a clone: sphinx-build -W -c docs . build/manual

The source folder is the whole clone, so the pages' links are the same here as in the repository.
"""

import re
from pathlib import Path
from typing import Any

import sacpp

project, release = "sacpp", sacpp.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "NOTICE.md", "docs/*.md", "docs/api/*.rst"]
exclude_patterns = [".*", "build"]
templates_path = ["docs/_templates"]

html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3

default_role = "py:obj"
autodoc_typehints = "none"  # The docstrings give the types.
autosummary_ignore_module_all = False
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_rtype = False


def add_contents(app: Any, page: str, source: list[str]) -> None:
    """The pages in the order of the README's table, and then any others."""
    if page == root_doc:
        listed = re.findall(r"^\| \[[^]]+\]\((docs/[\w-]+)\.md\)", source[0], re.MULTILINE)
        found = [f"docs/{path.stem}" for path in sorted(Path(app.confdir).glob("*.md"))]
        pages = "\n".join(dict.fromkeys([*listed, *found, "CHANGELOG", "NOTICE"]))
        source[0] += f"\n```{{toctree}}\n:hidden:\n\n{pages}\n```\n"


def is_boilerplate(app: Any, kind: str, name: str, member: Any, *_: Any) -> bool | None:
    """scikit-learn's `set_fit_request` and the like, and the fields of a named tuple."""
    is_field = str(member.__doc__).startswith("Alias for field")
    return True if is_field or re.fullmatch(r"set_\w+_request", name) else None


def setup(app: Any) -> None:
    app.connect("source-read", add_contents)
    app.connect("autodoc-skip-member", is_boilerplate)
