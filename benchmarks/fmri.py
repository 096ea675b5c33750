"""Single-trial betas: speed beside nilearn's LSS loop, and the command beside its own file work.

With --real, also decoding and split-half reliability, on a folder of data sets.
"""

import argparse
import logging
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from nilearn.glm.first_level import FirstLevelModel, compute_regressor
from scipy.signal import lfilter
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from timing import command_cost, cpu_seconds, peak_bytes, print_header, print_row

from robust_priors.fmri import split_half_reliability, trial_betas

T_R = 2.0
READ_AND_WRITE = """
import sys, nibabel, numpy
numpy.asanyarray(nibabel.load(sys.argv[1]).dataobj)
nibabel.Nifti1Image(numpy.load(sys.argv[2]), numpy.eye(4)).to_filename(sys.argv[3])
"""
METHODS = {
    "LSA": {"method": "lsa", "hrf": "glover"},
    "LSS": {"method": "lss", "hrf": "glover"},
    'hrf="glover"': {"hrf": "glover"},
    "Default": {},
    'hrf="voxel"': {"hrf": "voxel"},
    'noise="ar1"': {"noise": "ar1"},
    "mean_prior": {"method": "mean_prior"},
}
SHAPE, N_RUNS, N_SCANS, N_TRIALS = (50, 40, 25), 8, 300, 60


def make_participant(n_voxels, spread, n_runs=N_RUNS, seed=0):
    """Return runs, events and true betas. Voxels' delays have a standard deviation of `spread`."""
    rng, times = np.random.default_rng(seed), np.arange(N_SCANS) * T_R
    delays = (4 * rng.normal(0, spread, n_voxels).clip(-4.5, 4.5)).round() / 4
    patterns, runs = 1 + 0.7 * rng.standard_normal((6, n_voxels)), []
    for _ in range(n_runs):
        onsets = 6 + 9.3 * np.arange(N_TRIALS) + rng.uniform(0, 5, N_TRIALS)
        labels = rng.permutation(N_TRIALS) % 6
        betas = patterns[labels] + 0.5 * rng.standard_normal((N_TRIALS, n_voxels))
        series = 0.4 * lfilter([1], [1, -0.3], rng.standard_normal((N_SCANS, n_voxels)), axis=0)
        for delay in np.unique(delays):
            design = np.hstack(
                [compute_regressor([[t + delay], [1], [1]], "glover", times)[0] for t in onsets]
            )
            series[:, delays == delay] += design / design.max() @ betas[:, delays == delay]
        events = pd.DataFrame({"onset": onsets, "duration": 1.0, "trial_type": labels})
        runs.append((100 + series.astype("f4"), events, betas))
    return map(list, zip(*runs, strict=True))


def voxel_shapes():
    print_header("SD of the voxels' delays (s)", 'RMSE with "fit"', 'With "voxel"', "Ratio")
    for spread in (0, 0.75, 1.5):
        series, events, betas = make_participant(2000, spread, n_runs=4)
        pooled, own = (
            np.sqrt(
                np.mean(
                    np.square(
                        trial_betas(series, events, t_r=T_R, hrf=hrf).betas - np.vstack(betas)
                    )
                )
            )
            for hrf in ("fit", "voxel")
        )
        print_row(spread, f"{pooled:.3f}", f"{own:.3f}", f"{own / pooled:.3f}")


def make_run(shape, n_scans, n_trials):
    """Return an image of autocorrelated noise, and events."""
    rng = np.random.default_rng(0)
    noise = lfilter([1], [1, -0.3], rng.standard_normal((*shape, n_scans), np.float32))
    volumes = np.asfortranarray(1000 + 10 * noise, dtype=np.float32)
    onsets = np.sort(rng.uniform(0, n_scans * T_R - 20, n_trials))
    labels = rng.choice(list("abcd"), n_trials)
    events = pd.DataFrame({"onset": onsets, "duration": 1.0, "trial_type": labels})
    return nibabel.Nifti1Image(volumes, np.eye(4)), events


