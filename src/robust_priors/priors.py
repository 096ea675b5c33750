"""Priors: functions from a training set to the centre that coefficients shrink toward.

A prior is any object with a ``name`` and a ``learn`` method (see `Prior`). It is learned
anew in every fold of a cross-validation, so it may look at the response freely.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from scipy.optimize import brentq

from robust_priors._caching import cached_property
from robust_priors._messages import InputError
from robust_priors._typing import Flags, Floats, Indices
from robust_priors.rules import RULES
from robust_priors.solvers.basis import ridge_basis
from robust_priors.solvers.problem import Problem
from robust_priors.solvers.sample import Sample

# Validities this close are tied, so that rounding, and with it row order, decides nothing.
VALIDITY_TIE = 1e-12
# Log odds of this root mean square are past those of any classes that overlap.
_SEPARATING_SCORE = 100.0


class Anchor(NamedTuple):
    """What a prior learns: where each coefficient is pulled, and how loosely.

    Attributes
    ----------
    centre : ndarray of shape (n_columns,)
        Coefficients, in the units of X.
    slack : ndarray of shape (n_columns,), optional
        Positive. A column with twice the slack strays twice as far at the same penalty.
        The default is 1 for every column.
    """

    centre: Floats
    slack: Floats | None = None

    @classmethod
    def stacked(cls, anchors: "list[Anchor]") -> "Anchor":
        """Return several anchors as one, with a first axis for them."""
        centres = np.array([anchor.centre for anchor in anchors])
        if all(anchor.slack is None for anchor in anchors):
            return cls(centres)
        ones = np.ones_like(centres[0])
        return cls(centres, np.array([ones if slack is None else slack for _, slack in anchors]))


class TrainingData:
    """One fold's training rows, and the summaries of them that priors are made from.

    Attributes
    ----------
    scale : ndarray of shape (n_columns,)
        Each column's standard deviation if the estimator standardises, else 1.
    known_directions : ndarray of shape (n_columns,)
        The user's `directions`: +1, -1, or 0 where the sign is to be learned.
    response : int
        With three or more classes, the position of the class being fitted; else 0. The priors of
        this module are given all classes at once, as a slice, and every array an axis for them,
        after any for the folds.
    """

    def __init__(
        self,
        problem: Problem,
        sample: Sample,
        index: Indices,
        response: int | slice,
        scale: Floats,
        known_directions: Floats,
    ) -> None:
        self._problem, self._sample, self._index = problem, sample, index
        self.response = response
        self.scale = scale
        self.known_directions = known_directions[response]

    @cached_property
    def X(self) -> Floats:
        """The predictors, in the user's units: (n_rows, n_columns)."""
        return self._sample.X[self._index]

    @property
    def y(self) -> Floats:
        """The response; for a classifier, 1 for the class being fitted and 0 for the rest."""
        return self._sample.y[self.response][..., self._index]

    @property
    def weights(self) -> Floats:
        """The rows' weights, all positive."""
        return self._sample.weights[self._index]

    @property
    def offset(self) -> Floats:
        """The rows' offsets."""
        return self._sample.offset[self.response][..., self._index]

    @property
    def n_observations(self) -> float:
        """The number of rows, a row with a whole-number weight counting that many times."""
        return self._problem.design.total_weight * self._sample.observations_per_weight

    @cached_property
    def validities(self) -> Floats:
        """How well each column alone predicts the response, from -1 to 1.

        This is the correlation or, without an intercept, ``sum(x * y) / sum(|x * y|)``.
        """
        design, residual = self._problem.design, self._problem.residual[self.response]
        if not self._sample.fit_intercept:
            return cue_validities(design.rows, residual)
        sizes = np.sqrt(design.squares * np.vecdot(residual, residual)[..., None])
        return _tidy_ratio(residual @ design.rows, sizes)

    @cached_property
    def directions(self) -> Floats:
        """Each column's known direction, or else the sign of its validity.

        A column that is constant in these rows gets 0, since nothing tells its units.
        """
        directions = cue_directions(self.validities, self.known_directions)
        return np.where(self._problem.design.squares > 0, directions, 0.0)

    def rescaled(self, coef: Floats) -> Floats:
        """Return ``k * coef`` for the ``k >= 0`` that best fits these rows.

        ``k`` is the maximum-likelihood value or, where `coef` separates the classes,
        Platt's finite one. Of several classes, each gets its own.
        """
        design, problem = self._problem.design, self._problem
        every = self._of_every_response(coef)
        scores = design.scores(every)
        norms = np.sqrt(np.vecdot(scores, scores))
        # Columns that cancel each other leave only rounding error, which must not be fitted.
        norms[norms <= VALIDITY_TIE * np.vecdot(np.abs(every), np.sqrt(design.squares))] = np.inf
        scores /= norms[..., None]
        scales = np.maximum(problem.unpenalised(scores[..., None, :])[..., 0] / norms, 0.0)
        return scales[..., self.response, None] * coef

    def recalibrated(self, coef: Floats) -> Floats:
        """Return the same as `rescaled`, but with one ``k`` for all classes."""
        if coef.ndim == 1 or len(coef) == 1 or self._sample.loss.is_quadratic:
            return self.rescaled(coef)
        scale = _common_scale(self._problem, coef)
        return coef * (scale if scale < np.inf else _common_scale(self._problem.smoothed(), coef))

    def noise(self, coef: Floats) -> Floats:
        """Return the standard error of a standardised coefficient that one row alone would give."""
        problem, every = self._problem, self._of_every_response(coef)
        squares = [np.vecdot(r, r) for r in (problem.residual, problem.residual_about(every))]
        spread = np.sqrt(np.minimum(*squares) / problem.design.total_weight)
        return (
            np.maximum(spread, np.finfo(float).eps)[self.response] / self._sample.loss.information
        )

    @property
    def sd(self) -> Floats:
        """Each column's standard deviation, whether or not the estimator standardises."""
        return self._problem.design.sd

    def unpenalised_coef(self) -> Floats:
        """Return the coefficients of the fit without a penalty, kept finite as in `rescaled`."""
        if self._sample.is_sparse:
            raise InputError("A prior made from the unpenalised fit needs a dense X.")
        basis = ridge_basis(np.asarray(self._problem.design.rows), 1 / self.scale)
        return basis.to_coef(self._problem.unpenalised(basis.vectors.T[None]))[self.response]

    def softened(self) -> "TrainingData":
        """Return these data with `rescaled` using Platt's scale even without separation."""
        if self._problem.smoothed() is self._problem:
            return self
        softened = copy.copy(self)
        softened.validities = self.validities
        softened._problem = self._problem.smoothed()
        return softened

    def _of_every_response(self, coef: Floats) -> Floats:
        every = np.zeros((*self._problem.residual.shape[:-1], coef.shape[-1]))
        every[..., self.response, :] = coef
        return every


