"""The layers of docs/architecture.md: each imports only from those below it."""

import ast
import re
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
    above = tuple(f"localopt.{name}" for name in LAYERS[: LAYERS.index(layer)])
    offences = [
        f"{path.name}: {node.module}"
        for path in (PACKAGE / layer).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom) and node.module.startswith(above)
    ]
    assert offences == []


def naming(pattern, allowed):
    names = {path.relative_to(PACKAGE).as_posix(): path for path in MODULES}
    others = (name for name in names if not name.startswith(allowed))
    return [name for name in others if re.search(pattern, names[name].read_text(encoding="utf-8"))]


def test_only_the_maths_and_the_users_settings_name_the_root():
    assert naming(r"\b(single_root|one_root_child)\b", ("trees/", "config/", "api/", "cli/")) == []


def test_only_the_maths_compares_a_problems_order():
    assert naming(r"(problem|kind|inside|\])\.order [=<>!]", ("trees/",)) == []
