"""Count the local optima of dependency parsers.

The names in `__all__` are the public interface, and the submodules are internal. Each name is imported
on first use, so counting one matrix does not load Dask.
"""

import importlib as _importlib
import typing as _typing

from localopt.version import __version__

if _typing.TYPE_CHECKING:
    from localopt.api.batch import count_batch, summarise
    from localopt.api.best_trees import best_trees
    from localopt.api.comparing import compare
    from localopt.api.decoding import Decoded, decode
    from localopt.api.landscape import landscape
    from localopt.api.models import SecondOrder, TreeScorer
    from localopt.api.reproducing import reproduce
    from localopt.api.runs import Run, load_run, run
    from localopt.api.sentence import (
        best_optima,
        best_tree,
        bound,
        count_optima,
        enumerate_optima,
        hill_climb,
        is_local_optimum,
        reachability_path,
        sample_optima,
        tight_scores,
    )
    from localopt.errors import InputError, RunError
    from localopt.report.sentence.view import Landscape
    from localopt.trees.counts import Count, SentenceCount
    from localopt.trees.problem import Sample

_MODULES = {
    "Count": "trees.counts",
    "Decoded": "api.decoding",
    "InputError": "errors",
    "Landscape": "report.sentence.view",
    "Run": "api.runs",
    "RunError": "errors",
    "Sample": "trees.problem",
    "SecondOrder": "api.models",
    "SentenceCount": "trees.counts",
    "TreeScorer": "api.models",
    "best_optima": "api.sentence",
    "best_tree": "api.sentence",
    "best_trees": "api.best_trees",
    "bound": "api.sentence",
    "compare": "api.comparing",
    "count_batch": "api.batch",
    "count_optima": "api.sentence",
    "decode": "api.decoding",
    "enumerate_optima": "api.sentence",
    "hill_climb": "api.sentence",
    "is_local_optimum": "api.sentence",
    "landscape": "api.landscape",
    "load_run": "api.runs",
    "reachability_path": "api.sentence",
    "reproduce": "api.reproducing",
    "run": "api.runs",
    "sample_optima": "api.sentence",
    "summarise": "api.batch",
    "tight_scores": "api.sentence",
}

__all__ = [
    "Count",
    "Decoded",
    "InputError",
    "Landscape",
    "Run",
    "RunError",
    "Sample",
    "SecondOrder",
    "SentenceCount",
    "TreeScorer",
    "__version__",
    "best_optima",
    "best_tree",
    "best_trees",
    "bound",
    "compare",
    "count_batch",
    "count_optima",
    "decode",
    "enumerate_optima",
    "hill_climb",
    "is_local_optimum",
    "landscape",
    "load_run",
    "reachability_path",
    "reproduce",
    "run",
    "sample_optima",
    "summarise",
    "tight_scores",
]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'localopt' has no attribute {name!r}")
    globals()[name] = getattr(_importlib.import_module(f"localopt.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
