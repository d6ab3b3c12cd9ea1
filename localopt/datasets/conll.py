"""This module reads treebanks in CoNLL-U, CoNLL-U Plus and CoNLL-X.

A treebank is read once, into flat arrays of its annotation and the raw lines of each sentence.
"""

import array
import functools
import hashlib
import itertools
import operator
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from conllu.exceptions import ParseException
from conllu.parser import parse_comment_line, parse_id_value, parse_int_value

from localopt.errors import InputError
from localopt.files.inputs import InputFile, unchanged
from localopt.files.text import read_lines, text_size
from localopt.scorer.features import Word
from localopt.trees.heads import lowest_cycle

STANDARD_COLUMNS = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
_SHORT_CONLL_X = 8
"""The number of columns in a CoNLL-X file that leaves out the last two."""
_ALL_FROM_THE_ROOT = "all words hang from the root, as in a parser's input"
MAX_TREEBANK_BYTES = 2**30
MAX_TREEBANK_SENTENCES = 5_000_000
MAX_SENTENCE_LINES = 100_000

_WORD_LINE = re.compile(r"^[^\S\n]*[^#\s].*", re.MULTILINE)
# Treebanks of UD's first version write no equals sign.
_SETTING = re.compile(
    r"^[^\S\n]*#[^\S\n]*(sent_id|global\.columns)(?:[^\S\n]*[=:]|[^\S\n])(.*)", re.MULTILINE
)

_PUNCTUATION_TAGS = {"PUNCT", "PUNC", "PU", ",", ".", ":", "``", "''", "-LRB-", "-RRB-", "$,", "$.", "$("}
"""The tags of punctuation in Universal Dependencies, and in the Penn, Chinese and TIGER treebanks."""

_TAGS_OF_WORDS = {"ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM", "PART", "PRON", "PROPN"}
_TAGS_OF_WORDS |= {"SCONJ", "SYM", "VERB", "X", "NN", "CC", "POS", "IN", "TO", "#"}
"""The part-of-speech tags under which a token is never punctuation, even if it is a sign such as % or &.

If a tag is neither here nor in `_PUNCTUATION_TAGS`, the token's characters decide.
"""


class Block(NamedTuple):
    """One sentence of a CoNLL file as unparsed text, with the file's path, line number and column names."""

    path: str
    line: int
    text: str
    columns: tuple[str, ...]
    sent_id: str | None
    has_placeholder_heads: bool = False
    """Whether every HEAD in the whole file is 0, as in a parser's input, so that there are no gold trees."""

    @property
    def word_lines(self) -> str:
        """The sentence's CoNLL lines without the comment lines."""
        return "\n".join(_WORD_LINE.findall(self.text))


class Annotated(NamedTuple):
    """A parsed CoNLL sentence: its words, heads and relations, without multiword ranges and empty nodes."""

    block: Block
    text: str
    words: list[Word]
    heads: list[int | None]
    lines: list[int]
    """The number of each word's line in the treebank file."""
    relations: list[str]
    """Each word's gold relation, or "_" if the treebank has none for it."""


