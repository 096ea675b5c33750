import json

import nibabel
import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import FirstLevelModel, spm_hrf
from runs import AFFINE, SHAPE, as_image, assert_same_betas, make_events, make_run, regressors

from robust_priors.fmri import trial_betas

EVENTS, DATA, TRUTH = make_run()
MOTION = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"]


def betas_of(data=DATA, events=EVENTS, **arguments):
    return trial_betas(data, events, **{"t_r": 2.0} | arguments).betas


def confounds_table(names=MOTION, seed=0):
    values = np.random.default_rng(seed).standard_normal((len(DATA), len(names)))
    return pd.DataFrame(values, columns=names)


@pytest.mark.filterwarnings("ignore::UserWarning:nilearn", "ignore:.*(mask|null duration)")
@pytest.mark.parametrize("method", ["lsa", "lss", "lss_by_condition"])
@pytest.mark.parametrize(
    ("duration", "hrf", "slice_time_ref"), [(0.0, "glover", 0.0), (2.3, "spm", 0.5)]
)
def test_nilearn_agrees(method, duration, hrf, slice_time_ref):
    events = EVENTS.assign(duration=duration)
    image, confounds = as_image(DATA), confounds_table()
    mask = nibabel.Nifti1Image((np.arange(60) % 7 > 0).reshape(SHAPE).astype("u1"), AFFINE)
    settings = {"t_r": 2.0, "slice_time_ref": slice_time_ref}
    ours = trial_betas(
        image,
        events,
        method=method,
        hrf=hrf,
        mask=mask,
        confounds=confounds,
        units="nilearn",
        **settings,
    )
    for trial in (0, 7, 19):
        labels = {
            "lsa": pd.Series([f"t{i}" for i in range(20)]),
            "lss": pd.Series(["others"] * 20),
            "lss_by_condition": events["trial_type"],
        }[method].mask(events.index == trial, "own")
        model = FirstLevelModel(noise_model="ols", hrf_model=hrf, mask_img=mask, **settings)
        model.fit(image, events.assign(trial_type=labels), confounds)
        theirs = model.compute_contrast("own", output_type="effect_size")
        assert_same_betas(ours.to_image().get_fdata()[..., trial], theirs.get_fdata())


def test_the_default_never_reads_labels():
    shuffled = EVENTS.assign(trial_type=EVENTS["trial_type"].to_numpy()[::-1])
    for events in (shuffled, EVENTS.drop(columns="trial_type")):
        for hrf in ("glover", "fit"):
            np.testing.assert_array_equal(betas_of(events=events, hrf=hrf), betas_of(hrf=hrf))


def test_betas_follow_the_order_of_the_rows():
    order = np.random.default_rng(0).permutation(20)
    result = trial_betas(DATA, EVENTS.assign(name=[f"t{i}" for i in range(20)]).iloc[order], t_r=2)
    assert_same_betas(result.betas, betas_of()[order])
    assert result.trials["name"].tolist() == [f"t{i}" for i in order]


def test_theta_follows_the_scale_of_the_design():
    short, long = (trial_betas(DATA, EVENTS.assign(duration=d), t_r=2) for d in (0.0, 0.4))
    assert long.theta > 50 * short.theta
    assert np.corrcoef(short.betas.flat, long.betas.flat)[0, 1] > 0.99


@pytest.mark.parametrize("method", ["lss_prior", "lsa", "lss", "mean_prior"])
def test_trials_without_data_are_nan_and_their_neighbours_sound(method):
    end = 2.0 * (len(DATA) - 1)
    extra = pd.DataFrame({"onset": [end - 1, end + 5, -70, np.nan], "duration": 1.0})
    first = int(EVENTS["onset"][9] / 2)
    result = trial_betas(
        DATA, pd.concat([EVENTS, extra]), t_r=2, method=method, censor=range(first, first + 9)
    )
    lost = np.isnan(result.betas).all(axis=1)
    assert lost[[9, 20, 21, 22, 23]].all()
    assert lost.sum() <= 6
    assert (result.trials["beta_estimated"] == ~lost).all()
    notes = result.trials["beta_note"][[9, 20, 21, 22, 23]].str.split().str[-1]
    assert notes.tolist() == ["censored", "scans", "scans", "scans", "unknown"]
    assert np.abs(result.betas[~lost]).max() < 3 * np.abs(TRUTH).max()


def test_censored_scans_have_no_say():
    spoiled = DATA.copy()
    spoiled[[0, 30]] = [[1e6], [np.nan]]
    for noise in ("white", "mixture"):
        arguments = {"censor": [0, 30], "noise": noise}
        assert_same_betas(betas_of(spoiled, **arguments), betas_of(**arguments))


def test_simultaneous_trials_share_their_response():
    result = trial_betas(DATA, EVENTS.iloc[[*range(20), 4]], t_r=2, method="lsa")
    assert_same_betas(result.betas[[4, 20]], betas_of(method="lsa")[[4, 4]] / 2)
    assert result.trials["beta_note"].str.startswith("other trials").sum() == 2


