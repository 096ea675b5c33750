"""What a fit points out about its data, its priors and its result.

The sentences that are returned become `notices_`, which a model file keeps. So they hold no cell
and no row number; what is said aloud may.
"""

import logging
from typing import Any

import numpy as np

from robust_priors._messages import InputError, argument, listing, notify
from robust_priors._typing import Floats
from robust_priors.estimators import arguments, outliers
from robust_priors.estimators.data import Data, family_of
from robust_priors.priors import Fixed
from robust_priors.selection.ranges import Outliers
from robust_priors.selection.units import Units
from robust_priors.tables.layout import row_listing
from robust_priors.tables.published import Published, as_published

# Standard errors by which the data must oppose all stated signs together, or a single one.
_ALL_CONTRADICTED, _ONE_CONTRADICTED = 2.0, 3.0
# Standard deviations of a score on a log scale: few real ones pass the first, and none the second.
_WIDE_SCORE, _ABSURD_SCORE = 2.0, 8.0


def said(sentences: list[str]) -> list[str]:
    """Say some notices aloud, and return them."""
    for sentence in sentences:
        notify(sentence)
    return sentences


def review(model: Any, data: Data, units: Units, slips: list[Outliers] | None) -> list[str]:
    """Say how rows are read for a model, and where they and its arguments disagree.

    `slips` are the suspect cells of X, or None if none were looked for.
    """
    target = (data.columns.encoding and data.columns.encoding.target) or "y"
    notices = report_gaps(data.X, data.columns, data.rows) if model.missing == "impute" else []
    if slips is not None:
        notices += _report_slips(data, slips, target)
    sentences = [*describe_units(data, units), *data.outcome.advice(target)]
    if model.directions is not None:
        sentences += _contrary_signs(model, data, units)
    if not isinstance(model.prior, str):
        for prior in arguments.listed_priors(model.prior):
            sentences += _doubts_of_score(prior, family_of(model), data, units)
    return notices + said(sentences)


def overruled_signs(directions: Floats, coef: Floats, data: Data) -> list[str]:
    """Name the coefficients that came out against their stated signs."""
    wrong = np.flatnonzero((directions * coef < 0).any(axis=0))
    if not wrong.size:
        return []
    names = listing(np.array(data.columns.names)[wrong])
    return [
        f"The fitted sign of {names} is not the stated one. A direction is a belief that the rows "
        f"can overrule: to enforce a sign, use {argument('bounds')}."
    ]


def report_gaps(X: Any, columns: arguments.Columns, rows: Any) -> list[str]:
    """Count the cells that are imputed. That was asked for, so it is logged as information."""
    if not isinstance(X, np.ndarray) or not np.isnan(X.sum()):
        return []
    encoding = columns.as_encoding()
    gaps = encoding.gaps(X)
    names = listing(np.array(encoding.names)[gaps.any(axis=0)])
    sentence = (
        f"Imputed {gaps.sum()} empty cell(s) of {names} with the column's average in the training "
        "data"
    )
    notify(f"{sentence} ({row_listing(rows[gaps.any(axis=1)])}).", logging.INFO)
    return [f"{sentence}."]


def _report_slips(data: Data, slips: list[Outliers], target: str) -> list[str]:
    """Warn of the cells that lie far from the rest of their column, and keep only its name."""
    found = [(data.columns.as_encoding(), slips)] if slips else []
    y = data.outcome.measurements
    if y is not None and (far := outliers.suspects(y.T)):
        labels = [target] if len(y) == 1 else [f"{target}[{k}]" for k in range(len(y))]
        found.append((arguments.Columns(len(y), labels).as_encoding(), far))
    if not found:
        return []
    outliers.warn_of_outliers(
        [text for each in found for text in outliers.describe_outliers(*each, data.rows)]
    )
    names = [encoding.feature_names[each.column] for encoding, some in found for each in some]
    return [
        f"Some cells of {listing(names)} lie far outside the range of the others, as slips and "
        "codes for missing do. One such cell can hide an effect."
    ]


def describe_units(data: Data, units: Units) -> list[str]:
    """Say how y and the weights are read, and whether rows are taken for copies of others."""
    sentences = data.outcome.reading(grouped=data.groups is not None)
    if units.copies is not None:
        sentences.append(
            f"The {len(data)} rows are {units.copies.max() + 1} sets of rows too alike for chance, "
            "such as repeats or one subject's visits. Each set is held out whole."
        )
    return sentences + describe_weights(data, units)


