"""Tables as LaTeX that needs only booktabs, and fits the page of a plain article."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

LINES = {"scriptsize": 86, "tiny": 104}  # characters across the page
GAP = 1.5  # between columns, in characters
PAGES = {"scriptsize": 58, "tiny": 78}  # lines
LONGEST_WORD = 13  # longer ones, such as hashes, may break

_MATH = {"±": r"\pm", "×": r"\times", "→": r"\to", "σ": r"\sigma", "λ": r"\lambda", "°": r"^\circ"}
_SYMBOLS = {
    **{own: "\\" + own for own in "&%$#_{}"},
    **{own: "{" + own + "}" for own in "[]*`"},  # they would change the command before them, or form a ligature
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r'\texttt{"}',
    **{own: f"${math}$" for own, math in _MATH.items()},
}
_PLAIN_ACCENTS = re.compile("[a-zA-Z][\u0300-\u0303\u0308\u030a\u030c\u0327]")


def _character(own: str) -> str:
    if own in _SYMBOLS:
        return _SYMBOLS[own]
    if " " <= own <= "~" or (own < "\u0180" and _PLAIN_ACCENTS.fullmatch(unicodedata.normalize("NFD", own))):
        return own
    code = f"{{[}}U+{ord(own):04X}{{]}}"
    # XeLaTeX and LuaLaTeX take any character, where pdfLaTeX would stop.
    return rf"\ifdefined\Umathchar {own}\else{code}\fi{{}}" if own.isprintable() else code


def escaped(text: str) -> str:
    def word(own: str) -> str:
        parts = (own[start : start + LONGEST_WORD] for start in range(0, len(own), LONGEST_WORD))
        return r"\allowbreak{}".join("".join(map(_character, part)) for part in parts)

    return re.sub("-(?=-)", "-{}", " ".join(map(word, unicodedata.normalize("NFC", text).split())))


def _widths(rows: Sequence[Sequence[str]], line: int) -> list[float] | None:
    """In characters, or None if nothing needs to wrap."""
    columns, room = list(zip(*rows, strict=True)), line - GAP * len(rows[0])
    whole = [max(map(len, own)) for own in columns]
    if sum(whole) <= room:
        return None
    least = [min(LONGEST_WORD, max(map(len, " ".join(own).split()), default=1)) for own in columns]
    # The root keeps one long column from starving the others.
    wishes, spare = [max(0, a - b) ** 0.5 for a, b in zip(whole, least, strict=True)], max(0, room - sum(least))
    return [own + spare * wish / (sum(wishes) or 1) for own, wish in zip(least, wishes, strict=True)]


def _pages(
    rows: Sequence[Sequence[str]], widths: list[float] | None, last_lines: int, room: int
) -> Iterator[list[Sequence[str]]]:
    """The last page keeps room for the labels."""
    page: list[Sequence[str]] = []
    used = 0
    for number, row in enumerate(rows, start=1):
        lines = 1 + max(int(1.15 * len(cell) / width) for cell, width in zip(row, widths, strict=True)) if widths else 1
        if page and used + lines + last_lines * (number == len(rows)) > room:
            yield page
            page, used = [], 0
        page.append(row)
        used += lines
    yield page


def latex_table(title: str, headers: Sequence[str], cells: Sequence[Sequence[str]], labels: Mapping[str, str]) -> str:
    """A long table becomes several floats, one to a page."""
    headers = [own.replace("_", " ") for own in headers]
    for size in LINES:
        widths = _widths([headers, *cells], LINES[size])
        if sum(widths or []) + GAP * len(headers) < LINES[size] + 1:
            break
    layout = "".join(rf"p{{{own / LINES[size]:.3f}\linewidth}}" for own in widths) if widths else "l" * len(headers)

    def line(row: Sequence[str]) -> str:
        return " & ".join(r"\raggedright " * bool(widths) + escaped(cell) for cell in row) + r" \tabularnewline"

    notes = [rf"\par\smallskip{{\raggedright \textbf{{{kind}}}: {escaped(own)}\par}}" for kind, own in labels.items()]
    pages = list(_pages(cells, widths, sum(2 + len(own) // LINES[size] for own in labels.values()), PAGES[size]))
    floats = []
    for number, page in enumerate(pages, start=1):
        part = f" (part {number} of {len(pages)})" * (len(pages) > 1)
        opening = (
            r"\begin{table}[htbp]",
            rf"\caption{{{escaped(title)}{part}}}",
            rf"\{size}\setlength{{\tabcolsep}}{{3pt}}",
        )
        grid = rf"\begin{{tabular}}{{@{{}}{layout}@{{}}}}", r"\toprule", line(headers), r"\midrule", *map(line, page)
        closing = r"\bottomrule", r"\end{tabular}", *notes * (number == len(pages)), r"\end{table}"
        floats.append("\n".join([*opening, *grid, *closing, ""]))
    return "\\clearpage\n".join(floats)
