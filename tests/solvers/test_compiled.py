"""The cache of compiled code, when it is missing, damaged or out of date."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

MODULE = """
from robust_priors.solvers.compiled import kernel

@kernel
def double(x):
    return 2 * x
"""
RESIDUAL = """
import numpy as np
from robust_priors.losses import Gaussian
from robust_priors.solvers.objective import residuals
print(residuals(Gaussian(np.ones((1, 1)), np.ones(1)), np.zeros((1, 1))).item())
"""


def python(*arguments, cwd, **variables):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=cwd, env=os.environ | variables,
        check=True, capture_output=True, text=True,
    ).stdout.strip()  # fmt: skip


@pytest.fixture
def double(tmp_path):
    (tmp_path / "small.py").write_text(MODULE)

    def run(before="", **variables):
        script = (
            f"from small import double\n{before}\nprint(double(2), len(double.stats.cache_hits))"
        )
        return python("-c", script, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path), **variables)

    return run


def test_works_without_a_folder_for_the_cache(double, tmp_path):
    # Left with only its locator for zip files, numba finds no place for a cache.
    assert double(NUMBA_CACHE_LOCATOR_CLASSES="ZipCacheLocator") == "4 0"
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_file_is_replaced(double, tmp_path, suffix):
    double()
    [file] = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:40])
    assert [double(), double()] == ["4 0", "4 1"]


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_does_not_stop_a_fit(double):
    assert double("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9))") == "4 0"


def test_a_wheel_installed_over_another_runs_its_own_code(tmp_path):
    project, source, prefix = Path(__file__).parents[2], tmp_path / "source", tmp_path / "prefix"
    shutil.copytree(project / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(project / name, source)
    found = []
    for _ in range(2):
        python("-m", "hatchling", "build", "-t", "wheel", cwd=source)
        [wheel] = source.glob("dist/*.whl")
        flags = [
            "--no-index",
            "--no-deps",
            "--no-compile",
            "--ignore-installed",
            "--prefix",
            prefix,
        ]
        python("-m", "pip", "install", *flags, wheel, cwd=tmp_path)
        [package] = prefix.rglob("site-packages/robust_priors")
        # numba tells a kernel's age by its own file alone, which the new wheel does not change.
        os.utime(package / "solvers/objective.py", (1e9, 1e9))
        found.append(python("-c", RESIDUAL, cwd=tmp_path, PYTHONPATH=str(package.parent)))
        with (source / "src/robust_priors/losses/gaussian.py").open("a") as file:
            file.write("Gaussian.derivatives = lambda self, y, eta: (3 * (eta - y), 1.0)\n")
    assert found == ["1.0", "3.0"]
