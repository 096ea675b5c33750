"""Reading the results of `compare`."""

import pandas as pd

from robust_priors.evaluation.lineup import BASELINE, CURVED, DEFAULT, GIVEN

METRIC_NAMES = {
    "deviance": "deviance",
    "mse": "squared error",
    "log_loss": "log loss",
    "accuracy": "accuracy",
    "c_index": "C-index",
}
HIGHER_IS_BETTER = frozenset({"accuracy", "c_index"})
# A gain is clear past this many standard errors, and worth a richer model past this share.
_CLEAR, _WORTHWHILE = 2, 0.01


def summarize(results: pd.DataFrame) -> pd.DataFrame:
    """Return the `mean` and its standard error `se` for each metric, model and training size.

    The error is over the random splits of this table. It does not cover how the table
    itself differs from new data.

    Examples
    --------
    >>> results = pd.DataFrame(
    ...     {"model": "ridge", "train_size": 20, "repeat": [0, 1], "metric": "mse", "value": [1, 3]}
    ... )
    >>> summarize(results)
      metric  model  train_size  mean   se
    0    mse  ridge          20   2.0  1.0
    """
    groups = results.groupby(["metric", "model", "train_size"], sort=False)["value"]
    return groups.agg(mean="mean", se="sem").reset_index()


def main_metric(results: pd.DataFrame) -> str:
    """Return the first of deviance, squared error, log loss and accuracy that every model has."""
    coverage = results.groupby("metric")["model"].nunique()
    return next(metric for metric in METRIC_NAMES if coverage.get(metric) == coverage.max())


def verdict(results: pd.DataFrame) -> str:
    """Say which model did best, and how the default and any given prior did beside ridge.

    Both are judged over all training sizes, each size counting in proportion to its loss.

    Examples
    --------
    >>> results = pd.DataFrame({"model": ["default", "ridge"] * 2, "repeat": [0, 0, 1, 1]})
    >>> verdict(results.assign(train_size=20, metric="mse", value=[8, 10, 9, 10]))
    'Least squared error: default. The default has 15.0% less than ridge (standard error 5.0%).'
    """
    metric = main_metric(results)
    loss = results[results["metric"] == metric].pivot(
        index=["train_size", "repeat"], columns="model", values="value"
    )
    name = METRIC_NAMES[metric]
    if metric in HIGHER_IS_BETTER:
        loss, name = 1 - loss, "error rate"
    reference = loss[BASELINE] if BASELINE in loss else loss.mean(axis=1)
    typical = reference.groupby("train_size").transform("mean").replace(0, 1)
    relative = loss.div(typical, axis=0).groupby("repeat").mean()
    sentences = [f"Least {name}: {relative.mean().idxmin()}."]
    for model, subject in {DEFAULT: "The default", GIVEN: "The given prior"}.items():
        if model in loss and BASELINE in loss:
            gain = relative[BASELINE] - relative[model]
            error = f" (standard error {gain.sem():.1%})" if len(gain) > 1 else ""
            side = "less" if gain.mean() >= 0 else "more"
            sentences.append(f"{subject} has {abs(gain.mean()):.1%} {side} than ridge{error}.")
    if CURVED in loss and DEFAULT in loss:
        gain = (relative[DEFAULT] - relative[CURVED]) / (relative[DEFAULT].mean() or 1)
        if gain.mean() > max(_CLEAR * gain.sem(), _WORTHWHILE) and len(gain) > 1:
            sentences.append(
                f"The curved model is clearly better, with {gain.mean():.1%} less than the "
                "default: use smooth and interactions."
            )
    return " ".join(sentences)
