"""Let a public function take frames: pair up their columns by name, and name them in errors.

Compiled code sees only arrays, so this wraps the functions that Python and `@njit` share.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from numbaknn._api.frames import as_table, may_have_names
from numbaknn._api.names import Header, match_columns
from numbaknn._runtime.errors import NonFiniteError
from numbaknn._runtime.jit import Function

Names = Sequence[str] | None


def takes_frames(queries: str, train: str | None = None) -> Callable[[Function], Function]:
    """Put the columns of the parameter `queries` in the order of those of the parameter `train`.

    On a method, `train` is "self", whose `columns` are the names of the rows that it holds.
    """

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        watched = [pair for pair in enumerate(signature.parameters) if pair[1] in (queries, train)]
        watched = [(place, name) for place, name in watched if name != "self"]

        @functools.wraps(function)
        def by_name(*arguments: Any, **keywords: Any) -> Any:
            for place, name in watched:
                data = arguments[place] if place < len(arguments) else keywords.get(name)
                if may_have_names(data):
                    call = signature.bind(*arguments, **keywords)
                    return _call_with_arrays(function, call, queries, train)
            return function(*arguments, **keywords)

        return cast(Function, by_name)

    return decorate


def _call_with_arrays(
    function: Callable[..., Any], call: inspect.BoundArguments, queries: str, train: str | None
) -> Any:
    given = call.arguments
    values, names = as_table(given[queries], queries)
    wanted = Header(queries, names)
    if train == "self":
        wanted = Header("the index", given[train].columns)
    elif train is not None and given.get(train) is not None:
        given[train], train_names = as_table(given[train], train)
        wanted = Header(train, train_names)
    advice = f"to go by position, pass np.asarray({queries})"
    order = match_columns(Header(queries, names), wanted, advice)
    given[queries] = values if order is None else values[..., order]
    with naming_columns(names, wanted.names, order):
        return function(*call.args, **call.kwargs)


@contextlib.contextmanager
def naming_columns(
    names: Names, train_names: Names, order: list[int] | None = None
) -> Iterator[None]:
    """Add the column's name to a `NonFiniteError`. `order` is how the queries were reordered."""
    try:
        yield
    except NonFiniteError as error:
        is_query = error.argument in ("X", "x")
        column = order[error.column] if is_query and order else error.column
        own = names if is_query else train_names
        name = None if own is None else own[column]
        raise NonFiniteError(error.argument, error.row, column, name) from None
