"""Every public estimator, function and command, beside a peer or a stated floor.

Library calls run on one thread and are timed in CPU seconds; commands are timed on the clock. A
peer does the same job at its own defaults. A floor does less, and shows what the rest costs.
"""

import argparse
import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import statsmodels.api as sm
from fmri import T_R, make_run
from lifelines import CoxPHFitter
from paths import Cell, simulate
from sklearn import linear_model as peers
from sklearn.base import clone
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score
from sklearn.model_selection import ShuffleSplit, cross_val_score
from statsmodels.miscmodels.ordinal_model import OrderedModel
from threadpoolctl import threadpool_limits
from timing import command_cost, cpu_seconds, peak_bytes, print_header, print_row

import robust_priors as rp
from robust_priors.fmri import estimate_trials, trial_betas
from robust_priors.fmri import simulate as simulate_runs

EXAMPLES = Path(__file__).parents[1] / "examples"
ALPHAS = np.geomspace(1e-2, 1e4, 19)
COMMAND = [sys.executable, "-m", "robust_priors"]


def data(family, *shape, density=1.0):
    return simulate(Cell(family, 0, shape, density), np.random.default_rng(1))


def fits(name, ours, peer, X, y, **arguments):
    label = type(peer).__name__
    return name, partial(ours.fit, X, y, **arguments), label, partial(peer.fit, X, y, **arguments)


def default_fits():
    regressor, classifier = rp.PriorRegressor(), rp.PriorClassifier()
    ridge, logistic = peers.RidgeCV(ALPHAS), peers.LogisticRegressionCV(scoring="neg_log_loss")
    X, y = data("gaussian", 2000, 30)
    yield fits("DataFrame, 2000x30", regressor, ridge, pd.DataFrame(X).add_prefix("x"), y)
    yield fits("float32, 2000x30", regressor, ridge, X.astype("f4"), y)
    yield fits("Weights, 2000x30", regressor, ridge, X, y, sample_weight=1 + X[:, 0] ** 2)
    yield fits("Ten classes, 2000x30", classifier, logistic, X, pd.qcut(y, 10).codes)
    best_cue = rp.PriorRegressor("take_the_best")
    yield fits("Take-the-best prior, 100x2000", best_cue, ridge, *data("gaussian", 100, 2000))
    lasso = rp.PriorRegressor(l1_ratio=1)
    yield fits("Default lasso, 2000x30", lasso, peers.LassoCV(cv=10), X, y)


def single_fits():
    for shape in [(50, 10), (20_000, 100), (200, 5000), (10_000, 300), (1000, 5000)]:
        size, n = "{}x{}".format(*shape), shape[0]
        plain = {"prior": "zero", "standardize": False}
        pairs = {
            ("ridge", "gaussian"): (rp.PriorRegressor(theta=1.0, **plain), peers.Ridge()),
            ("lasso", "gaussian"): (
                rp.PriorRegressor(theta=0.03 * n, l1_ratio=1, **plain),
                peers.Lasso(0.03),
            ),
            ("logistic", "binomial"): (
                rp.PriorClassifier(theta=1.0, **plain),
                peers.LogisticRegression(),
            ),
            ("Poisson", "poisson"): (
                rp.PriorRegressor(theta=1.0 * n, family="poisson", **plain),
                peers.PoissonRegressor(),
            ),
        }
        for (name, family), models in pairs.items():
            yield fits(f"One {name} fit, {size}", *models, *data(family, *shape))


