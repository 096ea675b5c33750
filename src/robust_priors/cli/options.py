"""Flags that several commands share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from cyclopts import Group, Parameter, validators

from robust_priors._messages import InputError
from robust_priors.batch.modelling import Modelling

TablePath: TypeAlias = Annotated[Path, Parameter(allow_leading_hyphen=True)]
Names: TypeAlias = Annotated[list[str] | None, Parameter(consume_multiple=True)]
Seed: TypeAlias = Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**32))]
Switch: TypeAlias = Annotated[bool, Parameter(negative=())]
ModellingFlags: TypeAlias = Annotated[
    Modelling, Parameter(name="*", group=Group("The model", sort_key=2), consume_multiple=True)
]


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
    earliest_year
        The year from which two-digit years count.
    na
        Codes that mark an empty cell, such as 999; or COLUMN=CODE, in that column alone.
    """

    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    earliest_year: Annotated[int | None, Parameter(validator=validators.Number(gte=1000))] = None
    na: Names = None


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
        Columns to take as labels, exactly as they are spelled, even if they hold numbers or look
        like identifiers.
    reference
        The level that a column's others are compared with, as COLUMN=LEVEL.
    missing
        What to do with empty predictor cells.
    positive
        The class whose probability is predicted, or the value of --event that marks the event.
    family
        gaussian for regression; poisson or negative_binomial for counts; gamma for positive
        amounts; binomial for classes or proportions; ordinal for ordered classes. By default, a
        target of text or of two values is classified, and any other is gaussian.
    order
        The classes of an ordinal target, from lowest to highest.
    event
        A column that says how the follow-up ended, such as 1 for the event and 0 for censoring.
        The target is then its time, and the model Cox's.
    censored
        The values of --event that are no event. By default 0, or words such as alive. All others
        compete with the one in --positive.
    entry
        A column of the times after which rows are at risk: late entries, or intervals' starts.
    since
        If the target is a date, the column of the dates from which its days count.
    strata
        For a Cox model, a column whose values each have a baseline hazard of their own.
    offset
        A column that is added to the linear predictor.
    exposure
        For counts, a column of the time or size at risk. The model is then one of rates.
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
    reference: Names = None
    missing: Literal["impute", "drop", "error"] = "impute"
    positive: str | None = None
    family: (
        Literal["gaussian", "poisson", "negative_binomial", "gamma", "binomial", "ordinal"] | None
    ) = None
    order: Names = None
    event: str | None = None
    censored: Names = None
    entry: str | None = None
    since: str | None = None
    strata: str | None = None
    offset: str | None = None
    exposure: str | None = None
    groups: str | None = None
    sample_weight: str | None = None
    weight_kind: Literal["auto", "counts", "relative"] = "auto"

    @property
    def prior_files(self) -> list[Path]:
        """The entries of `prior` that are files."""
        return [Path(entry) for entry in self.prior or () if Path(entry).is_file()]


def assignments(flag: str, entries: Sequence[str] | None) -> dict[str, str]:
    """Split entries of the form COLUMN=VALUE."""
    for entry in entries or ():
        if "=" not in entry:
            raise InputError(f"{flag} takes COLUMN=VALUE, not {entry!r}.")
    return dict(entry.rsplit("=", 1) for entry in entries or ())
