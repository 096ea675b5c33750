"""What the command adds to reading and fitting a large CSV, and how soon it refuses one too large.

    python benchmarks/large_files.py [--rows 1000000]

Every figure is the least wall time of a whole process, imports included.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import print_header, print_row

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from tables.oversized import CASES, MEMORY_CAP, fit_under_cap

N_COLUMNS = 20
FROM_PYTHON = """
import sys, pandas, robust_priors
X = pandas.read_csv(sys.argv[1], sep=sys.argv[3], decimal=sys.argv[4])
y = X.pop("y")
X = pandas.get_dummies(X, drop_first=True) if sys.argv[5] == "text" else X
getattr(robust_priors, sys.argv[2])(missing="impute").fit(X, y)
"""


def wall_seconds(function, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def python(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def large_tables(n_rows):
    """Yield a name, the estimator that suits it, and a table."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((n_rows, N_COLUMNS))).add_prefix("x")
    y = X @ rng.standard_normal(N_COLUMNS) / N_COLUMNS**0.5 + rng.standard_normal(n_rows)
    yield "regression", "PriorRegressor", X.assign(y=y)
    yield "yes/no target", "PriorClassifier", X.assign(y=np.where(y > 0, "yes", "no"))
    yield "1% empty cells", "PriorRegressor", X.mask(rng.random(X.shape) < 0.01).assign(y=y)
    yield "decimal commas", "PriorRegressor", X.assign(y=y)
    levels = np.array(["north", "east", "south", "west"])
    text = {f"x{j}": levels[rng.integers(4, size=n_rows)] for j in range(5)}
    yield "5 columns of text", "PriorRegressor", X.assign(**text, y=y)


def time_fits(path, n_rows, repeats):
    print_header(f"{n_rows:,} x {N_COLUMNS}", "command (s)", "read_csv and fit (s)", "ratio")
    for name, estimator, table in large_tables(n_rows):
        separator, decimal = ";," if name == "decimal commas" else ",."
        table.round(6).to_csv(path, index=False, sep=separator, decimal=decimal)
        command = partial(python, "-m", "robust_priors", "fit", path, "--target", "y")
        ours = wall_seconds(command, repeats)
        script = partial(python, "-c", FROM_PYTHON, path, estimator, separator, decimal, name[-4:])
        plain = wall_seconds(script, repeats)
        print_row(name, f"{ours:.2f}", f"{plain:.2f}", f"{ours / plain:.2f}")


def refuse(path, message):
    result = fit_under_cap(path)
    if result.returncode != 2 or message not in result.stderr:
        raise RuntimeError(f"The table was not refused as expected: {result.stderr}")


def time_refusals(path, repeats):
    print_header("limit", f"refusal under {MEMORY_CAP >> 20} MiB (s)")
    for write, message in CASES.items():
        write(path)
        seconds = wall_seconds(partial(refuse, path, message), repeats)
        print_row(write.__name__.replace("_", " "), f"{seconds:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        time_fits(Path(folder, "table"), options.rows, options.repeats)
        time_refusals(Path(folder, "table"), options.repeats)
