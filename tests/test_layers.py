"""The layers of docs/architecture.md: each imports only from those below it."""

import ast
import graphlib
import re
from importlib.util import resolve_name
from pathlib import Path

import pytest

import localopt

PACKAGE = Path(localopt.__file__).parent
LAYERS = [
    "cli",
    "api",
    "runner",
    "report",
    "analysis",
    "executors",
    "store",
    "measures",
    "datasets",
    "config",
    "scorer",
    "files",
    "trees",
    "jit",
]
MODULES = [path for layer in LAYERS for path in sorted((PACKAGE / layer).rglob("*.py"))]


def test_every_package_is_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_below_it(layer):
    above = [["localopt", name] for name in LAYERS[: LAYERS.index(layer)]]
    offences = [
        f"{path.name}: {name}"
        for path in (PACKAGE / layer).rglob("*.py")
        for name in imported(
            path.read_text(encoding="utf-8"), ".".join(path.parent.relative_to(PACKAGE.parent).parts)
        )
        if name.split(".")[:2] in above or name == "localopt"
    ]
    assert offences == []


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    sources = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path.read_text(encoding="utf-8")
        for path in MODULES
    }
    assert circle_among(sources) == []


def circle_among(sources):
    """Some modules that import each other in a circle, given each module's source by its full name."""
    modules = {name.removesuffix(".__init__"): name for name in sources}
    graph = {}
    for name, source in sources.items():
        targets = imported(source, name.rpartition(".")[0])
        graph[name] = {modules.get(target) or modules.get(target.rpartition(".")[0]) for target in targets}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_a_circle_is_seen_also_where_only_types_close_it():
    sources = {
        "p.a": "from p import b",
        "p.b": "if TYPE_CHECKING:\n    from p.a import A",
        "p.c": "import p.a",
    }
    assert set(circle_among(sources)) == {"p.a", "p.b"}


def imported(source, package):
    """The full name of everything that some code imports, in any form."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            yield from (name.value for name in node.args[:1] if isinstance(name, ast.Constant))


@pytest.mark.parametrize(
    "source",
    [
        "import localopt.cli",
        "from localopt import cli",
        "from .. import cli",
        "import_module('localopt.cli')",
    ],
)
def test_every_form_of_import_is_seen(source):
    assert list(imported(source, "localopt.trees")) == ["localopt.cli"]


def test_the_readers_know_nothing_of_second_order():
    assert [name for name in naming("second_order", ()) if name.startswith("datasets/formats/")] == []


def naming(pattern, allowed):
    names = {path.relative_to(PACKAGE).as_posix(): path for path in MODULES}
    others = (name for name in names if not name.startswith(allowed))
    return [name for name in others if re.search(pattern, names[name].read_text(encoding="utf-8"))]


def test_only_the_maths_and_the_users_settings_and_wording_name_the_root():
    assert (
        naming(
            r"\b(single_root|one_root_child)\b",
            ("trees/", "config/", "api/", "cli/", "report/descriptions", "report/names", "datasets/packed"),
        )
        == []
    )


def test_only_the_maths_compares_a_problems_order():
    assert naming(r"(problem|kind|landscape|\])\.order [=<>!]", ("trees/",)) == []
