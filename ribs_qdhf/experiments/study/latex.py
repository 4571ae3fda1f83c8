"""LaTeX tables, in which text stays text."""

import re
from collections.abc import Sequence

# pdfLaTeX refuses these letters.
_SYMBOLS = "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ≤≥≈∞"
_COMMANDS = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi "
    "chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega leq geq approx infty"
)
_WORDS = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "<": "less", ">": "greater", "|": "bar"}
_ESCAPES = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {letter: f"\\text{word}{{}}" for letter, word in (_WORDS | {"`": "asciigrave"}).items()}
    | {letter: f"\\ensuremath{{\\{name}}}" for letter, name in zip(_SYMBOLS, _COMMANDS.split(), strict=True)}
    # After \\, these would be read as its arguments.
    | {"[": "{[}", "*": "{*}", '"': '\\texttt{"}', "−": "$-$"}
)


def escaped(text: str) -> str:
    """Text that LaTeX prints as it is, on one line."""
    return re.sub(r"(?<=-)(?=-)", "{}", _one_line(text).translate(_ESCAPES))


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def tabular(comment: str, header: Sequence[str], parts: Sequence[Sequence[Sequence[str]]], texts: int) -> str:
    """A table with a rule between its ``parts``. Its first ``texts`` columns are set left, the rest right."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    lines = [f"% {_one_line(comment)}", r"% It needs \usepackage{booktabs}."]
    lines += [f"\\begin{{tabular}}{{{'l' * texts}{'r' * (len(header) - texts)}}}", r"\toprule"]
    lines.append(line([escaped(cell) for cell in header]))
    for rows in parts:
        lines += [r"\midrule", *map(line, rows)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])
