"""Risk sets that rows join and leave, against sums written out for each event."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from robust_priors.losses import LateCox, spans
from robust_priors.outcomes.concordance import concordance
from robust_priors.outcomes.hazards import Moments


def rows(n, seed):
    rng = np.random.default_rng(seed)
    entry = rng.integers(0, 12, n) * 1.0
    time, event = entry + rng.integers(1, 6, n), 1.0 * (rng.random(n) < 0.6)
    return rng, entry, time, event, rng.uniform(0.5, 2, n), rng.integers(0, 3, n)


@pytest.mark.parametrize("efron", [True, False])
@pytest.mark.parametrize("spread", [1, 60], ids=["subtracted", "by the tree"])
@pytest.mark.parametrize("n", [7, 64, 90])
def test_no_digit_is_lost_to_the_rows_that_have_left(n, spread, efron, monkeypatch):
    monkeypatch.setattr(spans, "_MOST_MARKED", 100)
    rng, entry, time, event, weights, strata = rows(n, n)
    eta, direction = spread * rng.uniform(-1, 1, n), rng.standard_normal(n)
    gradient, hessian, jumps = -weights * event, np.zeros((n, n)), {}
    for stratum, when in set(zip(strata[event > 0], time[event > 0], strict=True)):
        at_risk = (strata == stratum) & (entry < when) & (when <= time)
        tied = at_risk & (time == when) & (event > 0)
        for turn in range(tied.sum()):
            shares = weights * (1 - efron * tied * turn / tied.sum())
            logs = np.where(at_risk, eta + np.log(shares), -np.inf)
            chances, weight = softmax(logs), weights[tied].mean()
            gradient += weight * chances
            hessian += weight * (np.diag(chances) - np.outer(chances, chances))
            jumps[stratum, when] = jumps.get((stratum, when), 0) + weight / np.exp(logsumexp(logs))

    loss = LateCox.of(time, event, weights, strata, efron=efron, entry=entry)
    found, curvature, product = np.empty((1, n)), np.full((12, n), np.nan), np.zeros(n)
    loss.differentiate(slice(0, n), eta[None], found, curvature)
    loss.add_hessian_product(slice(0, n), curvature, 0, np.sqrt(weights) * direction, 0, product)
    assert_allclose(weights * found[0], gradient, atol=1e-9)
    assert_allclose(np.sqrt(weights) * product, hessian @ direction, atol=1e-9)
    *places, logs = loss.log_jumps(eta)
    assert_allclose(logs, np.log([jumps[key] for key in zip(*places, strict=True)]), atol=1e-7)
    x = Moments.positive(direction[None])
    moments = Moments.of(loss, loss.spans(), loss.turns(), x, eta)
    assert_allclose(moments.information(), x @ hessian @ x.T, atol=1e-6)
    assert_allclose(weights @ moments.score_residuals(), -gradient @ x[0], atol=1e-6)


@pytest.mark.parametrize("as_classes", [False, True])
def test_concordance_compares_each_event_with_those_then_at_risk(as_classes):
    rng, entry, time, event, weights, strata = rows(80, 0)
    risk, time = rng.integers(0, 9, 80) * 1.0, 1 - event if as_classes else time
    outlasts = (time > time[:, None]) | ((time == time[:, None]) & (event == 0))
    pairs = outlasts * (strata == strata[:, None]) * event[:, None]
    pairs *= as_classes | (entry < time[:, None])
    right = pairs * (1 + np.sign(risk[:, None] - risk)) / 2
    expected = weights @ right @ weights / (weights @ pairs @ weights)
    excess = right - expected * pairs
    y = np.column_stack([time, event])
    share, terms = concordance(y, risk, weights, strata, None if as_classes else entry)
    assert share == pytest.approx(expected)
    assert_allclose(terms, (excess + excess.T) @ weights / (weights @ pairs @ weights), atol=1e-12)
