"""Finding a run's companion files by the rules of BIDS, and the runs that fMRIPrep wrote."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robust_priors._messages import InputError, argument, listing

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
# The entities in which the runs of one task may differ.
_REPEATS = frozenset({"ses", "acq", "dir", "run"})
_RECORDS_SLICE_TIMING = (20, 2, 4)


@dataclass(frozen=True)
class BidsRun:
    """One preprocessed run, and the files that belong to it."""

    bold: Path
    folder: Path  # relative to the root of any data set, such as sub-01/func
    events: Path | None
    confounds: Path | None
    mask: Path | None
    raw: Path
    derivatives: Path

    def inherited_timing(self) -> tuple[dict[str, Any], list[str]]:
        """Return the timing that the raw data and fMRIPrep's version tell, and any notice."""
        raw = _merged(_applicable(self.raw, self.folder, self.bold, "bold.json"))
        timing: dict[str, Any] = {
            key: raw[key] for key in ("RepetitionTime", "VolumeTiming") if key in raw
        }
        version, own = _fmriprep_version(self.derivatives), sidecar(self.bold)
        if "RepetitionTime" in own:
            timing.pop("VolumeTiming", None)
        silent = not {"StartTime", "SliceTimingCorrected"} & own.keys()
        if not (silent and raw.get("SliceTiming") and () < version < _RECORDS_SLICE_TIMING):
            return timing, []
        return timing | {"SliceTimingCorrected": True}, [
            f"fMRIPrep {'.'.join(map(str, version))} aligned the slices to the middle of each scan "
            "without saying so. If it was told to ignore slice timing, give "
            f"{argument('slice_time_ref', 0)}."
        ]

    @property
    def stem(self) -> str:
        """The run's entities, without the description."""
        return common_stem([self])

    @property
    def series(self) -> tuple[tuple[str, str], ...]:
        """What the runs of one participant's task share, if they are in the same voxels."""
        return tuple(item for item in entities(self.bold).items() if item[0] not in _REPEATS)

    @property
    def is_in_own_space(self) -> bool:
        """Whether the run is aligned to no other."""
        return _label(self.bold, "space") == _NATIVE and bool(_VOLUME.search(self.bold.name))

    @property
    def is_rest(self) -> bool:
        """Whether it is of a rest task, and has no events."""
        if not _label(self.bold, "task").lower().startswith("rest"):
            return False
        return self.events is None or len(self.events.read_bytes().strip().splitlines()) < 2


def common_stem(runs: Sequence[BidsRun], *, merged: bool = False) -> str:
    """Join the entities that all runs share, but for the description and a `merged` file's run."""
    first, *others = (entities(run.bold) for run in runs)
    left_out = {"desc", "run"} if merged else {"desc"}
    return "_".join(
        f"{key}-{value}"
        for key, value in first.items()
        if key not in left_out and all(other.get(key) == value for other in others)
    )


def entities(path: Path) -> dict[str, str]:
    """Return the key-value pairs of a file's name, in order."""
    pairs = (part.partition("-") for part in path.name.split(".")[0].split("_"))
    return {key: value for key, dash, value in pairs if dash}


def sidecar(bold: Path) -> dict[str, Any]:
    """Return a run's metadata: its own JSON file, over any that it inherits."""
    own = bold.with_name(_EXTENSION.sub("", bold.name) + ".json")
    root = next((up for up in bold.absolute().parents if (up / _DESCRIPTION).is_file()), None)
    folder = bold.absolute().parent.relative_to(root) if root else Path()
    return _merged([*_applicable(root or bold.parent, folder, bold, "bold.json"), own])


def _merged(paths: Iterable[Path]) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    for path in paths:
        if path.is_symlink() and not path.exists():
            raise InputError(f"{path} is a link to a file that is not there. Fetch it first.")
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
    sessions: Collection[str] = (),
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
        raise InputError(
            f"{derivatives} holds no preprocessed BOLD runs. Give {argument('derivatives')} "
            "the folder that does."
        )
    files = _having(files, "sub", participants)
    files = _having(files, "ses", sessions)
    files = _having(files, "task", [task] if task else [])
    spaces = {_label(path, "space") for path in files}
    if space is None and len(spaces) > 1 and _USUAL_SPACE not in spaces:
        raise InputError(f"Give {argument('space')} one of {listing(sorted(spaces))}.")
    name, *modifiers = (space or (_USUAL_SPACE if len(spaces) > 1 else spaces.pop())).split(":")
    files = _having(files, "space", [name])
    for modifier in modifiers:
        files = _having(files, modifier.partition("-")[0], [modifier])
    files.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(9), str(path)))
    return [_run(raw, derivatives, path) for path in files]


def _fmriprep_version(derivatives: Path) -> tuple[int, ...]:
    description = _merged([derivatives / _DESCRIPTION])
    makers = description.get("GeneratedBy") or description.get("PipelineDescription")
    for maker in makers if isinstance(makers, list) else [makers]:
        if isinstance(maker, dict) and str(maker.get("Name")).lower() == "fmriprep":
            return tuple(map(int, re.findall(r"\d+", str(maker.get("Version")))[:3]))
    return ()


def _label(path: Path, key: str) -> str:
    return entities(path).get(key, _NATIVE)


def _having(files: list[Path], key: str, labels: Collection[str]) -> list[Path]:
    wanted = {_plain(key, label.removeprefix(f"{key}-")) for label in labels}
    present = {_plain(key, _label(path, key)) for path in files}
    if absent := wanted - present:
        raise InputError(
            f"No preprocessed run has {key} {listing(sorted(absent))}; "
            f"there are {listing(sorted(present))}."
        )
    return [path for path in files if not wanted or _plain(key, _label(path, key)) in wanted]


def _run(raw: Path, derivatives: Path, bold: Path) -> BidsRun:
    folder = bold.parent.relative_to(derivatives)
    events = list(_applicable(raw, folder, bold, "events.tsv"))
    confounds = [
        path
        for path in bold.parent.glob("*confounds*")
        if path.name.endswith(_CONFOUNDS_ENDINGS) and _applies(path, bold, "confounds")
    ]
    # Where a folder holds what several releases wrote, the latest counts.
    endings = ([p for p in confounds if p.name.endswith(ending)] for ending in _CONFOUNDS_ENDINGS)
    confounds = next(filter(None, endings), [])
    masks = [
        path
        for path in bold.parent.glob("*mask*")
        if _MASK.search(path.name)
        and _VOLUME.search(bold.name)
        and _applies(path, bold, "brain")
        and _label(path, "space") == _label(bold, "space")
    ]
    return BidsRun(
        bold, folder, events[-1] if events else None, _closest(confounds), _closest(masks), raw,
        derivatives,
    )  # fmt: skip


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


def _applies(path: Path, bold: Path, description: str | None = None) -> bool:
    """Tell whether `bold` has every entity of `path`, which may have a `description` of its own."""
    # Echoes that were combined have no echo in their name, and surfaces are of the magnitude.
    own = {"part": "mag"} | entities(bold) | ({"desc": description} if description else {})
    return all(
        (key == "echo" and key not in own) or _plain(key, value) == _plain(key, own.get(key, ""))
        for key, value in entities(path).items()
    )


def _plain(key: str, value: str) -> str:
    """Drop the zeros before an index: fMRIPrep may write run-01 as run-1."""
    return str(int(value)) if key in {"run", "echo", "res"} and value.isdigit() else value
