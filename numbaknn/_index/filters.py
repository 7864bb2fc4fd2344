"""`mask` and `groups` as an index takes them."""

from typing import Any

import numpy as np

from numbaknn._api.requests import Options, TrainingSet
from numbaknn._index.groups import CodedGroups, needs_coding
from numbaknn._runtime.jit import twin


def index_options(index: Any, training: TrainingSet, *keywords: Any) -> Options:
    """The options of a search, from its keywords in order."""
    mask, groups, train_groups, memory, progress = keywords
    if groups is not None and memory is None and needs_coding(train_groups):
        coded = index._coded_groups
        if coded is None or not coded.is_of(train_groups):
            coded = index._coded_groups = CodedGroups(train_groups)
        groups, train_groups = coded.codes_for(groups), coded.codes
    if len(training.rows) > index._first_numbers:
        mask, train_groups = (_cut(values, len(training.rows)) for values in (mask, train_groups))
    return Options(mask, groups, train_groups, memory, progress)


def _cut(values: Any, length: int) -> Any:
    """While other threads add rows, no caller can know the length, so values may run ahead."""
    is_longer = isinstance(values, np.ndarray) and values.ndim == 1 and len(values) > length
    return values[:length] if is_longer else values


@twin(index_options)
def _index_options_compiled(index: Any, training: Any, *keywords: Any) -> Any:
    return lambda index, training, *keywords: Options(*keywords)