class Treebank(NamedTuple):
    """A parsed treebank, with the annotation of all its sentences concatenated into flat arrays.

    Attributes:
        blocks: Each sentence's unparsed CoNLL lines.
        texts: Each sentence's text.
        has_tree: For each sentence, whether every word has a gold head.
        checksums: For each sentence, a checksum of its heads, and one of its relations without subtypes.
        starts: The index at which each sentence begins in the flat arrays, and then the arrays' length. A
            sentence has one entry for its root, followed by one per word.
        heads: The flat array of gold heads, with 0 for a missing head.
        relations: The flat array of hashes of the gold relations' names.
        is_judged: The flat array that is true for the words that are known not to be punctuation.
        originals: For each sentence, the index of its first identical copy, which is usually its own index.
    """

    path: Path
    blocks: list[Block]
    texts: list[str]
    has_tree: np.ndarray
    checksums: np.ndarray
    starts: np.ndarray
    heads: np.ndarray
    relations: np.ndarray
    is_judged: np.ndarray
    originals: list[int]

    @property
    def lengths(self) -> np.ndarray:
        """The number of words in each sentence."""
        return np.diff(self.starts) - 1

    def take(self, numbers: np.ndarray) -> "Treebank":
        """Return a treebank of only the sentences at the indices `numbers`.

        The information on which sentences are duplicates of each other is dropped.
        """
        sizes = self.starts[numbers + 1] - self.starts[numbers]
        starts = np.append(0, np.cumsum(sizes))
        cells = np.arange(starts[-1]) + np.repeat(self.starts[numbers] - starts[:-1], sizes)
        blocks, texts = (
            [items[number] for number in numbers.tolist()] for items in (self.blocks, self.texts)
        )
        by_sentence = self.has_tree[numbers], self.checksums[numbers]
        flat = self.heads[cells], self.relations[cells], self.is_judged[cells]
        return Treebank(self.path, blocks, texts, *by_sentence, starts, *flat, [])

    def missing_heads(self, numbers: np.ndarray) -> Iterator[str]:
        """Yield a warning if any of the sentences at the indices `numbers` lacks a complete gold tree."""
        name, lacking = self.path.name, int(np.count_nonzero(~self.has_tree[numbers]))
        if self.blocks[0].has_placeholder_heads:
            yield f"in {name}, {_ALL_FROM_THE_ROOT}. These are not gold trees, so their accuracy is null"
        elif lacking == len(numbers):
            yield f"in {name}, no sentence has a gold HEAD for every word, so their accuracy is null"
        elif lacking:
            yield (
                f"in {name}, {lacking:,} of {len(numbers):,} sentences have a word with no gold HEAD, so "
                "their accuracy is null"
            )


def read_treebank(file: InputFile) -> Treebank:
    """Parse a CoNLL file. If it is malformed, raise InputError with the number of the line."""
    heads, relations, is_judged = array.array("q"), array.array("q"), array.array("b")
    texts, has_tree, checksums, starts = [], [], [], [0]
    with unchanged([file]):
        blocks = _cut_into_blocks(file)
        for sentence in map(parse_block, blocks):
            has_tags = not all(word.upos == word.xpos == "_" for word in sentence.words)
            heads.extend([-1, *(head or 0 for head in sentence.heads)])
            relations.extend([0, *map(relation_code, sentence.relations)])
            is_judged.extend([False, *(has_tags and not _is_punctuation(word) for word in sentence.words)])
            texts.append(sentence.text)
            has_tree.append(None not in sentence.heads)
            annotations = map(str, sentence.heads), map(without_subtype, sentence.relations)
            checksums.append([zlib.crc32("\t".join(cells).encode(errors="replace")) for cells in annotations])
            starts.append(len(heads))
    if all(has_tree) and max(heads) == 0 and np.diff(starts).max() > 2:
        blocks = [block._replace(has_placeholder_heads=True) for block in blocks]
        has_tree = [False] * len(blocks)
    by_sentence = np.array(has_tree), np.array(checksums), np.array(starts)
    flat = np.array(heads), np.array(relations), np.array(is_judged, bool)
    return Treebank(file.path, blocks, texts, *by_sentence, *flat, _originals(blocks))


def _originals(blocks: list[Block]) -> list[int]:
    """Return for each CoNLL sentence the index of the first sentence with the same id and word lines.

    For example, the sentences A, B, A give [0, 1, 0]. A sentence with no id gets its own index.
    """
    times = Counter(block.sent_id for block in blocks)
    first_seen: dict[tuple[str | None, str], int] = {}
    return [
        first_seen.setdefault((block.sent_id, block.word_lines), number)
        if block.sent_id and times[block.sent_id] > 1
        else number
        for number, block in enumerate(blocks)
    ]


def without_subtype(relation: str) -> str:
    return relation.partition(":")[0]


