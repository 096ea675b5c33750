"""Which spellings of a label are the same label, and which are no label at all."""

import re
import string
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from robust_priors._messages import listing, notify

DASHES = frozenset({"-", "--", "\N{EN DASH}", "\N{EM DASH}"})
# Spellings of an empty cell, in lower case, with those of SPSS, Stata and SAS. "None" is left out:
# it is a common category.
MISSING = (
    DASHES
    | {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "missing", "?", ".", "#null!"}
    | {f".{letter}" for letter in string.ascii_lowercase + "_"}
)
# Beside one of these, NA is North America.
_REGIONS = frozenset({"EU", "EUR", "AS", "ASIA", "AF", "SA", "OC", "AP", "APAC", "EMEA", "LATAM"})
# More rows than this, and this share, are no slips of the keyboard.
_FEWEST_COMMON, _COMMON_SHARE = 3, 0.2

_SYNONYMS = {"y": "yes", "true": "yes", "n": "no", "false": "no"}
# These join in only where a column holds nothing but answers. Elsewhere F and N are two codes.
_INITIALS = {"t": "yes", "f": "no"}
_DIGITS = {"1": "yes", "0": "no"}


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
    distinct = len(set(map(number_key, labels))) == len(set(map(label_key, labels)))
    return number_key if distinct else label_key


def number_key(label: object) -> str:
    """Return the key under which 0.5, 0.50 and 0,5 are one label."""
    key = label_key(label)
    if not re.fullmatch(r"-?\d+[.,]\d+", key):
        return key
    return key.replace(",", ".").rstrip("0").removesuffix(".")


def report_lone_labels(name: str, labels: Collection[object]) -> None:
    """Point out the labels that a single row holds: slips of the keyboard look like that."""
    if len(labels):
        notify(f"In {name!r}, only one row holds {listing(labels)}. Check the spelling.")


def level_matcher(levels: Sequence[str]) -> Callable[[object], int | None]:
    """Return what finds a label among `levels`: as it is spelled, or else by a key of one alone."""
    key = key_among(levels)
    keys = list(map(key, levels))
    shared = {each for each, count in Counter(keys).items() if count > 1}
    by_key = {each: position for position, each in enumerate(keys) if each not in shared}
    exact = {level: position for position, level in enumerate(levels)}
    return lambda label: exact.get(str(label), by_key.get(key(label)))


def is_missing_mark(label: str) -> bool:
    """Tell a usual spelling of an empty cell."""
    return label.lower() in MISSING


def real_labels(counts: Mapping[str, int]) -> dict[str, str]:
    """Map each spelling in a column of text to its label, leaving out the marks of empty cells.

    A label takes the commonest of its spellings. `counts` holds the rows of each.
    """
    plain = [spelling for spelling in counts if not is_missing_mark(spelling)]
    marks = [s for s in counts if is_missing_mark(s) and _is_real_mark(s, plain, counts)]
    key, families = key_among(plain), defaultdict(list)
    for spelling in sorted(plain, key=lambda spelling: (counts[spelling], spelling), reverse=True):
        families[key(spelling)].append(spelling)
    # Where every label comes in several cases, the case is the typist's and not the label's.
    careless = len(families) > 1 and all(len(family) > 1 for family in families.values())
    labels = dict(zip(marks, marks, strict=True))
    for family in families.values():
        apart = _are_genotypes(family) or (not careless and _are_codes(family, counts))
        labels |= {spelling: spelling if apart else family[0] for spelling in family}
    return labels


def _is_real_mark(mark: str, others: Collection[str], counts: Mapping[str, int]) -> bool:
    """Tell whether the other labels show a mark to be one of them, as + and ++ do for -."""
    if not others or all(answer_key(label) in {"yes", "no"} for label in others):
        return False
    if mark == "NA":
        coded = all(re.fullmatch("[A-Z]{2,5}", label) for label in others)
        return coded and not _REGIONS.isdisjoint(others)
    if mark in DASHES:
        return any(re.fullmatch(r"[+\N{PLUS-MINUS SIGN}/()-]+|\d\+", label) for label in others)
    return mark.lower() in {"null", "missing"} and _is_common(counts[mark], sum(counts.values()))


def _are_genotypes(family: Sequence[str]) -> bool:
    """Tell spellings such as AA, Aa and aa: pairs of one letter, somewhere in both its cases."""
    return bool(re.fullmatch(r"(([a-z])\2)+", family[0].lower())) and any(
        spelling[::2] != spelling[1::2] for spelling in family
    )


def _are_codes(family: Sequence[str], counts: Mapping[str, int]) -> bool:
    """Tell codes of a letter or two that differ in case alone, in more rows than slips would."""
    first, *others = family
    short = len(first) <= 2 and first.isalpha() and answer_key(first) not in {"yes", "no"}
    rows = sum(counts[other] for other in others if other.lower() == first.lower())
    return short and _is_common(rows, rows + counts[first])


def _is_common(count: int, total: int) -> bool:
    return count >= max(_FEWEST_COMMON, _COMMON_SHARE * total)
