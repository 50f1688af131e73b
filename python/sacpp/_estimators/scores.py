"""scikit-learn's mixins, with a `score` that reads y and the weights as `fit` does."""

from typing import Any

from sklearn import base
from sklearn.metrics import accuracy_score, r2_score


class RegressorMixin(base.RegressorMixin):
    def score(self: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R², of `predict`.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        y, sample_weight : array-like or str
            As in `fit`; the weights are optional.

        Returns
        -------
        float
        """
        X, response, weights = self._to_score(X, y, sample_weight)
        return float(r2_score(response, self.predict(X), sample_weight=weights))


class ClassifierMixin(base.ClassifierMixin):
    def score(self: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the labels that `predict` gets right.

        Parameters
        ----------
        X : array, sparse matrix or data frame
        y, sample_weight : array-like or str
            As in `fit`; the weights are optional.

        Returns
        -------
        float
        """
        X, response, weights = self._to_score(X, y, sample_weight)
        predicted = self._response(self.predict(X), self._note())
        return float(accuracy_score(response, predicted, sample_weight=weights))
