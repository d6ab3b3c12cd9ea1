"""The words in which reports speak of each kind of problem, and of a trial's rules."""

from typing import NamedTuple

from localopt.trees.problem import Problem
from localopt.trees.rules import Rules

THE_THEOREM = "2ⁿ⁻¹"

SEVERAL_ROOTS = (
    "Trees with several roots, which the official scorer refuses: {:,}. For one root, decode a score file "
    "with --single-root, or run with count.single_root = true."
)

_SUBJECTS = {
    "projective": "first-order scores among projective trees",
    "projective_second_order": "second-order scores among projective trees",
    "tree_scorer": "scores of whole trees",
}


class Description(NamedTuple):
    subject: str
    """Such as "second-order scores"."""
    bound: str | None
    """The formula that counts are set against, if there is one."""
    bound_is_proved: bool
    branches: str = "the head of {first_word} is"
    """What stands between "Among the optima," and the words that name the top-level branches."""
    undivided: str | None = None
    """What it means that the only branch is 0, unless 0 just stands for the root."""
    cause: str | None = (
        "What a head is worth depends on the other words' heads, so no one group of words can be named as "
        "the cause."
    )
    """Why there are several optima. None if that depends on which words prefer the root."""


def describe(problem: type[Problem], rules: Rules) -> Description:
    subject = _SUBJECTS.get(problem.name, f"{problem.name.replace('_', '-')} scores")
    description = Description(subject, THE_THEOREM if problem.has_bound else None, problem.bound_is_proved)
    if problem.name == "projective":
        return description._replace(
            branches="the root's one child is" if rules.single_root else "the root's last child is",
            cause="A word cannot move to a head that it likes better if the new arc would cross another.",
        )
    if problem.name != "first_order":
        return description
    if rules.single_root:
        return description._replace(
            branches="the root's one child is",
            cause="The root may have only one child, and each choice of it has optima of its own.",
        )
    return description._replace(
        branches="the word that gives up its favourite head to break the first cycle is",
        undivided="The words' favourite heads form a tree, which is the only optimum.",
        cause=None,
    )


def rules_in_words(rules: Rules) -> str:
    """Such as "among projective trees with a single root". It is empty if every tree is allowed."""
    phrases = {"among projective trees": rules.projective, "with a single root": rules.single_root}
    return " ".join(phrase for phrase, applies in phrases.items() if applies)
