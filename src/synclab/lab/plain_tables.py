"""Formats the tables of reports and commands as CSV, as LaTeX, or as aligned text."""

import csv
import io
import math
from typing import Any

_IN_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": "$<$", ">": "$>$", "×": r"$\times$", "[": "{[}", "*": "{*}"}
)


def as_csv(rows: list[dict[str, Any]]) -> str:
    """CSV with a column for every key that any row has."""
    text = io.StringIO()
    columns = list(dict.fromkeys(key for row in rows for key in row))
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue()


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        if math.isnan(value):
            return ""
        return f"{value:.0f}" if 1e7 <= value < 1e15 else f"{value:.7g}"
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        # A spreadsheet would run it as a formula.
        return f"'{value}"
    return "" if value is None else str(value)


def as_latex(rows: list[list[str]]) -> str:
    """A ``tabular`` for the booktabs package. The first row is the header."""
    header, *body = (" & ".join(cell.translate(_IN_LATEX) for cell in row) + r" \\" for row in rows)
    start = rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}"
    return "\n".join([start, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


def aligned(rows: list[list[str]]) -> list[str]:
    """One line for each row, with the columns padded to equal widths."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
