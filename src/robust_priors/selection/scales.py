"""Thetas scaled to the data, and how much belief each of them stands for."""

from dataclasses import dataclass

import numpy as np

from robust_priors._typing import Floats

# The largest finite theta, over the sum of the column sizes: it leaves 1% of any direction.
_TOP = 1e2
# A family's `grid_depth` allows for this variance inflation. Columns that are more nearly collinear
# hide a direction which only a deeper theta frees, and no held-out loss above it shows that.
USUAL_COLLINEARITY = 1e2
# An average is smooth in theta and needs few of them; choosing one needs more.
_PER_DECADE_TO_AVERAGE = 2
_PER_DECADE_TO_CHOOSE = 8
# The theta that is as likely too small as too large, over the summed variance of the penalised
# columns. At 1, the departure from the prior would explain as much variance as the noise.
_MEDIAN = 8.0
# Beside several heuristics, which cover the tables where little can be learned, zero is left with
# those where the rows tell much. It then stands for two priors, and for a lighter penalty.
_HEDGE_SHARE, _HEDGE_MEDIAN = 2.0, 0.6
# A fitted slack leaves theta open by no more than this, to each side.
_TUNED_DECADES = 2
# With an L1 term, glmnet's sequence: this many thetas, down to this share of the largest. With
# more columns than rows, the higher share already fits the training rows almost exactly.
_L1_THETAS = 100
_L1_DEPTH_TALL, _L1_DEPTH_WIDE = 1e-4, 1e-2


@dataclass(frozen=True)
class ThetaScale:
    """Where theta matters for one prior, from the sizes of its penalised columns."""

    smallest: float
    median: float  # as likely too small as too large
    total: float

    @classmethod
    def of(cls, column_sizes: Floats, collinearity: float, n_observations: float) -> "ThetaScale":
        """Summarise `column_sizes`; with no penalised column, any scale will do."""
        if not column_sizes.size:
            return cls(1.0, 1.0, 1.0)
        total = float(column_sizes.sum())
        smallest = float(column_sizes.min()) * _freeing(collinearity)
        return cls(smallest, _MEDIAN * total / n_observations, total)

    def grid(self, depth: float, *, averaging: bool) -> Floats:
        """Return decreasing thetas, from the prior itself to a nearly unpenalised fit."""
        top, bottom = np.log10(_TOP * self.total), np.log10(depth * self.smallest)
        density = _PER_DECADE_TO_AVERAGE if averaging else _PER_DECADE_TO_CHOOSE
        # The margin keeps a whole number of steps from turning on rounding error.
        n_steps = np.ceil((top - bottom) * density - 1e-6)
        return np.append(np.inf, 10 ** (top - np.arange(n_steps + 1) / density))


@dataclass(frozen=True)
class TunedScale:
    """Where theta matters for a prior whose slack has been fitted to the rows already."""

    median: float  # at which the slack is the prior's standard deviation

    def grid(self, depth: float, *, averaging: bool) -> Floats:
        """Return decreasing thetas: the prior itself, and some decades about the median."""
        density = _PER_DECADE_TO_AVERAGE if averaging else _PER_DECADE_TO_CHOOSE
        steps = np.arange(_TUNED_DECADES * density, -_TUNED_DECADES * density - 1, -1)
        return np.append(np.inf, self.median * 10 ** (steps / density))


@dataclass(frozen=True)
class L1Scale:
    """Where theta matters for one prior, when the penalty has an L1 term."""

    largest: float  # where the first coefficient leaves the prior
    lowest: float
    median: float  # about twice where noise alone would let coefficients leave

    @classmethod
    def of(
        cls, largest: float, column_sizes: Floats, collinearity: float, l1_ratio: float,
        n_observations: float,
    ) -> "L1Scale":  # fmt: skip
        """Reach low enough for the most heavily penalised column, and for the L2 term too."""
        if not (largest and column_sizes.size):
            return cls(1.0, _L1_DEPTH_TALL, 1.0)
        depth = _L1_DEPTH_TALL if n_observations > len(column_sizes) else _L1_DEPTH_WIDE
        smallest = column_sizes.min() * _freeing(collinearity)
        lowest = depth * largest * np.sqrt(smallest / column_sizes.max())
        if l1_ratio < 1:
            lowest = min(lowest, depth * smallest / (1 - l1_ratio))
        return cls(largest, float(lowest), 2 * largest / np.sqrt(n_observations))

    def grid(self, depth: float, *, averaging: bool) -> Floats:
        """Return decreasing thetas, from the prior itself to a nearly unpenalised fit."""
        count = max(_L1_THETAS, int(_PER_DECADE_TO_CHOOSE * np.log10(self.largest / self.lowest)))
        return np.append(
            np.inf, self.largest * (self.lowest / self.largest) ** np.linspace(0, 1, count)
        )


def _freeing(collinearity: float) -> float:
    return min(USUAL_COLLINEARITY / collinearity, 1.0)


def belief(thetas: Floats, median: float, *, hedge: bool) -> Floats:
    """Return the belief that each theta stands for: 1 in all, unless the prior is a `hedge`.

    The distance from the prior that a theta allows, `sqrt(median / theta)`, has a standard
    half-Cauchy distribution. Each theta takes the probability of the stretch nearest to it,
    so a denser grid divides the same belief more finely.
    """
    total, median = (_HEDGE_SHARE, median * _HEDGE_MEDIAN / _MEDIAN) if hedge else (1.0, median)
    values, position, repeats = np.unique(thetas, return_inverse=True, return_counts=True)
    cumulative = np.arctan(np.sqrt(values / median))
    middles = (cumulative[1:] + cumulative[:-1]) / 2
    # Between two ordinary thetas, the edge lies halfway on a logarithmic scale.
    ordinary, roots = (values[:-1] > 0) & (values[1:] < np.inf), np.sqrt(values / median)
    middles[ordinary] = np.arctan(np.sqrt(roots[:-1][ordinary] * roots[1:][ordinary]))
    edges = np.concatenate([cumulative[:1], middles, cumulative[-1:]])
    # The floor covers a single theta, and thetas too extreme for arctan to tell apart.
    shares = np.maximum(np.diff(edges), np.finfo(float).tiny)
    return (total * shares / shares.sum() / repeats)[position]
