"""Several runs at once, shapes that never harm, and what a result tells beside its betas."""

import json
import pickle
import tracemalloc

import nibabel
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
from nilearn.glm.first_level import glover_hrf
from numpy.testing import assert_allclose, assert_array_equal
from runs import AFFINE, SHAPE, as_image, assert_same_betas, make_events, make_run, regressors
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score

from robust_priors import InputError
from robust_priors.fmri import trial_betas


def participant(delays=(0,), n_runs=3, noise=0.1, cue=0.0, n_voxels=60, seed=0):
    """Return runs, events and betas. Voxels take the `delays` in turn; a cue comes 4 s early."""
    rng, runs = np.random.default_rng(seed), []
    patterns = 2 + rng.standard_normal((3, n_voxels))
    for run in range(n_runs):
        events = make_events(24, gap=10, seed=seed + run).eval("onset = onset + 8")
        betas = patterns[np.unique(events["trial_type"], return_inverse=True)[1]]
        betas += 0.5 * rng.standard_normal(betas.shape)
        series = 100 + noise * rng.standard_normal((150, n_voxels))
        for k, delay in enumerate(delays):
            design = regressors(events.eval(f"onset = onset + {delay}"), 150, 2)
            series[:, k :: len(delays)] += design @ betas[:, k :: len(delays)]
        sizes = np.outer(rng.normal(1, 0.5, 24), rng.normal(cue, cue / 2, n_voxels))
        series += regressors(events.eval("onset = onset - 4"), 150, 2) @ sizes
        runs.append((series, events, betas))
    return [list(each) for each in zip(*runs, strict=True)]


def accuracy(result, labels):
    runs = result.trials["run"]
    return cross_val_score(
        RidgeClassifier(), result.betas, labels, groups=runs, cv=LeaveOneGroupOut()
    ).mean()


def test_runs_are_stacked_with_one_relative_theta():
    series, events, _ = participant()
    result = trial_betas(series, events, t_r=2, censor=[[], [3], []])
    assert_array_equal(result.trials["run"], np.repeat([1, 2, 3], 24))
    for k, run in enumerate(result.settings["runs"]):
        alone = trial_betas(
            series[k], events[k], t_r=2, theta=run["theta"], censor=run["censored_scans"]
        )
        assert_same_betas(result.betas[24 * k :][:24], alone.betas)
        assert alone.settings["relative_theta"] == pytest.approx(result.settings["relative_theta"])
    assert run["censored_scans"] == []


@pytest.mark.parametrize("duration", [0, 1, 20])
@pytest.mark.parametrize("hrf", ["glover", "spm"])
def test_a_peak_of_one_percent_is_a_beta_of_one(duration, hrf):
    events = pd.DataFrame({"onset": [10, 110], "duration": duration})
    response = regressors(events, 800, 0.25, hrf).sum(axis=1, keepdims=True)
    series = 500 + 5 * (response - response.mean()) / response.max()
    assert_allclose(trial_betas(series, events, t_r=0.25, hrf=hrf).betas, 1, rtol=2e-3)


def test_one_mask_serves_all_runs():
    series, events, _ = participant()
    masks = np.ones((3, 60), "u1")
    masks[0, :5] = masks[1, 3:8] = series[2][:, 55:] = 0
    series[1][:, 50:55] = np.nan
    images = [nibabel.Nifti1Image(mask.reshape(SHAPE), AFFINE) for mask in masks]
    result = trial_betas(list(map(as_image, series)), events, mask=images)
    assert_array_equal(np.flatnonzero(result.mask), np.arange(8, 50))
    assert result.betas.all()
    assert result.to_image(result.r2).shape == (*SHAPE, 1)


def test_runs_stream_through(tmp_path):
    events, series, _ = make_run(make_events(4, gap=80), n_voxels=30_000)
    as_volume = series.T.reshape(30, 40, 25, -1).astype("f4")
    nibabel.Nifti1Image(as_volume, AFFINE).to_filename(tmp_path / "bold.nii")
    peaks = []
    for n_runs in (2, 6):
        tracemalloc.start()
        trial_betas([tmp_path / "bold.nii"] * n_runs, [events] * n_runs, t_r=2)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 1.5 * as_volume.nbytes


