"""Cross-validated paths, 10 folds by 100 thetas, beside glmnet, adelie and scikit-learn.

All run on one thread, and solve the same standardised problem on glmnet's default sequence of
penalties.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import scipy.sparse
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits
from timing import cpu_seconds, peak_bytes, print_header, print_row

from robust_priors import PriorClassifier, PriorCox, PriorRegressor

PEERS = Path(__file__).parent / "peers"
# Seconds after which a peer is stopped. Its time is then shown as inf, as it is if it fails.
PATIENCE = 100
SHAPES = [(100, 10), (5000, 100), (200, 5000), (100_000, 50)]
COX_SHAPES = [(160, 12), (3000, 60), (150, 2000)]
CLASS_SHAPES, N_CLASSES = [(150, 10), (1000, 40), (5000, 100), (200, 2000)], 5


@dataclass(frozen=True)
class Cell:
    family: str
    l1_ratio: float
    shape: tuple[int, int]
    density: float = 1.0
    late: bool = False  # whether the rows of a Cox model have entry times

    def __str__(self):
        penalty = {0: "ridge", 1: "lasso"}.get(self.l1_ratio, "elastic net")
        name = "{} {} {}x{}".format(self.family, penalty, *self.shape)
        return name + " sparse" * self.sparse + " late entry" * self.late

    @property
    def sparse(self):
        return self.density < 1


CELLS = {
    "ridge": [Cell(family, 0, shape) for family in ("gaussian", "binomial") for shape in SHAPES],
    "lasso": [
        *(Cell(family, 1, shape) for family in ("gaussian", "binomial") for shape in SHAPES),
        *(Cell("poisson", 1, shape) for shape in SHAPES[1:3]),
        *(Cell("gaussian", 0.5, shape) for shape in SHAPES[1:3]),
        Cell("gaussian", 1, (20_000, 50_000), density=1e-3),
    ],
    "cox": [Cell("cox", l1_ratio, shape) for l1_ratio in (0, 1) for shape in COX_SHAPES],
    "entry": [Cell("cox", ratio, shape, late=True) for ratio in (0, 1) for shape in COX_SHAPES],
    "multinomial": [
        Cell("multinomial", l1_ratio, shape) for l1_ratio in (0, 1) for shape in CLASS_SHAPES
    ],
}


def simulate(cell, rng):
    """Return columns of unit variance, and a response to at most 20 (if sparse, 200) of them.

    Dense columns correlate at 0.2.
    """
    n_rows, n_columns = cell.shape
    if cell.sparse:
        X = scipy.sparse.random_array(
            cell.shape, density=cell.density, rng=rng, data_sampler=rng.standard_normal
        ).tocsc()
        X.data /= np.repeat(
            np.sqrt(X.power(2).mean(axis=0) - X.mean(axis=0) ** 2), np.diff(X.indptr)
        )
    else:
        X = rng.standard_normal(cell.shape) + 0.5 * rng.standard_normal((n_rows, 1))
        X = (X - X.mean(axis=0)) / X.std(axis=0)
    n_effects = min(n_columns, 200 if cell.sparse else 20)
    if cell.family == "multinomial":
        eta = X[:, :n_effects] @ rng.standard_normal((n_effects, N_CLASSES))
        return X, (1.5 * eta / eta.std() + rng.gumbel(size=eta.shape)).argmax(axis=1).astype(float)
    eta = X[:, :n_effects] @ rng.standard_normal(n_effects)
    eta *= 1.5 / eta.std()
    if cell.family == "binomial":
        return X, (eta + rng.logistic(size=n_rows) > 0).astype(float)
    if cell.family == "cox":
        time, end = rng.exponential(np.exp(-eta / 1.5)), rng.exponential(2, n_rows)
        y = np.column_stack([np.minimum(time, end), time < end])
        if cell.late:
            # Hazards are constant, so a row that enters later lasts as long from then on.
            entry = rng.uniform(0, 1, n_rows)
            y = np.column_stack([entry, entry + y[:, 0], y[:, 1]])
        return X, y
    if cell.family == "poisson":
        return X, rng.poisson(np.exp(0.5 + eta / 2)).astype(float)
    y = eta + rng.standard_normal(n_rows)
    # glmnet divides its L2 term by the response's sd, so at 1 the objectives coincide.
    return X, y / y.std()


def risk_sets(y):
    """Mark for each row the rows that are at risk at its time."""
    time = y[:, -2]
    return (time >= time[:, None]) & (y[:, 0] * (y.shape[1] == 3) < time[:, None])


def default_lambdas(cell, X, y):
    responses = np.eye(N_CLASSES)[y.astype(int)] if cell.family == "multinomial" else y
    if cell.family == "cox":
        at_risk = risk_sets(y)
        responses = y[:, -1] - (y[:, -1] / at_risk.sum(axis=1)) @ at_risk
    gradient = (responses - responses.mean(axis=0)).T @ X
    largest = np.abs(gradient).max() / len(y) / max(cell.l1_ratio, 1e-3)
    return largest * np.geomspace(1, 1e-4 if len(y) > X.shape[1] else 1e-2, 100)


def objective(cell, X, y, lambdas, path):
    """Return the objective per row, for a path of shape (lambdas, predictors, 1 + columns)."""
    values, at_risk = [], 1.0 * risk_sets(y) if cell.late else None
    for strength, solution in zip(lambdas, path, strict=False):
        coef, etas = solution[:, 1:].ravel(), solution[:, 0] + X @ solution[:, 1:].T
        eta = etas[:, 0]
        if cell.family == "multinomial":
            loss = -log_softmax(etas, axis=1)[np.arange(len(y)), y.astype(int)]
        elif cell.late:
            loss = y[:, 2] * (np.log(at_risk @ np.exp(eta)) - eta)
        elif cell.family == "cox":
            order = np.argsort(-y[:, 0])
            loss = y[order, 1] * (np.logaddexp.accumulate(eta[order]) - eta[order])
        elif cell.family == "gaussian":
            loss = (y - eta) ** 2 / 2
        elif cell.family == "binomial":
            loss = np.logaddexp(0, eta) - y * eta
        else:
            loss = np.exp(eta) - y - y * (eta - np.log(np.maximum(y, 1)))
        penalty = cell.l1_ratio * np.abs(coef).sum() + (1 - cell.l1_ratio) * (coef @ coef) / 2
        values.append(loss.mean() + strength * penalty)
    return np.array(values)


def run_peer(command, cell, X, y, lambdas):
    """Return a peer's CPU seconds and its path."""
    arrays = {"values": X.data, "rows": X.indices, "starts": X.indptr} if cell.sparse else {"X": X}
    if cell.late:
        arrays["entry"] = y[:, 0]
    if cell.family == "cox":
        y, arrays["event"] = y.T[-2:]
    with tempfile.TemporaryDirectory() as folder:
        for name, values in (arrays | {"y": y, "lambda": lambdas}).items():
            values.astype(float).tofile(Path(folder, name))
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        arguments = [folder, cell.family, str(cell.l1_ratio)]
        try:
            subprocess.run([*command, *arguments], check=True, env=one_thread, timeout=PATIENCE)
        except (subprocess.TimeoutExpired, subprocess.CalledProcessError):
            return np.inf, []
        result = np.fromfile(Path(folder, "result"))
    return result[0], result[1:].reshape(
        -1, N_CLASSES if cell.family == "multinomial" else 1, X.shape[1] + 1
    )


