"""What every solver is told, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np

from robust_priors._typing import Floats, Indices


class Status(IntEnum):
    """How the solve at one theta ended."""

    CONVERGED = 0  # the gap is within the tolerance
    ITERATION_LIMIT = 1
    SEPARATED = 2  # unpenalised columns have no finite best coefficients
    ROUNDING = 3  # the objective has stopped falling, but rounding error holds the gap open


@dataclass(frozen=True)
class Stopping:
    """When an iterative solver stops: at a gap of `tol`, or after `max_iter` steps at a theta."""

    tol: float = 1e-6
    max_iter: int = 200
    collinear: bool = True  # whether the columns may be nearly so, which a loose gap must allow for

    def loosened(self, factor: float) -> "Stopping":
        """Return the rule `factor` times as loose, but never past `factor` times the default."""
        return replace(self, tol=max(self.tol, factor * min(self.tol, Stopping.tol)))


class Path(NamedTuple):
    """The solutions at a sequence of thetas."""

    coef: Floats  # (thetas, predictors, columns), in the units of X
    # (thetas, predictors): at the design's origin, so that no digits are lost to a column that
    # lies far from zero.
    intercept: Floats
    n_iter: Indices  # (thetas,)
    # (thetas,): the optimality gap, as the root mean square of the change that a Newton step still
    # makes to the linear predictor, or the standardised KKT violation if that is larger. For
    # squared error it is relative to the response's spread. A closed form has a gap of 0.
    gap: Floats
    status: Indices  # (thetas,) of Status

    @classmethod
    def exact(cls, coef: Floats, intercept: Floats) -> "Path":
        """Return solutions that took no iterating, all with the same `intercept` (predictors,)."""
        n_iter, intercepts = np.ones(len(coef), np.intp), np.empty(coef.shape[:2])
        intercepts[:] = intercept
        return cls(coef, intercepts, n_iter, np.zeros(len(coef)), n_iter - 1)

    @classmethod
    def joined(cls, paths: Sequence["Path"]) -> "Path":
        """Return the paths, one after another."""
        if len(paths) == 1:
            return paths[0]
        return cls._make(np.concatenate(parts) for parts in zip(*paths, strict=True))

    def take(self, positions: Indices | slice) -> "Path":
        """Return the solutions at the given positions; for a slice, as a view."""
        return Path._make(part[positions] for part in self)

    def put(self, positions: slice, other: "Path") -> None:
        """Overwrite some solutions with as many others, or all with one."""
        for part, value in zip(self, other, strict=True):
            part[positions] = value

    def about(self, centre: Floats) -> "Path":
        """Turn distances from `centre` into coefficients, in place."""
        if centre.any():
            self.coef[:] += centre
        return self


# Is shown the solutions of a path in turn, and ends the path by returning True.
Enough: TypeAlias = Callable[[Path], bool]
