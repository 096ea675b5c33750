"""What the terminal and the pages both say about a model, in plain words."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from robust_priors._messages import listing
from robust_priors.estimators.predictors import feature_names
from robust_priors.evaluation.lineup import BASELINE, CURVED, GIVEN, PUBLISHED, RECALIBRATED
from robust_priors.evaluation.summary import summarize
from robust_priors.report.page import number

INTERCEPT = "(intercept)"
# A bend or pair matters from this share of the standard deviation of the linear predictor.
_NOTABLE = 0.1

_PRIORS = {
    "zero": "no effect of any column",
    "fixed": "the coefficients of the prior file",
    "tallying": "all columns count equally",
    "take_the_best": "the strongest column dominates",
    "correlation": "each column counts by its correlation with the target",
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
    counts = getattr(model, "family", None) == "poisson"
    quantity = "the logarithm of the expected count" if counts else "the prediction"
    if classes := [str(label) for label in getattr(model, "classes_", ())]:
        quantity = f"the log odds of {classes[1]!r}"
        if len(classes) > 2:
            quantity = "its class's score (the log odds of two classes is their difference)"
    average = "average " if getattr(model, "curves_", None) else ""
    return f"A coefficient is the {average}change in {quantity} per unit of its column."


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
    shares: defaultdict[str, float] = defaultdict(float)
    for name, share in getattr(model, "prior_weights_", {}).items():
        # A curved model has each prior in several forms.
        shares[name.split()[-1] if model.curves_ else name] += share
    ranked = sorted(shares.items(), key=lambda item: -item[1])
    return [f"{share:.0%}: {_prior_meaning(name)}" for name, share in ranked]


def _prior_meaning(name: str) -> str:
    meaning = _PRIORS.get(name.removeprefix("cautious_").rstrip("_0123456789"))
    return f"{meaning} ({name})" if meaning else name


def coefficient_table(model: Any) -> pd.DataFrame:
    """Return `prior`, `fitted` and `difference` by column, and by class if there are many.

    The intercept follows each class's columns. It has no prior. A Bayesian model adds a 95%
    interval, and an L1 term says which coefficients left the prior.
    """
    fitted = np.column_stack([np.atleast_2d(model.coef_), np.ravel(model.intercept_)])
    prior = np.column_stack([np.atleast_2d(model.prior_coef_), np.full(len(fitted), np.nan)])
    index = pd.Index([*feature_names(model), INTERCEPT], name="column")
    if len(fitted) > 1:
        classes = [str(label) for label in model.classes_]
        index = pd.MultiIndex.from_product([classes, index], names=["class", "column"])
    columns = {"prior": prior, "fitted": fitted, "difference": fitted - prior}
    table = pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)
    if hasattr(model, "posterior_"):
        coef, intercept = model.posterior_["coef"], model.posterior_["intercept"]
        draws = np.dstack([coef, intercept])
        table["95% from"], table["to"] = np.quantile(draws, [0.025, 0.975], axis=(0, 1))
    if getattr(model, "l1_ratio", 0):
        table["left the prior"] = np.where(table["difference"].abs() > 0, "yes", "")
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
