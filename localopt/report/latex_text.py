"""Escaping a user's text for LaTeX, so that pdflatex can set it with outline fonts and with no package."""

import re
import unicodedata

from localopt.report.widths import text_width
from localopt.wording import one_line

_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    # After the \\ that ends a row, LaTeX would read these two as an option of that command.
    "[": "{[}",
    "*": "{*}",
}
_MATHS = {
    "≈": r"\approx",
    "≥": r"\geq",
    "≤": r"\leq",
    "±": r"\pm",
    "×": r"\times",
    "−": "-",
    "·": r"\cdot",
    "→": r"\rightarrow",
    "←": r"\leftarrow",
    "°": r"{}^\circ",
    "₂": "{}_2",
    "²": "{}^2",
    "∞": r"\infty",
    "α": r"\alpha",
    "β": r"\beta",
    "γ": r"\gamma",
    "λ": r"\lambda",
    "μ": r"\mu",
    "σ": r"\sigma",
}
_IN_EVERY_ENCODING = "ßæÆøØœŒıłŁ–—‘’“”…¡¿"
"""The characters beyond ASCII that LaTeX can set as they are, whatever the font encoding."""
_ONLY_IN_T1 = "đĐðÐþÞŋŊ„‚«»‹›€£§©"
"""The characters that LaTeX's T1 font encoding has, and its default encoding lacks."""
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c", "`'^~=u.\"rHv", strict=True)
)
_ACCENTS |= {"\u0323": "d", "\u0327": "c", "\u0331": "b", "\u0326": "textcommabelow"}
_OGONEK = "\u0328"

DEFINITIONS = [
    # LaTeX would take the dollar sign from a font that many installations have only as a bitmap.
    r"\def\${{\upshape\char36}}%",
    # The default encoding lacks some letters. Latin Modern and CM-Super have them as outlines. With neither,
    # LaTeX would make a bitmap font, so the second argument stands in.
    r"\def\localoptlatin#1#2{\ifdefined\Umathchar#1\else{"
    r"\IfFileExists{t1lmr.fd}{\fontfamily{lmr}\fontencoding{T1}\selectfont#1}"
    r"{\IfFileExists{type1ec.sty}{\fontencoding{T1}\selectfont#1}{#2}}}\fi}%",
    # pdfLaTeX stops at other scripts, so there they show as code points. XeLaTeX and LuaLaTeX set them.
    r"\def\localoptchar#1#2{\ifdefined\Umathchar#2\else{[}U+#1{]}\fi}%",
]
"""The LaTeX macro definitions that must come before any text that localopt has escaped for LaTeX.

They belong inside a TeX group, so that they change nothing in the rest of the document.
"""


def latex_text(text: str) -> str:
    """Escape any text for LaTeX, on one line. The result needs the macros in `DEFINITIONS`."""
    joined = "".join(map(_character, unicodedata.normalize("NFC", one_line(text))))
    return re.sub(r"(?<=[-'!?,])(?=[-',])", "{}", joined)  # Such pairs would become ligatures.


def latex_width(text: str, size: float) -> float:
    """Estimate how wide pdflatex sets a text once it is escaped, in points, at the font size `size`."""
    characters = unicodedata.normalize("NFC", one_line(text))
    shown = (
        f"[U+{ord(character):04X}]" if _character(character).startswith(r"\localoptchar") else character
        for character in characters
    )
    return text_width("".join(shown), size)


def latex_number(text: str) -> str:
    """Escape a table cell of numbers for LaTeX, with its powers of ten and its minus signs set as maths."""
    escaped = re.sub(r"([0-9.]+)e([0-9]+)", r"$\1{\\times}10^{\2}$", latex_text(text))
    return re.sub(r"(?<![\w{])-(?=[0-9$])", "$-$", escaped)


def _character(character: str) -> str:
    if character.isascii() or character in _IN_EVERY_ENCODING:
        return _ESCAPES.get(character, character)
    if character in _MATHS:
        return f"${_MATHS[character]}$"
    letter, *accents = list(unicodedata.normalize("NFD", character))
    is_latin = letter.isascii() and letter.isalpha()
    if character in _ONLY_IN_T1 or (is_latin and accents == [_OGONEK]):
        return rf"\localoptlatin{{{character}}}{{{_stand_in(character)}}}"
    if is_latin and len(accents) == 1 and accents[0] in _ACCENTS:
        if character < "\u0180" or character in "șȘțȚ":  # LaTeX can set these as they are.
            return character
        return rf"\{_ACCENTS[accents[0]]}{{{letter}}}"
    return rf"\localoptchar{{{ord(character):04X}}}{{{character}}}"


def _stand_in(character: str) -> str:
    """Return LaTeX that imitates a character which the default font encoding lacks, such as ą or đ.

    A character that cannot be built from the available shapes is shown as its code point.
    """
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if accents == [_OGONEK]:
        return rf"{letter}\llap{{\lower.9ex\hbox{{$\lhook$}}}}"
    if character == "đ":
        return r"d\llap{\raise.75ex\hbox{-}}"
    if character in "ĐÐ":
        return r"\leavevmode\rlap{\raise.3ex\hbox{-}}D"
    if character in "„‚":
        return "," if character == "‚" else r",\kern-.1em,"
    return f"{{[}}U+{ord(character):04X}{{]}}"
