"""The problem that paths.py wrote into a folder, for a peer written in Python."""

import sys
from pathlib import Path

import numpy as np
import scipy.sparse

sys.path.append(str(Path(__file__).parents[1]))
from timing import cpu_seconds

folder, family, l1_ratio = Path(sys.argv[1]), sys.argv[2], float(sys.argv[3])
y, lambdas = np.fromfile(folder / "y"), np.fromfile(folder / "lambda")
if (folder / "X").exists():
    X = np.asfortranarray(np.fromfile(folder / "X").reshape(len(y), -1))
else:
    rows, starts = (np.fromfile(folder / name).astype(np.int32) for name in ("rows", "starts"))
    values = np.fromfile(folder / "values")
    X = scipy.sparse.csc_matrix((values, rows, starts), (len(y), len(starts) - 1))


def read(name):
    return np.fromfile(folder / name)


def report(cross_validate, intercepts, coef):
    """Time the cross-validation, and write that and the path."""
    path = np.column_stack([intercepts, coef])
    np.append(cpu_seconds(cross_validate), path).tofile(folder / "result")
