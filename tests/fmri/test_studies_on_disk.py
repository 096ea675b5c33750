"""`bids` and `betas` on a participant's files, as fMRIPrep's releases leave them."""

import json
import os
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from runs import AFFINE, SHAPE, as_image, assert_same_betas, make_run

from robust_priors.fmri import trial_betas
from robust_priors.fmri.bids import find_runs

PREPARED, BIDS = Path("study/derivatives/fmriprep"), ["bids", "study", "out", "participant"]
EVENTS, SERIES, _ = make_run()


@pytest.fixture(autouse=True)
def study(tmp_path, monkeypatch):
    """Two sessions of one run each, whose headers have a wrong TR and whose masks differ."""
    monkeypatch.chdir(tmp_path)
    for session in (1, 2):
        raw, prepared = (root / f"sub-01/ses-{session}/func" for root in (Path("study"), PREPARED))
        stem, mask = f"sub-01_ses-{session}_task-view", np.arange(60) % 30 != session
        raw.mkdir(parents=True)
        prepared.mkdir(parents=True)
        EVENTS.to_csv(raw / f"{stem}_events.tsv", sep="\t", index=False)
        named = str(prepared / f"{stem}_space-T1w_res-02_desc-")
        as_image(SERIES + session, 3.0).to_filename(named + "preproc_bold.nii.gz")
        nibabel.Nifti1Image(mask.reshape(SHAPE).astype("u1"), AFFINE).to_filename(
            named + "brain_mask.nii.gz"
        )
    Path("study/task-view_bold.json").write_text('{"RepetitionTime": 2, "SliceTiming": [0, 1]}')
    made_by("23.1.0")


def made_by(version):
    description = {"GeneratedBy": [{"Name": "fMRIPrep", "Version": version}]}
    (PREPARED / "dataset_description.json").write_text(json.dumps(description))


def outputs(ending):
    return sorted(Path("out").rglob(f"*{ending}"))


def test_merge_gives_what_python_and_betas_give(run):
    run(*BIDS, "--merge", "--space", "T1w:res-2")
    [merged] = outputs("betaseries.nii.gz")
    assert merged == Path("out/sub-01/func/sub-01_task-view_space-T1w_res-02_betaseries.nii.gz")
    bold, masks = (sorted(PREPARED.rglob(f"*{name}.nii.gz")) for name in ("bold", "mask"))
    events = sorted(Path("study").rglob("*events.tsv"))
    expected = trial_betas(bold, events, mask=masks, t_r=2).to_image().get_fdata()
    run(
        "betas",
        bold[0],
        events[0],
        bold[1],
        events[1],
        "--mask",
        *masks,
        "--t-r",
        2,
        "--out",
        "plain",
    )
    for path in (merged, "plain/betas.nii.gz"):
        assert_same_betas(nibabel.load(path).get_fdata(), expected)
    assert_array_equal(
        pd.read_csv(outputs("trials.tsv")[0], sep="\t")["run"], np.repeat([1, 2], 20)
    )
    page = outputs("report.html")[0].read_text()
    assert all(
        words in page
        for words in ["odd and the even runs", "Noise ceiling", "measured and assumed"]
    )
    assert "0 run(s) done, 0 failed, 2 already" in run(*BIDS, "--merge", "--skip-existing").out


def test_separate_runs_share_a_mask_and_have_names_that_a_validator_skips(run):
    run(*BIDS, "--no-report")
    first, second = (
        nibabel.load(path).get_fdata().any(axis=3) for path in outputs("betaseries.nii.gz")
    )
    assert_array_equal(first, second)
    assert first.sum() == 56
    patterns = Path("out/.bidsignore").read_text().split()
    assert all(any(map(path.match, patterns)) for path in Path("out").rglob("sub-*.*"))


