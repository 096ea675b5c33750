"""What the terminal and the pages both say about a model, in plain words."""

from collections import defaultdict
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from robust_priors._messages import listing, number
from robust_priors.estimators.data import family_of
from robust_priors.estimators.predictors import feature_names
from robust_priors.estimators.proportionality import review
from robust_priors.estimators.roles import ROLES, memory_of
from robust_priors.evaluation.lineup import (
    BASELINE,
    CURVED,
    GIVEN,
    PUBLISHED,
    RECALIBRATED,
    given_coefficients,
)
from robust_priors.evaluation.summary import summarize
from robust_priors.outcomes.survival import Survival

INTERCEPT = "(intercept)"
# A bend or pair matters from this share of the standard deviation of the linear predictor.
_NOTABLE = 0.1

_PRIORS = {
    "zero": "no effect of any column",
    "fixed": "the given coefficients",
    "recalibrated": "the given coefficients, all scaled by one fitted number",
    "tallying": "all columns count equally",
    "take_the_best": "the strongest column dominates",
    "correlation": "each column counts by its correlation with the outcome",
}
_LEARNED = {"tallying", "take_the_best", "correlation"}
# What each family's linear predictor is, and what the exponential of a coefficient is called.
_FAMILIES = {
    "gaussian": ("the prediction", None),
    "poisson": ("the logarithm of the expected count", "rate ratio"),
    "negative_binomial": ("the logarithm of the expected count", "rate ratio"),
    "gamma": ("the logarithm of the expected amount", "ratio of means"),
    "binomial": ("the log odds of the expected share", "odds ratio"),
    "nominal": (
        "its class's score (the log odds of two classes is their difference)",
        "odds ratio",
    ),
    "ordinal": ("the log odds of a higher class", "odds ratio"),
    "cox": ("the logarithm of the hazard", "hazard ratio"),
}
MODELS = {
    "default": "What fit gives with no prior named: a blend of several priors.",
    CURVED: "The default with --smooth --interactions: columns may bend, and pairs interact.",
    GIVEN: "Pulled toward the prior that was given; for a prior file, the updated score.",
    PUBLISHED: "The prior file's coefficients, unchanged.",
    RECALIBRATED: "The prior file's coefficients times one fitted number, with a new intercept.",
    "tallying_prior": "Pulled toward equal weights.",
    "take_the_best_prior": "Pulled toward weights in which the strongest column dominates.",
    "correlation_prior": "Pulled toward weights that follow each column's correlation.",
    "tallying": "Equal weights, and nothing else.",
    "take_the_best": "Each column counts twice as much as the next strongest, and nothing else.",
    BASELINE: "Pulled toward zero: the usual remedy for a small table.",
    "unpenalized": "Ordinary regression, pulled toward nothing.",
}


def coefficient_meaning(model: Any) -> str:
    """Say how to read a coefficient."""
    quantity, classes = _FAMILIES[family_of(model)][0], class_names(model)
    if family_of(model) == "ordinal":
        quantity += f" ({' < '.join(classes)})"
    elif len(classes) == 2:
        quantity = f"the log odds of {classes[1]!r}"
    elif getattr(model, "competing_", None):
        quantity = "the logarithm of the event's own (cause-specific) hazard"
    average = "average " if getattr(model, "curves_", None) else ""
    return f"A coefficient is the {average}change in {quantity} per unit of its column."


def ratio_name(model: Any) -> str | None:
    """Name the exponential of a coefficient. Unordered classes have no single one."""
    return _FAMILIES[family_of(model)][1] if len(np.atleast_2d(model.coef_)) == 1 else None


def class_names(model: Any) -> list[str]:
    """Name a model's classes in the order of its coefficients: grades from the lowest."""
    classes = memory_of(model).classes
    return [] if classes is None else list(map(str, classes))


def role_summary(model: Any) -> list[str]:
    """Say which roles the fit had, and in which columns."""
    roles = [
        ROLES[role][0] + (f" from {column!r}" if column else "")
        for role, column in model.roles_.items()
    ]
    return [f"The fit had {', '.join(roles)}."] * bool(roles)


def follow_up_summary(outcome: Any) -> list[str]:
    """Say what a survival outcome's statuses and entries were taken for, if no table named them."""
    if not isinstance(outcome, Survival):
        return []
    entries = ["Each row is at risk only after its entry."] * (outcome.entry is not None)
    return [outcome.statuses.sentence, *entries]


def hazard_cautions(model: Any, data: Any) -> list[str]:
    """Say which terms clearly fail proportional hazards, if the model assumes those."""
    if not isinstance(data.outcome, Survival):
        return []
    return review(model, data, data.outcome.loss(data.weights, efron=model.ties == "efron"))


def model_table(model: Any) -> pd.DataFrame:
    """Return each coefficient, with its ratio and any interval, and beside any given one.

    A prior that was learned from the same rows is left out: it would seem to confirm them.
    """
    table, ratio = coefficient_table(model), ratio_name(model)
    lasso = bool(getattr(model, "l1_ratio", 0))
    has_prior = given_coefficients(model.prior) is not None
    shown = table[["prior", "fitted"] if has_prior else ["fitted"]].rename(
        columns={"prior": "given", "fitted": "coefficient"}
    )
    if ratio:
        with np.errstate(over="ignore"):
            table = np.exp(table).where(table["prior"].notna(), axis=0)
        if has_prior:
            shown[f"given {ratio}"] = table["prior"]
        shown[ratio] = table["fitted"]
    if "lower" in table:
        ends = table[["lower", "upper"]].dropna().map(number)
        shown["95% interval"] = (ends["lower"] + " to " + ends["upper"]).reindex(
            shown.index, fill_value=""
        )
    if lasso:
        moved = (table["fitted"] - table["prior"]).abs() > 0
        shown["left the prior"] = np.where(moved, "yes", "")
    return shown


