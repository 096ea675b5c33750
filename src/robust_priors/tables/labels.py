"""Which spellings of a label are the same label."""

import logging
import re
import unicodedata
from collections.abc import Callable, Collection

from robust_priors._messages import listing

_SYNONYMS = {"y": "yes", "true": "yes", "n": "no", "false": "no"}
# These join in only where a column holds nothing but answers. Elsewhere F and N are two codes.
_INITIALS = {"t": "yes", "f": "no"}
_DIGITS = {"1": "yes", "0": "no"}

_notices = logging.getLogger(__name__)


def label_key(label: object) -> str:
    """Return what the spellings of one label share: yes, Y and TRUE are one, as are 1 and 1.0."""
    key = " ".join(unicodedata.normalize("NFKC", str(label)).casefold().split())
    key = key.removesuffix(".0").removesuffix(".")
    # A reader drops the leading zeros of a code if its column holds nothing but digits.
    return (key.lstrip("0") or "0") if key.isdecimal() else _SYNONYMS.get(key, key)


def answer_key(label: object) -> str:
    """Return the key of a label that may answer yes or no."""
    key = label_key(label)
    return _INITIALS.get(key, key)


def key_among(labels: Collection[object]) -> Callable[[object], str]:
    """Return the key that tells apart the labels of a column that holds these."""
    if set(map(answer_key, labels)) == {"yes", "no"}:
        return lambda label: _DIGITS.get(key := answer_key(label), key)
    # 0.5, 0.50 and 0,5 are one level, unless the column has codes such as 1.1 beside 1.10.
    distinct = len(set(map(_number_key, labels))) == len(set(map(label_key, labels)))
    return _number_key if distinct else label_key


def _number_key(label: object) -> str:
    key = label_key(label)
    if not re.fullmatch(r"-?\d+[.,]\d+", key):
        return key
    return key.replace(",", ".").rstrip("0").removesuffix(".")


def report_lone_labels(name: str, labels: Collection[object]) -> None:
    """Point out the labels that a single row holds: slips of the keyboard look like that."""
    if len(labels):
        _notices.warning("In %r, only one row holds %s. Check the spelling.", name, listing(labels))
