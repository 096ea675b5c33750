"""Real scans, events and confounds."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from robust_priors.fmri import split_half_reliability, trial_betas

MASKS = {"localizer_rapid": "sub-01_task-localizer_mask.nii.gz", "haxby_block": "mask.nii.gz"}


def estimate(folder, **settings):
    scans = sorted([*folder.glob("*_bold.nii.gz"), *folder.glob("*.tsv.gz")])
    mask = folder / MASKS[folder.name] if folder.name in MASKS else None
    return trial_betas(scans, sorted(folder.glob("*_events.tsv")), mask=mask, **settings)


def reliability(result):
    if len(result.fits) == 1:
        return split_half_reliability(result.betas, result.labels)
    rng, runs = np.random.default_rng(0), result.run_of_trial
    halves = [np.isin(runs, rng.permutation(len(result.fits))[::2]) for _ in range(20)]
    return np.mean([split_half_reliability(result.betas, result.labels, half) for half in halves])


def accuracy(result):
    trials = result.trials[result.trials["beta_estimated"]]
    return cross_val_score(
        make_pipeline(StandardScaler(), RidgeClassifier(100)), result.betas[trials.index],
        trials["trial_type"], groups=trials["run"], cv=LeaveOneGroupOut(),
    ).mean()  # fmt: skip


@pytest.mark.parametrize(
    ("name", "least"), [("localizer_rapid", 0.34), ("attention_v1", 0.58), ("haxby_block", 0.28)]
)
def test_the_default_is_reliable(shared, name, least):
    folder = shared / "data/fmri" / name
    peers = [reliability(estimate(folder, method=method)) for method in ("lsa", "lss")]
    assert reliability(estimate(folder)) >= max(least, max(peers) - 0.02)


@pytest.mark.parametrize("settings", [{"hrf": "fit"}, {"hrf": "voxel"}, {"method": "mean_prior"}])
@pytest.mark.parametrize(("name", "least"), [("attention_v1", 0.82), ("haxby_block", 0.76)])
def test_a_fitted_hrf_never_harms_decoding(shared, name, least, settings):
    assert accuracy(estimate(shared / "data/fmri" / name, **settings)) >= least


def test_late_onsets_are_mended_or_said(shared):
    folder = shared / "data/fmri/haxby_block"
    assert reliability(estimate(folder, hrf="voxel")) >= 0.4
    assert "earlier than modelled" in estimate(folder, hrf="glover").notices[0]


def test_every_real_events_file(shared):
    paths = sorted((shared / "data/bids_files").glob("*_events.tsv"))
    assert len(paths) == 12
    for path in paths:
        rows = pd.read_csv(path, sep="\t", keep_default_na=False, na_values="n/a")
        data = np.random.default_rng(0).normal(100, 1, (int(rows["onset"].max() / 2) + 15, 20))
        result = trial_betas(data, path, t_r=2)
        np.testing.assert_array_equal(result.trials["onset"], rows["onset"])
        assert (np.isfinite(result.betas).all(axis=1) == result.trials["beta_estimated"]).all()
        assert result.trials["beta_estimated"][rows["onset"] >= 0].mean() > 0.95
        if "trial_type" in rows:
            assert result.trials["trial_type"].count() == rows["trial_type"].count()


def test_every_real_confounds_file(shared):
    paths = sorted((shared / "data/bids_files").glob("*confounds*.tsv"))
    manifest = pd.read_csv(shared / "data/bids_files/MANIFEST.tsv", sep="\t", index_col="file")
    assert len(paths) == 5
    events = pd.DataFrame({"onset": [10, 20, 30], "duration": 2})
    for path in paths:
        entry = manifest.loc[path.name]
        data = np.random.default_rng(0).normal(100, 1, (int(entry["rows"]), 5))
        result = trial_betas(data, events, t_r=2, confounds=path)
        assert np.isfinite(result.betas).all()
        assert len(result.settings["confound_columns"]) == 6
        assert f"non-steady {len(result.settings['censored_scans'])};" in entry["quirks"]
