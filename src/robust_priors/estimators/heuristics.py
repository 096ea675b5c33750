"""Tallying and take-the-best as classifiers, and the median split that makes cues for them."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from robust_priors._messages import InputError
from robust_priors._typing import Floats
from robust_priors.estimators import predictors
from robust_priors.estimators.arguments import resolve_directions
from robust_priors.estimators.table_model import TableModel
from robust_priors.priors import cue_directions, cue_validities, validity_ranks
from robust_priors.selection.ranges import Range


class _CueClassifier(ClassifierMixin, TableModel):
    """Decides between two classes from the signs of the cues."""

    _refused_roles = ("offset", "exposure")

    def __init__(self, directions: Any = None, *, reference: Any = None) -> None:
        self.directions = directions
        self.reference = reference

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn each cue's validity, and each direction that was not given."""
        return self._fit_table(X, y, sample_weight=sample_weight)

    def _fit_data(self, data: Any) -> None:
        classes = data.outcome.classes
        if len(classes) > 2:
            raise InputError(
                f"Only binary classification is supported, but y has {len(classes)} classes."
            )
        known = resolve_directions(self.directions, data.columns)[0]
        self.classes_ = classes
        self.validities_ = cue_validities(np.sign(data.X), data.weights * (2 * data.outcome.y - 1))
        self.directions_ = cue_directions(self.validities_, known)

    def predict_proba(self, X: Any) -> Floats:
        """Return 1 for the chosen class and 0 for the other, or one half each at a tie."""
        second = (1 + self._decisions(X)) / 2
        return np.column_stack([1 - second, second])

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the chosen class; a tie gives ``classes_[0]``."""
        chooses_second = self._decisions(X) > 0
        return self.classes_[chooses_second.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _decisions(self, X: Any) -> Floats:
        return self._decide(np.sign(self._features(X)) * self.directions_)

    def _decide(self, votes: Floats) -> Floats:
        """Turn each cue's vote for the second class (-1, 0 or +1) into each row's decision."""
        raise NotImplementedError


class TallyingClassifier(_CueClassifier):
    """Choose the class that more cues point to.

    Only a cue's sign counts, so centre the cues first, for example with `MedianSplit`.

    Parameters
    ----------
    directions : array-like or dict, optional
        +1 or -1 for each cue whose direction you know; 0 or absent to learn it.
    reference : dict, optional
        The reference level of a text column, as in `PriorRegressor`.

    Attributes
    ----------
    validities_ : ndarray of shape (n_cues,)
        (right - wrong) / (right + wrong), over the rows where the cue is not 0.
    directions_ : ndarray of shape (n_cues,)

    Examples
    --------
    >>> X, y = [[1, 1, -1], [1, 0, 0], [-1, -1, 1], [0, -1, 1]], [1, 1, 0, 0]
    >>> TallyingClassifier().fit(X, y).predict([[-1, 1, -1]])
    array([1])
    """

    def _decide(self, votes: Floats) -> Floats:
        return np.sign(votes.sum(axis=1))


class TakeTheBestClassifier(_CueClassifier):
    """Follow the most valid cue that is not 0; of equally valid cues, the leftmost.

    It takes the parameters of `TallyingClassifier`, and has its attributes.

    Examples
    --------
    >>> X, y = [[1, 1], [1, -1], [-1, -1], [0, -1]], [1, 1, 0, 0]
    >>> TakeTheBestClassifier().fit(X, y).predict([[-1, 1], [0, 1]])
    array([0, 1])
    """

    def _decide(self, votes: Floats) -> Floats:
        votes = votes[:, np.argsort(-validity_ranks(self.validities_), kind="stable")]
        return votes[np.arange(len(votes)), np.argmax(votes != 0, axis=1)]


class MedianSplit(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Turn each column into a cue: -1 below its training median, 0 at it, +1 above.

    Attributes
    ----------
    medians_ : ndarray of shape (n_columns,)

    Examples
    --------
    >>> MedianSplit().fit_transform([[1.0], [5.0], [40.0]]).ravel()
    array([-1.,  0.,  1.])
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's median."""
        values, columns, extent = predictors.read_training(self, predictors.as_table(self, X))
        predictors.record_columns(self, columns)
        self.medians_ = np.median(predictors.steadied(values, extent or Range.of(values)), axis=0)
        return self

    def transform(self, X: Any) -> Floats:
        """Return the side of the median on which each value lies."""
        check_is_fitted(self, "medians_")
        return np.sign(predictors.new_predictors(self, X) - self.medians_)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Return the cues' names: one for each column, or for each level but the reference."""
        names = super().get_feature_names_out(input_features)
        return np.array(predictors.feature_names(self), dtype=object) if self.encoding_ else names
