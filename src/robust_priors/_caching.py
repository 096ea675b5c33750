"""A `cached_property` that threads can compute at the same time."""

import functools
from contextlib import nullcontext
from typing import TYPE_CHECKING

__all__ = ["cached_property"]

if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        """Python 3.11 gives all instances one lock, for which the folds' threads would queue."""

        def __init__(self, func):
            super().__init__(func)
            self.lock = nullcontext()
