"""Writes survival_peers.json: the answers of lifelines and dcurves, which tests cannot install."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

if __name__ == "__main__":
    from dcurves import dca
    from lifelines import CoxPHFitter, KaplanMeierFitter
    from lifelines.utils import concordance_index

    rng = np.random.default_rng(0)
    X = rng.standard_normal((160, 2)).round(2)
    time, end = rng.exponential(20 * np.exp(-X @ [0.8, -0.4])), rng.exponential(40, 160)
    table = pd.DataFrame(X, columns=["a", "b"])
    table = table.assign(time=np.ceil(np.minimum(time, end)), event=1 * (time < end))
    old, new, horizon = table[:80], table[80:].reset_index(drop=True), 12.5
    model = CoxPHFitter().fit(old, "time", "event", fit_options={"precision": 1e-12})
    new = new.assign(
        eta=model.predict_log_partial_hazard(new),
        risk=1 - model.predict_survival_function(new, [12]).iloc[0],
    )
    thresholds = [0.1, 0.25, 0.4, 0.6]
    curves = {
        "survival": dca(
            new, "event", ["risk"], thresholds, time=horizon, time_to_outcome_col="time"
        ),
        "binary": dca(new, "event", ["risk"], thresholds),
    }
    times = np.unique(old["time"])[[0, 5, 15]]
    slope = CoxPHFitter().fit(new[["eta", "time", "event"]], "time", "event", robust=True)
    answers = {
        "table": table.to_numpy().tolist(),
        "horizon": horizon,
        "times": times.tolist(),
        "survival": model.predict_survival_function(new[:5], times).T.to_numpy().tolist(),
        "c_index": concordance_index(new["time"], -new["eta"], new["event"]),
        "slope": [slope.params_.item(), slope.standard_errors_.item()],
        "observed": 1 - KaplanMeierFitter().fit(new["time"], new["event"]).predict(horizon),
        "thresholds": thresholds,
        "net_benefit": {
            name: curve.groupby("model")["net_benefit"].agg(list).to_dict()
            for name, curve in curves.items()
        },
    }
    Path(__file__).with_suffix(".json").write_text(json.dumps(answers) + "\n")