@runtime_checkable
class Prior(Protocol):
    """What an object needs in order to be passed as ``prior=``.

    Examples
    --------
    >>> import numpy as np
    >>> from robust_priors import PriorRegressor
    >>> from robust_priors.priors import Anchor
    >>> class BestCue:
    ...     name = "best_cue"
    ...     def learn(self, data):
    ...         best = np.abs(data.validities) == np.abs(data.validities).max()
    ...         return Anchor(data.rescaled(best * data.directions / data.scale))
    >>> X = np.array([[0, 1], [1, 0], [2, 0], [3, 1]])
    >>> PriorRegressor(BestCue(), theta=np.inf).fit(X, [0, 2, 4, 6]).coef_.round(6)
    array([2., 0.])
    """

    @property
    def name(self) -> str:
        """The label in ``cv_results_`` and ``prior_weights_``."""

    def learn(self, data: TrainingData) -> Anchor:
        """Return the centre and slack for these training rows."""


@dataclass(frozen=True)
class Zero:
    """Shrink toward zero, as ordinary ridge does."""

    name: str = "zero"

    def learn(self, data: TrainingData) -> Anchor:
        """Return a centre of zeros."""
        return Anchor(np.zeros(data.known_directions.shape))


@dataclass(frozen=True)
class Tallying:
    """Shrink toward equal weights, each with its cue's direction."""

    name: str = "tallying"

    def learn(self, data: TrainingData) -> Anchor:
        """Return the directions, times the one scale that fits best."""
        return Anchor(data.rescaled(data.directions / data.scale))


