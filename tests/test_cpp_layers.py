"""Each C++ header includes only from its own layer and those below it."""

import graphlib
import re

from toolchain import ROOT

CORE = ROOT / "cpp/include/sacpp"
TEXTS = {
    path.relative_to(CORE).as_posix(): path.read_text(encoding="utf-8")
    for path in CORE.rglob("*")
    if path.is_file()
}
INCLUDES = {
    header: re.findall(r'^\s*#\s*include\s*["<]sacpp/(.*)[">]', text, re.MULTILINE)
    for header, text in TEXTS.items()
}

# Lowest first. An entry is a folder, or a public file that lies higher than its folder. The entries
# of one layer may include each other.
SHARED = [
    "core/",
    "detail/base/",
    "detail/kernels/",
    "detail/linalg/",
    "detail/stats/",
    "detail/state/",
    "core/checkpoint.hpp core/options.hpp",
    "detail/solvers/",
    "solvers/",
    "fields/",
]
ESTIMATORS = [
    "data/",
    "losses/",
    "detail/data/",
    "detail/objective/",
    "detail/fits/",
    "detail/inference/",
    "detail/coreset/",
    "detail/sketch/",
    "detail/summaries/",
    "detail/methods/",
    "estimators/",
    "estimators.hpp",
]
SIMULATORS = [
    "roots/",
    "detail/roots/",
    "roots/find_root.hpp",
    "basis/ detail/basis/",
    "chaos/ detail/chaos/",
]
TOP = ["detail/theory/", "theory/", "sacpp.hpp"]
LAYERS = SHARED + ESTIMATORS + SIMULATORS + TOP
RANKS = {entry: rank for rank, layer in enumerate(LAYERS) for entry in layer.split()}


def entry_of(header):
    """The most exact entry that holds the header, or None."""
    holding = [e for e in RANKS if e == header or (e.endswith("/") and header.startswith(e))]
    return max(holding, key=len, default=None)


def layer(header):
    return LAYERS[RANKS[entry_of(header)]]


def edges():
    return [(header, included) for header in INCLUDES for included in INCLUDES[header]]


def reached_from(*folders):
    """The headers of these folders, and all that they include at any depth."""
    found = {header for header in TEXTS if header.startswith(folders)}
    while more := {included for header in found for included in INCLUDES[header]} - found:
        found |= more
    return found


def test_every_header_is_in_a_layer_and_every_layer_has_one():
    assert [header for header in TEXTS if entry_of(header) is None] == []
    assert {entry_of(header) for header in TEXTS} == set(RANKS)


def test_the_core_is_included_by_whole_paths():
    other = r'#\s*include\s*"(?!sacpp/)|#\s*include.*\.\./'
    assert [header for header, text in TEXTS.items() if re.search(other, text)] == []
    assert {included for _, included in edges()} <= set(TEXTS)


def test_no_include_goes_upwards():
    assert [(a, b) for a, b in edges() if RANKS[entry_of(b)] > RANKS[entry_of(a)]] == []


def test_no_headers_include_each_other_in_a_circle():
    assert set(graphlib.TopologicalSorter(INCLUDES).static_order()) == set(TEXTS)


def test_the_simulators_use_nothing_of_the_estimators():
    assert [(a, b) for a, b in edges() if layer(a) in SIMULATORS and layer(b) in ESTIMATORS] == []


def test_solvers_the_coreset_and_inference_know_no_particular_loss():
    folders = (
        "solvers/",
        "detail/solvers/",
        "detail/fits/",
        "detail/coreset/",
        "detail/inference/",
    )
    losses = {header for header in reached_from(*folders) if header.startswith("losses/")}
    assert losses == {"losses/loss.hpp"}


def test_only_the_envelope_knows_of_format_1():
    frozen = "detail/state/format1/"
    users = {a for a, b in edges() if b.startswith(frozen) and not a.startswith(frozen)}
    assert users == {"detail/state/envelope.hpp"}


def test_format_1_knows_none_of_the_classes():
    outside = {
        h for h in reached_from("detail/state/format1/") if not h.startswith("detail/state/")
    }
    assert outside == {"core/errors.hpp", "core/types.hpp"}


def outside_detail(text):
    """The code that is in no namespace under sacpp::detail. clang-format marks where each ends."""
    text = re.sub(
        r"(?ms)^namespace (sacpp::detail(?:::\w+)*) \{$.*?^\}  // namespace \1$", "", text
    )
    text = re.sub(r"(?m)^\s*#(.*\\\n)*.*|//.*", "", text)
    return text.strip()


def test_internals_are_in_the_namespace_detail():
    internal = [header for header in TEXTS if header.startswith("detail/")]
    assert {h: outside_detail(TEXTS[h])[:60] for h in internal if outside_detail(TEXTS[h])} == {}
