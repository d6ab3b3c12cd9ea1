"""Writing parsed trees as CoNLL-U.

The gold tree's relations are never written. Neither is the enhanced graph, which would contain them.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from localopt.datasets.conll import STANDARD_COLUMNS, Annotated, annotate, cells_in
from localopt.datasets.sentence import Sentence
from localopt.wording import one_line

Cells = dict[str, str]
"""One line of a CoNLL-U file, as a dict from each column's name to its text."""


def parse_text(sentence: Sentence, tree: np.ndarray) -> str:
    """Return a sentence as CoNLL-U, with the heads of `tree` in place of the treebank's.

    If the sentence has no treebank, each word's form is `_`.
    """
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
    """Return the columns to write for a sentence: CoNLL-U's ten, then any others that its treebank has."""
    return list(dict.fromkeys([*STANDARD_COLUMNS, *annotated.block.columns]))


def header_of(annotated: Annotated | None) -> str:
    """Return the `# global.columns` line that starts a CoNLL-U Plus file, or "" if no column is extra."""
    columns = columns_of(annotated) if annotated else []
    return f"# global.columns = {' '.join(columns)}\n" if len(columns) > len(STANDARD_COLUMNS) else ""


def rows_of(sentence: Sentence, annotated: Annotated, tree: np.ndarray) -> Iterator[Cells]:
    """Yield the CoNLL-U cells of each word and multiword token of a sentence, with the heads of `tree`.

    A word's relation is the parser's if there is one, and otherwise `dep` or `root`. DEPS is left blank, so
    the empty nodes, which only DEPS refers to, are dropped.
    """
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
    """Count the empty nodes of a CoNLL-U sentence, which are left out when its parse is written."""
    block = annotated.block
    place = block.columns.index("ID")
    return sum("." in line.split("\t")[place] for line in block.word_lines.split("\n"))


def _trimmed_cells(line: str, columns: Sequence[str]) -> Cells:
    """Split a CoNLL-U line into its cells by column name, without the spaces around them.

    FORM and LEMMA lose only plain spaces, and never all their text, since a word may itself be a space or end
    in a wide one.
    """
    return {
        column: (cell.strip(" ") or cell if column in ("FORM", "LEMMA") else cell.strip()) or "_"
        for column, cell in zip(columns, cells_in(line, columns), strict=False)
    }


def _has_projective_columns(cells: Cells) -> bool:
    """Return whether a word's DEPS and MISC cells really hold CoNLL-X's PHEAD and PDEPREL.

    Those two columns are a gold head and its relation, so they must not be copied into a parse.
    """
    return cells.get("DEPS", "_").isdecimal() or cells.get("MISC", "_") == cells.get("DEPREL")
