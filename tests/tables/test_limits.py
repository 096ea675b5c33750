import io
import sys

import pytest
from tables.oversized import CASES, fit_under_cap

from robust_priors.tables import limits


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on a process's memory")
@pytest.mark.parametrize("write", CASES, ids=lambda write: write.__name__)
def test_a_table_past_a_limit_is_refused_before_it_fills_memory(tmp_path, write):
    write(tmp_path / "table")
    result = fit_under_cap(tmp_path / "table")
    assert result.returncode == 2, result.stderr
    assert CASES[write] in result.stderr


def test_standard_input_has_the_same_limit(run, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"x,y\n" * 9)))
    assert "more than the limit" in run("fit", "-", "--target", "y", status=2).err
