import os
from pathlib import Path

# Read when SciPy is first imported; without it scikit-learn skips its array API checks.
os.environ["SCIPY_ARRAY_API"] = "1"
# Starting a process for each core would outlast the small runs here. Tests of that ask for two.
os.environ["LOKY_MAX_CPU_COUNT"] = "1"

import matplotlib
import pytest
from hypothesis import settings

from robust_priors.cli import main

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's data and reference answers."""
    folder = os.environ.get("ROBUST_PRIORS_SHARED")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the reference data that ROBUST_PRIORS_SHARED points to")
    return Path(folder)


@pytest.fixture
def run(capsys):
    """Run the command, check its exit status, and return what it printed."""

    def run_command(*arguments, status=0):
        actual = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert actual == status, printed.err
        return printed

    return run_command
