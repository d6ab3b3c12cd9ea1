import pytest

import localopt
from localopt.trees.first_order.verify import verify


@pytest.mark.parametrize("wrong", [lambda count: count + 1, lambda count: min(count, 3)])
def test_a_wrong_counter_fails_each_check_that_uses_it(wrong):
    verdicts = verify(lambda scores, **mode: wrong(localopt.count_optima(scores, **mode).exact))
    failed = {verdict.name for verdict in verdicts if verdict.counterexample}
    assert failed == {"Corollary 1", "Corollary 2", "Theorem 1(a)", "Theorem 1(b)", "Single root"}
