"""What all of the estimators share: they are fitted to `Data`, and remember how it was read."""

from copy import copy
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from robust_priors._messages import InputError
from robust_priors._typing import Floats
from robust_priors.estimators import predictors
from robust_priors.estimators.data import Data, read_data
from robust_priors.estimators.roles import ROLES, Roles, memory_of
from robust_priors.tables.encoding import Encoding


class TableModel(BaseEstimator):
    """A model that reads tables. Subclasses supply `_fit_data`."""

    # The roles that its fit has no use for, and cannot ignore.
    _refused_roles: ClassVar[tuple[str, ...]] = ()

    encoding_: Encoding | None
    roles_: dict[str, str | None]
    notices_: list[str]

    @property
    def feature_importances_(self) -> Floats:
        """The size of each column's coefficient; for a column of text, the largest of its levels'.

        Unlike `coef_`, it has one entry for each column of X, as `SelectFromModel` needs.
        """
        sizes = np.abs(np.atleast_2d(self.coef_)).sum(axis=0)
        importances = np.zeros(self.n_features_in_)
        np.maximum.at(importances, predictors.encoding_of(self).owners, sizes)
        return importances

    def __sklearn_clone__(self) -> Self:
        """Hand on the roles, so that their columns never become predictors of a clone."""
        twin, memory = super().__sklearn_clone__(), memory_of(self)
        if memory.roles or memory.encoding or memory.classes is not None:
            twin._inherited = memory
        return twin

    def _check_settings(self) -> None:
        """Raise for an argument that is wrong whatever the data."""

    def _fit_data(self, data: Data) -> None:
        """Learn from rows that have been read."""
        raise NotImplementedError

    def _fit_table(self, X: Any, y: Any, **roles: Any) -> Self:
        """Do what `fit` does. If that fails, the model stays as it was."""
        self._check_settings()
        self.__dict__ = copy(self)._fit(read_data(self, X, y, roles)).__dict__
        return self

    def _fitted_to(self, data: Data) -> Self:
        """Return a copy that is fitted to a tool's rows."""
        self._check_settings()
        # `clone` takes as long as a small fit, and is needed only to copy a generator's state.
        is_seeded = isinstance(getattr(self, "random_state", 0), Integral | None)
        return (copy(self) if is_seeded else clone(self))._fit(data)

    def _fit(self, data: Data) -> Self:
        for role in self._refused_roles:
            if role in data.roles:
                raise InputError(f"A {type(self).__name__} cannot be fitted with {ROLES[role][0]}.")
        predictors.record_columns(self, data.columns)
        self.roles_, self.notices_ = dict(data.roles), []
        self._fit_data(data.steadied())
        return self

    def _features(self, X: Any) -> Floats:
        """Return new rows as checked numbers."""
        check_is_fitted(self)
        return X.X if isinstance(X, Data) else predictors.new_predictors(self, X)

    def _weights(self, X: Any, sample_weight: Any) -> Any:
        """Return the weights of rows to be scored: those given, or the model's own column."""
        given, table = {"sample_weight": sample_weight}, predictors.as_frame(X)
        return Roles.of(table, given, memory_of(self), given).values.get("sample_weight")
