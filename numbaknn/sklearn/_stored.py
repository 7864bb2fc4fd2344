"""The version that every estimator's pickle carries."""

from typing import Any

from sklearn.base import BaseEstimator

# In format 1 there is always an index, and a transformer lacks `_n_features_out`.
_FORMAT_KEY, _FORMAT = "_numbaknn_format", 2


class Stored(BaseEstimator):
    """An estimator whose pickles open in every later release."""

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), _FORMAT_KEY: _FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        version = state.pop(_FORMAT_KEY)
        if version > _FORMAT:
            raise ValueError(
                f"this {type(self).__name__} was pickled in format {version}, but this release of "
                f"numbaknn reads up to format {_FORMAT}; upgrade numbaknn or fit it again"
            )
        if version == 1 and "mode" in state and "n_samples_fit_" in state:
            state["_n_features_out"] = state["n_samples_fit_"]
        super().__setstate__(state)
