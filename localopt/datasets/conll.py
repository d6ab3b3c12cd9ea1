"""Treebanks in CoNLL-U or CoNLL-X."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from conllu.exceptions import ParseException
from conllu.parser import parse_comment_line, parse_id_value, parse_int_value

from localopt.datasets.text import read_lines
from localopt.errors import InputError
from localopt.scorer.features import Word
from localopt.trees.branches import lowest_cycle

_COLUMNS = 10


class Annotated(NamedTuple):
    """A sentence's syntactic words: no multiword ranges, and no empty nodes."""

    sent_id: str | None
    text: str
    words: list[Word]
    heads: list[int | None]
    lines: list[int]
    """Each word's line in the file."""

    def tree(self) -> np.ndarray | None:
        """The gold tree, unless a head is missing."""
        return None if None in self.heads else np.array([-1, *self.heads], np.int64)


def read_treebank(path: Path, need_heads: bool = False) -> Iterator[Annotated]:
    found = False
    for block in _blocks(path):
        sentence = _parse(path, block)
        if sentence is None:
            continue
        if need_heads and None in sentence.heads:
            line = sentence.lines[sentence.heads.index(None)]
            raise InputError(f"{path}, line {line}: HEAD is missing, and training needs gold trees")
        found = True
        yield sentence
    if not found:
        raise InputError(f"{path}: no sentences")


def _blocks(path: Path) -> Iterator[list[tuple[int, str]]]:
    block: list[tuple[int, str]] = []
    for number, line in read_lines(path):
        if line.strip():
            block.append((number, line))
        elif block:
            yield block
            block = []
    if block:
        yield block


def _parse(path: Path, block: list[tuple[int, str]]) -> Annotated | None:
    """None for a block of comments alone."""
    comments: dict[str, str | None] = {}
    words: list[Word] = []
    heads, lines = [], []
    for number, line in block:
        try:
            if line.lstrip().startswith("#"):
                comments.update(parse_comment_line(line))
            elif parsed := _parse_word(line, len(words) + 1):
                words.append(parsed[0])
                heads.append(parsed[1])
                lines.append(number)
        except (ParseException, ValueError) as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    if not words:
        if any(not line.lstrip().startswith("#") for _, line in block):
            raise InputError(f"{path}, line {block[0][0]}: the sentence has no syntactic words")
        return None
    _check_heads(path, heads, lines)
    text = comments.get("text") or " ".join(word.form for word in words)
    return Annotated(comments.get("sent_id") or None, text, words, heads, lines)


def _parse_word(line: str, expected_id: int) -> tuple[Word, int | None] | None:
    # The library's own splitting would also cut at two spaces, and lets a row have any length.
    cells = line.split("\t")
    if len(cells) > _COLUMNS and not "".join(cells[_COLUMNS:]).strip():
        cells = cells[:_COLUMNS]
    if len(cells) != _COLUMNS:
        raise ValueError(f"wrong number of tab-separated columns ({len(cells)}, not {_COLUMNS})")
    word_id = parse_id_value(cells[0].strip())
    if isinstance(word_id, tuple):
        return None
    if word_id != expected_id:
        hint = ". Is the blank line between two sentences missing?" if word_id == 1 else ""
        raise ValueError(f"ID is {cells[0]!r}, where word {expected_id} should come{hint}")
    try:
        head = parse_int_value(cells[6].strip())
    except ParseException:
        raise ValueError(f"HEAD is {cells[6]!r}, which is neither a word's number nor _") from None
    return Word(*cells[1:6]), head


def _check_heads(path: Path, heads: list[int | None], lines: list[int]) -> None:
    for head, line in zip(heads, lines, strict=True):
        if head is not None and not 0 <= head <= len(heads):
            raise InputError(
                f"{path}, line {line}: HEAD out of range ({head} in a {len(heads)}-word sentence)"
            )
    if cycle := lowest_cycle([-1, *(head or 0 for head in heads)]):
        *others, last = map(str, cycle)
        listed = f"words {', '.join(others)} and {last}" if others else f"word {last} is its own head"
        raise InputError(f"{path}, line {lines[cycle[0] - 1]}: heads form a cycle ({listed})")
