"""The verdicts on a chunk's answers, against every subset of the tries."""

import itertools

import numpy as np
import pytest

from localopt.trees.answers import NOT_DECODED, UNKNOWN, Answers, Gold, judge
from localopt.trees.climbs import tally_climbs

TRIES, STEPS = 6, (1, 2, 5, 6)


def verdicts_of(heads, gold, gap, gold_gap):
    is_right = (heads == gold.heads)[1:]
    return {
        "uas": is_right.mean(),
        "las": (is_right & gold.has_right_relation[1:]).mean(),
        "uas_without_punctuation": is_right[gold.is_judged[1:]].mean(),
        "found_global": gap <= 0,
        "score_gap": gap,
        "search_errors": gold_gap > 0,
        "model_errors": not is_right.all() and gold_gap <= 0,
    }


def test_each_mean_is_that_of_the_best_answer_in_every_subset_of_the_tries():
    random, answers, golds, gaps = np.random.default_rng(0), [], [], []
    for size, n_answers in itertools.product((2, 3, 7), (1, 2, 4)):
        times = 1 + random.multinomial(TRIES - n_answers, np.ones(n_answers) / n_answers)
        answers.append(Answers(random.integers(2, size=(n_answers, size)), times))
        is_judged = np.append([False, True], random.random(size - 2) < 0.5)
        golds.append(Gold(random.integers(2, size=size), random.random(size) < 0.7, is_judged))
        gaps.append(np.sort(random.integers(3, size=n_answers)).astype(float))
    means = judge(answers, golds, np.concatenate(gaps), np.concatenate(gaps) - 1, STEPS)
    for sentence, (some, gold, gap) in enumerate(zip(answers, golds, gaps, strict=True)):
        tries = np.repeat(np.arange(len(gap)), some.times)
        for step, size in enumerate(STEPS):
            chosen = map(min, itertools.combinations(tries, size))
            rows = [verdicts_of(some.heads[row], gold, gap[row], gap[row] - 1) for row in chosen]
            for name in rows[0]:
                assert means[name][step, sentence] == pytest.approx(np.mean([row[name] for row in rows]))


def test_a_sentence_without_answers_or_annotation_gets_nan_and_leaves_the_others_alone():
    tree = np.array([-1, 0, 1])
    gold, answer = UNKNOWN._replace(heads=tree), Answers(tree[None], np.array([TRIES]))
    means = judge([NOT_DECODED, answer, answer, NOT_DECODED], [gold, UNKNOWN, gold, gold], steps=STEPS)
    np.testing.assert_array_equal(means["uas"], [[np.nan, np.nan, 1, np.nan]] * len(STEPS))
    np.testing.assert_array_equal(means["is_tree"][0], [np.nan, 1, 1, np.nan])
    assert np.isnan(means["las"]).all()
    assert np.isnan(judge([NOT_DECODED], [gold], steps=STEPS)["uas"]).all()


@pytest.mark.parametrize("block", [1, 7, 40])
def test_the_tally_of_climbs_does_not_depend_on_its_blocks(block):
    ends = np.random.default_rng(0).integers(2, size=(40, 4))
    left = iter(ends)

    def fill(trees):
        trees[:] = list(itertools.islice(left, len(trees)))
        return True

    climbs, rows = tally_climbs(3, len(ends), block, fill), list(map(tuple, ends))
    assert list(map(tuple, climbs.ends)) == list(dict.fromkeys(rows))
    assert climbs.times.tolist() == [rows.count(row) for row in dict.fromkeys(rows)]
