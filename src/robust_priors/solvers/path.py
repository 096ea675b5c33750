"""What every solver is told, and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from robust_priors._typing import Floats, Indices

_ENTRIES_PER_CALL = 600_000_000


class Status(IntEnum):
    """How the solve at one theta ended."""

    CONVERGED = 0
    ITERATION_LIMIT = 1
    SEPARATED = 2


# As compiled kernels take them.
CONVERGED, ITERATION_LIMIT, SEPARATED = (int(status) for status in Status)


@dataclass(frozen=True)
class Stopping:
    """When an iterative solver stops.

    `tol` bounds the change that a further step makes to the standardised coefficients. Coordinate
    descent, whose steps tell little, bounds their slopes. `max_iter` bounds the steps at a theta.
    """

    tol: float = 1e-6
    max_iter: int = 200

    def times(self, unit: float) -> "Stopping":
        """Return the rule with its tolerance multiplied by `unit`."""
        return Stopping(self.tol * float(unit), self.max_iter)

    def loosened(self, slack: float) -> "Stopping":
        """Return the rule `slack` times as loose, but never past `slack` times the default."""
        return Stopping(max(self.tol, slack * min(self.tol, Stopping.tol)), self.max_iter)


class Path(NamedTuple):
    """The solutions at a sequence of thetas."""

    coef: Floats  # (thetas, columns), in the units of X
    # The linear predictor at the design's origin, less the offset. Unlike an intercept,
    # it loses no digits to a column that lies far from zero.
    level: Floats  # (thetas,)
    n_iter: Indices  # (thetas,)
    status: Indices  # (thetas,) of Status

    @classmethod
    def empty(cls, n_thetas: int, n_columns: int) -> "Path":
        """Return a path of zeros, to be filled in."""
        counts = np.zeros((2, n_thetas), np.intp)
        return cls(np.zeros((n_thetas, n_columns)), np.zeros(n_thetas), *counts)

    @classmethod
    def joined(cls, paths: Sequence["Path"]) -> "Path":
        """Return the paths, one after another."""
        if len(paths) == 1:
            return paths[0]
        return cls._make(np.concatenate(parts) for parts in zip(*paths, strict=True))

    def take(self, positions: Indices | slice) -> "Path":
        """Return the solutions at the given positions; for a slice, as a view."""
        return Path._make(part[positions] for part in self)

    def put(self, positions: slice, single: "Path") -> None:
        """Overwrite some solutions with one."""
        for part, value in zip(self, single, strict=True):
            part[positions] = value

    def about(self, centre: Floats) -> "Path":
        """Turn distances from `centre` into coefficients, in place."""
        if centre.any():
            self.coef[:] += centre
        return self


class Solutions(NamedTuple):
    """Room for a kernel's results. If it returned arrays, numba would garble a pending Ctrl-C."""

    x: Floats  # (thetas, coordinates), with the intercept first
    n_iter: Indices  # (thetas,)
    status: Indices  # (thetas,) of Status

    @classmethod
    def empty(cls, n_thetas: int, width: int) -> "Solutions":
        """Return zeros, to be filled in."""
        return cls(np.zeros((n_thetas, width)), *np.zeros((2, n_thetas), np.intp))


def thetas_per_call(n_entries: int) -> int:
    """Return how many thetas a kernel solves in under a second. Ctrl-C is heard between calls."""
    return max(_ENTRIES_PER_CALL // max(n_entries, 1), 5)
