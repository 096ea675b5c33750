"""How numbers are spelled in cells."""

import re

import pandas as pd

_ORNAMENTS = "[$€£¥%'\N{RIGHT SINGLE QUOTATION MARK}]"
_SPACE_BETWEEN_THOUSANDS = r"(?<=\d)\s(?=\d{3}(?!\d))"
_NUMBER = r"[+-]?(?:(?:[1-9]\d{{0,2}}(?:{0}\d{{3}})+|\d+)(?:{1}\d*)?|{1}\d+)(?:[eE][+-]?\d+)?"
WITH_POINT, WITH_COMMA = _NUMBER.format(",", r"\."), _NUMBER.format(r"\.", ",")


def bare(text: "pd.Series[str]") -> "pd.Series[str]":
    """Strip what surrounds the digits of a number: currency, percent signs and spacing."""
    if text.str.fullmatch("[0-9.,eE+-]+").all():
        return text
    text = text.str.normalize("NFKC").str.replace(_ORNAMENTS, "", regex=True)
    text = text.astype(object).str.replace(_SPACE_BETWEEN_THOUSANDS, "", regex=True).str.strip()
    text = text.astype("string").str.replace("\N{MINUS SIGN}", "-")
    return text.str.replace(r"^\((.*)\)$", r"-\1", regex=True)


def looks_numeric(text: "pd.Series[str]") -> "pd.Series[bool]":
    """Tell which cells are numbers under either decimal mark."""
    return text.str.fullmatch(f"(?:{WITH_POINT}|{WITH_COMMA})")


def comma_lean(text: "pd.Series[str]") -> int:
    """Count the cells that are numbers only with a decimal comma, less those only with a point."""
    return int(text.str.fullmatch(WITH_COMMA).sum() - text.str.fullmatch(WITH_POINT).sum())


def shows_point(cell: str) -> bool:
    """Tell a cell that is a number only with a decimal point, as 1.5 is and 1.500 is not."""
    return bool(re.fullmatch(WITH_POINT, cell)) and not re.fullmatch(WITH_COMMA, cell)


def looks_censored(text: "pd.Series[str]") -> "pd.Series[bool]":
    """Tell which cells give only a limit, such as <0.5."""
    return text.str.match("[<>\N{LESS-THAN OR EQUAL TO}\N{GREATER-THAN OR EQUAL TO}]")


def option_lists(text: "pd.Series[str]", *, rising: bool = True) -> list[list[int]]:
    """Return the cells with a comma, if all could list a survey's ticked options as 1,3 does."""
    marked = text[text.str.contains(",", regex=False)]
    if not marked.str.fullmatch(r"[1-9]\d?(,[1-9]\d?)+").all():
        return []
    lists = [list(map(int, cell.split(","))) for cell in marked.unique()]
    return lists if not rising or all(options == sorted(set(options)) for options in lists) else []
