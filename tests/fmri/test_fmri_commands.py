import json

import nibabel
import numpy as np
import pandas as pd
import pytest
from nibabel import cifti2, gifti
from runs import AFFINE, SHAPE, as_image, assert_same_betas, make_run

from robust_priors import InputError
from robust_priors.batch.bids import bids_betas
from robust_priors.fmri import trial_betas
from robust_priors.fmri.bids import find_runs
from robust_priors.fmri.matrices import read_matrix

EVENTS, DATA, _ = make_run()
EXPECTED = trial_betas(DATA, EVENTS, t_r=2).betas


def write_tsv(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, sep="\t", index=False, na_rep="n/a")
    return path


@pytest.fixture
def events(tmp_path):
    return write_tsv(EVENTS, tmp_path / "events.tsv")


def test_nifti_keeps_its_geometry_and_the_folder_its_files(run, tmp_path, events):
    image = as_image(DATA)
    image.set_data_dtype("i2")
    image.header.set_sform(AFFINE, "mni")
    image.to_filename(tmp_path / "bold.nii.gz")
    inside = np.arange(60).reshape(SHAPE) % 4 > 0
    nibabel.Nifti1Image(inside.astype("u1"), AFFINE).to_filename(tmp_path / "mask.nii")
    arguments = [tmp_path / "bold.nii.gz", events, "--mask", tmp_path / "mask.nii"]
    printed = run("betas", *arguments, "--out", tmp_path)

    assert "20 of 20 trials in 45 voxels" in printed.out
    written = nibabel.load(tmp_path / "betas.nii.gz")
    np.testing.assert_array_equal(written.affine, AFFINE)
    assert (written.header["sform_code"], written.get_data_dtype()) == (4, "f4")
    expected = trial_betas(DATA[:, inside.ravel()], EVENTS, t_r=2)
    assert_same_betas(written.get_fdata()[inside].T, expected.betas, 1e-3)
    assert not written.get_fdata()[~inside].any()
    settings = json.loads((tmp_path / "settings.json").read_text())
    assert settings["theta"] == pytest.approx(expected.theta)
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "trials.tsv", sep="\t").iloc[:, :3], EVENTS
    )
    assert len(list(tmp_path.iterdir())) == 7
    page = (tmp_path / "report.html").read_text()
    assert all(f"<td>{method}</td>" in page for method in ("lss_prior", "lsa", "lss"))


def test_gifti(run, tmp_path, events):
    arrays = [gifti.GiftiDataArray(row.astype("f4"), meta={"TimeStep": "2000"}) for row in DATA]
    meta = gifti.GiftiMetaData(AnatomicalStructurePrimary="CortexLeft")
    gifti.GiftiImage(darrays=arrays, meta=meta).to_filename(tmp_path / "bold.func.gii")
    run("betas", tmp_path / "bold.func.gii", events, "--out", tmp_path / "new/folder")
    written = nibabel.load(tmp_path / "new/folder/betas.func.gii")
    assert_same_betas(np.array(written.agg_data()), EXPECTED, 1e-4)
    assert dict(written.meta) == dict(meta)


def test_cifti(run, tmp_path, events):
    places = cifti2.BrainModelAxis.from_mask(np.ones(60, bool), "cortex_left")
    image = cifti2.Cifti2Image(DATA, (cifti2.SeriesAxis(0, 2, len(DATA)), places))
    image.to_filename(tmp_path / "bold.dtseries.nii")
    run("betas", tmp_path / "bold.dtseries.nii", events, "--out", tmp_path, "--no-report")
    written = nibabel.load(tmp_path / "betas.dscalar.nii")
    assert_same_betas(written.get_fdata(), EXPECTED)
    assert written.header.get_axis(1) == places


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("series.tsv.gz", {"sep": "\t"}),
        ("series.csv", {"index": True}),
        ("series.csv", {"sep": ";", "decimal": ","}),
        ("series.txt", {"sep": " ", "header": False}),
    ],
)
def test_tables(run, tmp_path, events, name, spelling):
    pd.DataFrame(DATA, columns=range(1, 61)).to_csv(tmp_path / name, **{"index": False} | spelling)
    run("betas", tmp_path / name, events, "--t-r", 2, "--out", tmp_path, "--no-report")
    assert_same_betas(pd.read_csv(tmp_path / "betas.tsv", sep="\t").to_numpy(), EXPECTED)


