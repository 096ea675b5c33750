"""What a whole table shows of its decimal mark."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from robust_priors.tables import numerals
from robust_priors.tables.table import Mark, Table, holds_numbers, holds_times

# Rows that tell whether a column has fractions.
_SAMPLE = 1000


@dataclass(frozen=True)
class DecimalEvidence:
    """A table, and the mark that the user states for it."""

    table: Table
    stated: Mark | None

    @cached_property
    def shown(self) -> Mark | None:
        """The mark that is stated, or that more of the numbers need than the other."""
        if self.stated or self.table.decimal:
            return self.stated or self.table.decimal
        texts = [text for text in self._texts if not self.may_list_options(text)]
        lean = sum(map(numerals.comma_lean, texts)) - self._n_with_fractions
        return "," if lean > 0 else "." if lean else None

    @cached_property
    def likely(self) -> Mark | None:
        """The same; but where commas separate the cells, one between digits marks thousands."""
        if self.shown is None and self.table.separator == ",":
            grouped = (text[numerals.looks_numeric(text)].str.contains(",") for text in self._texts)
            return "." if any(commas.any() for commas in grouped) else None
        return self.shown

    @cached_property
    def has_points(self) -> bool:
        """Whether any column plainly has decimal points."""
        return self._n_with_fractions > 0 or any(numerals.comma_lean(t) < 0 for t in self._texts)

    def may_list_options(self, text: "pd.Series[str]") -> bool:
        """Tell whether a column's commas may separate the options ticked in a survey."""
        lists = numerals.option_lists(text, rising=not self.has_points)
        if not lists or self.table.separator in {",", None} or self.has_points:
            return bool(lists)
        # Where decimal commas are usual, it takes options that are also ticked alone.
        options = {str(option) for options in lists for option in options}
        return len(lists) > 1 and 2 * len(options.intersection(text)) > len(options)

    def may_group_by_points(self, text: "pd.Series[str]") -> bool:
        """Tell whether to doubt a column in which each point could mark thousands, as in 1.456.

        Semicolons are the separator of countries that write so. Elsewhere it takes a number such as
        667 beside it, which would be a strange neighbour for a fraction.
        """
        return self.table.separator == ";" or bool(text.str.fullmatch(r"-?[1-9]\d\d").any())

    @cached_property
    def _n_with_fractions(self) -> int:
        """The columns that a text file's parser has read with a decimal point."""
        if not self.table.separator or "," in (self.stated, self.table.decimal):
            return 0
        columns = (column for _, column in self.table.cells.items() if holds_numbers(column))
        return sum(bool((column.head(_SAMPLE) % 1 > 0).any()) for column in columns)

    @cached_property
    def _texts(self) -> list["pd.Series[str]"]:
        """The distinct cells of each column of text that may hold numbers."""
        return [
            numerals.bare(pd.Series(column.dropna().unique()).astype("string"))
            for name, column in self.table.cells.items()
            if not (holds_numbers(column) or holds_times(column) or name in self.table.verbatim)
        ]
