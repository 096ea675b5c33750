"""Earlier coefficients, from a saved model or from a table with the columns name and coef."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from robust_priors._messages import listing
from robust_priors.io.target import Target
from robust_priors.priors import Fixed
from robust_priors.tables.cells import Cells
from robust_priors.tables.encoding import Encoding
from robust_priors.tables.labels import level_matcher
from robust_priors.tables.names import name_key
from robust_priors.tables.reader import read_table

_INTERCEPT_KEYS = {"intercept", "(intercept)", "constant", "(constant)", "const", "cons"}


@dataclass(frozen=True)
class PriorFile:
    """Coefficients by feature name, as the file spells them."""

    coef: dict[str, Any]  # a number, or one for each of three or more classes
    intercept: float | None
    classes: list[str] | None = None  # a saved classifier's, in order

    def beside(self, columns: Collection[str]) -> "PriorFile":
        """Take the intercept out of the coefficients. A column of the table keeps its name."""
        free = _INTERCEPT_KEYS - set(map(name_key, columns))
        named = [name for name in self.coef if name_key(name) in free or name == "_cons"]
        if self.intercept is not None or self.classes or not named:
            return self
        if len(named) > 1:
            raise ValueError(f"The prior has two intercepts: {listing(named)}.")
        coef = dict(self.coef)
        return PriorFile(coef, coef.pop(named[0]))

    def as_fixed(self, encoding: Encoding, target: Target) -> Fixed:
        """Restate the score for the table's reference levels and positive class."""
        sign = self._sign(target)
        coef, baseline = encoding.features.restated("The prior", self.coef)
        return Fixed(
            {feature: (sign * np.asarray(value)).tolist() for feature, value in coef.items()},
            None if self.intercept is None else float(sign * (self.intercept + baseline)),
        )

    def _sign(self, target: Target) -> int:
        """Return -1 if a saved classifier's two classes come in the other order, else 1."""
        if self.classes is None:
            return 1
        match = level_matcher(self.classes)
        present = [] if target.classes is None else list(map(match, target.classes))
        if present == [1, 0] and len(self.classes) == 2:
            return -1
        if present != list(range(len(self.classes))):
            raise ValueError(
                f"The prior was fitted to the classes {listing(self.classes)}, "
                f"which are not those of {target.name!r}."
            )
        return 1


def read_prior_file(path: Path) -> PriorFile:
    """Read a saved model, which is JSON, or else a table."""
    with path.open("rb") as file:
        is_model = file.read(1) == b"{"
    return _from_model(path) if is_model else _from_table(path)


def _from_model(path: Path) -> PriorFile:
    # Imported here so that a table is read, and perhaps refused, before scikit-learn loads.
    from robust_priors.estimators.predictors import feature_names
    from robust_priors.io.models import load

    model = load(path)
    if not hasattr(model, "coef_"):
        raise ValueError(f"{path} holds a {type(model).__name__}, which has no coefficients.")
    by_column = np.atleast_2d(model.coef_).T
    single = by_column.shape[1] == 1
    values = (by_column[:, 0] if single else by_column).tolist()
    return PriorFile(
        dict(zip(feature_names(model), values, strict=True)),
        np.asarray(model.intercept_).item() if single else None,
        [str(label) for label in model.classes_] if hasattr(model, "classes_") else None,
    )


def _from_table(path: Path) -> PriorFile:
    table = read_table(path, ["name", "coef"])
    names, values = table.cells[table.find("name")], Cells(table).numbers(table.find("coef"))
    coef, seen = {}, set()
    for (row, name), missing, value in zip(names.items(), names.isna(), values, strict=True):
        if missing or np.isnan(value):
            raise ValueError(f"{path}, row {row}: both the name and the coef are needed.")
        # Levels such as Aa and aa may differ in case alone.
        column, _, level = str(name).partition("=")
        key = name_key(column), level.strip(), column.startswith("_")
        if key in seen:
            raise ValueError(f"{path}, row {row}: {name!r} already has a coefficient.")
        seen.add(key)
        coef[str(name)] = float(value)
    return PriorFile(coef, None)