@pytest.mark.parametrize("comment", ["a b", "3dvolreg, matrices\nrow by row"])
def test_comments_above_a_table(tmp_path, comment):
    np.savetxt(tmp_path / "motion.1D", DATA[:, :2], header=comment)
    np.testing.assert_allclose(read_matrix(tmp_path / "motion.1D"), DATA[:, :2])


def test_a_header_that_could_be_a_scan_is_said(run, tmp_path, events):
    np.savetxt(tmp_path / "series.txt", np.vstack([[99, 101], DATA[:, :2]]), fmt="%d")
    flags = ["--t-r", 2, "--out", tmp_path, "--no-report"]
    assert "add a header" in run("betas", tmp_path / "series.txt", events, *flags).err


@pytest.mark.parametrize(
    ("text", "message"),
    [("a\tb\n", "no rows of numbers"), ("a;b\n1,5;2,5\n1,5;?\n", r"scan 1: '\?' is not")],
)
def test_faulty_tables(tmp_path, text, message):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_matrix(tmp_path / "table.csv")


def test_faulty_images(run, tmp_path, events):
    whole = as_image(DATA).to_bytes()
    faults = {
        "cut.nii": (whole[:3000], "cut short"),
        "unknown_type.nii": (whole[:70] + b"\7\7" + whole[72:], "no intact"),
        "complex.nii": (as_image(DATA * 1j).to_bytes(), "not complex"),
        "empty.gii": (gifti.GiftiImage().to_bytes(), "holds no data"),
    }
    for name, (content, message) in faults.items():
        (tmp_path / name).write_bytes(content)
        assert message in run("betas", tmp_path / name, events, "--out", tmp_path, status=2).err


def test_an_earlier_report_is_kept_and_said(run, tmp_path, events):
    as_image(DATA).to_filename(tmp_path / "bold.nii")
    (tmp_path / "report.html").write_text("earlier")
    printed = run("betas", tmp_path / "bold.nii", events, "--out", tmp_path, "--no-report")
    assert "describes earlier betas" in printed.err
    assert (tmp_path / "report.html").read_text() == "earlier"


def test_events_as_a_spreadsheet_saves_them(tmp_path):
    text = EVENTS.rename(columns=str.title).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "events.csv").write_text(f"Run 1\n\n{text};;\n", encoding="utf-16")
    assert_same_betas(trial_betas(DATA, tmp_path / "events.csv", t_r=2).betas, EXPECTED)


def test_names_stay_text(run, tmp_path):
    events = write_tsv(EVENTS.replace({"face": "=cmd()", "tool": "null"}), tmp_path / "events.tsv")
    series = write_tsv(pd.DataFrame(DATA).add_prefix("v"), tmp_path / "<b>.tsv")
    confounds = write_tsv(pd.DataFrame({"<script>": DATA[:, 0] ** 2}), tmp_path / "confounds.tsv")
    flags = ["--t-r", 2, "--confounds", confounds, "--trials", "null", "trial_type==cmd()"]
    run("betas", series, events, "--out", tmp_path, *flags)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "<b>" not in page
    trials = pd.read_csv(tmp_path / "trials.tsv", sep="\t", keep_default_na=False)
    assert set(trials["trial_type"]) == {"'=cmd()", "null"}


def test_mistakes_write_nothing(run, tmp_path):
    events = write_tsv(EVENTS, tmp_path / "trials.tsv")
    bold, cut = tmp_path / "bold.nii.gz", tmp_path / "cut.nii.gz"
    as_image(DATA).to_filename(bold)
    cut.write_bytes(bold.read_bytes()[:9000])
    assert "is an input" in run("betas", bold, events, "--out", tmp_path, status=2).err
    assert "cut short" in run("betas", cut, events, "--out", tmp_path / "out", status=2).err
    assert (
        "is not a number" in run("betas", events, events, "--out", tmp_path / "out", status=2).err
    )
    assert len(list(tmp_path.iterdir())) == 3