def test_instant_and_lasting_events_have_like_amplitudes():
    events = EVENTS.assign(duration=np.resize([0, 2, 2, np.nan], 20))
    peaks = trial_betas(DATA, events, t_r=2).design.max(axis=0)
    assert peaks.max() < 1.2 * peaks.min()


@pytest.mark.parametrize(
    "trials", [["face", "tool"], {"Trial Type": ["face", "tool"]}, EVENTS["trial_type"] != "house"]
)
def test_other_events_become_nuisance(trials):
    houses = EVENTS["trial_type"] == "house"
    nuisance = regressors(EVENTS[houses], len(DATA), 2.0).sum(axis=1)
    assert_same_betas(betas_of(trials=trials), betas_of(events=EVENTS[~houses], confounds=nuisance))


def test_a_chosen_value_that_no_event_has_is_said():
    result = trial_betas(DATA, EVENTS, t_r=2, trials=["face", "hosue"])
    assert "No event has the trial_type 'hosue'. Did you mean 'house'?" in result.notices


def test_trials_are_chosen_by_the_values_of_a_column_of_floats():
    events = EVENTS.assign(trial_type=np.resize([1.0, 2.5], 20))
    assert len(betas_of(events=events, trials=events["trial_type"].unique())) == 20


def test_lsa_says_when_trials_outnumber_scans():
    for method in ("lsa", "lss_prior"):
        result = trial_betas(DATA, make_events(150, 0.8), t_r=2, method=method)
        assert any("cannot tell" in notice for notice in result.notices) == (method == "lsa")


def test_settings_are_plain_values():
    numbers = dict.fromkeys(["theta", "high_pass", "slice_time_ref"], np.float32(2**-6))
    settings = trial_betas(DATA, EVENTS, t_r=np.int64(2), **numbers).settings
    assert json.loads(json.dumps(settings)) == settings


def test_an_image_without_an_affine_or_known_units():
    image = nibabel.Nifti1Image(as_image(DATA).get_fdata(), None)
    image.header["xyzt_units"] = 63
    written = trial_betas(image, EVENTS, t_r=2, mask=np.ones(SHAPE)).to_image()
    assert_same_betas(written.get_fdata().reshape(60, -1).T, betas_of())


def test_the_sidecar_of_a_name_with_dots(tmp_path):
    as_image(DATA, 1.0).to_filename(tmp_path / "pb04.r01.nii.gz")
    (tmp_path / "pb04.r01.json").write_text('{"RepetitionTime": 2}')
    assert trial_betas(tmp_path / "pb04.r01.nii.gz", EVENTS).settings["t_r"] == 2
    (tmp_path / "pb04.r01.json").write_text('{"StartTime": null}')
    with pytest.raises(ValueError, match="StartTime must be in seconds"):
        betas_of(tmp_path / "pb04.r01.nii.gz")


def test_scaling():
    raw = betas_of(scaling="none")
    assert_same_betas(betas_of(7 * DATA), 100 * raw / DATA.mean(axis=0))
    assert_same_betas(betas_of(DATA - DATA.mean(axis=0)), raw)
    assert_same_betas(betas_of((DATA + 1e4).astype("f4"), scaling="none"), raw, 1e-3)
    with pytest.raises(ValueError, match="no positive baseline"):
        betas_of(DATA - DATA.mean(axis=0), scaling="percent")


def test_bad_voxels_spoil_no_others():
    bad = np.tile([0, 500, np.nan, np.inf], (len(DATA), 1))
    expected = np.hstack([betas_of(), np.tile([0, 0, np.nan, np.nan], (20, 1))])
    assert_same_betas(betas_of(np.hstack([DATA, bad])), expected)


def test_air_around_the_head_sways_nothing():
    volumes = np.abs(np.random.default_rng(0).standard_normal((12, 5, 3, len(DATA))))
    volumes[:4] = as_image(DATA).get_fdata()
    assert_same_betas(betas_of(nibabel.Nifti1Image(volumes, AFFINE))[:, :60], betas_of())


@pytest.mark.parametrize("oversampling", [2, 50])
def test_sampled_kernels(oversampling):
    times = np.linspace(0, 32, 800)
    kernel = spm_hrf(2.0)
    if oversampling == 2:
        kernel = np.interp(np.arange(0, 32, 2.0), times, kernel)
    assert_same_betas(betas_of(hrf=kernel, theta=1), betas_of(hrf="spm", theta=1), 0.02)


@pytest.mark.parametrize(("delay", "base"), [(0, "glover"), (-3, "glover"), (2.5, "spm")])
def test_the_hrf_is_found_or_its_absence_said(delay, base):
    events, data, _ = make_run(make_events(30, 8), delay=delay, hrf=base)
    fitted, plain = (trial_betas(data, events, t_r=2, hrf=hrf) for hrf in ("fit", "glover"))
    assert fitted.settings["hrf"] == {"base": base, "delay": delay, "width": 1}
    informed = betas_of(data, events.assign(onset=events["onset"] + delay), hrf=base)
    assert_same_betas(fitted.betas, informed, 0.02)
    assert not fitted.notices
    assert any("timing looks off" in notice for notice in plain.notices) == (delay != 0)