def dispersion_summary(model: Any) -> list[str]:
    """Say how far the target scatters about its prediction, if the family estimates that."""
    if (dispersion := getattr(model, "dispersion_", None)) is None:
        return []
    counted = "the mean plus " if family_of(model) == "negative_binomial" else ""
    return [f"The variance is {counted}{number(dispersion)} times the squared mean."]


def bent_columns(model: Any) -> list[str]:
    """Name the columns whose curves clearly leave their straight lines, the furthest first."""
    sizes = np.atleast_2d(model.bend_sizes_).max(axis=0)
    return [feature_names(model)[j] for j in np.argsort(-sizes) if sizes[j] >= _NOTABLE]


def notable_pairs(model: Any) -> list[str]:
    """Name the pairs that clearly matter, the largest first."""
    return [pair for pair, size in model.pair_sizes_.items() if size >= _NOTABLE]


def curve_summary(model: Any) -> list[str]:
    """Say which columns bent and which pairs matter, if the model allows for either."""
    if not getattr(model, "curves_", None):
        return []
    bent, pairs, sentences = bent_columns(model), notable_pairs(model), []
    if model.curves_.basis.smooth.any():
        sentences.append(
            f"These columns bend: {listing(bent)}." if bent else "No column clearly bends."
        )
    if model.pair_sizes_:
        sentences.append(
            f"These pairs interact: {listing(pairs)}." if pairs else "No pair clearly interacts."
        )
    return sentences


def prior_shares(model: Any) -> list[str]:
    """Describe each prior after its share in the model, the largest first."""
    ranked = sorted(_shares(model).items(), key=lambda item: -item[1])
    return [f"{share:.0%}: {_prior_meaning(name)}" for name, share in ranked]


def learned_priors(model: Any) -> str | None:
    """Say that heuristics are no outside evidence, if the model has any."""
    if not _LEARNED & {_kind(name)[0] for name in _shares(model)}:
        return None
    signs = ", apart from the signs that you stated" if model.directions is not None else ""
    return f"These patterns were learned from the same rows{signs}. They are no outside evidence."


def _shares(model: Any) -> dict[str, float]:
    shares: defaultdict[str, float] = defaultdict(float)
    for name, share in getattr(model, "prior_weights_", {}).items():
        # A curved model has each prior in several forms.
        shares[name.split()[-1] if model.curves_ else name] += share
    return shares


def _kind(name: str) -> tuple[str, str]:
    """Split a prior's name from the number that a repeat gets."""
    kind = name.removeprefix("cautious_").rstrip("_0123456789")
    return kind, name.rpartition(kind)[2].lstrip("_")


def _prior_meaning(name: str) -> str:
    kind, repeat = _kind(name)
    return _PRIORS.get(kind, kind) + (f" (number {repeat})" if repeat else "")


def coefficient_table(model: Any) -> pd.DataFrame:
    """Return `prior` and `fitted` by column, and by class if there are many.

    The intercept follows each class's columns, and has no prior. An ordinal model has thresholds
    instead, and a Cox model neither. A Bayesian model adds `lower` and `upper`, a 95% interval.
    """
    constants, names = np.reshape(model.intercept_, (-1, 1)), [INTERCEPT]
    if getattr(model, "thresholds_", None) is not None:
        constants = model.thresholds_[None]
        names = [f"(threshold {low} | {high})" for low, high in pairwise(model.order_)]
    elif hasattr(model, "baseline_"):
        constants, names = np.empty((1, 0)), []
    fitted = np.hstack([np.atleast_2d(model.coef_), constants])
    prior = np.hstack([np.atleast_2d(model.prior_coef_), np.nan * constants])
    index = pd.Index([*feature_names(model), *names], name="column")
    if len(fitted) > 1:
        index = pd.MultiIndex.from_product([class_names(model), index], names=["class", "column"])
    columns = {"prior": prior, "fitted": fitted}
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
    if hasattr(model, "posterior_"):
        coef, intercept = model.posterior_["coef"], model.posterior_["intercept"]
        draws = np.dstack([coef, intercept])
        table["lower"], table["upper"] = np.quantile(draws, [0.025, 0.975], axis=(0, 1))
    return table


def score_tables(results: pd.DataFrame, *, paired: bool) -> dict[str, pd.DataFrame]:
    """Return for each metric of `compare` a table of "mean (error)", by model and training size."""
    scores = summarize(results)
    scores["size"] = scores["train_size"].astype(str) + (" objects" if paired else " rows")
    scores["text"] = [
        number(mean) + ("" if np.isnan(error) else f" ({number(error, 2)})")
        for mean, error in zip(scores["mean"], scores["se"], strict=True)
    ]
    return {
        str(metric): part.pivot_table("text", "model", "size", "first", sort=False).reset_index()
        for metric, part in scores.groupby("metric", sort=False)
    }
