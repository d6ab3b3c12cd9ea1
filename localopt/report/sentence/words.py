"""How a report names the words of a sentence, and says in prose how the sentence's local optima divide up."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from localopt.report.descriptions import Description
from localopt.trees.problem import FIRST_WORD
from localopt.wording import listing, share_text, shortened

Forms = Sequence[str | None]
"""The forms of a sentence's words, in order. A form is None if the input does not have it."""

_LONGEST_FORM = 20
_BRANCHES_NAMED = 4
_ISOLATE, _END_OF_ISOLATE = "\u2068", "\u2069"


def _form_of(word: int, forms: Forms) -> str:
    """Return the form of the word with this number, counted from 1, shortened for printing, or "" if unknown.

    A form in a right-to-left script is wrapped in Unicode isolates, so that it does not reorder the numbers
    around it.
    """
    form = shortened(forms[word - 1] or "", _LONGEST_FORM) if word <= len(forms) else ""
    return f"{_ISOLATE}{form}{_END_OF_ISOLATE}" if runs_right_to_left(form) else form


def word_name(word: int, forms: Forms) -> str:
    """Return a word's name for a table cell, such as `flies (2)`, `word 2` or `root`."""
    if word == 0:
        return "root"
    form = _form_of(word, forms)
    return f"{form} ({word})" if form else f"word {word}"


def quoted_word(word: int, forms: Forms) -> str:
    """Return a word's name for use in prose, such as `“flies” (2)`.

    The quotes are needed because the word may itself be a comma.
    """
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
    """Return a line of prose that breaks down a sentence's local optima by one choice of a word.

    An example is "Among the optima, the root's one child is word 2 in 60% and word 3 in 40%." `kind` has the
    phrase for the choice. `shares` maps each chosen word to its share of the optima, the largest first, and
    has no share of 0.
    """
    # If `undivided` is set, 0 means that there was no cycle to break. Otherwise 0 stands for the root.
    if kind.undivided and 0 in shares:
        return kind.undivided
    named = [f"{quoted_word(word, forms)} in {share_text(share)}" for word, share in shares.items()]
    if len(named) > _BRANCHES_NAMED:
        named[_BRANCHES_NAMED:] = ["another word in the rest"]
    which = listing(named, most=len(named))
    return f"Among the optima, {kind.branches.format(first_word=quoted_word(FIRST_WORD, forms))} {which}."