@pytest.fixture
def study(tmp_path):
    """Two participants with two runs each, in two spaces. The second inherits its events."""
    raw, prepared = tmp_path / "study", tmp_path / "study/derivatives/fmriprep"
    write_tsv(EVENTS, raw / "task-a_events.tsv")
    confounds = pd.DataFrame({"wobble": np.sin(np.arange(len(DATA)))})
    for folder, subject in (("sub-01", "sub-01"), ("sub-02/ses-x", "sub-02_ses-x")):
        for number in (1, 2):
            stem = prepared / folder / f"func/{subject}_task-a_run-{number}"
            write_tsv(confounds, stem.with_name(f"{stem.name}_desc-confounds_timeseries.tsv"))
            for space, n_inside in (("T1w", 30), ("MNI152NLin2009cAsym_res-2", 60)):
                as_image(DATA, 1.0).to_filename(f"{stem}_space-{space}_desc-preproc_bold.nii.gz")
                mask = (np.arange(60) < n_inside).reshape(SHAPE).astype("u1")
                nibabel.save(
                    nibabel.Nifti1Image(mask, AFFINE),
                    f"{stem}_space-{space}_desc-brain_mask.nii.gz",
                )
    for number in (1, 2):
        write_tsv(EVENTS[::-1], raw / f"sub-01/func/sub-01_task-a_run-0{number}_events.tsv")
    (prepared / "dataset_description.json").write_text("{}")
    (prepared / "task-a_bold.json").write_text('{"RepetitionTime": 2}')
    return raw, trial_betas(DATA, EVENTS, t_r=2, confounds=confounds).betas


def written_betas(out):
    paths = sorted(out.rglob("*_betaseries.nii.gz"))
    return {path.name: nibabel.load(path).get_fdata().reshape(60, -1).T for path in paths}


def test_bids_goes_past_a_failed_run_and_resumes(run, study, tmp_path):
    (raw, expected), out = study, tmp_path / "out"
    broken = raw / "sub-01/func/sub-01_task-a_run-01_events.tsv"
    broken.write_text("onset\tduration\nsoon\t1\n")
    printed = run("bids", raw, out, "participant", "--no-report", status=1)
    assert "3 run(s) done, 1 failed" in printed.out
    assert "sub-01_task-a_run-1_space-MNI152NLin2009cAsym_res-2: Failed" in printed.err
    write_tsv(EVENTS[::-1], broken)
    printed = run("bids", raw, out, "participant", "--skip-existing")
    assert "1 run(s) done, 0 failed, 3 already finished" in printed.out
    assert len(list(out.rglob("*_report.html"))) == 1
    for name, betas in written_betas(out).items():
        assert_same_betas(betas, expected[::-1] if "sub-01" in name else expected)
    assert json.loads((out / "dataset_description.json").read_text())["DatasetType"] == "derivative"


def test_bids_in_python_tells_what_became_of_each_run(study, tmp_path):
    (raw, expected), out = study, tmp_path / "out"
    (raw / "sub-01/func/sub-01_task-a_run-01_events.tsv").write_text("onset\tduration\nsoon\t1\n")
    first = bids_betas(str(raw), str(out), participant_label="01", report=False)
    ((failed, reason),), ((done, betas),) = first.failed.items(), first.done.items()
    assert ("run-1" in failed.name, "run-2" in done.name, first.skipped) == (True, True, {})
    assert "'soon' is not a number" in reason
    assert any(notice.endswith(reason) for notice in first.notices)
    assert_same_betas(nibabel.load(betas).get_fdata().reshape(60, -1).T, expected[::-1])

    kind = EVENTS["trial_type"].iloc[0]
    second = bids_betas(raw, out, skip_existing=True, report=False, trials={"trial_type": kind})
    assert (second.skipped, list(second.failed)) == ({done: "finished"}, [failed])
    n_trials = [nibabel.load(path).shape[-1] for path in second.done.values()]
    assert n_trials == [(EVENTS["trial_type"] == kind).sum()] * 2


def test_bids_names_arguments_in_python_and_flags_in_the_command(run, study, tmp_path):
    raw, out = study[0], tmp_path / "out"
    with pytest.raises(InputError, match="Give derivatives "):
        bids_betas(raw, out, derivatives=tmp_path)
    with pytest.raises(TypeError, match="Did you mean 'method'"):
        bids_betas(raw, out, methods="lsa")
    command = ["bids", raw, out, "participant"]
    assert "Give --derivatives " in run(*command, "--derivatives", tmp_path, status=2).err
    (raw / "derivatives/fmriprep/task-a_bold.json").write_text('{"RepetitionTime": 2000}')
    assert {"Give t_r " in reason for reason in bids_betas(raw, out).failed.values()} == {True}
    assert "Give --t-r " in run(*command, status=1).err


def test_bids_names_a_failure_that_has_no_message(run, study, tmp_path, monkeypatch):
    def exhaust(*_, **__):
        raise MemoryError

    monkeypatch.setattr("robust_priors.batch.runs.participant_betas", exhaust)
    assert "Failed: MemoryError" in run("bids", study[0], tmp_path, "participant", status=1).err


