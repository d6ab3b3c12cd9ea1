"""Count the local optima of first-order dependency parsers.

The names in `__all__` are the public interface, and the submodules are internal. Each name is imported
on first use, so counting one matrix does not load Dask.
"""

import importlib as _importlib
import typing as _typing

from localopt.version import __version__

if _typing.TYPE_CHECKING:
    from localopt.analysis.comparison import compare
    from localopt.errors import InputError, RunError
    from localopt.report.landscape import landscape
    from localopt.runner.count_batch import count_batch
    from localopt.runner.experiment import run
    from localopt.runner.reopened import Run, load_run
    from localopt.trees.best import best_tree
    from localopt.trees.counting.count import count_optima
    from localopt.trees.heads import reachability_path
    from localopt.trees.optima.enumeration import enumerate_optima
    from localopt.trees.optima.ranked import best_optima
    from localopt.trees.optima.sampling import sample_optima
    from localopt.trees.search.climb import hill_climb, is_local_optimum
    from localopt.trees.theorem import bound, tight_scores

_MODULES = {
    "InputError": "errors",
    "Run": "runner.reopened",
    "RunError": "errors",
    "best_optima": "trees.optima.ranked",
    "best_tree": "trees.best",
    "bound": "trees.theorem",
    "compare": "analysis.comparison",
    "count_batch": "runner.count_batch",
    "count_optima": "trees.counting.count",
    "enumerate_optima": "trees.optima.enumeration",
    "hill_climb": "trees.search.climb",
    "is_local_optimum": "trees.search.climb",
    "landscape": "report.landscape",
    "load_run": "runner.reopened",
    "reachability_path": "trees.heads",
    "run": "runner.experiment",
    "sample_optima": "trees.optima.sampling",
    "tight_scores": "trees.theorem",
}

__all__ = [
    "InputError",
    "Run",
    "RunError",
    "__version__",
    "best_optima",
    "best_tree",
    "bound",
    "compare",
    "count_batch",
    "count_optima",
    "enumerate_optima",
    "hill_climb",
    "is_local_optimum",
    "landscape",
    "load_run",
    "reachability_path",
    "run",
    "sample_optima",
    "tight_scores",
]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'localopt' has no attribute {name!r}")
    globals()[name] = getattr(_importlib.import_module(f"localopt.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