def describe_weights(data: Data, units: Units) -> list[str]:
    """Say how any weights are read."""
    if "sample_weight" not in data.roles:
        return []
    total = f"{units.n_observations:,.0f}"
    if units.weight_kind == "counts":
        reading, other = f"counts, of {total} observations in all", "relative"
    else:
        reading, other = f"relative weights, worth {total} observations", "counts"
    is_inferred = data.weight_kind == "auto" and not data.outcome.weights_are_trials
    doubt = f" If they are not, say {argument('weight_kind', other)}." * is_inferred
    return [f"Read the weights as {reading}.{doubt}"]


def _contrary_signs(model: Any, data: Data, units: Units) -> list[str]:
    """Point out stated signs that the rows flatly contradict, each column taken alone."""
    if (signal := data.outcome.signal(data.weights)) is None:
        return []
    signs = arguments.resolve_directions(model.directions, data.columns)[0]
    stated = np.flatnonzero(signs)
    signed = _centred(data, stated) * signs[stated]
    tally = (signed / np.where(signed.any(axis=0), signed.std(axis=0), 1)).sum(axis=1)
    z = _association(np.column_stack([signed, tally]), signal, data, units)
    if z[-1] < -_ALL_CONTRADICTED and (other := data.outcome.other_class("The directions give")):
        return other
    wrong = [data.columns.names[j] for j in stated[z[:-1] < -_ONE_CONTRADICTED]]
    source = argument("directions")
    return [
        f"Taken alone, {listing(wrong)} clearly runs against its {source}. Check the sign."
    ] * bool(wrong)


def _doubts_of_score(prior: Any, family: str, data: Data, units: Units) -> list[str]:
    """Refuse earlier coefficients that are on another scale, and point out unlikely ones."""
    published = as_published(prior, data.columns.table_names)
    if published:
        published.check_link(family)
    sentences = list(published.notices) if published else []
    score = arguments.as_score(published or prior)
    if score is None or family == "gaussian":
        return sentences
    if (signal := data.outcome.signal(data.weights)) is None:
        return sentences
    coef = data.columns.values("prior", score.coef, 0.0)[0]
    used = np.flatnonzero(coef)
    centred = _centred(data, used)
    sentences += _pasted_ratios(published or score, centred, coef[used])
    if _association(centred @ coef[used, None], signal, data, units)[0] < 0:
        sentences += data.outcome.other_class("The prior gives")
    return sentences


def _pasted_ratios(score: Published | Fixed, centred: Floats, coef: Floats) -> list[str]:
    """Point out coefficients that make far more sense as ratios, and refuse an absurd table."""
    is_table = isinstance(score, Published)
    is_certain = (score.ratio or score.family) if isinstance(score, Published) else score.rescale
    if is_certain or (coef < 0).any():
        return []
    as_given, as_ratios = (centred @ np.column_stack([coef, np.log(coef)])).std(axis=0)
    if as_given < _WIDE_SCORE or as_ratios > min(_WIDE_SCORE, as_given / 2):
        return []
    remedy = "name their column odds_ratio, hazard_ratio or rate_ratio instead of coef"
    sentence = (
        "The prior's coefficients are all positive and very large, as if they were ratios. If so, "
        f"{remedy if is_table else 'give their logarithms'}."
    )
    if is_table and as_given > _ABSURD_SCORE:
        raise InputError(sentence)
    return [sentence]


def _centred(data: Data, columns: Any) -> Floats:
    """Return some columns less their means, with 0 for a gap."""
    X = data.X[:, columns] if isinstance(data.X, np.ndarray) else data.X[:, columns].toarray()
    means = np.nansum(X, axis=0) / np.maximum(np.count_nonzero(X == X, axis=0), 1)
    return np.nan_to_num(X - means)


def _association(scores: Floats, signal: Floats, data: Data, units: Units) -> Floats:
    """Return each score's correlation with the outcome, in standard errors."""
    shares = data.weights / data.weights.sum()
    scores, signal = scores - shares @ scores, signal - shares @ signal
    spread = np.sqrt(shares @ np.square(signal)) * np.sqrt(shares @ np.square(scores))
    correlations = (shares * signal) @ scores / np.where(spread > 0, spread, np.inf)
    return correlations * np.sqrt(units.n_observations)
