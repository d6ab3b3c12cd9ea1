"""Compiling Numba functions on spare cores, the first time that a run needs them.

The run compiles the functions that it calls first. Meanwhile, extra processes compile the functions that it
will need later, by calling them on a tiny sentence. The run then finds the compiled code in the cache on the
disk. No result depends on the extra processes.
"""

import contextlib
import math
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from localopt.jit.decorators import needs_compiling, uncompiled
from localopt.trees.answers import UNKNOWN, judge, one_answer
from localopt.trees.first_order.best import maximum_tree
from localopt.trees.first_order.counting.layered import UNLIMITED, advance, begin
from localopt.trees.first_order.optima.stored_count import draw_from_count
from localopt.trees.first_order.problem import FirstOrderProblem
from localopt.trees.first_order.ranking import sort_heads
from localopt.trees.first_order.theorem import tight_scores
from localopt.trees.problem import ARCS, Problem
from localopt.trees.rules import Rules
from localopt.trees.starts import draw_trees

COUNT, BEST_TREE, CLIMBS, SAMPLE = "count", "best_tree", "climbs", "sample"


def _advance_a_count(problem: Problem) -> None:
    """Count a sentence's local optima, only to make Numba compile and cache the main loop of the counting."""
    # This is called in a background process. The set-up before the loop runs as plain Python, since the main
    # process is compiling the set-up at the same time.
    ranking = uncompiled(sort_heads)(problem.arcs, False)
    table, state = uncompiled(begin)(ranking, np.arange(problem.n_words + 1, dtype=np.int16), math.inf)
    advance(table, state, UNLIMITED, UNLIMITED, UNLIMITED)


def _judge_the_best_tree(problem: Problem) -> None:
    """Find and evaluate a sentence's best tree, in order to make Numba compile the code for both."""
    answers = [one_answer(problem, problem.best_tree)]
    judge(answers, [UNKNOWN], problem.gaps(answers[0].heads[0], answers[0].heads))


_STEPS: dict[str, tuple[Callable[..., object], Callable[[Problem], object]]] = {
    COUNT: (advance, _advance_a_count),
    BEST_TREE: (maximum_tree, _judge_the_best_tree),
    CLIMBS: (draw_trees, lambda problem: problem.ranked_climbs(10)),
    SAMPLE: (draw_from_count, lambda problem: [problem.optima_seen(samples) for samples in (1, 100)]),
}
"""The steps of a run, such as "count", whose Numba code can be compiled in advance.

Each step's name maps to two functions. The first is one of the step's Numba functions, whose presence in the
disk cache shows that the step is already compiled. The second runs the step on a sentence, to make Numba
compile it.
"""


@contextlib.contextmanager
def compiling_ahead(steps: Sequence[str], spare_cores: int) -> Iterator[None]:
    """Compile the Numba code for some steps of a run in background processes, while the `with` block runs.

    `steps` has names such as "count" or "climbs". Steps that are already cached are skipped. At most
    `spare_cores` processes are started, and they are killed when the block ends.
    """
    lacking = [step for step in steps if needs_compiling(_STEPS[step][0])]
    n_helpers = min(spare_cores, len(lacking))
    with contextlib.ExitStack() as stack:
        for number in range(n_helpers):
            # Without -P, a file in the working folder could be imported in place of a module of its name.
            command = [sys.executable, "-P", "-m", __name__, *lacking[number::n_helpers]]
            with contextlib.suppress(OSError):  # The run then compiles everything itself.
                helper = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
                stack.callback(helper.wait)
                stack.callback(helper.kill)
        yield


if __name__ == "__main__":
    for name in sys.argv[1:]:
        _STEPS[name][1](FirstOrderProblem({ARCS: tight_scores(4)}, Rules()))
