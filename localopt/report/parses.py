"""Trees as CoNLL-U. No relation of the gold tree is ever written, and so neither is its enhanced graph."""

from collections.abc import Iterator, Sequence

import numpy as np

from localopt.datasets.conll import STANDARD_COLUMNS, Annotated, annotate, cells_in
from localopt.datasets.sentence import Sentence
from localopt.wording import one_line

Cells = dict[str, str]


def parse_text(sentence: Sentence, tree: np.ndarray) -> str:
    """A sentence's lines in its treebank, with this tree. With no treebank, its words are `_`."""
    annotated = sentence.annotated or annotate(["_"] * (len(tree) - 1), None)
    lines = [line for line in annotated.block.text.split("\n") if line.lstrip().startswith("#")]
    lines = [line for line in lines if not line.lstrip("# \t").startswith("global.columns")]
    if not sentence.annotated:
        lines = [f"# sent_id = {one_line(sentence.sentence_id)}", f"# text = {annotated.text}"]
    columns = columns_of(annotated)
    lines += [
        "\t".join([cells.get(column, "_") for column in columns])
        for cells in rows_of(sentence, annotated, tree)
    ]
    return "\n".join(lines) + "\n\n"


def columns_of(annotated: Annotated) -> list[str]:
    return list(dict.fromkeys([*STANDARD_COLUMNS, *annotated.block.columns]))


def header_of(annotated: Annotated | None) -> str:
    """The first line of a file that has more than the standard columns, which makes it CoNLL-U Plus."""
    columns = columns_of(annotated) if annotated else []
    return f"# global.columns = {' '.join(columns)}\n" if len(columns) > len(STANDARD_COLUMNS) else ""


def rows_of(sentence: Sentence, annotated: Annotated, tree: np.ndarray) -> Iterator[Cells]:
    """The words with the tree's heads, and the multiword tokens. Empty nodes are dropped with DEPS."""
    block, words = annotated.block, {line: word for word, line in enumerate(annotated.lines, 1)}
    heads = tree.tolist()
    relations = (
        sentence.relations.on(tree)
        if sentence.relations
        else ["dep" if head else "root" for head in heads[1:]]
    )
    for number, line in enumerate(block.text.split("\n")[:-1], block.line):
        if line.lstrip().startswith("#"):
            continue
        cells = _trimmed_cells(line, block.columns)
        if number in words:
            word = words[number]
            if _has_projective_columns(cells):
                cells["MISC"] = "_"
            yield cells | {"HEAD": str(heads[word]), "DEPREL": relations[word - 1], "DEPS": "_"}
        elif "-" in cells["ID"]:
            yield cells


def n_empty_nodes(annotated: Annotated) -> int:
    """Count the empty nodes of a sentence, which `rows_of` leaves out."""
    block = annotated.block
    place = block.columns.index("ID")
    return sum("." in line.split("\t")[place] for line in block.word_lines.split("\n"))


def _trimmed_cells(line: str, columns: Sequence[str]) -> Cells:
    """Give a line's cells without the spaces around them. A word may be a space, or end in a wide one."""
    return {
        column: (cell.strip(" ") or cell if column in ("FORM", "LEMMA") else cell.strip()) or "_"
        for column, cell in zip(columns, cells_in(line, columns), strict=False)
    }


def _has_projective_columns(cells: Cells) -> bool:
    """Whether a word's DEPS and MISC are really CoNLL-X's PHEAD and PDEPREL: a gold head and its relation."""
    return cells.get("DEPS", "_").isdecimal() or cells.get("MISC", "_") == cells.get("DEPREL")
