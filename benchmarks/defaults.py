"""The default estimators beside scikit-learn's tuned ridge, over a grid of shapes, on one thread.

The peers are the calls that users make: `RidgeCV` with 19 alphas, by leave-one-out, and
`LogisticRegressionCV` scored by log loss. Losses are measured on 2,000 further rows. `--small`
takes tables of under 50,000 cells, and puts `StandardScaler` before the peer.
"""

import argparse
import warnings
from functools import partial
from itertools import product

import numpy as np
import scipy.sparse
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from timing import cpu_seconds, print_header, print_row

from robust_priors import PriorClassifier, PriorRegressor

ROWS, COLUMNS = (100, 400, 1500, 6000, 25_000, 100_000), (10, 40, 150, 600, 2500, 10_000)
MOST_CELLS, TEST_ROWS = 6_000_000, 2000
DENSE = [(n, p, 1.0) for n, p in product(ROWS, COLUMNS) if n * p <= MOST_CELLS]
NAMED = [(800, 250, 1.0), (6000, 220, 1.0), (2000, 900, 1.0), (500, 500, 1.0), (2500, 2500, 1.0)]
SPARSE = [(5000, 2000, 0.01), (1000, 10_000, 0.01), (20_000, 500, 0.02)]
SMALL = [
    (n, p, 1.0)
    for n, p in product((20, 50, 150, 600, 3000), (5, 15, 60, 250, 1200))
    if n * p < 50_000
]
# Among the larger tables, a peer that is quicker than this is left out of the summary.
SHORTEST = 0.02


def simulate(n_rows, n_columns, density, rng):
    """Return X and a linear predictor. A draw decides the correlations and how many effects."""
    shape = n_rows + TEST_ROWS, n_columns
    if density < 1:
        X = scipy.sparse.random_array(
            shape, density=density, rng=rng, data_sampler=rng.standard_normal
        ).tocsr()
    else:
        n_factors = rng.choice([1, 5, 20])
        factors = rng.standard_normal((shape[0], n_factors)) / np.sqrt(n_factors)
        X = rng.standard_normal(shape) + 0.7 * factors @ rng.standard_normal((n_factors, n_columns))
        X /= X.std(axis=0)
    n_effects = rng.choice([min(10, n_columns), n_columns // 4, n_columns])
    eta = X[:, :n_effects] @ rng.standard_normal(n_effects)
    return X, eta * rng.uniform(1, 2.5) / eta.std()


def contest(task, X, eta, rng, *, scaled=False):
    """Return our seconds, the peer's, and our test loss over the peer's."""
    if task == "regressor":
        y, models = eta + rng.standard_normal(len(eta)), [PriorRegressor()]
        models.append(RidgeCV(np.geomspace(1e-2, 1e4, 19)))
    else:
        y = eta + rng.logistic(size=len(eta)) > 0
        if task == "classes":
            y = np.digitize(eta + rng.logistic(size=len(eta)), [-1.5, 0, 1.5])
        models = [PriorClassifier(), LogisticRegressionCV(scoring="neg_log_loss")]
    if scaled:
        models[1] = make_pipeline(StandardScaler(), models[1])
    train, test = (X[:-TEST_ROWS], y[:-TEST_ROWS]), X[-TEST_ROWS:]
    seconds = [cpu_seconds(partial(model.fit, *train), budget=0.3) for model in models]
    ours, theirs = (
        mean_squared_error(y[-TEST_ROWS:], model.predict(test))
        if task == "regressor"
        else log_loss(y[-TEST_ROWS:], model.predict_proba(test))
        for model in models
    )
    return *seconds, ours / theirs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["regressor", "classifier", "classes"])
    parser.add_argument("--only", nargs="+", help="shapes, such as 800x250")
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    # The first call of each kernel may have to compile it.
    for shape in [(100, 10, 1.0), (500, 500, 1.0), (1000, 1000, 0.01)]:
        rng = np.random.default_rng(0)
        contest(options.task, *simulate(*shape, rng), rng)
    print_header("Shape", "Ours (s)", "Peer (s)", "Time ratio", "Loss ratio")
    ratios = []
    for n_rows, n_columns, density in SMALL if options.small else DENSE + NAMED + SPARSE:
        if options.only and f"{n_rows}x{n_columns}" not in options.only:
            continue
        rng = np.random.default_rng([options.seed, n_rows, n_columns])
        with threadpool_limits(1):
            ours, peer, loss = contest(
                options.task, *simulate(n_rows, n_columns, density, rng), rng, scaled=options.small
            )
        name = f"{n_rows}x{n_columns}" + " sparse" * (density < 1)
        print_row(name, f"{ours:.3g}", f"{peer:.3g}", f"{ours / peer:.2f}", f"{loss:.3f}")
        ratios += [(ours / peer, loss)] * (options.small or peer > SHORTEST)
    (time, loss), (slowest, worst) = np.exp(np.log(ratios).mean(axis=0)), np.max(ratios, axis=0)
    print(f"\n{len(ratios)} shapes. Time: {time:.2f}, at worst {slowest:.2f}.", end=" ")
    print(f"Loss: {loss:.3f}, at worst {worst:.3f}.")


if __name__ == "__main__":
    main()
