"""Whether the codes behind a column's value labels are the grades of one scale."""

import re

import numpy as np
import pandas as pd

from robust_priors.tables.cells import Cells
from robust_priors.tables.labels import is_missing_mark
from robust_priors.tables.table import holds_numbers

_NO_ANSWER = re.compile(
    r"\b(do(n.?t| not|es not|esn.?t) (know|apply|remember|recall)|(can.?t|cannot) (say|choose|tell)"
    r"|refus(ed?|al)|declined to|(prefer|rather) not|no (answer|response|opinion|data)|unknown"
    r"|not (applicable|answered|asked|ascertained|assessed|available|known|recorded|stated|sure)"
    r"|inapplicable|unsure|skipped|dk|n/a|wei(ß|ss) nicht|keine angabe|ne sait pas|no sabe)\b",
    re.IGNORECASE,
)
# The codes that surveys keep for such answers: negative ones, 7 to 9, 77, 88, 96 to 99, 999.
_RESERVED_CODE = re.compile(r"-\d+|9*[7-9]|9+6|([6-8])\1+")


def off_the_scale(cells: Cells, name: str) -> dict[str, str]:
    """Return the labels, by code, that rows hold and that may be no grade, such as "Don't know".

    Either the words tell, or in any language a reserved code apart from the run of the others.
    """
    labels, column = cells.codes(name), cells.column(name).dropna()
    if not labels or column.empty:
        return {}
    held = [str(code).removesuffix(".0") for code in sorted(column.unique())]
    apart = _apart(column, list(labels)) if holds_numbers(column) else set()
    reserved = set(filter(_RESERVED_CODE.fullmatch, map("{:g}".format, apart)))
    return {
        code: label
        for code, label in ((code, labels.get(code, code)) for code in held)
        if code in reserved or _NO_ANSWER.search(label) or is_missing_mark(label)
    }


def _apart(column: pd.Series, labelled: list[str]) -> set[float]:
    """Return the codes outside the run of consecutive ones that holds the most rows."""
    # Stata's and SAS's own marks of gaps may have labels too, under a letter.
    codes = np.union1d(column, pd.to_numeric(pd.Series(labelled), errors="coerce").dropna())
    runs = np.split(codes, np.flatnonzero(np.diff(codes) > 1) + 1)
    scale = max(runs, key=lambda run: (len(run) > 1, column.between(run[0], run[-1]).sum()))
    return set(codes) - set(scale) if len(scale) > 1 else set()