def our_fit(cell, X, y, lambdas):
    estimator = partial(PriorRegressor, family=cell.family)
    if cell.family in {"binomial", "multinomial"}:
        estimator = PriorClassifier
    elif cell.family == "cox":
        estimator = PriorCox
    model = estimator("zero", theta=lambdas * len(y), l1_ratio=cell.l1_ratio, select="min", cv=10)
    return partial(model.fit, X, y)


def run_cell(cell, commands, seed):
    """Print one row, and return the speed-ups over the fastest peer and over glmnet."""
    X, y = simulate(cell, np.random.default_rng(seed))
    lambdas = default_lambdas(cell, X, y)
    fit = our_fit(cell, X, y, lambdas)
    model = fit()
    coef = model.coef_path_.reshape(len(lambdas), -1, X.shape[1])
    path = np.concatenate([model.intercept_path_.reshape(len(lambdas), -1, 1), coef], axis=2)
    ours, seconds = objective(cell, X, y, lambdas, path), cpu_seconds(fit)
    peer_seconds, excess = {}, []
    for name, command in commands.items():
        if name != "scikit-learn" or (cell.family == "gaussian" and cell.l1_ratio):
            peer_seconds[name], peer_path = run_peer(command, cell, X, y, lambdas)
            theirs = objective(cell, X, y, lambdas, peer_path)
            excess.append((ours[: len(theirs)] / theirs - 1).max(initial=-np.inf))
    speed_up = min(peer_seconds.values()) / seconds
    print_row(
        cell, f"{seconds:.3g}",
        *(f"{peer_seconds[name]:.3g}" if name in peer_seconds else "" for name in commands),
        f"{speed_up:.1f}x", f"{max(excess):.0e}", f"{peak_bytes(fit) / 2**20:.3g}",
    )  # fmt: skip
    return speed_up, peer_seconds["glmnet"] / seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("penalty", choices=CELLS)
    parser.add_argument("--rscript", required=True, help="an Rscript that has glmnet")
    parser.add_argument("--adelie", help="a Python that has adelie")
    parser.add_argument("--only", default="", help="run the cells whose name holds this text")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    commands = {
        "glmnet": [options.rscript, PEERS / "glmnet.R"],
        "adelie": [options.adelie, PEERS / "run_adelie.py"],
        "scikit-learn": [sys.executable, PEERS / "run_scikit_learn.py"],
    }
    if not options.adelie:
        del commands["adelie"]
    if options.penalty == "multinomial":
        commands = {"glmnet": commands["glmnet"]}
    print_header(
        "Problem", "Ours (s)", *(f"{name} (s)" for name in commands), "Speed-up",
        "Our objective over a peer's, at worst", "Peak memory (MiB)",
    )  # fmt: skip
    cells = [cell for cell in CELLS[options.penalty] if options.only in str(cell)]
    with threadpool_limits(1):
        speed_ups = [run_cell(cell, commands, options.seed) for cell in cells]
    fastest, glmnet = np.exp(np.log(speed_ups).mean(axis=0))
    print(f"\nGeometric means: {fastest:.1f}x the fastest peer, {glmnet:.1f}x glmnet.")


if __name__ == "__main__":
    main()
