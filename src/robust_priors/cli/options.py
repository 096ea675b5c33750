"""Flags that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from cyclopts import Group, Parameter

TablePath: TypeAlias = Annotated[Path, Parameter(allow_leading_hyphen=True)]
Names: TypeAlias = Annotated[list[str] | None, Parameter(consume_multiple=True)]
Switch: TypeAlias = Annotated[bool, Parameter(negative=())]


@Parameter(name="*", group=Group("Reading the table", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How a table is spelled, for when its cells cannot tell.

    Parameters
    ----------
    encoding
        The text encoding, if it is not Unicode or Windows-1252.
    decimal
        The decimal mark.
    day_first
        Whether 01/02/2024 is the first of February.
    """

    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None


@Parameter(name="*", group=Group("What to predict, and from what", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class Question:
    """What to predict, from which columns, with which beliefs.

    Parameters
    ----------
    target
        The column to predict.
    prior
        auto, zero, tallying, take_the_best, correlation, or a file of earlier coefficients:
        a saved model, or a table with the columns name and coef.
    direction
        A sign that you know, as COLUMN=+ or COLUMN=-.
    drop
        Columns to leave out.
    categorical
        Columns to take as labels, even if they hold numbers or look like identifiers.
    missing
        What to do with empty predictor cells.
    positive
        The class whose probability is predicted.
    family
        gaussian for regression, binomial for classification, poisson for counts. By default, a
        target of text or of two values is classified, and any other is gaussian.
    groups
        A column whose equal values, such as one patient's, keep rows together in every test. By
        default, an identifier that repeats.
    sample_weight
        A column of row weights.
    weight_kind
        Whether the weights count observations, or are only relative, as a survey's are.
    """

    target: str
    prior: Names = None
    direction: Names = None
    drop: Names = None
    categorical: Names = None
    missing: Literal["impute", "drop", "error"] = "impute"
    positive: str | None = None
    family: Literal["gaussian", "binomial", "poisson"] | None = None
    groups: str | None = None
    sample_weight: str | None = None
    weight_kind: Literal["auto", "counts", "relative"] = "auto"

    @property
    def prior_files(self) -> list[Path]:
        """The entries of `prior` that are files."""
        return [Path(entry) for entry in self.prior or () if Path(entry).is_file()]
