"""The command as a process: full disks, other encodings, signals, and whose fault an error is."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from robust_priors import PriorRegressor, save
from robust_priors._messages import argument, as_flags
from robust_priors._parallel import parallel_map
from robust_priors.cli import main

posix = pytest.mark.skipif(os.name != "posix", reason="needs limits and signals")
FIT = ["fit", "table.csv", "--target", "größe"]
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 2)), columns=["x", "größe"])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("table.csv", index=False)


def command(*arguments, before="", **settings):
    script = f"{before}\nfrom robust_priors.cli.console import run\nraise SystemExit(run())"
    return subprocess.Popen([sys.executable, "-B", "-c", script, *arguments], **settings)


@posix
def test_a_full_disk_is_an_error_even_without_a_buffer():
    save(PriorRegressor(theta=1).fit(TABLE[["x"]], TABLE["größe"]), "model.json")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    with Path("out.csv").open("w") as out:
        process = command(
            "predict", "model.json", "table.csv", before=limit, stdout=out, stderr=subprocess.PIPE,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
        )  # fmt: skip
        assert process.communicate()[1].startswith(b"Error:")
    assert process.returncode == 2


def test_results_are_utf8_whatever_the_locale():
    process = command(*FIT, stdout=subprocess.PIPE, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "größe" in process.communicate()[0].decode("utf-8")


@posix
def test_ctrl_c_ends_a_long_factorisation():
    slow = (
        "import numpy, signal, robust_priors.cli.training as training\n"
        # A shell's background jobs ignore Ctrl-C, and so do their children.
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def prepare(*_):\n"
        "    rows = numpy.ones((9000, 9000))\n"
        "    print(flush=True)\n"
        "    numpy.linalg.eigh(rows)\n"
        "training.prepare = prepare"
    )
    with command(*FIT, before=slow, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(0.2)
        process.send_signal(signal.SIGINT)
        assert process.wait(10) == 130


@pytest.mark.parametrize("fault", [ValueError, np.linalg.LinAlgError])
def test_a_fault_of_ours_is_not_the_users(monkeypatch, fault):
    def fail(*_, **__):
        raise fault

    monkeypatch.setattr("robust_priors.estimators.base.search", fail)
    with pytest.raises(fault):
        main(FIT)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--bayes --draws 2000000000", "fewer draws"),
        ("--n-jobs 0", "n_jobs"),
        ("--random-state -1", "random-state"),
    ],
)
def test_absurd_numbers_are_refused(run, flags, message):
    assert message in run(*FIT, *flags.split(), status=2).err


@posix
@pytest.mark.parametrize("locked", ["out", "out/model.json"])
def test_what_is_read_only_is_refused_by_its_name(run, locked):
    Path("out").mkdir()
    Path("out/model.json").write_text("kept")
    Path(locked).chmod(0o555)
    assert "Cannot write out/model.json" in run(*FIT, "--out", "out/model.json", status=2).err
    assert Path("out/model.json").read_text() == "kept"
    Path(locked).chmod(0o755)


@pytest.mark.parametrize("workers", ["threads", "processes"])
def test_workers_name_flags_too(workers):
    with as_flags({"t_r": "--t-r"}):
        assert list(parallel_map(argument, ["t_r", "x"], 2, workers)) == ["--t-r", "x"]
    assert list(parallel_map(argument, ["t_r"], 2, workers)) == ["t_r"]
