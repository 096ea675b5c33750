"""A published score as papers print it: coefficients or ratios, with intervals and units."""

from collections.abc import Collection, Sized
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from robust_priors._messages import InputError, listing
from robust_priors._typing import Floats
from robust_priors.priors import Fixed
from robust_priors.tables.cells import Cells
from robust_priors.tables.frames import columns_of, frame_table, is_frame
from robust_priors.tables.names import name_key

_INTERCEPT_KEYS = {"intercept", "(intercept)", "constant", "(constant)", "const", "cons"}
_RATIOS = ("odds_ratio", "hazard_ratio", "rate_ratio")
# Other spellings of a table's headings.
_HEADINGS = {
    "coefficient": "coef", "or": "odds_ratio", "hr": "hazard_ratio", "rr": "rate_ratio",
    "irr": "rate_ratio", "standarderror": "se", "std.error": "se", "stderr": "se",
    **{name_key(name): name for name in ("coef", "se", "lower", "upper", "per", *_RATIOS)},
}  # fmt: skip
# Rounding leaves the arms of a symmetric interval within this factor of each other.
_LOPSIDED = 1.2


@dataclass(frozen=True)
class Published:
    """Coefficients for one unit of each column, under the names that the table gives them."""

    coef: dict[str, Any]  # a number, or one for each of three or more classes
    intercept: float | None = None
    se: dict[str, float] = field(default_factory=dict)
    ratio: str | None = None  # the heading under which they were given, if as ratios
    classes: list[str] | None = None  # a saved classifier's, in order

    def beside(self, columns: Collection[Any]) -> "Published":
        """Take the intercept out of the coefficients. A column of the table keeps its name."""
        free = _INTERCEPT_KEYS - set(map(name_key, columns))
        named = [name for name in self.coef if name_key(name) in free or name == "_cons"]
        if self.intercept is not None or self.classes or not named:
            return self
        if len(named) > 1:
            raise InputError(f"The prior has two intercepts: {listing(named)}.")
        coef, se = dict(self.coef), {k: v for k, v in self.se.items() if k not in named}
        return replace(self, coef=coef, intercept=coef.pop(named[0]), se=se)

    def as_fixed(self) -> Fixed:
        """Return the prior."""
        return Fixed(self.coef, self.intercept, se=self.se or None)

    def check_link(self, family: str) -> None:
        """Raise if these are ratios, and the model has none."""
        if self.ratio and family == "gaussian":
            raise InputError(
                f"The prior gives each {self.ratio.replace('_', ' ')}, but a Gaussian regression "
                "has no ratios. Choose the family that the score was made for."
            )


def as_published(value: Any, columns: Collection[Any] = ()) -> Published | None:
    """Read a data frame that has a column of names, or return None for any other kind of prior."""
    if isinstance(value, Published):
        return value
    if not (is_frame(value) or isinstance(value, dict)):
        return None
    table = columns_of(value)
    names = next((table[key] for key in table if name_key(key) == "name"), None)
    if not isinstance(names, Sized) or pd.Series(names).dtype.kind in "iuf":
        return None
    return read_published(Cells(frame_table(pd.DataFrame(table), "The prior"))).beside(columns)


def read_published(cells: Cells) -> Published:
    """Read a table with a row for each coefficient. docs/formats.md lists its columns."""
    source, frame = cells.table.source, cells.table.cells
    spelled = {_HEADINGS[key]: name for name in frame if (key := name_key(name)) in _HEADINGS}
    ratios = [heading for heading in _RATIOS if heading in spelled]
    if len(ratios) > 1 or not (ratios or "coef" in spelled):
        raise InputError(
            f"{source} needs the column coef, or one of {listing(_RATIOS, quoted=False)}. "
            f"It has {listing(frame.columns)}."
        )
    names = frame[cells.table.find("name")]
    coef, ratio, se, lower, upper, per = (
        cells.numbers(spelled[heading]) if heading in spelled else np.full(len(frame), np.nan)
        for heading in ("coef", [*ratios, ""][0], "se", "lower", "upper", "per")
    )

    def refuse(flawed: Any, complaint: str) -> None:
        if flawed.any():
            raise InputError(f"{source}, row {frame.index[np.argmax(flawed)]}: {complaint}.")

    needed = f"both the name and the {[*ratios, 'coef'][0]} are needed"
    refuse(names.isna().to_numpy() | (np.isnan(coef) & np.isnan(ratio)), needed)
    refuse(ratio <= 0, "a ratio must be above 0. Put a logarithm in a column coef")
    refuse(se < 0, "a standard error cannot be negative")
    refuse((per == 0) | np.isinf(per), "per must be a number of units, such as 10")
    refuse(np.isnan(lower) != np.isnan(upper), "an interval needs both lower and upper")
    # Where both are printed, the interval is that of the one which it holds.
    of_ratio = (ratio > 0) & (np.isnan(coef) | ((lower <= ratio) & (ratio <= upper)))
    value = np.where(of_ratio, ratio, coef)
    refuse((value < lower) | (value > upper), "the value lies outside its interval")
    refuse(of_ratio & (lower <= 0), "the interval of a ratio must lie above 0")
    with np.errstate(divide="ignore", invalid="ignore"):
        if (pasted := _look_like_ratios(value, lower, upper) & ~of_ratio).sum() * 2 > np.sum(
            upper > lower
        ):
            refuse(pasted, (
                "the interval is lopsided, as that of a ratio is. If these are ratios, name their "
                f"column {' or '.join(_RATIOS)} instead of coef"
            ))  # fmt: skip
        width = np.where(of_ratio, np.log(upper / lower), upper - lower)
        coef = np.where(np.isnan(coef), np.log(ratio), coef)
    per = np.nan_to_num(per, nan=1.0)
    se = np.where(np.isnan(se), width / (2 * ndtri(0.975)), se) / np.abs(per)
    keys = names.astype(str).map(_identity)
    refuse(
        keys.duplicated().to_numpy(),
        f"{listing(names[keys.duplicated()][:1])} already has a coefficient",
    )
    labels = list(map(str, names))
    return Published(
        dict(zip(labels, (coef / per).tolist(), strict=True)),
        se={label: error for label, error in zip(labels, se.tolist(), strict=True) if error >= 0},
        ratio=next(iter(ratios), None),
    )


def _look_like_ratios(value: Floats, lower: Floats, upper: Floats) -> Any:
    """Mark the intervals that are lopsided as they stand, and nearly symmetric as logarithms."""
    as_given = (upper - value) / (value - lower)
    as_logs = np.log(upper / value) / np.log(value / lower)
    return (lower > 0) & (as_given > _LOPSIDED) & (np.abs(np.log(as_logs)) < np.log(as_given) / 2)


def _identity(name: str) -> tuple[str, str, bool]:
    # Levels such as Aa and aa may differ in case alone.
    column, _, level = name.partition("=")
    return name_key(column), level.strip(), column.startswith("_")
