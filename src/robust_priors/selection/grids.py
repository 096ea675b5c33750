"""The thetas at which each prior is fitted, and how much belief each of them stands for."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robust_priors._typing import Flags, Floats, Indices
from robust_priors.priors import Cautious, Fixed, Prior, Zero
from robust_priors.rules import RULES
from robust_priors.selection.strategy import Strategy
from robust_priors.selection.training import Training

_TINY = np.finfo(float).tiny


class _Span(NamedTuple):
    """Where theta matters for one prior."""

    top: float
    bottom: float
    median: float  # as likely too small as too large
    is_short: bool = False  # whether it frees only a few columns, in long steps, and never more


@dataclass(frozen=True)
class Grid:
    """Every prior at each of its thetas, prior by prior. Default thetas fall from infinity."""

    thetas: Floats
    prior_of: Indices  # (thetas,): a position in the plan's priors
    beliefs: Floats  # (thetas,)
    is_last: Flags  # (thetas,): whether a prior's thetas end here, and could go on

    def by_prior(self) -> list[Floats]:
        """Return each prior's thetas."""
        return [self.thetas[self.prior_of == prior] for prior in range(self.prior_of[-1] + 1)]

    def take(self, kept: Flags) -> "Grid":
        """Return some of the thetas."""
        return Grid(self.thetas[kept], self.prior_of[kept], self.beliefs[kept], self.is_last[kept])


def grid_of(
    whole: Training, strategy: Strategy, deepenings: int = 0, learned_theta: float | None = None
) -> Grid:
    """Scale the default thetas to all rows, unless the user gave some.

    If the priors' slacks are learned standard deviations, they hold at `learned_theta` for rows of
    unit weight and curvature.
    """
    priors, given = whole.plan.priors, strategy.wishes.thetas
    spans = _spans(whole, strategy, learned_theta)
    # Priors without a slack have the same span.
    grids = {
        span: _thetas(span, whole, strategy, deepenings) if given is None else given
        for span in set(spans)
    }
    lengths = [len(grids[span]) for span in spans]
    prior_of = np.arange(len(priors)).repeat(lengths)
    beliefs = [
        _belief(prior, grids[span], span.median, len(priors), is_default=given is None)
        for prior, span in zip(priors, spans, strict=True)
    ]
    is_last = np.zeros(len(prior_of), bool)
    is_last[np.add.accumulate(lengths) - 1] = [not span.is_short for span in spans]
    return Grid(
        np.concatenate([grids[s] for s in spans]), prior_of, np.concatenate(beliefs), is_last
    )


def _spans(whole: Training, strategy: Strategy, learned_theta: float | None) -> list[_Span]:
    plan, sample = whole.plan, whole.sample
    positions = range(len(plan.priors))
    # Telling it takes a factorisation, which given thetas can do without.
    collinearity = whole.design.collinearity if strategy.wishes.thetas is None else 1.0
    freeing = min(RULES.usual_collinearity / collinearity, 1.0)
    if plan.l1_ratio:
        return [_l1_span(whole, prior, freeing) for prior in positions]
    if learned_theta is not None:
        median = learned_theta * sample.loss.information / sample.observations_per_weight
        reach = 10.0**RULES.decades_about_a_learned_scale
        return [_Span(median * reach, median / reach, median)] * len(positions)
    # A slack that comes from standard errors tells how far to move, and not only which columns.
    slacks = [
        None if isinstance(plan.priors[i], Fixed) else whole.anchor(i).slack for i in positions
    ]
    even = _ridge_span(whole, strategy, None, freeing)
    has_rival = strategy.wishes.select == "average" and any(slack is None for slack in slacks)
    spans = []
    for prior, slack in zip(plan.priors, slacks, strict=True):
        few = has_rival and isinstance(prior, Cautious)
        spans.append(
            even if slack is None else _ridge_span(whole, strategy, slack, freeing, few=few)
        )
    return spans


