"""A run's series out of NIfTI, GIFTI, CIFTI, a table or an array, and betas back into the same."""

import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol
from xml.parsers.expat import ExpatError

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robust_priors._messages import InputError, require
from robust_priors._typing import Flags
from robust_priors.fmri.estimation import check_size, checked_series
from robust_priors.fmri.matrices import TEXT_SUFFIXES, read_matrix

MAX_VALUES = 2**32
# NIfTI's xyzt_units, read as bits because nibabel raises at codes that the standard lacks.
_SPACE_BITS, _TIME_BITS = 0o07, 0o70
_SECONDS_PER_UNIT = {0o20: 1e-3, 0o30: 1e-6}
# Values read from a file at a time.
_CHUNK_VALUES = 2**22
# Millimetres by which the affines of a mask and its image may differ.
_AFFINE_TOLERANCE = 1e-2


class Space(Protocol):
    """Where a run's voxels lie, and the kind of file that holds them."""

    @property
    def suffix(self) -> str:
        """How the name of such a file ends."""

    @property
    def places(self) -> Any:
        """What tells its voxels from as many others, if anything does."""

    def wrap(self, maps: NDArray[Any]) -> Any:
        """Turn (maps, every voxel) into an image or table."""


class Layout(NamedTuple):
    """Which voxels are estimated, and where they lie."""

    mask: Flags  # three dimensions for a volume, else one
    space: Space


@dataclass(frozen=True)
class Scans:
    """A run's data."""

    series: NDArray[Any]  # (scans, voxels in the mask)
    layout: Layout
    header_t_r: float | None = None


@dataclass(frozen=True)
class _Volume:
    affine: Any
    header: Any
    suffix: str = ".nii.gz"
    places: None = None

    def wrap(self, maps: NDArray[Any]) -> Any:
        nibabel = _nibabel()
        wide = isinstance(self.header, nibabel.Nifti2Header)
        kind = nibabel.Nifti2Image if wide else nibabel.Nifti1Image
        image = kind(np.moveaxis(maps, 0, -1), self.affine, self.header, dtype=maps.dtype)
        # The fourth axis now counts trials, and the values have another range.
        image.header.set_zooms((*image.header.get_zooms()[:3], 1.0))
        image.header["xyzt_units"] &= _SPACE_BITS
        image.header["cal_min"] = image.header["cal_max"] = 0
        return image


@dataclass(frozen=True)
class _Surface:
    meta: Any
    suffix: str = ".func.gii"
    places: str | None = None

    def wrap(self, maps: NDArray[Any]) -> Any:
        gifti = _nibabel().gifti
        arrays = [gifti.GiftiDataArray(row.astype("f4"), "estimate") for row in maps]
        return gifti.GiftiImage(darrays=arrays, meta=self.meta)


@dataclass(frozen=True)
class _Grayordinates:
    places: Any  # a CIFTI axis
    suffix: str

    def wrap(self, maps: NDArray[Any]) -> Any:
        cifti = _nibabel().cifti2
        trials = cifti.ScalarAxis([f"trial {number + 1}" for number in range(len(maps))])
        image = cifti.Cifti2Image(maps, (trials, self.places))
        dense = self.suffix.startswith(".d")
        image.nifti_header.set_intent("ConnDenseScalar" if dense else "ConnParcelScalr")
        return image


@dataclass(frozen=True)
class _Columns:
    places: list[Any] | None = None  # the names
    suffix: str = ".tsv"

    def wrap(self, maps: NDArray[Any]) -> Any:
        return pd.DataFrame(maps, columns=self.places)


def read_scans(bold: Any, mask: Any) -> Scans:
    """Read a path, an image, a DataFrame or an array; keep the voxels where `mask` is not 0."""
    try:
        return _from_object(_opened(bold), _opened(mask))
    except (EOFError, zlib.error) as error:
        raise InputError(f"{bold}, or its mask, is damaged or cut short: {error}.") from error


def shared_mask(masks: Sequence[Any]) -> Any:
    """Return the voxels that all masks have, in a form that `read_scans` takes."""
    try:
        first, *others = opened = list(map(_opened, masks))
        if not others:
            return first
        inside = [np.nan_to_num(_values(mask)) != 0 for mask in opened]
    except (EOFError, zlib.error) as error:
        raise InputError(f"A mask is damaged or cut short: {error}.") from error
    for number, (mask, values) in enumerate(zip(others, inside[1:], strict=True), 2):
        if values.shape != inside[0].shape or not _are_aligned(first, mask):
            raise InputError(f"Mask {number} lies on another grid than mask 1. Resample it.")
    if not (common := np.logical_and.reduce(inside)).any():
        raise InputError("The masks have no voxel in common.")
    affine = getattr(first, "affine", None)
    return common if affine is None else _nibabel().Nifti2Image(common.astype("u1"), affine)


def share_a_grid(first: Layout, second: Layout) -> bool:
    """Tell whether two runs hold the same voxels, in the same order."""
    places = [each.space.places for each in (first, second)]
    return (
        first.mask.shape == second.mask.shape
        and first.space.suffix == second.space.suffix
        and _are_aligned(first.space, second.space)
        and (any(each is None for each in places) or places[0] == places[1])
    )


def _are_aligned(first: Any, second: Any) -> bool:
    one, other = (getattr(each, "affine", None) for each in (first, second))
    return one is None or other is None or np.abs(one - other).max() <= _AFFINE_TOLERANCE


