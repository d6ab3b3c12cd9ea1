"""Every function that takes scores takes their layout."""

import numpy as np
import pytest

import localopt
from tests.datasets.formats import LAYOUTS
from tests.oracle import random_scores

SCORES = random_scores(5, seed=1, root_bias=-3)
START = [-1, 0, 1, 2, 3, 4]
CALLS = {
    "count_optima": lambda scores, **layout: localopt.count_optima(scores, **layout).exact,
    "enumerate_optima": lambda scores, **layout: list(localopt.enumerate_optima(scores, **layout)),
    "best_optima": lambda scores, **layout: list(localopt.best_optima(scores, **layout)),
    "sample_optima": lambda scores, **layout: localopt.sample_optima(scores, 5, **layout).trees,
    "best_tree": localopt.best_tree,
    "hill_climb": lambda scores, **layout: localopt.hill_climb(scores, START, **layout),
    "is_local_optimum": lambda scores, **layout: localopt.is_local_optimum(
        scores, localopt.best_tree(SCORES), **layout
    ),
    "landscape": lambda scores, **layout: localopt.landscape(scores, **layout).optima.gap,
}


@pytest.mark.parametrize("function", CALLS)
def test_each_layout_gives_the_same_result(function):
    call = CALLS[function]
    for form in ("dependent-head", "root-diagonal", "no-root-row"):
        layout = "dependent-head" if form == "no-root-row" else form
        np.testing.assert_array_equal(call(LAYOUTS[form][0](SCORES), layout=layout), call(SCORES))
    with pytest.raises(localopt.InputError, match="layout must be one of"):
        call(SCORES, layout="auto")


def test_a_matrix_that_may_be_transposed_gets_a_warning():
    with pytest.warns(UserWarning, match="may be transposed") as caught:
        assert localopt.count_optima(SCORES.T).exact == 0
    assert caught[0].filename == __file__
