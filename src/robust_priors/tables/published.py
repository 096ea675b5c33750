"""A published score as papers print it: coefficients or ratios, with intervals and units."""

import re
from collections.abc import Collection, Mapping, Sequence, Sized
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
from robust_priors.tables.table import as_text, holds_numbers

_INTERCEPT_KEYS = {"intercept", "(intercept)", "constant", "(constant)", "const", "cons"}
_RATIOS = ("odds_ratio", "hazard_ratio", "rate_ratio")
# What the coefficients of each family are.
_SCALES = {
    "gaussian": "slopes",
    "cox": "log hazard ratios",
    **dict.fromkeys(["poisson", "negative_binomial", "gamma"], "log ratios of means"),
    **dict.fromkeys(["binomial", "nominal", "ordinal"], "log odds ratios"),
}
# Other spellings of a table's headings.
_HEADINGS = {
    "coefficient": "coef", "or": "odds_ratio", "hr": "hazard_ratio", "rr": "rate_ratio",
    "irr": "rate_ratio", "standarderror": "se", "std.error": "se", "stderr": "se",
    "cilower": "lower", "lowerci": "lower", "conf.low": "lower", "ciupper": "upper",
    "upperci": "upper", "conf.high": "upper", "95%ci": "interval", "ci": "interval",
    "95%interval": "interval", "perunit": "per", "perunits": "per",
    **{name_key(name): name for name in ("coef", "se", "lower", "upper", "per", *_RATIOS)},
}  # fmt: skip
# Rounding leaves the arms of a symmetric interval within this factor of each other.
_LOPSIDED = 1.2
# And a printed ratio within this share of its printed logarithm.
_ROUNDED = 0.05
_NUMBER = r"[-+]?\d*\.?\d+"
# As in "6.8 (5.0 to 9.4)", where the value or the brackets may be missing.
_PRINTED = re.compile(
    rf"^(?:({_NUMBER})\s*[(\[]|[(\[]?)\s*"
    rf"({_NUMBER})\s*(?:to|[-,;\N{{EN DASH}}])\s*({_NUMBER})\s*[)\]]?$"
)
_REFERENCE = re.compile(r"(?i)([01](\.0*)?\s*)?\(?ref(erence|erent)?\.?\)?$")


@dataclass(frozen=True)
class Published:
    """Coefficients for one unit of each column, under the names that the table gives them."""

    coef: dict[str, Any]  # a number, or one for each of three or more classes
    intercept: float | None = None
    se: dict[str, float] = field(default_factory=dict)
    ratio: str | None = None  # the heading under which they were given, if as ratios
    classes: list[str] | None = None  # a saved classifier's, in order
    notices: Sequence[str] = ()
    family: str | None = None  # a saved model's
    roles: Mapping[str, str | None] = field(default_factory=dict)  # likewise
    curves: Any = None  # likewise
    survival: Mapping[str, Any] | None = None  # likewise: how its follow-up was read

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
        return Fixed(self.coef, self.intercept, se=self.se or None, curves=self.curves)

    def check_link(self, family: str) -> None:
        """Raise if these coefficients are on another scale than those of a model of `family`."""
        if self.ratio and family == "gaussian":
            raise InputError(
                f"The prior gives each {self.ratio.replace('_', ' ')}, but a Gaussian regression "
                "has no ratios. Choose the family that the score was made for."
            )
        if self.family and _SCALES[self.family] != _SCALES[family]:
            raise InputError(
                f"The prior is a {self.family} model, whose coefficients are "
                f"{_SCALES[self.family]}, but those of this {family} model are {_SCALES[family]}. "
                "Fit the same kind of outcome."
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
    spelled = {_heading(name): name for name in frame}
    ratios = [heading for heading in _RATIOS if heading in spelled]
    if len(ratios) > 1 or not (ratios or "coef" in spelled):
        raise InputError(
            f"{source} needs the column coef, or one of {listing(_RATIOS, quoted=False)}. "
            f"It has {listing(frame.columns)}."
        )
    names = frame[cells.table.find("name")]
    coef, ratio, se, lower, upper, per = _columns(cells, spelled, [*ratios, ""][0])

    def refuse(flawed: Any, complaint: str) -> None:
        if flawed.any():
            raise InputError(f"{source}, row {frame.index[np.argmax(flawed)]}: {complaint}.")

    needed = f"both the name and the {[*ratios, 'coef'][0]} are needed"
    refuse(names.isna().to_numpy() | (np.isnan(coef) & np.isnan(ratio)), needed)
    refuse(ratio <= 0, "a ratio must be above 0. Put a logarithm in a column coef")
    refuse(se < 0, "a standard error cannot be negative")
    refuse((per == 0) | np.isinf(per), "per must be a number of units, such as 10")
    refuse(np.isnan(lower) != np.isnan(upper), "an interval needs both lower and upper")
    with np.errstate(over="ignore"):
        refuse(
            np.abs(np.exp(coef) - ratio) > _ROUNDED * (1 + ratio),
            "the coef is not the logarithm of the ratio",
        )
    notices = _notices(cells, has_se_of_ratio=bool((np.isnan(coef) & (se > 0)).any()))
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
        notices=notices,
    )


