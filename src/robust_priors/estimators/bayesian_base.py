"""What `BayesianRegressor` and `BayesianClassifier` share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from robust_priors._messages import (
    InputError,
    argument,
    check_choice,
    check_positive,
    checked_level,
    require,
    warn,
)
from robust_priors._typing import Floats
from robust_priors.bayes.diagnostics import LEAST_DRAWS, mixing
from robust_priors.bayes.model import Belief, Schedule, Shrinkage
from robust_priors.bayes.posterior import Posterior
from robust_priors.bayes.predictive import central_interval, linear_draws
from robust_priors.estimators import arguments, notices, predictors
from robust_priors.estimators.data import Data, read_data
from robust_priors.estimators.outliers import suspects, without_suspects
from robust_priors.estimators.table_model import TableModel
from robust_priors.priors import Fixed, Tallying, Zero
from robust_priors.solvers.sample import filled, observed_means

if TYPE_CHECKING:
    import pandas as pd

# Four gigabytes of draws.
_MOST_VALUES = 2**29
_SHRINKAGES = {shrinkage.name.lower(): shrinkage for shrinkage in Shrinkage}
# Past these, a mean's Monte Carlo error exceeds about a tenth of its standard deviation.
_WORST_R_HAT = 1.05
_LEAST_EFFECTIVE_SIZE = 100


class MixingWarning(ConvergenceWarning):
    """The chains disagree, or hold too few effective draws to be trusted."""


class BayesianModel(TableModel):
    """A linear model with a posterior. Subclasses supply the response."""

    _infer: Callable[..., Posterior]
    _refused_roles = ("sample_weight", "offset", "exposure")

    def __init__(
        self,
        prior: Any = "zero",
        *,
        shrinkage: str = "ridge",
        directions: Any = None,
        reference: Any = None,
        missing: str = "error",
        fit_intercept: bool = True,
        standardize: bool = True,
        draws: int = 1000,
        chains: int = 4,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.prior = prior
        self.shrinkage = shrinkage
        self.directions = directions
        self.reference = reference
        self.missing = missing
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.draws = draws
        self.chains = chains
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Draw from the posterior, and warn if the chains have mixed poorly.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,)

        Returns
        -------
        self
        """
        return self._fit_table(X, y)

    def _fit_data(self, data: Data) -> None:
        columns = data.columns
        if int(self.chains) * int(self.draws) * (columns.count + 3) > _MOST_VALUES:
            raise InputError(
                f"{self.chains:,} chains of {self.draws:,} draws of {columns.count:,} coefficients "
                f"are past the limit of {_MOST_VALUES:,} values. Ask for fewer draws."
            )
        belief = self._belief(columns)
        response = self._learn_response(data)
        if len(data) < 2:
            raise InputError("A Bayesian model needs at least 2 rows, but X has 1 sample.")
        slips = []
        if not data.is_settled:
            slips = suspects(data.X, data.extent)
            self.notices_ += notices.review(self, data, data.units, slips)
        self.training_range_ = without_suspects(data.extent, slips)
        self.fill_values_ = (
            observed_means(data.X, data.weights) if self.missing == "impute" else None
        )
        self._training = filled(data.X, self.fill_values_).copy(), response.copy()
        schedule = Schedule(
            int(self.chains), int(self.draws), _seed(self.random_state), self.n_jobs
        )
        posterior = self._infer(
            *self._training, belief, schedule,
            fit_intercept=bool(self.fit_intercept), standardize=bool(self.standardize),
        )  # fmt: skip
        self.posterior_, self.moments_ = posterior.draws, posterior.moments
        self.coef_ = self._shaped(posterior.moments["coef"][0])
        self.intercept_ = self._shaped(posterior.moments["intercept"][0])
        self.prior_coef_ = self._shaped(posterior.centre)
        if not posterior.independent:
            self._warn_of_poor_mixing()

    def sample_predictive(self, X: Any, random_state: Any = None) -> NDArray[Any]:
        """Return a new response for each posterior draw and row: (chains, draws, n_rows).

        The noise is seeded by `random_state`, or else by the model's own.
        """
        features = self._features(X)
        seed = _seed(self.random_state if random_state is None else random_state)
        # The second word keeps this stream apart from those that made the posterior.
        rng = np.random.default_rng([seed, 2])
        return self._simulate(linear_draws(self.posterior_, features), rng)

    def summary(self, level: float = 0.95) -> "pd.DataFrame":
        """Describe each coefficient, and then ``(intercept)`` and the scales, such as ``(tau)``.

        Returns
        -------
        DataFrame
            With the columns `prior` (a coefficient's centre), `mean`, `sd`, `lower` and
            `upper` (the central interval at `level`), `p_positive`, `r_hat` (rank-normalised
            and split) and `ess` (the bulk effective sample size).
        """
        import pandas as pd

        check_is_fitted(self)
        labels, draws = self._labelled_draws()
        pooled = draws.reshape(-1, len(labels)).T
        mean, sd = np.column_stack([self.moments_[name] for name in self._parameters()])
        lower, upper = central_interval(pooled, checked_level(level)).T
        r_hat, ess = mixing(draws)
        prior = np.full(len(labels), np.nan)
        prior[: self.prior_coef_.size] = self.prior_coef_.ravel()
        columns = {"prior": prior, "mean": mean, "sd": sd, "lower": lower, "upper": upper}
        columns |= {"p_positive": (pooled > 0).mean(axis=1), "r_hat": r_hat, "ess": ess}
        return pd.DataFrame(columns, pd.Index(labels, name="parameter"))

    def to_arviz(self, X: Any = None, y: Any = None) -> Any:
        """Return the posterior, the response and each row's log likelihood, for ArviZ.

        That is an ``InferenceData`` under ArviZ 0.23 and a ``DataTree`` under 1.x. `X` and `y`
        default to the training rows; a loaded model needs them, since its file holds no data.
        """
        arviz = require("arviz", "arviz")
        features, response = self._observed(X, y)
        eta = linear_draws(self.posterior_, features)
        groups = {
            "posterior": {name: self.posterior_[name] for name in self._parameters()},
            "log_likelihood": {"y": self._log_likelihood(eta, response)},
            "observed_data": {"y": response},
        }
        axes = {
            "coords": {"column": predictors.feature_names(self)},
            "dims": {"coef": ["column"], "y": ["row"]},
        }
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(**groups, **axes)
        return arviz.from_dict(groups, **axes)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "posterior_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "impute"
        return tags

    def _learn_response(self, data: Data) -> Floats:
        """Return the outcome as one number for each row, or raise if the model cannot take it."""
        raise NotImplementedError

    def _shaped(self, values: Floats) -> Any:
        """Give a mean the shape that scikit-learn's linear models have."""
        raise NotImplementedError

    def _simulate(self, eta: Floats, rng: np.random.Generator) -> NDArray[Any]:
        raise NotImplementedError

    def _log_likelihood(self, eta: Floats, response: Floats) -> Floats:
        raise NotImplementedError

    def _check_settings(self) -> None:
        check_choice("shrinkage", self.shrinkage, list(_SHRINKAGES))
        check_choice("missing", self.missing, ["error", "impute"])
        check_choice("fit_intercept", self.fit_intercept, [True, False])
        check_choice("standardize", self.standardize, [True, False])
        check_positive("chains", self.chains, whole=True)
        check_positive("draws", self.draws, whole=True)
        if self.draws < LEAST_DRAWS:
            raise InputError(
                f"{argument('draws')} must be at least {LEAST_DRAWS}, not {self.draws}."
            )

    def _belief(self, columns: arguments.Columns) -> Belief:
        directions = arguments.resolve_directions(self.directions, columns)
        candidates = arguments.resolve_priors(self.prior, columns, directions)
        shrinkage, zeros = _SHRINKAGES[self.shrinkage], np.zeros(columns.count)
        match candidates:
            case [Tallying()]:
                unsigned = directions[0] == 0
                return Belief(shrinkage, zeros, directions[0] + unsigned, True, unsigned)
            case [Zero() | Fixed()] if directions.any():
                raise InputError('A Bayesian model uses directions only with prior="tallying".')
            case [Zero()]:
                centre, pattern = zeros, zeros
            case [Fixed(curves=curves)] if curves:
                raise InputError("A Bayesian model is straight, but this prior has curves.")
            case [Fixed(coef=coef, rescale=rescale, se=se)]:
                if se is not None:
                    ignored = (
                        "A Bayesian model takes the prior's coefficients, not their precision."
                    )
                    self.notices_ += notices.said([ignored])
                centre, pattern = (zeros, coef[0]) if rescale else (coef[0], zeros)
            case _:
                raise InputError(
                    f"A Bayesian model cannot take prior={self.prior!r}: a centre that is learned "
                    "or chosen from the training rows would count them twice. "
                    'Use "zero", "tallying" or fixed coefficients.'
                )
        return Belief(shrinkage, centre, pattern, False, zeros.astype(bool))

    def _features(self, X: Any) -> Floats:
        return filled(super()._features(X), self.fill_values_)

    def _observed(self, X: Any, y: Any) -> tuple[Floats, Floats]:
        check_is_fitted(self)
        if X is None and y is None and hasattr(self, "_training"):
            return self._training
        if X is None or y is None:
            raise InputError("Pass both X and y: a loaded model does not hold its training rows.")
        data = read_data(self, X, y, {}, "judge")
        return self._features(data), data.outcome.observed[0]

    def _parameters(self) -> list[str]:
        """Name what varies between draws: an intercept that is not fitted stays at 0."""
        names = ("coef", "intercept", "sigma", "tau", "k")
        return [name for name in names if name in self.posterior_ and self.posterior_[name].any()]

    def _labelled_draws(self) -> tuple[list[str], Floats]:
        """Return a label for each scalar, and the draws: (chains, draws, scalars)."""
        names = self._parameters()
        labels = predictors.feature_names(self) + [f"({name})" for name in names[1:]]
        return labels, np.dstack([self.posterior_[name] for name in names])

    def _warn_of_poor_mixing(self) -> None:
        labels, draws = self._labelled_draws()
        r_hat, ess = mixing(draws)
        if r_hat.max() > _WORST_R_HAT or ess.min() < _LEAST_EFFECTIVE_SIZE:
            warn(
                f"The chains mixed poorly: R-hat reaches {r_hat.max():.2f} for "
                f"{labels[r_hat.argmax()]!r}, and the effective sample size falls to "
                f"{ess.min():.0f} for {labels[ess.argmin()]!r}. Raise "
                f"{argument('draws')} above {self.draws}.",
                MixingWarning,
            )


def _seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**63, dtype=np.int64))