@dataclass(frozen=True)
class TakeTheBest:
    """Shrink toward weights that fall by a factor `phi` from each cue to the next most valid.

    Parameters
    ----------
    phi : float, default 2.0
        At least 1. From 2 up, no set of worse ternary cues outweighs a better one; 1 is
        tallying.
    """

    phi: float = 2.0
    name: str = "take_the_best"

    def __post_init__(self) -> None:
        if not 1 <= self.phi < np.inf:
            raise InputError(f"phi must be a finite number of at least 1, not {self.phi!r}.")

    def learn(self, data: TrainingData) -> Anchor:
        """Return the falling weights as both the centre and the slack."""
        ranks = validity_ranks(data.validities)
        powers = float(self.phi) ** -np.arange(ranks.shape[-1])
        weights = powers[ranks.max(axis=-1, keepdims=True) - ranks]
        centre = data.rescaled(data.directions * weights / data.scale)
        return Anchor(centre, np.maximum(weights, RULES.least_slack))


@dataclass(frozen=True)
class Correlation:
    """Shrink toward weights that are proportional to each cue's validity."""

    name: str = "correlation"

    def learn(self, data: TrainingData) -> Anchor:
        """Return each direction times the size of its validity, times the best scale."""
        return Anchor(data.rescaled(data.directions * np.abs(data.validities) / data.scale))


@dataclass(frozen=True)
class Cautious:
    """A heuristic prior with its centre scaled back by the part that chance explains.

    A heuristic that takes its directions from the training rows fits them better than it
    will fit new ones. With validities ``v``, ``m`` learned directions and ``n`` rows, chance
    adds about ``m / n`` to ``sum(v**2)``, so the centre is multiplied by
    ``sum(v**2) / (sum(v**2) + m / n)``. A classifier also fits the scale to Platt's softened
    labels, which keeps it modest when the heuristic nearly separates the classes.
    """

    heuristic: Prior

    @property
    def name(self) -> str:
        """The heuristic's name, after ``cautious_``."""
        return f"cautious_{self.heuristic.name}"

    def learn(self, data: TrainingData) -> Anchor:
        """Return the heuristic's slack and its scaled-back centre."""
        centre, slack = self.heuristic.learn(data.softened())
        signal = np.vecdot(data.validities, data.validities)
        learned = (data.validities != 0) & (data.known_directions == 0)
        chance = learned.sum(axis=-1) / data.n_observations
        # Without a learned direction, chance adds nothing, whatever the signal.
        share = 1 - chance / np.maximum(signal + chance, np.finfo(float).tiny)
        return Anchor(centre * share[..., None], slack)


@dataclass(frozen=True, eq=False)
class Fixed:
    """Shrink toward given coefficients, such as those of an earlier model.

    Parameters
    ----------
    coef : array-like, dict or Series
        In the units of X. A column that a dict or Series leaves out gets 0. With three or
        more classes, one row (or one value in each dict entry) for each class.
    intercept : float, optional
        The earlier model's intercept. It is kept for the record: a fit estimates its own.
    rescale : bool, default False
        Multiply `coef` by the one non-negative number that fits the training rows best.
    se : like `coef`, optional
        Standard errors. A precise coefficient moves less than usual, and a vague one more. A column
        with neither a coefficient nor a standard error is new, and moves freely.

    Examples
    --------
    >>> from robust_priors import PriorRegressor
    >>> X = np.random.default_rng(0).standard_normal((30, 2))
    >>> score = Fixed([1, 1], se=[0.01, 2])
    >>> PriorRegressor(score, theta=30).fit(X, X @ [2, 2]).coef_.round(1)
    array([1.1, 2. ])
    """

    coef: Any
    intercept: float | None = None
    rescale: bool = False
    se: Any = None
    name: str = "fixed"
    curves: Any = None  # what a saved model adds to its straight lines

    def learn(self, data: TrainingData) -> Anchor:
        """Return the coefficients, rescaled if that was asked for, and any slack."""
        coef = np.atleast_2d(np.asarray(self.coef, dtype=float))[data.response]
        centre = data.recalibrated(coef) if self.rescale else coef
        if self.se is None or not self.is_uneven.any():
            return Anchor(centre)
        se, n_columns = np.atleast_2d(self.se)[data.response], coef.shape[-1]
        relative = se * data.sd / data.noise(centre)[..., None]
        # No column gets more than the room that all of them usually share.
        variances = RULES.median_theta * n_columns * np.square(relative)
        variances = np.minimum(variances + RULES.population_slack**2, n_columns)
        new = np.isnan(se) & (coef == 0)
        unknown = np.where(new, n_columns / np.maximum(new.sum(axis=-1, keepdims=True), 1), 1.0)
        return Anchor(centre, np.sqrt(np.where(np.isnan(se), unknown, variances)))

    @property
    def is_uneven(self) -> Flags:
        """Whether each row of `coef` has a slack, once both it and `se` are arrays."""
        coef = np.atleast_2d(self.coef)
        if self.se is None:
            return np.zeros(len(coef), bool)
        return (~np.isnan(self.se) | (coef == 0)).any(axis=1)


