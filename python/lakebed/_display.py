"""Rows as text for a terminal and as HTML for a notebook. In both, data stays data."""

import html
import unicodedata
from collections.abc import Sequence

Cells = Sequence[Sequence[str]]
_REORDERING = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def _is_control(character: str) -> bool:
    return unicodedata.category(character) == "Cc" or character in _REORDERING


def escaped(text: str) -> str:
    """Shows the characters that would drive a terminal."""
    if text.isprintable():
        return text
    return "".join(c.encode("unicode_escape").decode() if _is_control(c) else c for c in text)


def cell(text: str | None, limit: int) -> str:
    text = "NULL" if text is None else escaped(text)
    if not 0 < limit < len(text):
        return text
    return text[:limit] if limit < 4 else text[: limit - 3] + "..."


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(c) in "WF" for c in text)


def _padded(text: str, width: int, is_right: bool = False) -> str:
    space = " " * (width - _width(text))
    return space + text if is_right else text + space


def grid(names: Sequence[str], rows: Cells, is_right: bool) -> list[str]:
    widths = [max(3, *map(_width, column)) for column in zip(names, *rows)]
    rule = "+" + "+".join("-" * width for width in widths) + "+"
    lines = [
        "|" + "|".join(_padded(text, width, is_right) for text, width in zip(row, widths)) + "|"
        for row in [names, *rows]
    ]
    return [rule, lines[0], rule, *lines[1:], rule]


def records(names: Sequence[str], rows: Cells) -> list[str]:
    name_width = max([3, *map(_width, names)])
    width = max([3, *(_width(text) for row in rows for text in row)])
    lines = []
    for number, row in enumerate(rows):
        lines.append(f"-RECORD {number}".ljust(name_width + width + 5, "-"))
        lines += [
            f" {_padded(name, name_width)} | {_padded(text, width)} "
            for name, text in zip(names, row)
        ]
    return lines or ["(0 rows)"]


def html_table(names: Sequence[str], rows: Cells) -> str:
    def line(tag: str, texts: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts) + "</tr>"

    return "\n".join(["<table>", line("th", names), *(line("td", row) for row in rows), "</table>"])


def footer(shown: int) -> str:
    return f"only showing top {shown} row{'' if shown == 1 else 's'}"