def _ridge_span(
    whole: Training, strategy: Strategy, slack: Floats | None, freeing: float, *, few: bool = False
) -> _Span:
    """If it is to free only a `few` columns, the span ends where the last of them is half free."""
    sample, sizes = whole.sample, whole.column_sizes(slack)
    if not sizes.size:
        sizes = np.ones(1)
    unit = sample.loss.theta_unit
    total, smallest = unit * float(sizes.sum()), unit * float(sizes.min())
    median = RULES.median_theta * total / sample.n_observations
    top, bottom = RULES.top_theta * total, sample.loss.grid_depth * smallest * freeing
    if strategy.wishes.select == "average":
        wanted = max(RULES.averaged_above_median * median, RULES.averaged_above_total * total)
        top = min(top, wanted)
    if few:
        fewest, most = RULES.freed_columns
        count = min(max(sample.n_observations / RULES.rows_per_freed_column, fewest), most)
        # Take-the-best's slack halves from one column to the next.
        bottom = max(bottom, sample.loss.information * float(sizes.max()) / 4**count)
    return _Span(top, min(bottom, top / 10), median, few)


def _l1_span(whole: Training, prior: int, freeing: float) -> _Span:
    """Start where the first coefficient leaves the prior."""
    sample, l1_ratio = whole.sample, whole.plan.l1_ratio
    top = whole.largest_theta(prior)
    sizes = whole.column_sizes(whole.anchor(prior).slack) * sample.loss.theta_unit
    if not (top and sizes.size):
        return _Span(1.0, RULES.l1_depth_tall, 1.0)
    depth = RULES.l1_depth_tall if sample.n_observations > len(sizes) else RULES.l1_depth_wide
    smallest = float(sizes.min()) * freeing
    bottom = depth * top * math.sqrt(smallest / sizes.max())
    if l1_ratio < 1:
        bottom = min(bottom, depth * smallest / (1 - l1_ratio))
    return _Span(top, bottom, 2 * top / math.sqrt(sample.n_observations))


def _thetas(span: _Span, whole: Training, strategy: Strategy, deepenings: int) -> Floats:
    """Return falling thetas: the prior itself, and then the span at even steps of the logarithm."""
    decades, step = math.log10(span.top / span.bottom), 1 / RULES.thetas_per_decade_to_choose
    if whole.plan.l1_ratio:
        step = decades / (max(RULES.l1_thetas, int(decades / step)) - 1)
    elif strategy.wishes.select == "average":
        step = (
            RULES.stride_along_a_slack if span.is_short else 1
        ) / RULES.thetas_per_decade_to_average
    if not span.is_short:
        decades -= deepenings * math.log10(RULES.deepening)
    # The margin keeps a whole number of steps from turning on rounding error.
    thetas = span.top * 10 ** (-step * np.arange(-1, math.ceil(decades / step - 1e-6) + 1))
    thetas[0] = np.inf
    return thetas


def _belief(
    prior: Prior, thetas: Floats, median: float, n_priors: int, *, is_default: bool
) -> Floats:
    total = 1.0
    if isinstance(prior, Zero) and n_priors > 2:
        total, median = (
            RULES.belief_in_zero,
            median * RULES.median_theta_of_zero / RULES.median_theta,
        )
    if is_default:
        shares = _half_cauchy_shares(thetas[::-1] / median)[::-1]
    else:
        values, position, repeats = np.unique(thetas, return_inverse=True, return_counts=True)
        shares = (_half_cauchy_shares(values / median) / repeats)[position]
    if not isinstance(prior, Fixed):
        return total * shares
    trusted = (1 - RULES.share_as_given) * shares + RULES.share_as_given * (thetas == np.inf)
    return trusted * (1.0 if prior.rescale else RULES.belief_in_given)


def _half_cauchy_shares(ratios: Floats) -> Floats:
    """Divide a belief of 1 among some distinct, rising ratios of theta to its median.

    The distance from the prior that a theta allows, `sqrt(median / theta)`, has a standard
    half-Cauchy distribution. Each theta takes the probability of the stretch nearest to it, so a
    denser grid divides the same belief more finely.
    """
    roots = np.sqrt(ratios)
    edges = np.arctan(np.concatenate([roots[:1], roots]))
    middles = (edges[1:-1] + edges[2:]) / 2
    # Between two ordinary thetas, the edge lies halfway on a logarithmic scale.
    first, last = int(ratios[0] == 0), len(middles) - int(ratios[-1] == np.inf)
    middles[first:last] = np.arctan(np.sqrt(roots[first:last] * roots[first + 1 : last + 1]))
    edges[1:-1] = middles
    # The floor covers a single theta, and thetas too extreme for arctan to tell apart.
    shares = np.maximum(edges[1:] - edges[:-1], _TINY)
    return shares / shares.sum()