@pytest.mark.parametrize(
    ("space", "bold", "mask"),
    [
        ("T1w", "bold_space-T1w_preproc.nii.gz", "bold_space-T1w_brainmask.nii.gz"),
        ("MNI", "space-MNI_res-2_desc-preproc_bold.nii", "space-MNI_res-2_desc-brain_mask.nii"),
        ("fsaverage5", "space-fsaverage5_hemi-L.func.gii", None),
        ("fsnative", "hemi-R_space-fsnative_bold.func.gii", None),
        ("fsLR", "space-fsLR_den-91k_bold.dtseries.nii", None),
    ],
)
def test_bids_finds_the_names_of_each_release(tmp_path, space, bold, mask):
    stem = tmp_path / "sub-1/func/sub-1_task-a"
    stem.parent.mkdir(parents=True)
    events, confounds = "echo-1_events.tsv", "bold_confounds.tsv"
    denoised = "bold_space-T1w_variant-smoothAROMAnonaggr_preproc.nii.gz"
    for ending in filter(None, [bold, mask, events, confounds, denoised]):
        stem.with_name(f"{stem.name}_{ending}").touch()
    (found,) = find_runs(tmp_path, tmp_path, space=space)
    paths = [found.bold, found.mask, found.events, found.confounds]
    endings = [path and path.name.removeprefix(f"{stem.name}_") for path in paths]
    assert endings == [bold, mask, events, confounds]


def test_bids_selects(run, study, tmp_path):
    flags = ["--participant-label", "sub-02", "--task", "a", "--space", "T1w", "--no-report"]
    run("bids", study[0], tmp_path / "out", "participant", *flags)
    betas = written_betas(tmp_path / "out")
    assert list(betas) == [f"sub-02_ses-x_task-a_run-{n}_space-T1w_betaseries.nii.gz" for n in "12"]
    assert all(np.count_nonzero(maps[0]) == 30 for maps in betas.values())
    flags[1] = "03"
    assert (
        "there are '01', '02'"
        in run("bids", study[0], tmp_path, "participant", *flags, status=2).err
    )
    assert "another data set" in run("bids", study[0], study[0], "participant", status=2).err


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
def test_bids_on_a_dask_cluster(run, study, tmp_path):
    from distributed import Client, LocalCluster, get_task_stream

    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with LocalCluster(n_workers=1, **settings) as cluster, Client(cluster) as client:
        with get_task_stream(client) as tasks:
            flags = ["--scheduler", cluster.scheduler_address, "--no-report"]
            run("bids", study[0], tmp_path / "out", "participant", *flags)
        assert tasks.data
    betas = written_betas(tmp_path / "out")
    assert len(betas) == 4
    assert_same_betas(list(betas.values())[-1], study[1])


def test_codes_in_the_events_are_written_as_they_came(run, tmp_path):
    events = EVENTS.assign(trial_type=["01", "02"] * 10, item=["1.1", "1.10"] * 10)
    events.to_csv(tmp_path / "events.tsv", sep="\t", index=False)
    as_image(DATA).to_filename(tmp_path / "bold.nii")
    files = [tmp_path / "bold.nii", tmp_path / "events.tsv"]
    run("betas", *files, "--trials", "02", "--out", tmp_path, "--no-report")
    trials = pd.read_csv(tmp_path / "trials.tsv", sep="\t", dtype=str)
    assert trials[["trial_type", "item"]].values.tolist() == [["02", "1.10"]] * 10


@pytest.mark.parametrize(
    ("cells", "value"),
    [(["1", "1.0", "2"], 1), (["01", "1", "2"], 1), (["TRUE", "true", "false"], True)],
)
def test_trials_are_chosen_by_value(tmp_path, cells, value):
    EVENTS[:18].assign(x=cells * 6).to_csv(tmp_path / "events.tsv", sep="\t", index=False)
    result = trial_betas(DATA, tmp_path / "events.tsv", t_r=2, trials={"x": [value]})
    assert len(result.trials) == 12


@pytest.mark.parametrize("header", [True, False])
def test_empty_cells_cost_a_table_no_scan_and_no_column(tmp_path, header):
    series = DATA[:, :3].copy()
    series[0, 1] = series[40] = np.nan
    text = pd.DataFrame(series, columns=list("abc")).to_csv(sep="\t", index=False, header=header)
    (tmp_path / "series.tsv").write_text(text + "\n")
    np.testing.assert_allclose(read_matrix(tmp_path / "series.tsv"), series)