@functools.lru_cache(maxsize=4096)
def relation_code(relation: str) -> int:
    """Return a hash of a relation's name that ignores its subtype, as the official UD scorer does."""
    name = without_subtype(relation).encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(name, digest_size=7).digest(), "little")


def _is_punctuation(word: Word) -> bool:
    """Return whether a token is punctuation: by its tag if that is known, and else by its characters."""
    tag = (word.xpos if word.upos == "_" else word.upos).upper()
    if tag in _PUNCTUATION_TAGS or tag in _TAGS_OF_WORDS:
        return tag in _PUNCTUATION_TAGS
    return word.form != "_" and all(unicodedata.category(sign).startswith("P") for sign in word.form)


def _cut_into_blocks(file: InputFile) -> list[Block]:
    """Split a CoNLL file into the unparsed lines of each sentence, and enforce the limits on its size."""
    path = file.path
    if text_size(file) > MAX_TREEBANK_BYTES:
        raise InputError(f"{path}: a treebank is limited to {MAX_TREEBANK_BYTES:,} bytes")
    blocks: list[Block] = []
    columns: tuple[str, ...] = ()
    for line, text in _paragraphs(file):
        settings = {key: value.strip() for key, value in _SETTING.findall(text)}
        if "global.columns" in settings:
            columns = tuple(settings["global.columns"].upper().split())
            missing = {"ID", "FORM"}.difference(columns)
            if missing:
                raise InputError(f"{path}, line {line}: global.columns lacks {' and '.join(sorted(missing))}")
        word_line = _WORD_LINE.search(text)
        if not word_line:
            continue
        is_short = word_line[0].count("\t") + 1 == _SHORT_CONLL_X
        columns = columns or STANDARD_COLUMNS[: _SHORT_CONLL_X if is_short else None]
        blocks.append(Block(str(path), line, text, columns, settings.get("sent_id") or None))
        if len(blocks) == 1:
            parse_block(blocks[0])  # Refuse a file that is not a treebank before all of it is in memory.
        if len(blocks) > MAX_TREEBANK_SENTENCES:
            raise InputError(f"{path}: a treebank is limited to {MAX_TREEBANK_SENTENCES:,} sentences")
    if not blocks:
        raise InputError(f"{path}: no sentences")
    return blocks


def _paragraphs(file: InputFile) -> Iterator[tuple[int, str]]:
    """Yield each run of non-blank lines in a file, as the number of its first line and its text."""
    for is_filled, group in itertools.groupby(read_lines(file), lambda line: bool(line[1].strip())):
        lines = list(itertools.islice(group, MAX_SENTENCE_LINES + 1)) if is_filled else []
        if len(lines) > MAX_SENTENCE_LINES:
            raise InputError(
                f"{file.path}, line {lines[0][0]}: no blank line follows for {MAX_SENTENCE_LINES:,} lines, "
                "which is the limit for a sentence"
            )
        if lines:
            yield lines[0][0], "".join([text + "\n" for _, text in lines])


def parse_block(block: Block, need_heads: bool = False) -> Annotated:
    """Parse one sentence's CoNLL lines. Raise InputError if they are malformed or the heads form a cycle.

    With `need_heads`, a missing gold head is an error too.
    """
    text = None
    words: list[Word] = []
    heads, lines, relations = [], [], []
    in_standard_order = _standard_cells(block.columns)
    for number, line in enumerate(block.text.split("\n")[:-1], block.line):
        try:
            if line.lstrip().startswith("#"):
                text = dict(parse_comment_line(line)).get("text", text) if "text" in line else text
                continue
            word_id, *of_word, head, relation = in_standard_order([*cells_in(line, block.columns), "_"])
            if _is_next_word(word_id, len(words) + 1):
                words.append(Word._make(of_word))
                heads.append(_parse_head(head))
                lines.append(number)
                relations.append(relation.strip() or "_")
        except (ParseException, ValueError) as error:
            raise InputError(f"{block.path}, line {number}: {error}") from None
    if not words:
        raise InputError(f"{block.path}, line {block.line}: the sentence has no syntactic words")
    _check_heads(block.path, heads, lines)
    if block.has_placeholder_heads:
        if need_heads:
            raise InputError(f"{block.path}: {_ALL_FROM_THE_ROOT}, and training needs gold trees")
        heads = [None] * len(heads)
    if need_heads and None in heads:
        raise InputError(
            f"{block.path}, line {lines[heads.index(None)]}: HEAD is missing, and training needs gold trees"
        )
    return Annotated(block, text or " ".join(word.form for word in words), words, heads, lines, relations)