def test_the_default_fits_a_late_response_and_says_so():
    series, events, _ = participant(delays=[3])
    result = trial_betas(series, events, t_r=2)
    assert result.settings["hrf"] == {"base": "glover", "delay": 3, "width": 1}
    assert "moved by +3 s" in result.notices[0]
    assert_same_betas(trial_betas(series, events, t_r=2, hrf=result.hrf).betas, result.betas)
    unlabelled = [table.drop(columns="trial_type") for table in events]
    assert trial_betas(series, unlabelled, t_r=2).settings["hrf"] == "glover"


@pytest.mark.parametrize("n_runs", [1, 3])
def test_weak_data_keep_the_canonical_shape(n_runs):
    for seed in range(6):
        series, events, _ = participant(n_runs=n_runs, noise=3, seed=seed)
        assert trial_betas(series, events, t_r=2, hrf="fit").settings["hrf"]["delay"] == 0


def test_labels_veto_a_shape_that_follows_a_cue():
    series, events, _ = participant(cue=6, noise=0.3, n_runs=4)
    result = trial_betas(series, events, t_r=2, hrf="fit")
    assert "Kept the canonical HRF" in result.notices[0]
    unlabelled = [table.drop(columns="trial_type") for table in events]
    assert trial_betas(series, unlabelled, t_r=2, hrf="fit").settings["hrf"]["delay"] < -2


def test_the_default_leaves_the_canonical_shape_only_if_labels_gain():
    (series, events, _), rng = participant(cue=6, noise=0.3, n_runs=4), np.random.default_rng(0)
    events = [table.assign(trial_type=rng.permutation(table["trial_type"])) for table in events]
    result = trial_betas(series, events, t_r=2)
    assert result.settings["hrf"] == "glover"
    assert "fit" not in " ".join(result.notices)
    assert "nothing checked" in trial_betas(series, events, t_r=2, hrf="fit").notices[0]


@pytest.mark.parametrize("hrf", ["glover", glover_hrf(2, 50)])
def test_units_hold_across_runs_of_other_durations_and_trs(hrf):
    t_rs, events, series = [2, 1, 1], [], []
    for t_r, duration in zip(t_rs, [0, 0, 2], strict=True):
        events.append(pd.DataFrame({"onset": [11, 111], "duration": duration}))
        response = regressors(events[-1], 200, t_r).sum(axis=1, keepdims=True)
        series.append(100 + (response - response.mean()) / response.max())
    result = pickle.loads(pickle.dumps(trial_betas(series, events, t_r=t_rs, hrf=hrf)))
    assert_allclose(result.betas, 1, rtol=0.05)


def test_shuffled_labels_decode_at_chance():
    (series, events, _), rng, scores = participant([-2, 0], cue=4), np.random.default_rng(0), []
    for _ in range(12):
        events = [table.assign(trial_type=rng.permutation(table["trial_type"])) for table in events]
        result = trial_betas(series, events, t_r=2, hrf="voxel")
        scores.append(accuracy(result, result.labels))
    assert np.mean(scores) == pytest.approx(1 / 3, abs=0.04)


@pytest.mark.parametrize(("delays", "most"), [([0], 1.03), ([-2, -1, 0, 0, 1, 2], 0.8)])
def test_shapes_by_voxel_help_where_voxels_differ_and_cost_nothing_elsewhere(delays, most):
    series, events, betas = participant(delays, n_voxels=240)
    pooled, own = (
        trial_betas(series, events, t_r=2, hrf=h, units="nilearn") for h in ("fit", "voxel")
    )
    errors = [np.sqrt(np.mean(np.square(each.betas - np.vstack(betas)))) for each in (pooled, own)]
    assert errors[1] < most * errors[0]
    assert np.median(np.abs(own.voxel_delays - np.resize(delays, 240))) < 0.3
    assert own.r2.mean() > pooled.r2.mean() - 0.005


def test_mean_prior_shares_one_mean():
    series, events, _ = participant(n_runs=2, noise=1)
    settings = {"method": "mean_prior", "theta": 0.5, "noise": "white", "hrf": "glover"}
    result = trial_betas(
        series, events, t_r=2, high_pass=0, scaling="none", units="nilearn", **settings
    )
    design = scipy.linalg.block_diag(
        *(d - d.mean(0) for d in (regressors(e, 150, 2) for e in events))
    )
    system = design.T @ design + 0.5 * (np.eye(48) - 1 / 48)
    assert_same_betas(result.betas, np.linalg.solve(system, design.T @ np.vstack(series)))


