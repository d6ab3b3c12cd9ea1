"""What sentences and tables call a word, and the top-level branches of a count."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from localopt.report.descriptions import Description
from localopt.trees.problem import FIRST_WORD
from localopt.wording import listing, share_text, shortened

Forms = Sequence[str | None]
"""Each word's form, or None if the input has none."""

_LONGEST_FORM = 20
_BRANCHES_NAMED = 4
_ISOLATE, _END_OF_ISOLATE = "\u2068", "\u2069"


def _form_of(word: int, forms: Forms) -> str:
    """A word of a right-to-left script is isolated, so that it leaves the numbers around it in place."""
    form = shortened(forms[word - 1] or "", _LONGEST_FORM) if word <= len(forms) else ""
    return f"{_ISOLATE}{form}{_END_OF_ISOLATE}" if runs_right_to_left(form) else form


def word_name(word: int, forms: Forms) -> str:
    """For a table, such as `flies (2)`."""
    if word == 0:
        return "root"
    form = _form_of(word, forms)
    return f"{form} ({word})" if form else f"word {word}"


def quoted_word(word: int, forms: Forms) -> str:
    """For a sentence, such as `“flies” (2)`. It needs the quotes, since a word may be a comma."""
    if word == 0:
        return "the root"
    form = _form_of(word, forms)
    return f"“{form}” ({word})" if form else f"word {word}"


def quoted_words(words: Iterable[int], forms: Forms, most: int = 4) -> str:
    return listing([quoted_word(word, forms) for word in words], most)


def runs_right_to_left(text: str) -> bool:
    directions = list(map(unicodedata.bidirectional, text))
    return directions.count("R") + directions.count("AL") > directions.count("L")


def branches_sentence(shares: Mapping[int, float], forms: Forms, kind: Description) -> str:
    """How the optima divide. `shares` has the branches that hold an optimum, the largest first."""
    if kind.undivided and 0 in shares:
        return kind.undivided
    named = [f"{quoted_word(word, forms)} in {share_text(share)}" for word, share in shares.items()]
    if len(named) > _BRANCHES_NAMED:
        named[_BRANCHES_NAMED:] = ["another word in the rest"]
    which = listing(named, most=len(named))
    return f"Among the optima, {kind.branches.format(first_word=quoted_word(FIRST_WORD, forms))} {which}."