def outcomes():
    """Single fits without a penalty, which is all that these peers offer at their defaults."""
    plain = {"prior": "zero", "theta": 0}
    for shape in [(200, 8), (20_000, 40)]:
        size, (X, y) = "{}x{}".format(*shape), data("cox", *shape)
        frame = pd.DataFrame(X).assign(time=y[:, 0], event=y[:, 1])
        peer = partial(CoxPHFitter().fit, frame, "time", "event")
        yield f"One Cox fit, {size}", partial(rp.PriorCox(**plain).fit, X, y), "lifelines", peer
        X, y = data("gaussian", *shape)
        grades, ordinal = pd.qcut(y, 4).codes, rp.PriorClassifier(family="ordinal", **plain)
        peer = partial(OrderedModel(grades, X, distr="logit").fit, method="bfgs", disp=0)
        yield f"One ordinal fit, {size}", partial(ordinal.fit, X, grades), "statsmodels", peer
        counts = np.random.default_rng(0).poisson(np.exp(y))
        ours = partial(rp.PriorRegressor(family="negative_binomial", **plain).fit, X, counts)
        peer = partial(sm.NegativeBinomial(counts, sm.add_constant(X)).fit, disp=0)
        yield f"One negative binomial fit, {size}", ours, "statsmodels", peer
        gamma = rp.PriorRegressor(family="gamma", **plain)
        yield fits(f"One Gamma fit, {size}", gamma, peers.GammaRegressor(alpha=0), X, np.exp(y))


def validation():
    for n_rows in (300, 100_000):
        X, y = data("binomial", n_rows, 12)
        model = rp.PriorClassifier().fit(X[:100], y[:100])

        def peer(X=X, y=y, model=model):
            risk, eta = model.predict_proba(X)[:, 1], model.decision_function(X)
            scores = [score(y, risk) for score in (roc_auc_score, log_loss, brier_score_loss)]
            slope, level = sm.Logit(y, sm.add_constant(eta)), sm.Logit(y, 0 * y + 1, offset=eta)
            return scores, slope.fit(disp=0), level.fit(disp=0)

        ours = partial(rp.validate, model, X, y)
        yield f"validate, {n_rows} rows", ours, "floor: its values by other libraries", peer
    X, y = X[:100], y[:100]
    logistic = peers.LogisticRegressionCV(scoring="neg_log_loss")
    refits = partial(cross_val_score, logistic, X, y, cv=ShuffleSplit(200, test_size=0.2))
    yield (
        "stability, 100x12",
        partial(rp.stability, model, X, y),
        "200 LogisticRegressionCV",
        refits,
    )
    X, y = data("gaussian", 200_000, 20)
    model = rp.PriorRegressor().fit(X[:100], y[:100])
    intervals, point = partial(model.predict_interval, X), partial(model.predict, X)
    yield "predict_interval, 200000x20", intervals, "floor: predict", point


def predictions():
    for family, ours, peer, method in [
        ("gaussian", rp.PriorRegressor(), peers.Ridge(), "predict"),
        ("binomial", rp.PriorClassifier(), peers.LogisticRegression(), "predict_proba"),
    ]:
        X, y = data(family, 200_000, 20)
        frame = pd.DataFrame(X).add_prefix("x")
        for name, table in {"1 row": X[:1], "1 DataFrame row": frame[:1], "200000x20": X}.items():
            train = frame[:100] if isinstance(table, pd.DataFrame) else X[:100]
            calls = [partial(getattr(m.fit(train, y[:100]), method), table) for m in (ours, peer)]
            yield f"{method}, {name}", calls[0], type(peer).__name__, calls[1]


def other_functions(folder):
    X, y = data("binomial", 100_000, 20)
    for model in (rp.TallyingClassifier(), rp.TakeTheBestClassifier()):
        yield fits(f"{type(model).__name__}, 100000x20", model, peers.LogisticRegression(), X, y)
    median = partial(np.median, X, axis=0)
    yield "MedianSplit", partial(rp.MedianSplit().fit_transform, X), "floor: the medians", median
    pairs = partial(rp.paired_comparisons, X[:500], X[:500, 0])
    yield (
        "paired_comparisons, 500",
        pairs,
        "floor: all differences",
        lambda: X[:500, None] - X[:500],
    )
    yield "normalized_entropy", partial(rp.normalized_entropy, X), "floor: exp", partial(np.exp, X)

    X, y = data("gaussian", 400, 10)
    splits = ShuffleSplit(20, train_size=40)
    yield (
        "compare, 20 repeats of one model",
        partial(rp.compare, X, y, [rp.PriorRegressor()], train_sizes=[40], repeats=20),
        "cross_val_score of RidgeCV",
        partial(cross_val_score, peers.RidgeCV(ALPHAS), X, y, cv=splits),
    )
    bayesian, point = rp.BayesianRegressor(), partial(peers.BayesianRidge().fit, X, y)
    yield "BayesianRegressor, 400x10", partial(bayesian.fit, X, y), "floor: BayesianRidge", point
    draws = partial(np.random.default_rng(0).standard_normal, (4000, 400))
    yield (
        "Bayesian predict_interval, 400 rows",
        partial(bayesian.predict_interval, X),
        "floor: 4000 draws a row",
        draws,
    )
    path = folder / "model.json"
    save = partial(rp.save, rp.PriorRegressor().fit(X, y), path)
    yield (
        "save and load",
        lambda: (save(), rp.load(path)),
        "floor: json both ways",
        lambda: json.dumps(json.loads(path.read_text())),
    )


