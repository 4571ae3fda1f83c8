"""LaTeX tables, in which text stays text."""

import re
from collections.abc import Sequence

Part = tuple[str, Sequence[Sequence[str]]]  # A title as plain text, and rows of cells in LaTeX.

_PAGE_LINES = 40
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


def tables(comment: str, header: Sequence[str], parts: Sequence[Part], texts: int) -> str:
    """One table, or several if it would not fit a page. The first ``texts`` columns are set left.

    Args:
        header: A title with a colon takes two lines, which keeps the table narrow.
    """
    halves = [title.rpartition(": ") for title in header]
    head = [_line([escaped(half[at]) for half in halves]) for at in (0, 2) if any(h[at] for h in halves)]
    pages: list[list[str]] = [[]]
    for title, rows in parts:
        for first in range(0, len(rows), _PAGE_LINES - 2):
            some = rows[first : first + _PAGE_LINES - 2]
            if len(pages[-1]) + len(some) + 2 > _PAGE_LINES:
                pages.append([])
            heading = f"\\multicolumn{{{len(header)}}}{{l}}{{\\emph{{{escaped(title)}}}}}"
            pages[-1] += [r"\midrule", _line([heading]), *map(_line, some)]
    start = [f"\\begin{{tabular}}{{{'l' * texts}{'r' * (len(header) - texts)}}}", r"\toprule", *head]
    body = "\n\n\\medskip\\noindent\n".join(
        "\n".join([*start, *page, r"\bottomrule", r"\end{tabular}"]) for page in pages
    )
    return f"% {_one_line(comment)}\n% It needs \\usepackage{{booktabs}}.\n{body}\n"


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"
