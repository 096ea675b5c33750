"""How far a model moves when it is refitted to bootstrap samples."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from robust_priors._messages import InputError, check_positive
from robust_priors._progress import with_progress
from robust_priors._typing import Floats
from robust_priors.estimators.base import PriorModel
from robust_priors.estimators.bayesian_base import BayesianModel
from robust_priors.estimators.data import Data
from robust_priors.evaluation.refitting import predicted, read_study, refit, reviewed, trying_out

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
    model: Any,
    X: Any,
    y: Any,
    repeats: int = 200,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    strata: Any = None,
    random_state: Any = 0,
) -> Stability:
    """Refit a model to bootstrap samples, choosing its prior and theta anew each time.

    Rows of the same `groups`, and rows that are too alike for chance, are drawn together; of paired
    comparisons, the objects are drawn. A row that is drawn twice stays in one fold of the refit,
    which would otherwise be tested on its own training rows. A refit has 5 folds unless the model's
    `cv` is set. The other arguments are those of `fit`, and roles that the model took from columns
    of X need not be given again.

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
    roles = {"groups": groups, "sample_weight": sample_weight, "offset": offset, "strata": strata}
    given = read_study(model, X, y, roles)
    data, rng = reviewed(model, given), np.random.default_rng(random_state)
    listed = data.take(np.arange(0, len(data), (len(data) - 1) // _MOST_ROWS + 1))
    coefs, refits = [], []
    with trying_out():
        whole = refit(model, given)
        first, coef = predicted(whole, listed), whole.coef_.ravel()
        if getattr(model, "cv", _FOLDS) is None and not data.n_objects:
            model = clone(model).set_params(cv=_FOLDS)
        for _ in with_progress(range(repeats), repeats, "Refitting"):
            again = refit(model, _bootstrap(data, rng))
            coefs.append(again.coef_.ravel())
            refits.append(data.outcome.followed(predicted(again, listed), first))
    fitted, names = data.outcome.followed(first, first), pd.Index(data.columns.names, name="column")
    if len(coef) > len(names):
        names = pd.MultiIndex.from_product([pd.Index(whole.classes_, name="class"), names])
    rows = X.index[listed.rows] if isinstance(X, pd.DataFrame) else listed.rows
    return Stability(
        _ranges(coef, coefs, names).assign(same_sign=np.mean(np.sign(coefs) == np.sign(coef), 0)),
        _ranges(fitted, refits, rows).assign(mean_change=np.abs(refits - fitted).mean(axis=0)),
    )


def _bootstrap(data: Data, rng: np.random.Generator) -> Data:
    """Draw a sample that has every class, or some events."""
    units = np.arange(len(data)) if data.clusters is None else data.clusters
    classes, n_units = data.outcome.balanced, units.max() + 1
    for _ in range(_MOST_DRAWS):
        if data.weight_kind == "counts" and data.clusters is None and data.weights.max() > 1:
            counts = rng.multinomial(round(data.weights.sum()), data.weights / data.weights.sum())
            index, sample = np.flatnonzero(counts), replace(data, weights=counts.astype(float))
        else:
            # A pair is there once for each draw of its one object with each draw of the other.
            times = np.bincount(rng.choice(n_units, n_units), None, n_units)[units]
            index = np.arange(len(data)).repeat(times.reshape(len(data), -1).prod(axis=1))
            sample = data if data.n_objects else replace(data, copies=units)
        if index.size and (classes is None or np.isin(classes, classes[index]).all()):
            return sample.take(index)
    raise InputError("Hardly any bootstrap sample holds every class. Merge the rarest classes.")


def _ranges(fitted: Floats, refits: list[Floats], index: Any) -> pd.DataFrame:
    lower, upper = np.quantile(refits, [0.025, 0.975], axis=0)
    return pd.DataFrame({"fitted": fitted, "lower": lower, "upper": upper}, index)
