"""A trial's rules: which trees are allowed, how a climb may move, and how much effort is spent."""

from typing import NamedTuple

from localopt.errors import BadSentence, InputError
from localopt.trees.counts import Budget

DEFAULT_MAX_ROUNDS = 20_000


class Rules(NamedTuple):
    single_root: bool = False
    budget: Budget = Budget()
    projective: bool = False
    root_moves: bool = True
    """With a single root, whether a climb may also hand the root to another word."""
    max_rounds: int = DEFAULT_MAX_ROUNDS
    """The budget for proving a best tree."""
    restarts: int = 0
    """How many climbs from random trees were asked for."""
    counts: bool = True
    """Whether the optima are to be counted."""

    @property
    def allowed_trees(self) -> dict[str, bool]:
        """The rules that say which trees are allowed, by name."""
        return {"single_root": self.single_root, "projective": self.projective}

    @property
    def moves_the_root(self) -> bool:
        return self.root_moves and self.single_root

    @property
    def keeps_the_root(self) -> bool:
        """Whether a climb is stuck with the root's child that it started with."""
        return self.single_root and not self.root_moves

    def no_tree(self) -> InputError:
        kind = "projective tree" if self.projective else "tree"
        return InputError(
            f"the allowed arcs hold no {kind}{' with a single root' if self.single_root else ''}"
        )

    def check_penalty_on_the_root(self) -> None:
        """Some decoders get a single root by taking a huge number from all of the root's arcs.

        Where every tree has just one of those arcs, that changes nothing.
        """
        if not self.single_root:
            raise BadSentence(
                "all the root's arcs lie as low as a mask, which would leave no tree. If that is a "
                "penalty which allows the root only one child, set single_root. If they are ordinary scores, "
                "set forbidden_below = -inf"
            )


TREEBANK_RULES = Rules(single_root=True)
"""The rules under which the allowed trees are those that Universal Dependencies allows."""