def nilearn_loop(image, events, mask):
    for trial in events.index:
        labelled = events.assign(trial_type=np.where(events.index == trial, "own", "others"))
        model = FirstLevelModel(t_r=T_R, mask_img=mask).fit(image, labelled)
        model.compute_contrast("own", output_type="effect_size")


def in_memory():
    series, events, _ = make_participant(np.prod(SHAPE), 1.5)
    images = [nibabel.Nifti1Image(run.reshape(-1, *SHAPE[::-1]).T, np.eye(4)) for run in series]
    mask = nibabel.Nifti1Image(np.ones(SHAPE, np.uint8), np.eye(4))
    start = time.process_time()
    nilearn_loop(images[0], events[0], mask)
    peer = N_RUNS * (time.process_time() - start)
    print_header("Method", "CPU seconds", "Speed-up", "Peak memory over a run and the betas")
    print_row("nilearn's LSS loop (one run, times 8)", f"{peer:.3g}", "", "")
    least = series[0].nbytes * (1 + N_RUNS * N_TRIALS / N_SCANS)
    for name, settings in METHODS.items():
        estimate = partial(trial_betas, images, events, t_r=T_R, mask=mask, **settings)
        seconds = cpu_seconds(lambda estimate=estimate: estimate().to_image())
        memory = peak_bytes(estimate) / least
        print_row(name, f"{seconds:.3g}", f"{peer / seconds:.0f}x", f"{memory:.1f}")


def from_files(folder):
    image, events = make_run((50, 80, 50), 400, 100)
    bold, table = folder / "bold.nii.gz", folder / "events.tsv"
    image.to_filename(bold)
    events.to_csv(table, sep="\t", index=False)
    command = [sys.executable, "-m", "robust_priors", "betas", bold, table, "--t-r", str(T_R)]
    costs = {"robust-priors betas": command_cost([*command, "--out", folder])}
    np.save(folder / "betas.npy", np.asanyarray(nibabel.load(folder / "betas.nii.gz").dataobj))
    floor = [sys.executable, "-c", READ_AND_WRITE, bold, folder / "betas.npy", folder / "x.nii.gz"]
    costs["Only reading and writing"] = command_cost(floor)
    print_header("400 scans, 100 trials, 200,000 voxels", "Seconds", "Peak memory over the data")
    for name, (seconds, peak) in costs.items():
        print_row(name, f"{seconds:.1f}", f"{peak / image.dataobj.nbytes:.2f}")


def real_scores(folder, **settings):
    """Compare the two halves of a single run's trials, or else 100 random halves of the runs."""
    scans = sorted([*folder.glob("*_bold.nii.gz"), *folder.glob("*_timeseries.tsv.gz")])
    events, mask = sorted(folder.glob("*_events.tsv")), next(folder.glob("*mask.nii.gz"), None)
    result = trial_betas(scans, events, mask=mask, **settings)
    trials = result.trials[result.trials["beta_estimated"]]
    betas, labels, runs = result.betas[trials.index], trials["trial_type"], trials["run"]
    if len(scans) == 1:
        return f"{split_half_reliability(result.betas, result.labels):.3f}"
    rng = np.random.default_rng(0)
    halves = [runs.isin(1 + rng.permutation(len(scans))[::2]) for _ in range(100)]
    reliability = np.mean([split_half_reliability(betas, labels, half) for half in halves])
    decoder = make_pipeline(StandardScaler(), RidgeClassifier(100))
    accuracy = cross_val_score(decoder, betas, labels, groups=runs, cv=LeaveOneGroupOut()).mean()
    return f"{reliability:.3f}, {accuracy:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real", type=Path)
    real = parser.parse_args().real
    warnings.simplefilter("ignore")
    logging.disable()
    with threadpool_limits(1), tempfile.TemporaryDirectory() as folder:
        from_files(Path(folder))
        in_memory()
        voxel_shapes()
    if real:
        print_header("Data set", *METHODS)
        for data in sorted(real.iterdir()):
            print_row(data.name, *(real_scores(data, **how) for how in METHODS.values()))


if __name__ == "__main__":
    main()
