"""Many targets on one X, beside himalaya and scikit-learn, on one thread."""

from functools import partial

import himalaya.ridge
import numpy as np
from sklearn.linear_model import RidgeCV
from threadpoolctl import threadpool_limits
from timing import cpu_seconds, peak_bytes, print_header, print_row

from robust_priors import PriorRegressor

SHAPES = [(1500, 300, 8000), (300, 50, 20_000), (600, 2000, 3000)]
THETAS = np.geomspace(1, 1e6, 20)


def main():
    print_header(
        "Rows x columns x targets", "Ours (s)", "himalaya (s)", "scikit-learn (s)",
        "Our peak memory over y's",
    )  # fmt: skip
    models = [
        PriorRegressor("zero", theta=THETAS, cv=5),
        himalaya.ridge.RidgeCV(THETAS, cv=5, fit_intercept=True),
        RidgeCV(THETAS, alpha_per_target=True),
    ]
    for n_rows, n_columns, n_targets in SHAPES:
        rng = np.random.default_rng(0)
        X = rng.standard_normal((n_rows, n_columns))
        coef = rng.standard_normal((n_columns, n_targets)) * rng.uniform(0, 2, n_targets)
        Y = X @ coef / np.sqrt(n_columns) + rng.standard_normal((n_rows, n_targets))
        fits = [partial(model.fit, X, Y) for model in models]
        with threadpool_limits(1):
            seconds = [f"{cpu_seconds(fit):.3g}" for fit in fits]
        memory = peak_bytes(fits[0]) / Y.nbytes
        print_row(f"{n_rows}x{n_columns}x{n_targets}", *seconds, f"{memory:.1f}")


if __name__ == "__main__":
    main()
