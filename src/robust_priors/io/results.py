"""Writing results as CSV in which users' text stays text."""

import pandas as pd

# A spreadsheet takes a cell that starts with one of these for a formula.
_FORMULA = r"^(?=[=+\-@\t\r])(?![+-]?[\d.]+$)"
# Programs must find a condition such as + or -reward as it was spelled. Without a call or a
# reference to another file, a cell that starts with a sign can do nothing.
_ACTIVE_FORMULA = r"^(?=[=@\t\r].|[+\-].*[(|!\[])"


def csv_text(frame: pd.DataFrame) -> str:
    """Return the frame as CSV, with an apostrophe before any text that could run as a formula."""
    return _text(frame, _FORMULA, sep=",", na_rep="")


def bids_text(frame: pd.DataFrame) -> str:
    """Return the frame as a BIDS table, which changes only the text that could do harm."""
    return _text(frame.replace("", None), _ACTIVE_FORMULA, sep="\t", na_rep="n/a")


def _text(frame: pd.DataFrame, formula: str, *, sep: str, na_rep: str) -> str:
    def defuse(text: pd.Series) -> pd.Series:
        return text.astype("string[python]").str.replace(formula, "'", regex=True)

    defused = frame.apply(lambda column: column if column.dtype.kind in "iufb" else defuse(column))
    header = defuse(pd.Series(frame.columns)).tolist()
    return defused.to_csv(sep=sep, na_rep=na_rep, index=False, header=header, lineterminator="\n")
