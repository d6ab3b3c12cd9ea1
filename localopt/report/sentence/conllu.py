"""A sentence's optima as CoNLL-U that passes level 2 of the validator of Universal Dependencies."""

import re
from collections.abc import Iterable, Mapping

from localopt.datasets.conll import annotate
from localopt.report.parses import Cells, columns_of, header_of, rows_of
from localopt.report.sentence.surveyed import SurveyedSentence


def as_conllu(sentences: Mapping[str, SurveyedSentence]) -> str:
    """Return the highest-scoring local optima of one sentence as CoNLL-U, the best first.

    `sentences` holds that same sentence once for each trial (choice of scores and settings) to be written.
    Each key, such as "-A", is appended to the `sent_id` of that trial's trees.
    """
    blocks: list[str] = []
    for ending, landscape in sentences.items():
        annotated = landscape.sentence.annotated or annotate(
            [f"w{word}" for word in landscape.words.word], None
        )
        columns = columns_of(annotated)
        name = (re.sub(r"[\s/]+", "_", landscape.sentence.sentence_id) or "sentence") + ending
        for optimum in landscape.optima.itertuples():
            rows = list(map(_with_a_tag, rows_of(landscape.sentence, annotated, optimum.heads)))
            comments = {
                "sent_id": f"{name}-optimum{optimum.rank}" if optimum.rank > 1 else name,
                "text": _text_of(rows),
                "optimum_rank": optimum.rank,
                "score_gap": optimum.gap,
            }
            lines = [f"# {key} = {value}" for key, value in comments.items()]
            lines += ["\t".join(cells.get(column, "_") for column in columns) for cells in rows]
            blocks.append(("" if blocks else header_of(annotated)) + "\n".join(lines) + "\n\n")
    return "".join(blocks)


def _with_a_tag(cells: Cells) -> Cells:
    """Set a word's UPOS to `X` if it has none, since the UD validator requires a tag on every word."""
    return cells | {"UPOS": "X"} if "-" not in cells["ID"] and cells.get("UPOS", "_") == "_" else cells


def _text_of(rows: Iterable[Cells]) -> str:
    """Return the text that a sentence's CoNLL-U rows spell, using a multiword token in place of its words."""
    pieces, covered_up_to = [], 0
    for cells in rows:
        first, _, last = cells["ID"].partition("-")
        if int(first) > covered_up_to:
            space = "" if "SpaceAfter=No" in cells.get("MISC", "_").split("|") else " "
            pieces.append(cells["FORM"] + space)
            covered_up_to = int(last or first)
    return "".join(pieces).strip(" ")