def cells_in(line: str, columns: Sequence[str]) -> list[str]:
    """Split a CoNLL line at its tabs. Raise ValueError if it has the wrong number of cells."""
    # The `conllu` library is not used, since it also splits at two spaces, and does not count the cells.
    cells = line.split("\t")
    if len(cells) != len(columns) and (len(cells) < len(columns) or "".join(cells[len(columns) :]).strip()):
        raise ValueError(f"wrong number of tab-separated columns ({len(cells)}, not {len(columns)})")
    return cells


@functools.lru_cache(maxsize=16)
def _standard_cells(columns: tuple[str, ...]) -> Callable[[list[str]], tuple[str, ...]]:
    """Return a function that picks the eight CoNLL-U fields ID to DEPREL from a line's list of cells.

    `columns` names the file's columns, which may be in any order. The caller must append a cell "_" to the
    list. The function returns that last cell for any field that the file lacks.
    """
    place_of = {column: place for place, column in enumerate(columns)}
    return operator.itemgetter(*(place_of.get(column, -1) for column in STANDARD_COLUMNS[:8]))


@functools.lru_cache(maxsize=4096)
def _is_next_word(cell: str, expected_id: int) -> bool:
    """Return True if a CoNLL ID cell is `expected_id`, and False for a multiword range or an empty node.

    Any other ID raises an error.
    """
    word_id = parse_id_value(cell.strip())
    if word_id != expected_id and not isinstance(word_id, tuple):
        hint = ". Is the blank line between two sentences missing?" if word_id == 1 else ""
        raise ValueError(f"ID is {cell!r}, where word {expected_id} should come{hint}")
    return word_id == expected_id


@functools.lru_cache(maxsize=4096)
def _parse_head(cell: str) -> int | None:
    try:
        return parse_int_value(cell.strip())
    except ParseException:
        raise ValueError(f"HEAD is {cell!r}, which is neither a word's number nor _") from None


def _check_heads(path: str, heads: list[int | None], lines: list[int]) -> None:
    for head, line in zip(heads, lines, strict=True):
        if head is not None and not 0 <= head <= len(heads):
            raise InputError(
                f"{path}, line {line}: HEAD out of range ({head} in a {len(heads)}-word sentence)"
            )
    cycle = lowest_cycle([-1, *(head or 0 for head in heads)])
    if cycle:
        *others, last = map(str, cycle)
        listed = f"words {', '.join(others)} and {last}" if others else f"word {last} is its own head"
        raise InputError(f"{path}, line {lines[cycle[0] - 1]}: heads form a cycle ({listed})")


def annotate(forms: list[str], tree: np.ndarray | None) -> Annotated:
    """Build a CoNLL sentence from word forms and an optional tree, for a sentence that is in no treebank."""
    blanks = ["_"] * (len(STANDARD_COLUMNS) - 2)
    lines = (
        "\t".join([str(number), " ".join(form.split()) or "_", *blanks])
        for number, form in enumerate(forms, 1)
    )
    block = Block("", 1, "".join(f"{line}\n" for line in lines), STANDARD_COLUMNS, None)
    heads = [None] * len(forms) if tree is None else tree[1:].tolist()
    words = [Word(form, "_", "_", "_", "_") for form in forms]
    return Annotated(block, " ".join(forms), words, heads, list(range(1, len(forms) + 1)), ["_"] * len(forms))
