"""The published data: found in a folder, or downloaded, checked and cached."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
import pooch

from robust_priors._messages import InputError
from robust_priors._typing import Floats
from robust_priors.tables.cells import Cells
from robust_priors.tables.reader import read_file

_AUTHORS = (
    "https://raw.githubusercontent.com/bobaseb/robust_priors_regression/"
    "6f7ee300493ba469c7ab81d7d098dcba46e13492/"
)
_ADMISSIONS_COLUMNS = (
    *("GRE Score", "TOEFL Score", "University Rating", "SOP", "LOR", "CGPA", "Research"),
    "Chance of Admit",
)


@dataclass(frozen=True)
class PublishedFile:
    """A file and where it comes from. One without a hash has to be fetched by hand."""

    name: str
    address: str
    sha256: str | None = None


FILES = {
    "decisions": PublishedFile(
        "data.zip",
        _AUTHORS + "data.zip",
        "61c8ed35cd7d8bdd4aadce33ed0dedf7360c15d521d9c7972725899360323e0f",
    ),
    "cancer": PublishedFile(
        "tmp_pair_data.zip",
        _AUTHORS + "tmp_pair_data.zip",
        "f5d2d312d4c13df08aeb351cfecd3dcabd61b297c9d0f389d34d74d4bd869447",
    ),
    "admissions": PublishedFile(
        "Admission_Predict_Ver1.1.csv", "Kaggle's Graduate Admissions data set (Acharya et al.)"
    ),
}


def locate(studies: Sequence[str], folder: Path | None) -> dict[str, Path]:
    """Return the file of each study that needs one, or raise once for all that are missing."""
    if folder and not folder.is_dir():
        raise NotADirectoryError(f"--data {folder} is not a folder.")
    paths = {study: _locate(FILES[study], folder) for study in studies if study in FILES}
    if missing := [FILES[study] for study, path in paths.items() if path is None]:
        wanted = "; ".join(f"{file.name} from {file.address}" for file in missing)
        raise FileNotFoundError(
            f"Could not find or download all the data. Get {wanted}. Then name the folder "
            "with --data."
        )
    return {study: path for study, path in paths.items() if path}


def _locate(file: PublishedFile, folder: Path | None) -> Path | None:
    if folder and (found := sorted(folder.rglob(file.name))):
        # A name such as data.zip may well occur twice.
        return min(found, key=lambda path: pooch.file_hash(str(path)) != file.sha256)
    if file.sha256 is None:
        return None
    try:
        cache = pooch.os_cache("robust-priors")
        return Path(pooch.retrieve(file.address, file.sha256, file.name, cache))
    except (OSError, ValueError):
        return None


def read_objects(archive: Path) -> dict[str, tuple[Floats, Floats]]:
    """Return the cues and the criterion of each of the decision data sets."""
    tables = {
        PurePosixPath(name).stem: pd.read_csv(content, sep=r"\s+", encoding="latin-1")
        for name, content in _members(archive, ".txt").items()
    }
    # A name, a running number, the criterion and a flag come before the cues.
    return {
        name: (table.iloc[:, 4:].to_numpy(float), table.iloc[:, 2].to_numpy(float))
        for name, table in tables.items()
    }


def read_cancer(archive: Path) -> tuple[Floats, Floats]:
    """Return the complete rows of the original Wisconsin data: 9 cues, and 1 for malignant."""
    content, *_ = _members(archive, "breast-cancer-wisconsin.data").values()
    table = pd.read_csv(content, header=None, na_values="?").dropna().to_numpy(float)
    return table[:, 1:-1], (table[:, -1] == 4).astype(float)


def read_admissions(path: Path) -> pd.DataFrame:
    """Return the seven predictors and, last, the chance of admission."""
    cells = Cells(read_file(path, _ADMISSIONS_COLUMNS))
    columns = {name: cells.numbers(cells.table.find(name)) for name in _ADMISSIONS_COLUMNS}
    return pd.DataFrame(columns, dtype=np.float64)


def _members(archive: Path, ending: str) -> dict[str, io.BytesIO]:
    try:
        with zipfile.ZipFile(archive) as files:
            names = sorted(name for name in files.namelist() if name.endswith(ending))
            members = {name: io.BytesIO(files.read(name)) for name in names}
    except zipfile.BadZipFile as error:
        raise InputError(f"{archive} is damaged: {error}.") from error
    if not members:
        raise InputError(f"{archive} is not the published file: it holds no *{ending}.")
    return members
