"""How far a model moves when it is refitted to bootstrap samples."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from robust_priors._messages import InputError, check_positive
from robust_priors._progress import with_progress
from robust_priors._typing import Floats, Indices
from robust_priors.estimators import inputs
from robust_priors.estimators.base import PriorModel
from robust_priors.estimators.bayesian_base import BayesianModel
from robust_priors.estimators.predictors import encoded, feature_names
from robust_priors.estimators.splitting import checked_groups, group_numbers
from robust_priors.evaluation.rows import Rows, trying_out
from robust_priors.evaluation.scoring import family_of
from robust_priors.tables.frames import as_pandas

# The predictions of all refits are held at once, for at most this many rows.
_MOST_ROWS = 20_000
_MOST_DRAWS = 100
# Half the usual folds halve the time, and hardly change a refit.
_FOLDS = 5


@dataclass(frozen=True)
class Stability:
    """The spread of bootstrap refits.

    These are not confidence intervals. Every refit is pulled toward its prior, so all can agree
    and be wrong together.

    Attributes
    ----------
    coefficients : DataFrame
        By column: `fitted` on all rows, the `lower` and `upper` end of the middle 95% of the
        refits, and the share of them that have the `same_sign`.
    predictions : DataFrame
        By row: `fitted`, `lower`, `upper`, and the refits' `mean_change` from `fitted`. For two
        classes these are chances of the second, for more those of the row's most probable class,
        and for survival log hazards relative to the average row. Of over 20,000 rows, evenly
        spaced ones are listed.
    """

    coefficients: pd.DataFrame
    predictions: pd.DataFrame


def stability(
    model: Any, X: Any, y: Any, repeats: int = 200, *, groups: Any = None,
    sample_weight: Any = None, offset: Any = None, strata: Any = None, random_state: Any = 0,
) -> Stability:  # fmt: skip
    """Refit a model to bootstrap samples, choosing its prior and theta anew each time.

    Rows of the same `groups` are drawn together. A row that is drawn twice stays in one fold of
    the refit, which would otherwise be tested on its own training rows. A refit has 5 folds unless
    the model's `cv` is set. The other arguments are
    those of `fit`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from robust_priors import PriorRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> stability(PriorRegressor(), X[:100], y[:100], 20).coefficients.loc["s5", "same_sign"].item()
    1.0
    """
    check_positive("repeats", repeats, whole=True)
    if not isinstance(model, PriorModel | BayesianModel):
        raise InputError(f"stability takes one of our linear models, not a {type(model).__name__}.")
    rows = _rows(model, X, y, offset, strata)
    n_rows, classes = len(rows.y), rows.classes(is_classifier(model))
    if sample_weight is not None:
        rows = replace(rows, sample_weight=inputs.checked_weights(sample_weight, n_rows))
    groups = checked_groups(groups, n_rows)
    rows = replace(rows, groups=None if groups is None else group_numbers(groups))
    whole, shown = rows.fit(model), np.arange(0, n_rows, (n_rows - 1) // _MOST_ROWS + 1)
    rows = rows.as_read_by(whole)
    listed, rng = rows.take(shown), np.random.default_rng(random_state)
    fitted = _predictions(whole, listed)
    column = np.ones(len(shown), np.intp) if fitted.shape[1] == 2 else fitted.argmax(axis=1)
    coefs, predictions = [], []
    if getattr(model, "cv", _FOLDS) is None:
        model = clone(model).set_params(cv=_FOLDS)
    for _ in with_progress(range(repeats), repeats, "Refitting"):
        with trying_out():
            refit = _bootstrap(rows, classes, rng).fit(model)
        coefs.append(refit.coef_.ravel())
        predictions.append(_predictions(refit, listed)[np.arange(len(shown)), column])
    coef, fitted = whole.coef_.ravel(), fitted[np.arange(len(shown)), column]
    names = pd.Index(feature_names(whole), name="column")
    if len(coef) > len(names):
        names = pd.MultiIndex.from_product([pd.Index(whole.classes_, name="class"), names])
    return Stability(
        _ranges(coef, coefs, names).assign(same_sign=np.mean(np.sign(coefs) == np.sign(coef), 0)),
        _ranges(
            fitted, predictions, X.index[shown] if isinstance(X, pd.DataFrame) else shown
        ).assign(mean_change=np.abs(predictions - fitted).mean(axis=0)),
    )


def _rows(model: Any, X: Any, y: Any, offset: Any, strata: Any) -> Rows:
    """Encode the table once, so that every refit has the same columns and reference levels."""
    if isinstance(strata, str):
        strata, X = as_pandas(X)[strata], as_pandas(X).drop(columns=strata)
    X = encoded(clone(model), X, offset if isinstance(offset, str) else None)
    X = X if hasattr(X, "shape") else np.asarray(X)
    if family_of(model) == "cox":
        values = inputs.checked_survival(y, X.shape[0])
    else:
        values = inputs.checked_target(y, X.shape[0])
        if (order := inputs.ordered_classes(y)) is not None and family_of(model) == "ordinal":
            values = pd.Index(order).get_indexer(values)
    return Rows(
        X, values, strata=None if strata is None else np.asarray(strata),
        offset=None if offset is None or isinstance(offset, str) else np.asarray(offset),
    )  # fmt: skip


def _bootstrap(rows: Rows, classes: Indices | None, rng: np.random.Generator) -> Rows:
    """Draw a sample that has every class, or some events."""
    units = np.arange(len(rows.y)) if rows.groups is None else rows.groups
    for _ in range(_MOST_DRAWS):
        if rows.weight_kind == "counts" and rows.groups is None and rows.weights.max() > 1:
            counts = rng.multinomial(round(rows.weights.sum()), rows.weights / rows.weights.sum())
            index, sample = (
                np.flatnonzero(counts),
                replace(rows, sample_weight=counts.astype(float)),
            )
        else:
            times = np.bincount(rng.choice(units.max() + 1, units.max() + 1), None, units.max() + 1)
            index, sample = np.arange(len(units)).repeat(times[units]), replace(rows, groups=units)
        if classes is None or np.isin(classes, classes[index]).all():
            return sample.take(index)
    raise InputError("Hardly any bootstrap sample holds every class. Merge the rarest classes.")


def _predictions(model: Any, rows: Rows) -> Floats:
    """Return them as (rows, classes), or as one column."""
    extras = {} if rows.offset is None else {"offset": rows.offset}
    with trying_out():
        if is_classifier(model):
            return model.predict_proba(rows.X, **extras)
        predicted = model.predict(rows.X, **extras)
    return (predicted - predicted.mean() * (family_of(model) == "cox"))[:, None]


def _ranges(fitted: Floats, refits: list[Floats], index: Any) -> pd.DataFrame:
    lower, upper = np.quantile(refits, [0.025, 0.975], axis=0)
    return pd.DataFrame({"fitted": fitted, "lower": lower, "upper": upper}, index)
