"""Three or more unordered classes, with a linear predictor for each."""

from typing import Any, Self

import numpy as np

from robust_priors._typing import Floats
from robust_priors.losses.base import LEAST_CURVATURE, Loss, exp

# Sums of L1 weights within this share of each other are equal.
_TIE = 1e-12


class Multinomial(Loss):
    """Which class a row is of: y is (classes, rows), and each row has a single 1."""

    __slots__ = ()

    grid_depth = 1e-4
    is_quantity = False
    curvature_depth = 2  # the probabilities follow the diagonal

    @staticmethod
    def mean(eta: Floats) -> Floats:
        return np.exp(log_softmax(eta))

    def deviance(self, eta: Floats) -> Floats:
        return -2 * np.einsum("...kr,kr->...r", log_softmax(eta), self.y)

    def null_intercepts(self, offset: Floats) -> Floats:
        return np.log(self.mean_response) - offset @ self.weights / self.weights.sum()

    @property
    def information(self) -> float:
        shares = self.mean_response
        return float(np.mean(shares * (1 - shares))) or 0.25

    @property
    def has_finite_intercepts(self) -> bool:
        return bool(self.y.any(axis=1).all())

    def smoothed(self, n_observations: float) -> Self:
        """Return Platt's labels, as if each class had one more row that is of any other."""
        doubt = (1 / (n_observations * self.mean_response + 2)) @ self.y
        return self._replace(y=self.y * (1 - doubt) + (1 - self.y) * doubt / (len(self.y) - 1))

    @property
    def theta_unit(self) -> float:
        """The log odds of two classes are the difference of two penalised predictors."""
        return 2.0

    def identify(
        self, x: Floats, l1: Floats | float = 0.0, bounds: tuple[Any, Any] = (-np.inf, np.inf)
    ) -> None:
        """Shift each column's coefficients, which changes no probability, as glmnet does.

        An unpenalised column gets a mean of 0. An L1 penalty is least anywhere between the two
        middle classes, and halfway is taken.
        """
        (lower, upper), order = bounds, np.argsort(x, axis=-2)
        values = np.take_along_axis(x, order, -2)
        below = np.take_along_axis(np.broadcast_to(l1, x.shape), order, -2).cumsum(axis=-2)
        half = below[..., -1:, :] / 2
        first = np.where(below >= half * (1 - _TIE), values, np.inf).min(axis=-2, keepdims=True)
        last = np.where(below >= half * (1 + _TIE), values, np.inf).min(axis=-2, keepdims=True)
        shift = np.where(half > 0, (first + last) / 2, x.mean(axis=-2, keepdims=True))
        least, most = (x - upper).max(-2, keepdims=True), (x - lower).min(-2, keepdims=True)
        np.clip(x - np.clip(shift, least, most), lower, upper, out=x)

    def differentiate(self, rows: slice, eta: Floats, gradient: Floats, curvature: Floats) -> None:
        n_classes = len(eta)
        # Until the last loop, these two hold each row's largest predictor and its sum of odds.
        top, total = gradient[0, rows], curvature[0, rows]
        top.fill(-np.inf)
        total.fill(0.0)
        for k in range(n_classes):
            predictor = eta[k, rows]
            for i in range(len(top)):
                top[i] = max(top[i], predictor[i])
        for k in range(n_classes):
            predictor, odds = eta[k, rows], curvature[n_classes + k, rows]
            for i in range(len(top)):
                odds[i] = exp(predictor[i] - top[i])
                total[i] += odds[i]
        for i in range(len(top)):
            row, scale = rows.start + i, 1 / total[i]
            likeliest, other_chances, other_gradients = n_classes, 0.0, 0.0
            for k in range(n_classes):
                odds_of_class = curvature[n_classes + k, row]
                chance = curvature[n_classes + k, row] = odds_of_class * scale
                if odds_of_class >= 1 and likeliest == n_classes:
                    likeliest = k
                    continue
                gradient[k, row] = chance - self.y[k, row]
                curvature[k, row] = max(chance * (1 - chance), LEAST_CURVATURE)
                other_chances += chance
                other_gradients += gradient[k, row]
            # Taken from the other classes, these keep their digits when one class is nearly sure.
            # The gradients then also cancel, as they must along a shift that changes nothing.
            likeliest = min(likeliest, n_classes - 1)
            gradient[likeliest, row] = -other_gradients
            curvature[likeliest, row] = max(scale * other_chances, LEAST_CURVATURE)

    def add_hessian_product(
        self, rows: slice, curvature: Floats, source: int, direction: Floats, target: int,
        product: Floats,
    ) -> None:  # fmt: skip
        n_classes = len(self.y)
        if source == target:
            diagonal = curvature[source, rows]
            for i in range(len(product)):
                product[i] += diagonal[i] * direction[i]
        else:
            one, other = curvature[n_classes + source, rows], curvature[n_classes + target, rows]
            for i in range(len(product)):
                product[i] -= one[i] * other[i] * direction[i]


def log_softmax(eta: Floats) -> Floats:
    """Return the classes' log probabilities, for `eta` (..., classes, rows)."""
    eta = eta - eta.max(axis=-2, keepdims=True)
    return eta - np.log(np.exp(eta).sum(axis=-2, keepdims=True))
