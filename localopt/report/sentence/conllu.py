"""A sentence's optima as CoNLL-U that passes level 2 of the validator of Universal Dependencies."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from localopt.datasets.conll import STANDARD_COLUMNS, Annotated, annotate, cells_of

if TYPE_CHECKING:
    from localopt.report.sentence.view import Landscape

Cells = dict[str, str]


def as_conllu(sentences: Mapping[str, "Landscape"]) -> str:
    """The best optima of some views of one sentence, each view's in order. The keys end the trees' ids."""
    blocks: list[str] = []
    for ending, landscape in sentences.items():
        annotated = landscape.sentence.annotated or annotate(
            [f"w{word}" for word in landscape.words.word], None
        )
        columns = list(dict.fromkeys([*STANDARD_COLUMNS, *annotated.block.columns]))
        name = (re.sub(r"[\s/]+", "_", landscape.sentence.sentence_id) or "sentence") + ending
        for optimum in landscape.optima.itertuples():
            rows = list(_rows(annotated, optimum.heads))
            comments = {
                "sent_id": f"{name}-optimum{optimum.rank}" if optimum.rank > 1 else name,
                "text": _text_of(rows),
                "optimum_rank": optimum.rank,
                "score_gap": optimum.gap,
            }
            if not blocks and len(columns) > len(STANDARD_COLUMNS):  # That makes it CoNLL-U Plus.
                comments = {"global.columns": " ".join(columns)} | comments
            lines = [f"# {key} = {value}" for key, value in comments.items()]
            lines += ["\t".join(cells.get(column, "_") for column in columns) for cells in rows]
            blocks.append("\n".join(lines) + "\n\n")
    return "".join(blocks)


def _rows(annotated: Annotated, tree: np.ndarray) -> Iterator[Cells]:
    """The words with the tree's heads, and the multiword tokens. Empty nodes are dropped with DEPS."""
    block, words = annotated.block, {line: word for word, line in enumerate(annotated.lines, 1)}
    for number, line in enumerate(block.text.split("\n")[:-1], block.line):
        if line.lstrip().startswith("#"):
            continue
        cells = {column: cell.strip() or "_" for column, cell in cells_of(line, block.columns).items()}
        if number in words:
            yield _with_head(cells, int(tree[words[number]]), annotated.heads[words[number] - 1])
        elif "-" in cells["ID"]:
            yield cells


def _with_head(cells: Cells, head: int, gold_head: int | None) -> Cells:
    """A relation is kept only on the arc that it was given for."""
    relation = cells.get("DEPREL", "_")
    if head == 0:
        relation = "root"
    elif head != gold_head or relation == "_":
        relation = "dep"
    tag = cells.get("UPOS", "_")
    return cells | {"HEAD": str(head), "DEPREL": relation, "DEPS": "_", "UPOS": "X" if tag == "_" else tag}


def _text_of(rows: Iterable[Cells]) -> str:
    """The text that the tokens spell. A multiword token stands for its words."""
    pieces, covered_up_to = [], 0
    for cells in rows:
        first, _, last = cells["ID"].partition("-")
        if int(first) > covered_up_to:
            space = "" if "SpaceAfter=No" in cells.get("MISC", "_").split("|") else " "
            pieces.append(cells["FORM"] + space)
            covered_up_to = int(last or first)
    return "".join(pieces).strip()