def imaging():
    image, events = make_run((91_282, 1, 1), 300, 70)
    series = np.asarray(image.dataobj)[:, 0, 0].T
    places = nibabel.cifti2.BrainModelAxis.from_mask(np.ones(series.shape[1], bool), "cortex_left")
    cifti = nibabel.Cifti2Image(series, (nibabel.cifti2.SeriesAxis(0, T_R, 300), places))
    design = trial_betas(cifti, events).design
    floor = "floor: lstsq for LSA", partial(np.linalg.lstsq, design, series)
    yield "trial_betas, CIFTI 300x91282", lambda: trial_betas(cifti, events).to_image(), *floor
    yield 'the same, hrf="fit"', partial(trial_betas, cifti, events, hrf="fit"), *floor
    yield "estimate_trials", partial(estimate_trials, design, series), *floor
    noise = partial(np.random.default_rng(0).standard_normal, (2, 263, 343))
    yield "simulate", simulate_runs, "floor: its white noise", noise


def library(folder, only):
    print_header("Call", "Ours (s)", "Beside", "Its time (s)", "Ours over it")
    fitting = default_fits(), single_fits(), outcomes()
    for group in (*fitting, validation(), predictions(), other_functions(folder), imaging()):
        for name, ours, label, peer in group:
            if only in name:
                rp_seconds, peer_seconds = warm_seconds(ours), warm_seconds(peer)
                ratio = f"{rp_seconds / peer_seconds:.2f}"
                print_row(name, f"{rp_seconds:.3g}", f"`{label}`", f"{peer_seconds:.3g}", ratio)


def accuracy():
    """Time the iterative peers of single fits at the loosest tolerance that comes near ours."""
    print_header("Call", "Our error", "Its error", "Its tol for 1e-6", "Ours over it there")
    for name, ours, _, peer in single_fits():
        model = peer.func.__self__
        if not hasattr(model, "max_iter") or isinstance(model, peers.Ridge) or "50x10" in name:
            continue
        found, default = ours().coef_, peer().coef_
        exact = clone(ours.func.__self__).set_params(tol=1e-11).fit(*ours.args).coef_
        errors = [np.linalg.norm(coef - exact) / np.linalg.norm(exact) for coef in (found, default)]
        for tol in 10.0 ** -np.arange(4, 13):
            model.set_params(tol=tol, max_iter=100_000)
            if near := np.linalg.norm(peer().coef_ - exact) <= 1e-6 * np.linalg.norm(exact):
                break
        ratio = f"{warm_seconds(ours) / warm_seconds(peer):.2f}"
        print_row(name, *(f"{e:.0e}" for e in errors), f"{tol:.0e}" if near else "none", ratio)


def warm_seconds(function):
    first = cpu_seconds(function, 1e-9)
    return first if first > 10 else cpu_seconds(function, 0.5)


def growth():
    print_header("Ten times the rows, or columns", "Time grows", "Memory grows")
    for name, model, family, small, large in [
        ("Default regressor, tall", rp.PriorRegressor(), "gaussian", (50_000, 50), (500_000, 50)),
        ("Default regressor, wide", rp.PriorRegressor(), "gaussian", (200, 2000), (200, 20_000)),
        ("Default classifier, tall", rp.PriorClassifier(), "binomial", (10_000, 30), (100_000, 30)),
        ("Lasso, wide", rp.PriorRegressor(l1_ratio=1), "gaussian", (200, 5000), (200, 50_000)),
    ]:
        calls = [partial(model.fit, *data(family, *shape)) for shape in (small, large)]
        times, peaks = [warm_seconds(call) for call in calls], [peak_bytes(call) for call in calls]
        print_row(name, f"{times[1] / times[0]:.1f}x", f"{peaks[1] / peaks[0]:.1f}x")


