"""Count the local optima of first-order dependency parsers.

The names in `__all__` are the public interface, and the submodules are internal. Each name is imported
on first use, so counting one matrix does not load Dask.
"""

import importlib as _importlib
import typing as _typing

from localopt.version import __version__

if _typing.TYPE_CHECKING:
    from localopt.analysis.run import Run, load_run
    from localopt.errors import InputError, RunError
    from localopt.runner.experiment import run
    from localopt.trees.best import best_tree
    from localopt.trees.climb import hill_climb, is_local_optimum
    from localopt.trees.count import count_optima
    from localopt.trees.enumeration import enumerate_optima
    from localopt.trees.heads import reachability_path
    from localopt.trees.theorem import bound, tight_scores

_MODULES = {
    "InputError": "errors",
    "Run": "analysis.run",
    "RunError": "errors",
    "best_tree": "trees.best",
    "bound": "trees.theorem",
    "count_optima": "trees.count",
    "enumerate_optima": "trees.enumeration",
    "hill_climb": "trees.climb",
    "is_local_optimum": "trees.climb",
    "load_run": "analysis.run",
    "reachability_path": "trees.heads",
    "run": "runner.experiment",
    "tight_scores": "trees.theorem",
}

__all__ = [
    "InputError",
    "Run",
    "RunError",
    "__version__",
    "best_tree",
    "bound",
    "count_optima",
    "enumerate_optima",
    "hill_climb",
    "is_local_optimum",
    "load_run",
    "reachability_path",
    "run",
    "tight_scores",
]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'localopt' has no attribute {name!r}")
    globals()[name] = getattr(_importlib.import_module(f"localopt.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
