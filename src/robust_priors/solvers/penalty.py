"""An elastic-net penalty with bounds, on the coefficients' distances from a centre."""

from typing import NamedTuple

import numpy as np

from robust_priors._typing import Floats, Indices


class Penalty(NamedTuple):
    """`theta * sum_j (l1_j * |d_j| + l2_j / 2 * d_j**2)`, with `lower <= d <= upper`.

    Each array is (predictors, columns). That of a `ridge` may be a number for all.
    """

    l1: Floats
    l2: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def ridge(cls, l2: Floats | float) -> "Penalty":
        """Return a penalty without an L1 term or bounds."""
        return cls._make((0.0, l2, -np.inf, np.inf))

    @property
    def is_ridge(self) -> bool:
        """Whether it was made by `ridge`."""
        return not isinstance(self.l1, np.ndarray)

    @property
    def rest(self) -> Floats:
        """The allowed distances that are nearest to the centre."""
        return np.minimum(np.maximum(0.0, self.lower), self.upper)

    def take(self, columns: Indices) -> "Penalty":
        """Return the penalty of some columns."""
        return Penalty._make(part[:, columns] for part in self)
