"""The arguments and options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeAlias

import click

Decorator: TypeAlias = Callable[[Callable[..., Any]], Callable[..., Any]]


def _all_of(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _names(
    context: click.Context, option: click.Parameter, lists: tuple[str, ...]
) -> tuple[str, ...]:
    return tuple(name.strip() for names in lists for name in names.split(","))


def files(formats: str) -> Decorator:
    """QUERIES, TRAIN and an output in one of `formats`."""
    return _all_of(
        click.argument("inputs", nargs=-1, required=True, metavar="QUERIES [TRAIN]"),
        click.option("-o", "--output", required=True, metavar="FILE", help=f"{formats}."),
    )


num_neighbors = click.option(
    "-k", type=click.IntRange(1), default=10, show_default=True, help="Neighbours for each query."
)

computing = _all_of(
    click.option(
        "--metric",
        type=str.lower,
        metavar="NAME",
        help="Any that `numbaknn info` lists.  [default: an HDF5 file's own, or euclidean]",
    ),
    click.option("-p", type=float, default=2, show_default=True, help="Minkowski's power."),
    click.option(
        "--parameter",
        "parameters",
        multiple=True,
        metavar="NAME=VALUE",
        help="One of the metric's, such as box=10, w=1,2,3 or VI=matrix.npy.",
    ),
    click.option("--memory", metavar="SIZE", help="Memory to use, such as 2GB.  [default: 256MB]"),
    click.option("--threads", type=click.IntRange(1), help="Threads to use.  [default: all]"),
    click.option("-q", "--quiet", is_flag=True, help="Print only scores, warnings and errors."),
)

resuming = _all_of(
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers."),
    click.option("--restart", is_flag=True, help="Discard unfinished work for this output."),
)

tables = _all_of(
    click.option(
        "--columns",
        multiple=True,
        callback=_names,
        metavar="A,B,C*",
        help="The features of a table.  [default: its column of vectors, or all the others]",
    ),
    click.option(
        "--ignore", multiple=True, callback=_names, metavar="A,B", help="Columns to leave out."
    ),
    click.option(
        "--by-position", is_flag=True, help="Pair the columns of files in order, not by name."
    ),
    click.option("--id-column", metavar="NAME", help="Ids, which tables of results repeat."),
    click.option("--label-column", metavar="NAME", help="Class labels."),
    click.option("--header/--no-header", default=None, help="Whether a CSV file has a header."),
    click.option("--decimal", type=click.Choice([".", ","]), help="A CSV file's decimal mark."),
    click.option("--encoding", metavar="NAME", help="A CSV file's encoding.  [default: UTF-8]"),
    click.option("--skip-empty-rows", is_flag=True, help="Pass over CSV rows of empty cells."),
)
