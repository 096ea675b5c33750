"""Matching column names despite their case and spacing."""

import re
import unicodedata
from collections.abc import Collection

from robust_priors._messages import InputError, suggestion


def name_key(name: object) -> str:
    """Return what two spellings of one name share."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def name_words(name: object) -> str:
    """Return a name's or a label's words in lower case, with one space between them."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"([a-z])([A-Z])", r"\1 \2", str(name)))).lower()


def match_name(name: str, known: Collection[str], complaint: str) -> str:
    """Return the one entry of `known` that spells `name`, or raise with the nearest."""
    if name in known:
        return name
    key = name_key(name)
    matches = [other for other in known if name_key(other) == key]
    if len(matches) != 1:
        raise InputError(f"{complaint} {name!r}. {suggestion(name, matches or known)}")
    return matches[0]
