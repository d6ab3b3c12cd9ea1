"""The wording that reports use for each kind of parsing problem, and for the rules on allowed trees."""

from typing import NamedTuple

from localopt.trees.problem import Problem
from localopt.trees.rules import Rules

THE_THEOREM = "2ⁿ⁻¹"
"""The text that reports print for 2^(n-1), the most local optima of n words under first-order scores."""

SEVERAL_ROOTS = (
    "Trees with several roots, which the official scorer refuses: {:,}. For one root, decode a score file "
    "with --single-root, or run with count.single_root = true."
)
"""The warning about decoded trees in which the root has several children. `{}` takes their number."""

_SUBJECTS = {
    "projective": "first-order scores among projective trees",
    "projective_second_order": "second-order scores among projective trees",
    "tree_scorer": "scores of whole trees",
}


class Description(NamedTuple):
    """The wording that reports use for one kind of problem, such as first-order or projective parsing."""

    subject: str
    """The name of the kind of scores, such as "second-order scores"."""
    bound: str | None
    """The formula, "2ⁿ⁻¹", that reports compare the number of local optima of n words with, or else None."""
    bound_is_proved: bool
    branches: str = "the head of {first_word} is"
    """The phrase that names the choice by which a report breaks down a sentence's local optima.

    For example, "the root's one child is" gives "Among the optima, the root's one child is word 2 in 60% and
    word 3 in 40%".
    """
    undivided: str | None = None
    """The text to print in place of a breakdown of a sentence's optima, if the words' best heads form a tree.

    That tree is then the only local optimum. The text is None for kinds of parsing that always have a
    breakdown, such as projective parsing.
    """
    cause: str | None = (
        "The score of a word's head depends on the other words' heads, so no particular words can be named "
        "as the reason why there are several optima."
    )
    """The text that a report prints to explain why a sentence has several local optima.

    It is None for unrestricted first-order parsing, where the explanation is written for each sentence.
    """


def describe(problem: type[Problem], rules: Rules) -> Description:
    """Return the phrases with which reports describe a kind of parsing, such as "second-order scores".

    `problem` is the class for that kind of parsing. `rules` says which trees are allowed.
    """
    subject = _SUBJECTS.get(problem.name, f"{problem.name.replace('_', '-')} scores")
    description = Description(subject, THE_THEOREM if problem.has_bound else None, problem.bound_is_proved)
    if problem.name == "projective":
        return description._replace(
            branches="the root's one child is" if rules.single_root else "the root's last child is",
            cause="A word cannot move to a higher-scoring head if the new arc would cross another arc.",
        )
    if problem.name != "first_order":
        return description
    if rules.single_root:
        return description._replace(
            branches="the root's one child is",
            cause="The root may have only one child, and each choice of that child has its own optima.",
        )
    return description._replace(
        branches="the word that gives up its favourite head to break the first cycle is",
        undivided="The words' favourite heads form a tree, which is the only optimum.",
        cause=None,
    )


def rules_in_words(rules: Rules) -> str:
    """Return a phrase for the allowed trees, such as "with a single root", or "" if all trees are allowed."""
    phrases = {"among projective trees": rules.projective, "with a single root": rules.single_root}
    return " ".join(phrase for phrase, applies in phrases.items() if applies)
