"""Estimator arguments and attributes as strict JSON. Reading them back never runs code.

Whatever JSON lacks becomes an object with one key that names its type, such as
`{"float": "inf"}`. Numbers are written with enough digits to come back exactly.
"""

import base64
import dataclasses
import math
from typing import Any

import numpy as np

from robust_priors import priors
from robust_priors._typing import Floats
from robust_priors.curves.basis import Basis
from robust_priors.curves.earlier import EarlierCurves
from robust_priors.curves.terms import Curves
from robust_priors.estimators.arguments import is_named
from robust_priors.estimators.baseline import Baseline
from robust_priors.tables.frames import columns_of
from robust_priors.tables.published import Published

# Dataclasses that hold nothing but data.
_RECORDS: dict[str, type] = {
    "Baseline": Baseline,
    "Basis": Basis,
    "Curves": Curves,
    "EarlierCurves": EarlierCurves,
    "Cautious": priors.Cautious,
    "Correlation": priors.Correlation,
    "Fixed": priors.Fixed,
    "PermutedOLS": priors.PermutedOLS,
    "Published": Published,
    "TakeTheBest": priors.TakeTheBest,
    "Tallying": priors.Tallying,
    "Zero": priors.Zero,
}
_ARRAYS: dict[str, type] = {
    "floats": np.float64,
    "integers": np.int64,
    "booleans": np.bool_,
    "strings": np.str_,
    "objects": object,
}
_ARRAY_OF_KIND = {"f": "floats", "i": "integers", "u": "integers", "b": "booleans", "U": "strings"}


@dataclasses.dataclass(frozen=True)
class Unsaved:
    """Stands for an argument that is code, such as a splitter. Only a new fit would need it."""

    description: str


@dataclasses.dataclass(frozen=True)
class Packed:
    """Marks an array too large to read by eye. Its bytes in Base64 take half the room of digits."""

    array: Floats


def to_json(value: Any) -> Any:
    """Return `value` as lists, dicts, text and finite numbers."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": str(value)}
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, list | tuple | range):
        return [to_json(item) for item in value]
    if isinstance(value, np.ndarray):
        return _array_to_json(value)
    if isinstance(value, Packed):
        text = base64.b64encode(value.array.astype("<f8").tobytes()).decode()
        return {"packed": {"shape": list(value.array.shape), "base64": text}}
    if is_named(value):
        return {"items": [[to_json(key), to_json(item)] for key, item in columns_of(value).items()]}
    if type(value) in _RECORDS.values():
        return {type(value).__name__: {key: to_json(item) for key, item in vars(value).items()}}
    return {"unsaved": value.description if isinstance(value, Unsaved) else type(value).__name__}


def from_json(value: Any) -> Any:
    """Undo `to_json`."""
    if isinstance(value, list):
        return [from_json(item) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag in _ARRAYS:
        return np.array(content, dtype=_ARRAYS[tag])
    if tag == "packed":
        data = base64.b64decode(content["base64"], validate=True)
        return np.frombuffer(data, "<f8").astype(np.float64).reshape(content["shape"])
    if tag == "items":
        return {from_json(key): from_json(item) for key, item in content}
    if tag == "empty":
        return np.empty(content["shape"], _ARRAYS[content["type"]])
    if tag in _RECORDS:
        return _RECORDS[tag](**{key: from_json(item) for key, item in content.items()})
    return {"float": float, "unsaved": Unsaved}[tag](content)


def _array_to_json(array: Any) -> dict[str, Any]:
    tag = _ARRAY_OF_KIND.get(array.dtype.kind, "objects")
    if not array.size:
        return {"empty": {"type": tag, "shape": list(array.shape)}}
    if tag == "objects":
        return {tag: to_json(array.tolist())}
    if tag == "floats" and not np.isfinite(array).all():
        array = np.where(np.isfinite(array), array.astype(object), array.astype(str))
    return {tag: array.tolist()}