@pytest.mark.parametrize(("version", "share"), [("20.2.3", 0.5), ("1.5.8", 0.5), ("20.2.4", 0)])
def test_timing_comes_from_the_raw_sidecar_and_the_version(run, version, share):
    made_by(version)
    printed = run(*BIDS, "--no-report", "--session-label", "2")
    [settings] = (json.loads(path.read_text()) for path in outputs("betaseries.json"))
    assert (settings["t_r"], settings["slice_time_ref"]) == (2, share)
    assert (f"fMRIPrep {version}" in printed.err) == bool(share)


def test_the_right_companions_are_chosen(run):
    folder, stem = PREPARED / "sub-01/ses-1/func", "sub-01_ses-1_task-view"
    names = ["confounds_regressors", "confounds_timeseries", "confoundsFiltered_timeseries"]
    for name in names:
        (folder / f"{stem}_part-mag_desc-{name}.tsv").touch()
    Path(f"study/sub-01/ses-1/func/{stem}_desc-old_events.tsv").touch()
    found = find_runs(Path("study"), PREPARED)[0]
    assert found.confounds.name.endswith("desc-confounds_timeseries.tsv")
    assert found.events.name == f"{stem}_events.tsv"
    (folder / f"{stem}_space-T1w_res-02_desc-preproc_bold.json").symlink_to("annex/absent")
    assert "a file that is not there" in run(*BIDS, "--no-report", status=1).err


def test_a_rest_run_with_a_bare_header_is_passed_over(run):
    stem = "sub-01/ses-1/func/sub-01_ses-1_task-rest"
    as_image(SERIES).to_filename(PREPARED / f"{stem}_space-T1w_desc-preproc_bold.nii.gz")
    Path(f"study/{stem}_events.tsv").write_text("onset\tduration\n")
    assert "1 at rest" in run(*BIDS, "--no-report").out


def test_conditions_keep_their_spelling_unless_they_could_run(run):
    labels = np.resize(["NA", "+", "-reward", "=1+1", "-cmd|x"], 20)
    EVENTS.assign(trial_type=labels).to_csv("events.tsv", sep="\t", index=False)
    run("betas", next(PREPARED.rglob("*bold.nii.gz")), "events.tsv", "--t-r", 2, "--out", "out")
    written = pd.read_csv("out/trials.tsv", sep="\t", keep_default_na=False)["trial_type"]
    assert written[:5].tolist() == ["NA", "+", "-reward", "'=1+1", "'-cmd|x"]


@pytest.mark.parametrize("n_renames", range(4))
def test_an_interrupted_write_never_looks_whole(run, monkeypatch, n_renames):
    EVENTS.to_csv("events.tsv", sep="\t", index=False)
    command = [
        "betas",
        next(PREPARED.rglob("*bold.nii.gz")),
        "events.tsv",
        "--t-r",
        2,
        "--out",
        "out",
    ]
    run(*command)
    Path("out/.0123abcd-betas.nii.gz").touch()
    renames, rename = iter(range(n_renames)), os.replace

    def fail_late(*paths):
        if next(renames, None) is None:
            raise KeyboardInterrupt
        rename(*paths)

    monkeypatch.setattr(os, "replace", fail_late)
    run(*command, "--method", "lsa", status=130)
    assert sorted(path.name for path in Path("out").iterdir()) == [
        "betas.nii.gz",
        "report.html",
        "trials.tsv",
    ]


def test_a_damaged_mask_fails_its_own_run_alone(run):
    sorted(PREPARED.rglob("*mask.nii.gz"))[0].write_bytes(b"spoiled")
    assert "1 run(s) done, 1 failed" in run(*BIDS, "--no-report", status=1).out


def test_runs_come_in_the_order_of_their_numbers():
    for number in (10, 2):
        (PREPARED / f"sub-01/ses-1/func/sub-01_ses-1_task-a_run-{number}_bold.nii").touch()
    runs = find_runs(Path("study"), PREPARED, task="a")
    assert [run.stem.rpartition("-")[2] for run in runs] == ["2", "10"]