@dataclass(frozen=True)
class PermutedOLS:
    """Shrink toward the unpenalised weights, shuffled: a control that is not zero but no help."""

    random_state: int | None = 0
    name: str = "permuted_ols"

    def learn(self, data: TrainingData) -> Anchor:
        """Return the standardised unpenalised coefficients in a random order."""
        standardised = data.unpenalised_coef() * data.scale
        order = np.random.default_rng(self.random_state).permutation(len(data.scale))
        return Anchor(standardised[..., order] / data.scale)


def with_each_score(prior: Prior, change: Callable[[Fixed], Prior]) -> Prior:
    """Return a prior with any given coefficients in it changed."""
    if isinstance(prior, Cautious):
        return replace(prior, heuristic=with_each_score(prior.heuristic, change))
    return change(prior) if isinstance(prior, Fixed) else prior


def learns_together(prior: Prior) -> bool:
    """Tell whether a prior can be learned for all classes or targets at once."""
    if type(prior) is Cautious:
        return learns_together(prior.heuristic)
    return type(prior) in {Zero, Tallying, TakeTheBest, Correlation, Fixed, PermutedOLS}


def learns_in_a_batch(prior: Prior) -> bool:
    """Tell whether a prior can also be learned for all Gaussian folds at once."""
    if type(prior) is Cautious:
        return learns_in_a_batch(prior.heuristic)
    return learns_together(prior) and type(prior) is not PermutedOLS


def cue_validities(cues: Floats, outcome: Floats) -> Floats:
    """Return ``sum(x * y) / sum(|x * y|)``: on signs, (right - wrong) / (right + wrong)."""
    return _tidy_ratio(outcome @ cues, np.abs(outcome) @ abs(cues))


def cue_directions(validities: Floats, known_directions: Floats) -> Floats:
    """Return each cue's known direction, or else the sign of its validity."""
    return np.where(known_directions == 0, np.sign(validities), known_directions)


def validity_ranks(validities: Floats) -> Indices:
    """Count, for each cue, the cues of smaller absolute validity."""
    sizes = np.abs(validities).reshape(-1, validities.shape[-1])
    order = sizes.argsort() + np.arange(0, sizes.size, sizes.shape[1])[:, None]
    rising, ranks = sizes.take(order), np.zeros(sizes.size, np.intp)
    # A cue that ties with the one before it keeps that one's rank.
    steps = (rising[:, 1:] - rising[:, :-1] > VALIDITY_TIE) * np.arange(1, sizes.shape[1])
    ranks[order[:, 1:]] = np.maximum.accumulate(steps, axis=1)
    return ranks.reshape(validities.shape)


def _common_scale(problem: Problem, coef: Floats) -> float:
    """Return the best multiple of all classes' `coef`, or infinity if they separate the classes."""
    scores = problem.design.scores(coef - coef.mean(axis=0))

    def fall(scale: float) -> float:
        return float(np.vdot(problem.residual_about(scale * coef), scores))

    if fall(0.0) <= VALIDITY_TIE * np.abs(scores).sum():
        return 0.0
    most = _SEPARATING_SCORE * np.sqrt(problem.design.total_weight / np.vdot(scores, scores))
    return brentq(fall, 0.0, most, xtol=1e-14 * most) if fall(most) < 0 else np.inf


def _tidy_ratio(numerator: Floats, denominator: Floats) -> Floats:
    """Divide, with exactly 0 where the ratio is undefined or only rounding error."""
    clear = (np.abs(numerator) > VALIDITY_TIE * denominator) & (denominator > 0)
    return np.divide(numerator, denominator, out=np.zeros_like(numerator), where=clear)
