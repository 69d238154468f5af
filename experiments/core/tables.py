"""One table, written as Markdown and as LaTeX."""

import dataclasses
import re
from collections.abc import Mapping, Sequence

from tabulate import tabulate


class Code(str):
    """Text in a typewriter face."""


class Math(str):
    """LaTeX for math mode."""


@dataclasses.dataclass(frozen=True)
class Table:
    """A row that is shorter than the columns ends in empty places."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]

    def lines(self) -> list[list[str]]:
        width = len(self.columns)
        return [[*row, *[""] * (width - len(row))] for row in (self.columns, *self.rows)]


def markdown(rows: Sequence[Mapping[str, str]]) -> str:
    """A table with no title, from cells that are Markdown already."""
    return tabulate(rows, "keys", "github", disable_numparse=True) if rows else "Not run."


def to_markdown(tables: Sequence[Table], notes: Sequence[str]) -> str:
    blocks = []
    for table in tables:
        head, *body = (f"| {' | '.join(map(_markdown, line))} |" for line in table.lines())
        rule = "|---" * len(table.columns) + "|"
        blocks += [f"**{_markdown(table.title)}**", "\n".join([head, rule, *body])]
    return "\n\n".join([*blocks, *map(_markdown, notes)]) + "\n"


def to_latex(tables: Sequence[Table], notes: Sequence[str]) -> str:
    """For `\\input` in a document that uses the packages booktabs, graphicx and amsmath."""
    blocks = []
    for table in tables:
        head, *body = (" & ".join(map(_latex, line)) + r" \\" for line in table.lines())
        lines = [
            r"\begin{table*}",
            rf"\caption{{{_latex(table.title)}}}",
            r"\centering",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * len(table.columns)}}}",
            *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table*}",
        ]
        blocks.append("\n".join(lines))
    return "\n\n".join([*blocks, *map(_latex, notes)]) + "\n"


def _markdown(text: str) -> str:
    if isinstance(text, Math):  # A bar would end the cell.
        return "$`" + text.replace(r"\|", r"\Vert ").replace("|", r"\vert ") + "`$"
    if isinstance(text, Code):
        return "`" + text.replace("|", r"\|") + "`"
    return re.sub(r"([\\`*_|<$\[])", r"\\\1", text)


_LATEX = str.maketrans(
    {each: "\\" + each for each in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "±": r"$\pm$", "×": r"$\times$", "–": "--"}
)


def _latex(text: str) -> str:
    if isinstance(text, Math):
        return f"${text}$"
    escaped = text.translate(_LATEX)
    return rf"\texttt{{{escaped.replace('--', '-{}-')}}}" if isinstance(text, Code) else escaped