def test_residuals_and_r2_are_those_of_least_squares():
    series, events, _ = participant(n_runs=2)
    result = trial_betas(series, events, t_r=2, method="lsa", high_pass=0, censor=[[0], []])
    kept = np.arange(300) > 0
    percent = np.vstack(
        [100 * (y / y[k].mean(0) - 1) for y, k in zip(series, np.split(kept, 2), strict=True)]
    )
    design = np.hstack([result.design, np.eye(2).repeat(150, axis=0)])[kept]
    solution = np.linalg.lstsq(design, percent[kept])[0]
    residuals = percent[kept] - design @ solution
    assert_allclose(result.betas, solution[:48], atol=1e-8)
    assert_allclose(result.residuals(), np.vstack([np.zeros(60), residuals]), atol=1e-8)
    assert_array_equal(result.residuals(run=2), result.residuals()[150:])
    assert_allclose(result.r2, 1 - np.square(residuals).sum(0) / np.square(percent[kept]).sum(0))


def test_the_noise_ceiling_is_the_share_that_repeats():
    series, events, betas = participant(n_runs=8, noise=0.01)
    result = trial_betas(series, events, t_r=2)
    truth = 1 - 0.25 / np.vstack(betas).var(axis=0)
    assert np.abs(result.noise_ceiling - truth).mean() < 0.04
    once = events[0].assign(trial_type=range(24))
    assert trial_betas(series[0], once, t_r=2).noise_ceiling is None


@pytest.mark.parametrize(
    ("scans", "factor"), [([40], 0), ([40], np.nan), ([0, 1, 2], 1.1), ([-1], 0), ([9], 0.85)]
)
def test_blank_and_unsettled_scans_are_censored_aloud(scans, factor):
    events, series, _ = make_run()
    expected = trial_betas(as_image(series), events, censor=np.arange(len(series))[scans])
    series[scans] *= factor
    result = trial_betas(as_image(series), events)
    assert_same_betas(result.betas, expected.betas)
    assert f"Censored {len(scans)} scan(s)" in result.notices[0]


@pytest.mark.parametrize(
    ("seconds", "unit"), [(2, "in scans"), (60, "in minutes"), (1e-3, "in milliseconds")]
)
def test_another_unit_of_time_is_named(seconds, unit):
    events, series, _ = make_run(noise=0.05)
    with pytest.raises(InputError, match=unit):
        trial_betas(series, events.assign(onset=events["onset"] / seconds), t_r=2)


def test_events_that_truly_end_early_are_accepted():
    events, series, _ = make_run(noise=0.05)
    rest = 100 + 0.05 * np.random.default_rng(0).standard_normal(series.shape)
    assert not trial_betas(np.vstack([series, rest]), events, t_r=2).notices


def test_timing_that_a_file_cannot_vouch_for(tmp_path):
    events, series, _ = make_run()
    with pytest.raises(InputError, match="tells the TR"):
        trial_betas(as_image(series, 1.0, "unknown"), events)
    as_image(series, 3.0).to_filename(bold := tmp_path / "bold.nii")
    times = 2.0 * np.arange(len(series))
    (tmp_path / "bold.json").write_text(json.dumps({"VolumeTiming": times.tolist()}))
    assert trial_betas(bold, events).settings["t_r"] == 2
    (tmp_path / "bold.json").write_text(json.dumps({"VolumeTiming": (times + times // 6).tolist()}))
    with pytest.raises(InputError, match="VolumeTiming"):
        trial_betas(bold, events)


def test_choosing_confounds():
    events, series, _ = make_run()
    table = pd.DataFrame(np.random.default_rng(0).random((len(series), 40))).rename(
        columns="a_comp_cor_{:02}".format
    )
    for patterns, count in [(["a_comp_cor_0[0-5]"], 6), (["none"], 0), (None, 40)]:
        result = trial_betas(series, events, t_r=2, confounds=table, confound_columns=patterns)
        assert len(result.settings["confound_columns"]) == count
        assert any("confounds use up" in notice for notice in result.notices) == (count == 40)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda series, events: events.pop(), "3 runs, but events lists 2"),
        (lambda series, events: series.append(series.pop()[:, 1:]), "Run 3: Its voxels"),
        (lambda series, events: series.append(series.pop() - 100), "Run 3: .* centred"),
        (lambda series, events: series[1].fill(0), "Run 2: Every voxel is 0"),
        (lambda series, events: events[1].pop("onset"), "Run 2: .*onset"),
    ],
)
def test_errors_name_the_run(change, message):
    series, events, _ = participant()
    change(series, events)
    with pytest.raises(InputError, match=message):
        trial_betas(series, events, t_r=2)
