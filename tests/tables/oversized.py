"""Tables just past each limit, and a way to run the command with too little memory to hold them."""

import os
import subprocess
import sys
import zipfile

import openpyxl
import pandas as pd

from robust_priors.tables.limits import MAX_BYTES, MAX_CELLS, MAX_COLUMNS, MAX_LEVELS

MEMORY_CAP = 3 * 2**28

_CAPPED_COMMAND = f"""
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_CAP}, {MEMORY_CAP}))
from robust_priors.cli import main
sys.exit(main())
"""


def fit_under_cap(path):
    # Each thread of the linear algebra library reserves memory, so their number is fixed.
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", _CAPPED_COMMAND, "fit", str(path), "--target", "y"]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | threads)


def file_size(path):
    with path.open("wb") as file:
        file.truncate(MAX_BYTES + 1)


def unpacked_size(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("sheet.xml", "")
        archive.getinfo("sheet.xml").file_size = MAX_BYTES + 1


def columns(path):
    path.write_text("y" + "".join(f",x{j}" for j in range(MAX_COLUMNS)) + "\n")


def cells_in_text(path):
    path.write_text("y" + "".join(f",x{j}" for j in range(999)) + "\n" * (MAX_CELLS // 1000 + 2))


def cells_in_workbook(path):
    book = openpyxl.Workbook()
    book.active.cell(1, 1, "y")
    book.active.cell(MAX_CELLS // 10_000 + 2, 10_000, "stray")
    book.save(path)


def levels(path):
    _with_levels(path, MAX_LEVELS + 1, 3 * MAX_LEVELS)


def cells_after_encoding(path):
    _with_levels(path, MAX_LEVELS, MAX_CELLS // (MAX_LEVELS - 1) + 1)


def _with_levels(path, n_levels, n_rows):
    labels = [f"level {i % n_levels}" for i in range(n_rows)]
    pd.DataFrame({"x": labels, "y": range(n_rows)}).to_csv(path, index=False)


# What writes each table, and what its refusal must say.
CASES = {
    file_size: "limit of 1 GiB",
    unpacked_size: "limit of 1 GiB",
    columns: "100,001 columns",
    cells_in_text: "200,001 rows by 1,000 columns",
    cells_in_workbook: "by 10,000 columns",
    levels: "'x' has 1,001 levels",
    cells_after_encoding: "200,201 rows by 999 columns",
}
