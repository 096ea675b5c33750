"""The quality report of one fMRI run, or of a participant's runs."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from robust_priors._messages import listing
from robust_priors.fmri.diagnostics import mean_response, reliabilities
from robust_priors.fmri.result import TrialBetas
from robust_priors.report.page import Picture, grid, new_figure, picture, render

_MOST_SLICES = 24
_SLICES_TO_A_ROW = 6
_MOST_FLAGGED_SHOWN = 200


def run_page(result: TrialBetas, name: str) -> str:
    """Return the report as HTML."""
    trials = result.trials
    usable = trials["beta_estimated"].to_numpy()
    flagged = trials[trials["beta_note"] != ""]
    scores, ceiling = reliabilities(result), result.noise_ceiling
    return render(
        "run.html",
        name=name,
        settings=result.settings,
        notices=result.notices,
        n_trials=len(trials),
        n_estimated=int(usable.sum()),
        n_voxels=result.betas.shape[1],
        median_vif=float(trials["beta_vif"].median()),
        runs=grid(_run_table(result)),
        n_runs=len(result.fits),
        confounds=list(dict.fromkeys(n for fit in result.fits for n in fit.run.confounds.names)),
        design=picture(_design_figure(result), "The trials' regressors and their overlap"),
        response=picture(_response_figure(result), "The measured response beside the assumed one"),
        mean_map=_map(result, result.betas.mean(axis=0, where=usable[:, None]), "mean beta"),
        delay_map=_map(result, result.voxel_delays, "delay (s)"),
        ceiling_map=_map(result, ceiling, "noise ceiling"),
        ceiling=None if ceiling is None else pd.Series(ceiling).quantile([0.5, 0.95]).tolist(),
        n_flagged=len(flagged),
        flagged=grid(
            pd.DataFrame(
                {
                    "Row of trials.tsv": flagged.index + 1,
                    "Beta": np.where(flagged["beta_estimated"], "estimated", "NaN"),
                    "Note": flagged["beta_note"],
                }
            ).head(_MOST_FLAGGED_SHOWN)
        ),
        reliability=scores
        and grid(pd.DataFrame(scores.items(), columns=["Method", "Reliability"])),
    )


def _run_table(result: TrialBetas) -> pd.DataFrame:
    rows = []
    for number, fit in enumerate(result.fits, 1):
        clock, censored = fit.run.clock, np.flatnonzero(~fit.run.kept)
        rows.append(
            {
                "Run": number,
                "Scans": clock.n_scans,
                "TR (s)": f"{clock.t_r:g} ({fit.run.t_r_source})",
                "Slice time (s)": f"{clock.t_r * clock.slice_time_ref:g}",
                "Trials": f"{fit.model.usable.sum()} of {len(fit.model.usable)}",
                "Censored scans, from 0": listing(censored, quoted=False) or "none",
            }
        )
    return pd.DataFrame(rows)


def _design_figure(result: TrialBetas) -> Figure:
    figure, fit = new_figure(7.5, 3.0), result.fits[0]
    (left, right), (n_scans, n_trials) = figure.subplots(1, 2), fit.designs[0].shape
    t_r, reach = fit.run.clock.t_r, np.abs(fit.designs[0]).max()
    left.imshow(
        fit.designs[0].T, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto",
        extent=(0.0, n_scans * t_r, n_trials + 0.5, 0.5), interpolation="nearest",
    )  # fmt: skip
    censored = (np.flatnonzero(~fit.run.kept) + 0.5) * t_r
    left.vlines(censored, 0.5, n_trials + 0.5, color="0.5", alpha=0.4)
    left.set(xlabel="seconds", ylabel="trial")
    right.plot(result.trials.index + 1, result.trials["beta_vif"], ".")
    right.set(xlabel="trial", ylabel="variance inflation", ylim=(0, None))
    return figure


def _response_figure(result: TrialBetas) -> Figure:
    figure, (lags, measured, assumed) = new_figure(5.5, 2.8), mean_response(result)
    ax = figure.subplots()
    ax.axhline(0, color="0.7", lw=0.6)
    ax.plot(lags, measured, "o-", ms=3, label="measured")
    ax.plot(lags, assumed, "--", color="0.3", label="assumed")
    ax.set(xlabel="seconds after onset", ylabel="response", yticks=[0])
    ax.legend(frameon=False)
    return figure


def _map(result: TrialBetas, values: Any, name: str) -> Picture | None:
    return (
        None
        if values is None
        else picture(_map_figure(result, values, name), f"Each voxel's {name}")
    )


def _map_figure(result: TrialBetas, values: Any, name: str) -> Figure:
    whole = result.unmasked(values[None], np.nan)[0]
    if whole.ndim == 1:
        figure = new_figure(7.5, 2.6)
        figure.subplots().set(xlabel="voxel, vertex or column", ylabel=name)
        figure.axes[0].plot(whole, ".", ms=3 if len(whole) < 2000 else 0.5)
        return figure

    mosaic = _mosaic(whole[np.ix_(*(np.unique(axis) for axis in np.nonzero(result.mask)))])
    figure = new_figure(7.5, float(np.clip(6.4 * mosaic.shape[0] / mosaic.shape[1], 2, 6)))
    ax = figure.subplots()
    sizes = np.abs(values[np.isfinite(values)])
    reach = (np.quantile(sizes, 0.99) if sizes.size else 0) or 1.0
    colours, low = ("RdBu_r", -reach) if (values < 0).any() else ("Reds", 0)
    image = ax.imshow(mosaic, cmap=colours, vmin=low, vmax=reach, interpolation="nearest")
    ax.set(xticks=[], yticks=[], facecolor="0.85")
    figure.colorbar(image, label=name, shrink=0.8)
    return figure


def _mosaic(volume: np.ndarray) -> np.ndarray:
    """Lay evenly spaced slices along the third axis side by side, with the second axis up."""
    count = min(volume.shape[2], _MOST_SLICES)
    levels = np.linspace(0, volume.shape[2] - 1, count).round().astype(int)
    width = min(count, _SLICES_TO_A_ROW)
    slices = volume[:, ::-1, levels].T  # (slices, height, width)
    slices = np.pad(slices, [(0, -count % width), (1, 1), (1, 1)], constant_values=np.nan)
    return np.vstack([np.hstack(list(row)) for row in slices.reshape(-1, width, *slices.shape[1:])])
