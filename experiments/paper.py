"""Check that localopt's exported figures and tables fit a two-column LaTeX paper without any editing.

The paper is built once with exports as wide as a column, and once with exports as wide as the page. The
argument is the folder to build in. The script needs pdflatex with tikz-dependency, and pdffonts.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import localopt
from experiments.common import CHECKOUT, run_command, score_dataset, treebank

_PREAMBLE = r"""\documentclass[11pt,a4paper,twocolumn]{article}
\usepackage{times,graphicx,tikz-dependency}
\usepackage[textwidth=16cm,textheight=24.7cm,columnsep=0.6cm]{geometry}
\extrafloats{100}
\begin{document}
"""
_TITLES = {"en": "English – “EWT”", "tr": "Türkçe, Boğaziçi (ș ę đ)"}
"""The datasets' titles, with non-ASCII characters to check that the exports can typeset them."""
_FEW = {"limit": 100, "max_words": 25}


def configs() -> dict[str, dict[str, object]]:
    """Return the configs of the runs whose exports go into the paper, by the name of the run's folder."""
    treebanks = {
        name: {
            "kind": "treebank",
            "train": treebank(name, "dev"),
            "path": treebank(name, "test"),
            "title": title,
        }
        | _FEW
        for name, title in _TITLES.items()
    }
    grid = {f"datasets.{name}.train_sentences": [30, 100, 300] for name in _TITLES} | {"seed": [0, 1, 2]}
    parsers = {
        name: score_dataset(name) | {"gold": treebank("en", "test"), "title": title} | _FEW
        for name, title in (("rbg_en", "RBGParser"), ("biaffine_en", "Biaffine & DistilBERT"))
    }
    return {"sweep": {"datasets": treebanks, "sweep": {"grid": grid}}, "parsers": {"datasets": parsers}}


def exports(folder: Path, width: str) -> Iterator[Path]:
    """Export figures and tables for the `width` "column" or "page", and yield each PDF and LaTeX file's path.

    The runs are kept in `folder`, so a call with another width only draws their reports again.
    """
    for name, config in configs().items():
        run = localopt.run(config | {"search": {"restarts": 50}, "report": {"width": width}}, folder / name)
        run_command(CHECKOUT, "compare", run.folder, "--out", folder / f"{name}-compared")
        for place in (run.folder, folder / f"{name}-compared"):
            files = sorted(place.glob("exports/*.pdf")) + sorted(place.glob("exports/*.tex"))
            yield from (file for file in files if not re.match(r"sentence_([2-9]|10)", file.name))
    for suffix in ("pdf", "tex"):
        scores, gold = score_dataset("rbg_en")["path"], treebank("en", "test")
        sentence = "weblog-blogspot.com_marketview_20050224181500_ENG_20050224_181500-0003"
        out = folder / f"long.{suffix}"
        run_command(CHECKOUT, "show", scores, sentence, "--gold", gold, "--out", out, "--width", width)
        yield out


def build(folder: Path, width: str) -> str:
    """Compile a paper with the exports of one width, and return a line that counts its layout faults."""
    floats, kind = [], "figure*" if width == "page" else "figure"
    for file in exports(folder, width):
        command = "includegraphics" if file.suffix == ".pdf" else "input"
        content = rf"\{command}{{{file.relative_to(folder)}}}"
        floats.append(
            rf"\begin{{{kind}}}[p]\centering{content}\caption{{{file.stem.replace('_', ' ')}}}\end{{{kind}}}"
        )
    (folder / f"{width}.tex").write_text(_PREAMBLE + "\n".join(floats) + "\n\\end{document}\n")
    log, fonts = (
        subprocess.run(
            command, cwd=folder, capture_output=True, check=True, text=True, errors="replace"
        ).stdout
        for command in (["pdflatex", "-halt-on-error", f"{width}.tex"], ["pdffonts", f"{width}.pdf"])
    )
    return (
        f"{width}: {len(floats)} floats, {log.count('Overfull')} overfull boxes, "
        f"{log.count('Float too large')} floats that are too high, {fonts.count('Type 3')} Type 3 fonts"
    )


if __name__ == "__main__":
    for own_width in ("column", "page"):
        print(build(Path(sys.argv[1]).resolve(), own_width))