def _opened(source: Any) -> Any:
    if not isinstance(source, str | os.PathLike):
        return source
    path = Path(source)
    if path.name.lower().removesuffix(".gz").endswith(TEXT_SUFFIXES):
        return read_matrix(path)
    nibabel = _nibabel()
    unreadable = (nibabel.filebasedimages.ImageFileError, nibabel.spatialimages.HeaderDataError)
    try:
        image = nibabel.load(path)
    except (*unreadable, ExpatError) as error:
        raise InputError(f"{path} is no intact NIfTI, GIFTI, CIFTI, TSV or CSV file.") from error
    if hasattr(image, "darrays") and not image.darrays:
        raise InputError(f"{path} holds no data.")
    return image


def _from_object(bold: Any, mask: Any) -> Scans:
    if hasattr(bold, "affine"):
        return _from_volume(bold, mask)
    space: Space = _Columns(list(bold.columns) if hasattr(bold, "columns") else None)
    t_r = None
    if hasattr(bold, "darrays"):
        space = _Surface(
            bold.meta,
            places=({**bold.darrays[0].meta, **bold.meta}).get("AnatomicalStructurePrimary"),
        )
        t_r = float(bold.darrays[0].meta.get("TimeStep", 0))
    elif hasattr(bold, "nifti_header"):
        time, places = bold.header.get_axis(0), bold.header.get_axis(1)
        dense = isinstance(places, _nibabel().cifti2.BrainModelAxis)
        space = _Grayordinates(places, ".dscalar.nii" if dense else ".pscalar.nii")
        t_r = getattr(time, "step", None)
    series = checked_series(_values(bold))
    inside = np.ones(series.shape[1], bool)
    if mask is not None:
        inside = _checked_mask(np.ravel(_values(mask)), inside.shape)
        series = series[:, inside]
    return Scans(series, Layout(inside, space), t_r)


def _values(source: Any) -> NDArray[Any]:
    if hasattr(source, "darrays"):
        return np.vstack([array.data.T for array in source.darrays])
    return np.asarray(getattr(source, "dataobj", source))


def _from_volume(image: Any, mask: Any) -> Scans:
    if image.ndim != 4:
        raise InputError(f"The BOLD image must have four dimensions; its shape is {image.shape}.")
    shape, n_scans = image.shape[:3], image.shape[3]
    check_size(n_scans, 1)
    inside = np.broadcast_to(True, shape)
    if mask is not None:
        values = _values(mask)
        inside = _checked_mask(values[..., 0] if values.shape[3:] == (1,) else values, shape)
        if not _are_aligned(image, mask):
            raise InputError(
                f"The mask's affine, {mask.affine[:3].round(2).tolist()}, is not the BOLD "
                f"image's, {image.affine[:3].round(2).tolist()}. Resample the mask."
            )
    n_voxels = inside.size if mask is None else np.count_nonzero(inside)
    if n_voxels * n_scans > MAX_VALUES:
        raise InputError(
            f"The image has {n_voxels:,} voxels by {n_scans:,} scans; the limit is "
            f"{MAX_VALUES:,} values. Give a mask."
        )
    data = image.dataobj
    stored = type(data) is _nibabel().arrayproxy.ArrayProxy and data.dtype.kind in "fiu"
    series = _streamed(data, inside) if stored else _gathered(_values(image), inside)
    is_nifti = isinstance(image.header, _nibabel().Nifti1Header)
    unit = int(image.header["xyzt_units"]) & _TIME_BITS if is_nifti else 0
    # By way of text, a float32 2.4 becomes 2.4 and not 2.4000001.
    t_r = float(str(image.header.get_zooms()[3])) * _SECONDS_PER_UNIT.get(unit, 1.0)
    # Without a unit, a step of 1 is what programs write when they know no TR.
    layout = Layout(inside, _Volume(image.affine, image.header))
    return Scans(checked_series(series), layout, None if t_r == 1 and not unit else t_r)


def _checked_mask(values: NDArray[Any], shape: tuple[int, ...]) -> Flags:
    if values.shape != shape:
        raise InputError(f"The mask has the shape {values.shape}, but a scan has {shape}.")
    inside = np.nan_to_num(values) != 0
    if not inside.any():
        raise InputError("The mask is 0 everywhere.")
    return inside


def _gathered(volumes: NDArray[Any], inside: Flags) -> NDArray[Any]:
    """Return (scans, voxels), reading `volumes` in the order in which it lies in memory."""
    if not volumes.flags.f_contiguous:
        return (volumes.reshape(inside.size, -1) if inside.all() else volumes[inside]).T
    return volumes.T.reshape(-1, inside.size).take(file_positions(inside), axis=1)


def _streamed(proxy: Any, inside: Flags) -> NDArray[Any]:
    """Read a file once, a few scans at a time, so that only the masked voxels are ever held."""
    nibabel, positions = _nibabel(), file_positions(inside)
    series = np.empty((proxy.shape[3], len(positions)), "f8" if proxy.dtype == "f8" else "f4")
    step = max(_CHUNK_VALUES // inside.size, 1)
    layout = (proxy.shape, proxy.dtype, proxy.offset, proxy.slope, proxy.inter)
    with nibabel.openers.ImageOpener(proxy.file_like) as file:
        volumes = nibabel.arrayproxy.ArrayProxy(file, layout, order=proxy.order)
        for start in range(0, len(series), step):
            try:
                chunk = volumes[..., start : start + step]
            except ValueError as error:  # how nibabel meets the end of an uncompressed file
                raise EOFError(f"its header promises {len(series)} scans") from error
            series[start : start + step] = chunk.T.reshape(-1, inside.size).take(positions, axis=1)
    return series


def file_positions(inside: Flags) -> NDArray[Any]:
    """Return where in a stored volume, whose first axis runs fastest, each masked voxel lies."""
    return np.ravel_multi_index(np.nonzero(inside), inside.shape, order="F")


def _nibabel() -> Any:
    return require("nibabel", "fmri")