def _heading(name: str) -> str | None:
    """Return what a column holds. A value may be headed as in "OR (95% CI)"."""
    return _HEADINGS.get(name_key(name).removesuffix("(95%ci)"))


def _columns(cells: Cells, spelled: dict[Any, str], ratio: str) -> list[Floats]:
    """Return coef, the ratio, se, lower, upper and per, with NaN where the table has none."""
    frame, printed = cells.table.cells.copy(), []
    for heading in {"coef", ratio, "interval"} & spelled.keys():
        if not holds_numbers(column := frame[spelled[heading]]):
            text = column.astype("string[python]").str.replace("\N{MINUS SIGN}", "-")
            parts = text.str.extract(_PRINTED)
            # A value's own column may hold a number with a decimal comma, which is no interval.
            parts[parts[0].isna() & (heading != "interval")] = None
            printed.append(parts[[1, 2]].astype(float))
            text = text.mask(text.str.match(_REFERENCE, na=False), str(int(heading == ratio)))
            frame[spelled[heading]] = as_text(text.mask(parts[0].notna(), parts[0]))
            if heading == "interval":
                unread = parts[1].isna() & text.str.contains(r"\d.*\D.*\d", na=False)
                cells.require(
                    spelled[heading], ~unread.to_numpy(bool), "is no interval such as 1.2 to 3.4"
                )
    plain = Cells(replace(cells.table, cells=frame, has_options=False))
    columns = [
        plain.numbers(spelled[heading]) if heading in spelled else np.full(len(frame), np.nan)
        for heading in ("coef", ratio, "se", "lower", "upper", "per")
    ]
    for ends in printed:
        columns[3:5] = np.where(np.isnan(columns[3:5]), ends.T, columns[3:5])
    return columns


def _notices(cells: Cells, *, has_se_of_ratio: bool) -> list[str]:
    unused = [name for name in cells.table.cells if not _heading(name) and name_key(name) != "name"]
    notices = [f"The prior's column(s) {listing(unused)} are not used."] * bool(unused)
    return notices + ["The prior's se is taken as that of the ratio's logarithm."] * has_se_of_ratio


def _look_like_ratios(value: Floats, lower: Floats, upper: Floats) -> Any:
    """Mark the intervals that are lopsided as they stand, and nearly symmetric as logarithms."""
    as_given = (upper - value) / (value - lower)
    as_logs = np.log(upper / value) / np.log(value / lower)
    return (lower > 0) & (as_given > _LOPSIDED) & (np.abs(np.log(as_logs)) < np.log(as_given) / 2)


def _identity(name: str) -> tuple[str, str, bool]:
    # Levels such as Aa and aa may differ in case alone.
    column, _, level = name.partition("=")
    return name_key(column), level.strip(), column.startswith("_")