def threads():
    print_header("Cross-validation", "Gain from two threads")
    for name, model, family, shape in [
        ("Default regressor, 500x5000", rp.PriorRegressor(), "gaussian", (500, 5000)),
        ("Default regressor, 300000x50", rp.PriorRegressor(), "gaussian", (300_000, 50)),
        ("Default classifier, 20000x50", rp.PriorClassifier(), "binomial", (20_000, 50)),
        ("Default classifier, 200000x50", rp.PriorClassifier(), "binomial", (200_000, 50)),
        ("Logistic lasso, 20000x100", rp.PriorClassifier(l1_ratio=1), "binomial", (20_000, 100)),
        ("Logistic lasso, 100000x50", rp.PriorClassifier(l1_ratio=1), "binomial", (100_000, 50)),
    ]:
        X, y = data(family, *shape)
        seconds = {1: np.inf, 2: np.inf}
        for n_jobs in (1, 2) * 5:
            start = time.perf_counter()
            model.set_params(n_jobs=n_jobs).fit(X, y)
            seconds[n_jobs] = min(seconds[n_jobs], time.perf_counter() - start)
        print_row(name, f"{seconds[1] / seconds[2]:.2f}x")


def commands(folder):
    table, model = EXAMPLES / "patients.csv", folder / "model.json"
    fit = [*COMMAND, "fit", table, "--target", "readmitted"]
    empty_cache = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    print_header("Command", "Seconds")
    print_row(
        "logistic `fit`, the very first time", f"{command_cost(fit, 1, env=empty_cache)[0]:.2f}"
    )
    for name, command in {
        "floor: import scikit-learn and pandas": [sys.executable, "-c", "import sklearn, pandas"],
        "`--help`": [*COMMAND, "--help"],
        "logistic `fit`": [*fit, "--out", model],
        "`fit --report`": [*fit, "--report", folder / "fit.html"],
        "`predict`": [*COMMAND, "predict", model, table],
        "`validate --report`": [
            *COMMAND,
            "validate",
            model,
            *fit[4:],
            "--report",
            folder / "v.html",
        ],
        "`export`": [*COMMAND, "export", model, "--out", folder / "calculator.html"],
        "`compare`": [*COMMAND, "compare", table, "--target", "age", "--drop", "readmitted"],
    }.items():
        print_row(name, f"{command_cost(command, 2)[0]:.2f}")

    X, y = data("binomial", 200_000, 40)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(folder / "large.parquet")
    X, y = data("gaussian", 5000, 5000)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(folder / "square.parquet")
    large = [*COMMAND, "fit", folder / "large.parquet", "--target", "y"]
    for name, command in {
        "`fit`": [*large, "--cv", "50"],
        "`fit` of 5000x5000": [*COMMAND, "fit", folder / "square.parquet", "--target", "y"],
        "`fit --l1-ratio 1 --n-jobs 2`": [*large, "--l1-ratio", "1", "--n-jobs", "2", "--cv", "50"],
        "`fit --bayes`": [*large, "--bayes"],
        "`reproduce`": [*COMMAND, "reproduce", "fmri", "--out", folder],
    }.items():
        print_row(f"Ctrl-C in a long {name}", f"{seconds_to_stop(command):.2f}")


def seconds_to_stop(command):
    listening = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, preexec_fn=listening) as process:
        time.sleep(10 if "square" in str(command) else 4)
        process.send_signal(signal.SIGINT)
        start = time.perf_counter()
        if not process.wait():
            raise RuntimeError("The command ended before it was interrupted.")
    return time.perf_counter() - start


def main():
    parts = ["library", "accuracy", "growth", "threads", "commands"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--only", default="", help="time the calls whose name holds this text")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable()
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        steps = [
            partial(library, Path(folder), options.only),
            accuracy,
            growth,
            threads,
            partial(commands, Path(folder)),
        ]
        for part in options.parts:
            steps[parts.index(part)]()


if __name__ == "__main__":
    main()
