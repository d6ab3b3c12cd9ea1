"""Drawing a sentence with the LaTeX package tikz-dependency, in one environment for each line."""

from collections.abc import Iterator, Sequence

from localopt.report.latex_text import DEFINITIONS, latex_text
from localopt.report.sentence.layout import LABEL_STEP, SMALL_SIZE, WORD_SIZE, WRONG_COLOR, Arc, Cell, Line

_SMALL = rf"\fontsize{{{SMALL_SIZE}}}{{{LABEL_STEP}}}\selectfont"
_NODE_GAP = 2.0
"""The width, in points, that TikZ adds to the box of each word."""
_HALF_A_WORD = 4.0
"""Half the height of a word, in points. It is added to the length of a vertical arrow, such as the root's.

tikz-dependency measures such an arrow from the middle of its word, and not from the top.
"""


def as_tikz(lines: Sequence[Line]) -> str:
    r"""Return LaTeX that draws a laid-out sentence with tikz-dependency, for use with `\input`.

    Its definitions stay inside a TeX group, so they change nothing in the rest of the document.
    """
    colors = {WRONG_COLOR} | {arc.color for line in lines for arc in _all_arcs(line)}
    text = [
        r"% This needs \usepackage{tikz-dependency}.",
        r"\begingroup",
        *DEFINITIONS,
        *(
            rf"\definecolor{{{_color_name(color)}}}{{HTML}}{{{color[1:].upper()}}}%"
            for color in sorted(colors)
        ),
        rf"\fontsize{{{WORD_SIZE}}}{{{LABEL_STEP}}}\selectfont\parindent=0pt\parskip=2pt\raggedright",
    ]
    for line in lines:
        text += _line(line)
    return "\n".join([*text, r"\endgroup", ""])


def _all_arcs(line: Line) -> list[Arc]:
    return [*line.arcs, *(arc for cell in line.cells for arc in cell.from_above)]


def _color_name(color: str) -> str:
    return f"localopt{color[1:]}"


def _line(line: Line) -> Iterator[str]:
    if line.heading:
        yield rf"{{{_SMALL} {latex_text(' '.join(line.heading))}\par}}"
    columns = {cell.word: column for column, cell in enumerate(line.cells, 1)}
    yield r"\begin{dependency}[edge slant=0pt, edge horizontal padding=6pt]"
    yield r"\begin{deptext}[column sep=0pt, inner sep=0pt, nodes={inner xsep=0pt, inner ysep=1pt}]"
    yield r" \& ".join(_in_box(cell, latex_text(cell.label or cell.number)) for cell in line.cells) + r" \\"
    if any(cell.label for cell in line.cells):
        yield (
            r" \& ".join(_in_box(cell, f"{_SMALL} {latex_text(cell.number)}") for cell in line.cells) + r" \\"
        )
    yield r"\end{deptext}"
    for arc in sorted(line.arcs, key=lambda arc: not arc.is_rival):
        options = f"hide label, edge height={arc.height:.1f}pt, edge style={{{_style(arc)}}}"
        if arc.is_rival:
            options += f", edge end x offset={3 if columns[arc.head] > columns[arc.word] else -3}pt"
        yield rf"\depedge[{options}]{{{columns[arc.head]}}}{{{columns[arc.word]}}}{{}}"
    for cell in line.cells:
        if cell.from_above:
            style = _style(cell.from_above[0])
            # The package's own style of labels would scale them down.
            label = f"reserved/label style/.style={{anchor=south, inner sep=1pt, font={_SMALL}}}"
            options = f"{label}, edge height={line.reach + _HALF_A_WORD:.1f}pt, edge style={{{style}}}"
            heads = r"\\".join(arc.head_label for arc in reversed(cell.from_above))
            yield rf"\deproot[{options}]{{{columns[cell.word]}}}{{\shortstack{{{heads}}}}}"
    yield r"\end{dependency}\par"


def _in_box(cell: Cell, text: str) -> str:
    r"""Return LaTeX that centres `text` in a box as wide as a word's cell, in red if its head is wrong.

    `\&` is replaced, since inside a `deptext` environment it would end the cell.
    """
    color = rf"\color{{{_color_name(WRONG_COLOR)}}}" if cell.is_wrong else ""
    content = text.replace(r"\&", r"{\char38}")
    return rf"\makebox[{cell.width - _NODE_GAP:.1f}pt]{{{color}\strut {content}}}"


def _style(arc: Arc) -> str:
    dashes = ", densely dashed" if arc.is_rival else ""
    return f"{_color_name(arc.color)}, line width={arc.thickness}pt, rounded corners=2pt{dashes}"
