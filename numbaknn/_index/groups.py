"""Remember the codes of the last `train_groups` that an index was given as text or objects.

Coding costs far more than one query. Telling that the labels are still the same is a comparison of
memory, and costs nothing for an array that cannot change.
"""

import copy
from typing import Any

import numpy as np

from numbaknn._api.coding import as_labels, encode, find_classes, refuse_missing
from numbaknn._api.groups import is_typed, refuse_strangers, sized
from numbaknn._index.tables import is_unchanging
from numbaknn._runtime.memory import Array


class CodedGroups:
    """Labels of training rows, and their codes."""

    def __init__(self, train_groups: Any) -> None:
        labels = as_labels(train_groups, "train_groups")
        classes = find_classes(labels, "train_groups")
        self.codes = encode(labels, classes, "train_groups")
        self._places = {label: place for place, label in enumerate(classes.tolist())}
        self._examples = list({type(label): label for label in self._places}.values())
        is_fixed = isinstance(train_groups, np.ndarray) and is_unchanging(train_groups)
        self._given = train_groups if is_fixed else copy.copy(train_groups)
        is_array = isinstance(train_groups, np.ndarray) and not is_fixed
        self._bytes = bytearray(_memory_of(self._given)) if is_array else None

    def is_of(self, train_groups: Any) -> bool:
        given = self._given
        if train_groups is given or type(train_groups) is not type(given):
            return train_groups is given
        if isinstance(given, np.ndarray):
            is_alike = (train_groups.shape, train_groups.dtype) == (given.shape, given.dtype)
            return is_alike and self._bytes == _memory_of(train_groups)
        try:
            return bool(
                given.equals(train_groups) if hasattr(given, "equals") else given == train_groups
            )
        except (TypeError, ValueError):  # A list now holds something like pandas' NA.
            return False

    def codes_for(self, groups: Any) -> Array:
        """The codes of the queries' groups. One that no training row has matches no code."""
        labels = as_labels(sized(groups), "groups")
        refuse_missing(labels, "groups")
        codes = np.array([self._places.get(label, -1) for label in labels.tolist()], np.int64)
        if codes.size and self._examples and codes.max() < 0:
            refuse_strangers(labels, self._examples)
        return codes


def _memory_of(labels: Array) -> memoryview:
    """For objects these are addresses, which the remembered copy keeps from being used again."""
    return np.ascontiguousarray(labels).data.cast("B") if labels.size else memoryview(b"")


def needs_coding(train_groups: Any) -> bool:
    """Whether labels are text or objects, in a container whose changes `is_of` can see."""
    if type(train_groups) is np.ndarray:
        return train_groups.dtype.kind in "OSU"
    if type(train_groups) in (list, tuple):
        return True
    return hasattr(train_groups, "equals") and not is_typed(train_groups[:1])
