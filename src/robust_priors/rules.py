"""The constants that decide statistical results. docs/mathematics.md gives the method around them.

None depends on the machine. What is particular to one family stands in its loss, and sizes that
only decide how fast a result comes stand where they are used.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    """Each constant, under its reason."""

    # Folds.

    # From this many cells of X, cross-validation takes long enough to be worth economies.
    large_table: int = 50_000
    # Few folds are pessimistic, since each trains on fewer rows. That moves the best theta a
    # little, which an average of many thetas hardly feels, and the less the more rows there are.
    folds: int = 10
    folds_of_a_large_table: int = 5
    folds_of_many_rows: int = 3
    many_rows: int = 10_000
    # A Gaussian fold of up to this many rows is left out whole, and a larger one row by row, which
    # is quicker. Row by row, a table of 20 rows predicts 1% worse, and one of 60 no worse.
    rows_left_out_together: int = 6

    # Grids of theta.

    # The largest finite theta, over the summed sizes of the columns, leaves 1% of any direction.
    top_theta: float = 1e2
    # An average can start lower. A theta this far above both the median and the summed sizes allows
    # a departure from the prior that has little belief, and that no rows could tell from noise.
    averaged_above_median: float = 30.0
    averaged_above_total: float = 0.1
    # An average is smooth in theta and needs few of them; choosing one needs more.
    thetas_per_decade_to_average: int = 2
    thetas_per_decade_to_choose: int = 8
    # A family's `grid_depth` allows for this variance inflation. Columns that are more nearly
    # collinear hide a direction which only a deeper theta frees, and no held-out loss shows that.
    usual_collinearity: float = 1e2
    # A slack frees one column after another. Beside a prior that treats all columns alike, it need
    # free no more of them than the rows can estimate: one for so many rows, within these limits.
    rows_per_freed_column: float = 10.0
    freed_columns: tuple[int, int] = (6, 16)
    # It may free a few at a time, by taking this many of the usual steps at once.
    stride_along_a_slack: int = 2
    # A learned prior scale leaves theta open by no more than this many decades to each side.
    decades_about_a_learned_scale: int = 2
    # With an L1 term, glmnet's sequence: this many thetas, down to this share of the largest. With
    # more columns than rows, the higher share already fits the training rows almost exactly.
    l1_thetas: int = 100
    l1_depth_tall: float = 1e-4
    l1_depth_wide: float = 1e-2
    # A grid whose last step adds this much to the log evidence ends too soon. It goes on to this
    # share of its last theta, up to so many times.
    clear_gain: float = 0.5
    deepening: float = 1e-4
    most_deepenings: int = 3

    # Belief and evidence.

    # Held-out log-likelihoods count at this share. Folds reuse each other's rows, which makes a
    # difference between two models over twice as variable as independent rows would.
    temper: float = 0.4
    # The theta that is as likely too small as too large, over the summed variance of the penalised
    # columns. At 1, the departure from the prior would explain as much variance as the noise.
    median_theta: float = 8.0
    # Beside several heuristics, which cover the tables where little can be learned, zero is left
    # with those where the rows tell much. It then stands for two priors, and a lighter penalty.
    belief_in_zero: float = 2.0
    median_theta_of_zero: float = 0.6
    # Given coefficients rest on other rows, so they count for several priors that rest on these. A
    # share of that belief is that they hold as they are.
    belief_in_given: float = 12.0
    share_as_given: float = 0.5
    # Forms of a table err in different ways, so an even mixture of good ones beats the best. A
    # form's share follows this power of its evidence.
    power_of_a_form: float = 1 / 3
    # A race drops a theta whose log weight lies this far below the leader's, even when the rows yet
    # to be held out favour it by this many standard errors.
    race_margin: float = 4.0
    race_standard_errors: float = 2.0

    # Prior scales.

    # A smaller slack would pin its column at every theta and leave nothing for data to move.
    least_slack: float = 2.0**-20
    # Populations differ, so even an exact published coefficient has this much slack.
    population_slack: float = 0.25
    # The prior of each block's variance is worth this many well-determined coefficients.
    variance_prior_count: float = 2.0
    # More steps toward the most likely variances fit the rows better, and predict no better.
    variance_steps: int = 5

    # Curves.

    # Before the rows are seen, all bends together and all products together are expected to explain
    # these shares of what the slopes do.
    bend_share: float = 0.3
    product_share: float = 0.5
    # A cosine's variance falls with this power of its number of turns.
    roughness: float = 3.0
    # In the forms that bend, a slope starts this far toward its asinh, and the first bend has this
    # share of the slope's variance, so that a line and an asinh are equally likely.
    squash_start: float = 0.5
    squash_variance: float = 0.25
    # A class tells less about a shape than a measurement does, so forms that bend start behind.
    belief_in_bends_of_classes: float = 0.5
    # A wide table has too many terms to build. This many columns get cosines, all pairs of this
    # many are built, and so many further pairs that stand out from chance.
    most_bent: int = 40
    most_interacting: int = 14
    most_standing_out: int = 20

    # Outliers.

    # A cell is an outlier if it lies this many times the other cells' range beyond that range: for
    # 20 normal values, about 9 standard deviations from their mean.
    outlier_gap: float = 2.0
    # Rows that agree are more likely data than slips, so several cells at one end must lie as many
    # times further out as there are of them, up to this many times.
    most_agreeing: int = 25
    # A larger share of a column at one end is a group of rows in its own right, however far out.
    most_outliers: float = 0.2
    # A range says little about further cells until this many differ from the column's median.
    fewest_in_range: int = 6
    # A held-out row with an outlier could outweigh all others, so up to this share go unscored.
    most_unscored: float = 0.1

    # What a row stands for.

    # Survey weights are mostly larger than this. Counts that large show this share of the further
    # responses that chance would give their cells, and list this share of the combinations as often
    # as each other.
    large_count: int = 20
    responses_shown: float = 0.4
    evenly_listed: float = 0.8
    # Copies matter once they add this share to the distinct rows, of which folds need this many.
    fewest_copies: float = 0.1
    fewest_distinct: int = 10
    # Alike rows count as one if they leave less than this share of the response's variance between
    # them, and chance would give a row a twin less often than this.
    variance_within_copies: float = 0.1
    chance_of_a_twin: float = 0.1
    # Where their responses differ, the predictors alone must show that they are one subject's.
    chance_of_a_visit: float = 0.01
    # Near copies are this many times closer to each other than to the next row.
    isolation: float = 1.7
    # Subjects are told by so many columns or more. A column belongs to the subject if this share
    # of the rows repeat it in their nearest row, since some subjects come only once.
    fewest_telling_columns: int = 4
    share_repeating: float = 2 / 3
    # Near copies are told only by columns of at least so many values.
    many_values: int = 8
    # Where more rows than this are alone, the sets are the crowded ends of skewed columns.
    most_lone_rows: float = 0.25
    # With more rows to a column than this, a linear model cannot memorise rows.
    most_rows_per_column: int = 50


RULES = Rules()
