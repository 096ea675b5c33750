"""Finding a run's companion files by the rules of BIDS, and the runs that fMRIPrep wrote."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robust_priors._messages import InputError, listing

# Beside today's names, those of fMRIPrep's volumes before 1.2 and of its surfaces before 20.
_VOLUME = re.compile(r"_bold(_space-[^_]+_preproc)?\.nii(\.gz)?$")
_SURFACE = re.compile(r"(_bold|_hemi-[LR])\.func\.gii$|_bold\.dtseries\.nii$")
_MASK = re.compile(r"(_desc-brain_mask|_bold_space-[^_]+_brainmask)\.nii(\.gz)?$")
_EXTENSION = re.compile(r"(\.func|\.[dp]tseries)?\.\w+(\.gz)?$")
_CONFOUNDS_ENDINGS = ("_timeseries.tsv", "_regressors.tsv", "_bold_confounds.tsv")
_DESCRIPTION = "dataset_description.json"
# The space of a name without one: the run's own.
_NATIVE = "native"
_USUAL_SPACE = "MNI152NLin2009cAsym"


@dataclass(frozen=True)
class BidsRun:
    """One preprocessed run, and the files that belong to it."""

    bold: Path
    folder: Path  # relative to the root of any data set, such as sub-01/func
    events: Path | None
    confounds: Path | None
    mask: Path | None

    @property
    def stem(self) -> str:
        """The run's entities, without the description."""
        return "_".join(f"{k}-{v}" for k, v in entities(self.bold).items() if k != "desc")


def entities(path: Path) -> dict[str, str]:
    """Return the key-value pairs of a file's name, in order."""
    pairs = (part.partition("-") for part in path.name.split(".")[0].split("_"))
    return {key: value for key, dash, value in pairs if dash}


def sidecar(bold: Path) -> dict[str, Any]:
    """Return a run's metadata: its own JSON file, over any that it inherits."""
    own = bold.with_name(_EXTENSION.sub("", bold.name) + ".json")
    root = next((up for up in bold.absolute().parents if (up / _DESCRIPTION).is_file()), None)
    folder = bold.absolute().parent.relative_to(root) if root else Path()
    metadata: dict[str, Any] = {}
    for path in [*_applicable(root or bold.parent, folder, bold, "bold.json"), own]:
        try:
            metadata |= json.loads(path.read_bytes()) if path.is_file() else {}
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is not a valid JSON sidecar: {error}.") from error
    return metadata


def find_runs(
    raw: Path,
    derivatives: Path,
    *,
    participants: Collection[str] = (),
    task: str | None = None,
    space: str | None = None,
) -> list[BidsRun]:
    """List the runs of one space. Without `space`, fMRIPrep's usual one, or else the only one."""
    files = sorted(
        path
        for pattern in ("sub-*/func/sub-*", "sub-*/ses-*/func/sub-*")
        for path in derivatives.glob(pattern)
        if (_VOLUME.search(path.name) or _SURFACE.search(path.name))
        and entities(path).get("desc", "preproc") == "preproc"
    )
    if not files:
        raise InputError(f"{derivatives} holds no preprocessed BOLD runs. Give --derivatives.")
    files = _having(files, "sub", participants)
    files = _having(files, "task", [task] if task else [])
    spaces = {_label(path, "space") for path in files}
    if space is None and len(spaces) > 1 and _USUAL_SPACE not in spaces:
        raise InputError(f"Choose a --space: {listing(sorted(spaces))}.")
    files = _having(files, "space", [space or (_USUAL_SPACE if len(spaces) > 1 else spaces.pop())])
    return [_run(raw, derivatives, path) for path in files]


def _label(path: Path, key: str) -> str:
    return entities(path).get(key, _NATIVE)


def _having(files: list[Path], key: str, labels: Collection[str]) -> list[Path]:
    wanted = {label.removeprefix(f"{key}-") for label in labels}
    present = {_label(path, key) for path in files}
    if absent := wanted - present:
        raise InputError(
            f"No preprocessed run has {key} {listing(sorted(absent))}; "
            f"there are {listing(sorted(present))}."
        )
    return [path for path in files if not wanted or _label(path, key) in wanted]


def _run(raw: Path, derivatives: Path, bold: Path) -> BidsRun:
    folder = bold.parent.relative_to(derivatives)
    events = list(_applicable(raw, folder, bold, "events.tsv"))
    confounds = [
        path
        for path in bold.parent.glob("*confounds*")
        if path.name.endswith(_CONFOUNDS_ENDINGS) and _applies(path, bold)
    ]
    masks = [
        path
        for path in bold.parent.glob("*mask*")
        if _MASK.search(path.name)
        and _VOLUME.search(bold.name)
        and _applies(path, bold)
        and _label(path, "space") == _label(bold, "space")
    ]
    return BidsRun(
        bold, folder, events[-1] if events else None, _closest(confounds), _closest(masks)
    )


def _closest(paths: list[Path]) -> Path | None:
    return max(sorted(paths), key=lambda path: len(entities(path)), default=None)


def _applicable(root: Path, folder: Path, bold: Path, ending: str) -> Iterator[Path]:
    """Yield the files that `bold` inherits, from the most general to the most specific."""
    for level in [*reversed(folder.parents), folder]:
        paths = [*(root / level).glob(ending), *sorted((root / level).glob(f"*_{ending}"))]
        inherited = [path for path in paths if _is_general(path) and _applies(path, bold)]
        yield from sorted(inherited, key=lambda path: len(entities(path)))


def _is_general(path: Path) -> bool:
    """Tell a BIDS name from one such as `other_bold.json`, which belongs to its namesake."""
    return all("-" in part for part in path.name.split("_")[:-1])


def _applies(path: Path, bold: Path) -> bool:
    """Tell whether `bold` has every entity of `path`. fMRIPrep may write run-01 as run-1."""
    # A run whose echoes were combined has no echo in its name, and the events of any of them.
    own = entities(bold)
    ignored = {"desc"} if "echo" in own else {"desc", "echo"}
    return all(
        key in ignored or value == own.get(key) or _same_index(key, value, own.get(key, ""))
        for key, value in entities(path).items()
    )


def _same_index(key: str, value: str, other: str) -> bool:
    return (
        key in {"run", "echo"} and value.isdigit() and other.isdigit() and int(value) == int(other)
    )
