"""The settings for searching trees, such as projectivity, a single root and limits on work."""

from typing import NamedTuple

from localopt.errors import BadSentence, InputError
from localopt.trees.counts import Budget

DEFAULT_MAX_ROUNDS = 20_000


class Rules(NamedTuple):
    """The settings for searching trees, such as projectivity, a single root and limits on work."""

    single_root: bool = False
    budget: Budget = Budget()
    projective: bool = False
    root_moves: bool = True
    """Whether hill climbing may replace the root's only child by another word.

    This is ignored unless trees must have a single root.
    """
    max_rounds: int = DEFAULT_MAX_ROUNDS
    """The most rounds of dual decomposition to spend on proving that a second-order tree is the best."""
    restarts: int = 0
    """How many climbs from random trees the user asked for."""
    counts: bool = True
    """Whether the local optima are to be counted."""

    @property
    def allowed_trees(self) -> dict[str, bool]:
        """The two settings that restrict the trees, "single_root" and "projective", as a dict."""
        return {"single_root": self.single_root, "projective": self.projective}

    @property
    def moves_the_root(self) -> bool:
        """Whether hill climbing gets an extra move, which makes a different word the root's only child.

        This is True if the settings `single_root` and `root_moves` are both on. With a single root, changing
        one head at a time can never replace the root's child.
        """
        return self.root_moves and self.single_root

    @property
    def keeps_the_root(self) -> bool:
        """Whether the root has only one child, and a climb must keep the child that it started with."""
        return self.single_root and not self.root_moves

    def no_tree(self) -> InputError:
        """Return the error to raise when every tree of a sentence would need an arc scored -inf."""
        kind = "projective tree" if self.projective else "tree"
        return InputError(
            f"the allowed arcs hold no {kind}{' with a single root' if self.single_root else ''}"
        )

    def check_penalty_on_the_root(self) -> None:
        """Raise BadSentence unless trees must have a single root.

        Call this when all arcs from the root have extremely low scores. Such a penalty is harmless with a
        single root, since every tree pays it exactly once.
        """
        # Such low scores normally mark forbidden arcs, which here would leave no tree. But some parsers use
        # them as a penalty, to get a single root.
        if not self.single_root:
            raise BadSentence(
                "all the root's arcs lie as low as a mask, which would leave no tree. If that is a "
                "penalty which allows the root only one child, set single_root. If they are ordinary scores, "
                "set forbidden_below = -inf"
            )


TREEBANK_RULES = Rules(single_root=True)
"""The settings for trees as in Universal Dependencies: the root has one child, and arcs may cross."""
