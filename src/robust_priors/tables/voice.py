"""How a message names an option: as a flag of the command, or as a keyword argument in Python."""

import json
from enum import Enum


class Voice(Enum):
    """The way in which the user gives options.

    Examples
    --------
    >>> [voice.option("decimal", ".", ",") for voice in Voice]
    ['--decimal . or --decimal ,', 'decimal="." or decimal=","']
    >>> [voice.option("day_first", False) for voice in Voice]
    ['--no-day-first', 'day_first=False']
    >>> [voice.option("na", ["age=999", "No idea"]) for voice in Voice]
    ['--na age=999 "No idea"', 'na=["age=999", "No idea"]']
    """

    FLAGS = "flags"
    KEYWORDS = "keywords"

    def option(self, name: str, *values: object) -> str:
        """Spell the option whose keyword is `name`, set to each of some alternative `values`."""
        if self is Voice.KEYWORDS:
            return " or ".join(f"{name}={_literal(value)}" for value in values) or f"{name}="
        flag = name.replace("_", "-")
        return " or ".join(_flag(flag, value) for value in values) or f"--{flag}"


def _literal(value: object) -> str:
    return repr(value) if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)


def _flag(flag: str, value: object) -> str:
    if isinstance(value, bool):
        return f"--{flag}" if value else f"--no-{flag}"
    words = map(str, value if isinstance(value, list) else [value])
    quoted = (_literal(word) if {" ", "'"} & set(word) else word for word in words)
    return " ".join([f"--{flag}", *quoted])
