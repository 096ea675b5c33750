"""The README's picture: held-out error against training rows."""

from pathlib import Path

import pandas as pd
from panel import tuned_ridge

from robust_priors import PriorRegressor, compare, plots

ROOT, REPEATS = Path(__file__).parents[1], 300

if __name__ == "__main__":
    X = pd.read_csv(ROOT / "examples/diabetes.csv")
    models = {
        "robust-priors": PriorRegressor(),
        "scikit-learn's RidgeCV": tuned_ridge("regression"),
    }
    y, sizes = X.pop("progression"), [10, 20, 40, 80, 160]
    ax = plots.plot_learning_curves(compare(X, y, models, train_sizes=sizes, repeats=REPEATS))
    ax.set_title(f"examples/diabetes.csv, {REPEATS} random splits", loc="left", size=10)
    ax.figure.set_size_inches(7.5, 3.4)
    ax.figure.savefig(
        ROOT / "docs/figures/learning_curves.png", dpi=110, metadata={"Software": None}
    )