def test_noise_raises_no_doubt_about_timing():
    for seed in range(5):
        data = 100 + np.random.default_rng(seed).standard_normal(DATA.shape)
        assert not trial_betas(data, EVENTS, t_r=2).notices


def test_the_tr_comes_from_argument_then_sidecar_then_header(tmp_path):
    path = tmp_path / "sub-1_task-a_bold.nii.gz"
    as_image(DATA, 1.0).to_filename(path)
    with pytest.raises(ValueError, match=r"TR of 1 s \(from the header\)"):
        trial_betas(path, EVENTS)
    (tmp_path / "task-b_bold.json").write_text('{"RepetitionTime": 9}')
    (tmp_path / "task-a_bold.json").write_text('{"RepetitionTime": 2}')
    assert_same_betas(trial_betas(path, EVENTS).betas, betas_of())
    assert trial_betas(path, EVENTS, t_r=2.5).settings["t_r"] == 2.5
    (tmp_path / "sub-1_task-a_bold.json").write_text(json.dumps({"StartTime": 0.9}))
    assert_same_betas(trial_betas(nibabel.load(path), EVENTS).betas, betas_of(slice_time_ref=0.45))


@pytest.mark.parametrize("unit", ["msec", "sec", "unknown"])
def test_a_header_in_milliseconds(unit):
    assert trial_betas(as_image(DATA, 2000, unit), EVENTS).settings["t_r"] == 2


@pytest.mark.parametrize(
    "names",
    [
        [*MOTION, "csf", "framewise_displacement", "non_steady_state_outlier00"],
        [
            "X",
            "Y",
            "Z",
            "RotX",
            "RotY",
            "RotZ",
            "CSF",
            "FramewiseDisplacement",
            "NonSteadyStateOutlier00",
        ],
    ],
)
def test_fmriprep_confounds(names, tmp_path):
    table = confounds_table(names)
    table[names[-2]] = np.append(np.nan, np.arange(1, len(DATA)) == 40)
    table[names[-1]] = (table.index == 0) * 1
    table.to_csv(tmp_path / "confounds.tsv", sep="\t", index=False, na_rep="n/a")
    given = {"confounds": tmp_path / "confounds.tsv"}
    values = table.fillna(0).to_numpy()
    assert_same_betas(betas_of(**given), betas_of(confounds=values[:, :6], censor=[0]))
    assert_same_betas(
        betas_of(**given, confound_columns=["rot_*", "csf"], max_displacement=0.5),
        betas_of(confounds=values[:, 3:7], censor=[0, 40]),
    )
    assert np.isfinite(betas_of(confounds=table.iloc[:, 6:8])).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"t_r": None}, "No sidecar or header tells the TR"),
        ({"t_r": 2000}, "TR of 2000. Give t_r"),
        ({"mask": np.ones(59)}, r"shape \(59,\), but a scan has \(60,\)"),
        ({"data": as_image(DATA), "mask": np.ones((4, 5, 4))}, r"\(4, 5, 4\).*\(4, 5, 3\)"),
        (
            {"data": as_image(DATA), "mask": nibabel.Nifti1Image(np.ones(SHAPE), np.eye(4))},
            "affine",
        ),
        ({"data": as_image(DATA).slicer[..., 0]}, "four dimensions"),
        ({"mask": np.zeros(60)}, "0 everywhere"),
        ({"confounds": np.ones((9, 2))}, f"9 rows, but there are {len(DATA)} scans"),
        ({"confounds": confounds_table().shift(3)}, "'trans_x' has no value for scan 1"),
        ({"confounds": confounds_table(), "confound_columns": ["rot_w"]}, "Did you mean 'rot_"),
        ({"max_displacement": 0.5}, "needs confounds with framewise_displacement"),
        ({"censor": [999]}, "scan numbers from 0 to"),
        ({"events": EVENTS.drop(columns="onset")}, "no column 'onset'"),
        ({"events": EVENTS.assign(duration=-1)}, "row 0, column 'duration'.*negative"),
        ({"events": EVENTS.assign(onset="soon")}, "'soon' is not a number"),
        (
            {"events": EVENTS.assign(onset=1000 * EVENTS["onset"])},
            "20 of the 20 events start after",
        ),
        ({"events": EVENTS.assign(duration=1000)}, "lasts 1000 s, but 73 scans"),
        ({"events": EVENTS[["onset", "duration", "onset"]]}, "two columns named 'onset'"),
        ({"censor": np.arange(len(DATA)) // 70}, "a 0 or 1 for each scan"),
        ({"trials": ["fase"]}, "Did you mean 'face'"),
        ({"trials": [True]}, "1 entries, but the events have 20 rows"),
        ({"hrf": "glower"}, "Did you mean 'glover'"),
        ({"high_pass": 128}, "in hertz"),
    ],
)
def test_errors(arguments, message):
    with pytest.raises(ValueError, match=message):
        betas_of(**arguments)
