"""What solvers and cross-validation may ask of a family.

A loss holds the responses of some rows, and is half their deviance as a function of the linear
predictors `eta`, shaped (predictors, rows). Most families have one linear predictor to a row.

The methods marked "compiled" are run by numba, so they keep to scalars and loops and allocate
nothing. This package does not import numba, which takes longer to load than most ridge fits take.
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from robust_priors._messages import InputError
from robust_priors._typing import Flags, Floats, Indices

# An exponential is held below that of this, so that sums of its squares stay finite.
LARGEST_EXPONENT = 250.0
# Keeps a Hessian positive where every mean has saturated.
LEAST_CURVATURE = 1e-30
_INVERSE_FACTORIALS = tuple(1 / math.factorial(k) for k in range(12, -1, -1))

_Function = TypeVar("_Function", bound=Callable[..., Any])
COMPILED_HELPERS: list[Callable[..., Any]] = []


class _Responses(NamedTuple):
    y: Floats  # (predictors, rows), C-contiguous
    weights: Floats  # (rows,), all positive
    extras: Any = None  # whatever else a family needs to know of its rows


class Loss(_Responses):
    """The responses of some rows, under one family. Being a named tuple, it can enter a kernel."""

    __slots__ = ()

    # The default grid's smallest theta, over the smallest sum of squares of a column.
    grid_depth: ClassVar[float] = 1e-5
    # Whether the response is a quantity, which can have outliers, rather than a class.
    is_quantity: ClassVar[bool] = True
    # Whether the curvature is constant, so that ridge has a closed form.
    is_quadratic: ClassVar[bool] = False
    # Whether the mean is the exponential of the linear predictor.
    has_log_link: ClassVar[bool] = False
    # Whether one row's gradient depends on other rows' linear predictors. Such a family
    # has its own `differentiate`, `add_hessian_product` and `held_out_deviance`.
    couples_rows: ClassVar[bool] = False
    # Whether a constant added to the linear predictor changes the loss.
    has_intercept: ClassVar[bool] = True
    # Whether a row's weight is its number of trials, and so never a count of rows like it.
    weights_are_trials: ClassVar[bool] = False
    # Where the search for a dispersion starts, if the loss depends on one. That is its `extras`.
    first_dispersion: ClassVar[float | None] = None
    # The row of `curvature` in which `differentiate` leaves the parameters that it profiles out.
    nuisance_row: ClassVar[int] = 0
    # The rows of `curvature` for each linear predictor; see `differentiate`.
    curvature_depth: ClassVar[int] = 1

    # What every family defines.

    @staticmethod
    def mean(eta: Floats) -> Floats:
        """Return the expected response, in the shape of `eta`."""
        raise NotImplementedError

    @staticmethod
    def link(mean: Floats) -> Floats:
        """Undo `mean`, for scoring any model's predictions."""
        raise NotImplementedError

    def deviance(self, eta: Floats) -> Floats:
        """Return each row's unweighted deviance: (..., rows) for `eta` (..., predictors, rows)."""
        raise NotImplementedError

    def derivatives(self, y: float, eta: float) -> tuple[float, float]:
        """Return the gradient and the curvature of one row's half deviance. Compiled.

        The loss must be convex, and its curvature change by no more than a factor e when `eta`
        moves by a half. Line searches rest on that.
        """
        raise NotImplementedError

    def null_intercepts(self, offset: Floats) -> Floats:
        """Return the best intercepts (predictors,); beside an uneven offset, a start near them."""
        raise NotImplementedError

    @property
    def information(self) -> float:
        """The curvature of a row of unit weight in the model without predictors."""
        raise NotImplementedError

    # What a family may define.

    def check(self) -> None:
        """Raise an InputError that names the row, if these cannot be responses of the family."""

    @property
    def has_finite_intercepts(self) -> bool:
        """Whether the model without predictors has a best fit. A fold may lack a class, say."""
        return True

    def smoothed(self, n_observations: float) -> Self:
        """Return the loss with smoothed responses, which no coefficients can separate."""
        return self

    @property
    def theta_unit(self) -> float:
        """What a column's sum of squares is multiplied by to give the scale of theta."""
        return self.information

    def per_dispersion(self, mean_deviance: Floats) -> Floats:
        """Turn candidates' held-out deviances (..., candidates) into -2 log-likelihoods a row."""
        return mean_deviance

    def dispersion(self, eta: Floats, residual_share: float) -> float | None:
        """Estimate it, if the family has one. The fit left that share of the degrees of freedom."""
        return None

    @property
    def n_nuisance(self) -> int:
        """The number of parameters that are profiled out."""
        return 0

    def held_out_deviance(
        self, eta: Floats, train: Indices, test: Indices, trained: Self, nuisance: Floats
    ) -> Floats:
        """Return `deviance` for the rows `test`, where rows are coupled.

        `eta` (candidates, predictors, rows) covers all rows. `trained` is the loss of the rows
        `train`, and `nuisance` was fitted to those.
        """
        raise NotImplementedError

    def net_of(self, offset: Floats) -> Floats:
        """Return what a quantity would be at an offset of 0."""
        return self.y - offset

    def take(self, rows: Indices | Flags | slice) -> Self:
        """Return the loss of some rows."""
        return self._replace(y=np.ascontiguousarray(self.y[:, rows]), weights=self.weights[rows])

    def identify(
        self, x: Floats, l1: Floats | float = 0.0, bounds: tuple[Any, Any] = (-np.inf, np.inf)
    ) -> None:
        """Choose in place among equally good coefficients (..., predictors, columns).

        They have no L2 penalty, the weights `l1` (predictors, columns), and the given bounds.
        """

    def differentiate(self, rows: slice, eta: Floats, gradient: Floats, curvature: Floats) -> None:
        """Fill in some `rows` of the derivatives for each unit of weight. Compiled.

        The first rows of `curvature`, one for each predictor, take the Hessian's diagonal. Any
        others are for what `add_hessian_product` needs besides.
        """
        y, predictor = self.y[0, rows], eta[0, rows]
        first, second = gradient[0, rows], curvature[0, rows]
        for i in range(len(y)):
            first[i], exact = self.derivatives(y[i], predictor[i])
            second[i] = max(exact, LEAST_CURVATURE)

    def add_hessian_product(
        self, rows: slice, curvature: Floats, source: int, direction: Floats, target: int,
        product: Floats,
    ) -> None:  # fmt: skip
        """Add the change in predictor `target`'s gradient as `source` moves along `direction`.

        Compiled. `direction` and `product` cover the `rows`, and include the root weights.
        """
        diagonal = curvature[0, rows]
        for i in range(len(product)):
            product[i] += diagonal[i] * direction[i]

    @property
    def mean_response(self) -> Floats:
        """The weighted mean of y: (predictors,)."""
        return self.y @ self.weights / self.weights.sum()

    def _require(
        self, holds: Flags, rule: str, values: Floats | None = None, name: str = "y"
    ) -> None:
        if not holds.all():
            row = np.argmin(holds)
            value = (self.y[0] if values is None else values)[row]
            raise InputError(f"{rule}, but {name} is {value:g} in row {row}.")


def log_of_deviance(mean_deviance: Floats) -> Floats:
    """Return `per_dispersion` where the dispersion is unknown, and each candidate has its own."""
    return np.log(np.maximum(mean_deviance, np.finfo(float).tiny))


def compiled_helper(function: _Function) -> _Function:
    """Let compiled methods call a function, which must keep to their rules."""
    COMPILED_HELPERS.append(function)
    return function


@compiled_helper
def exp(x: float) -> float:
    """Return `math.exp(x)` to 14 digits and without overflow, in a form that vectorises."""
    x = min(max(x, -LARGEST_EXPONENT), LARGEST_EXPONENT)
    doublings = np.rint(x / math.log(2))
    rest, series = x - doublings * math.log(2), 0.0
    for coefficient in _INVERSE_FACTORIALS:
        series = series * rest + coefficient
    return series * np.int64((np.int64(doublings) + 1023) << 52).view(np.float64)
