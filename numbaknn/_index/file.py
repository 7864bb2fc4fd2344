"""What an index file holds. docs/indexes.md describes the format."""

import itertools
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from numbaknn._api.arrays import as_array, table_rows
from numbaknn._api.metrics import DEFAULT_P, MetricLike, as_metric, check_metric_width
from numbaknn._api.public_metric import Metric
from numbaknn._index.archive import Archive, Writer, new_archive
from numbaknn._index.contents import Contents, format_for
from numbaknn._index.forms import layout, restored, saved_form
from numbaknn._index.stored import HeldSegment, merged, stored
from numbaknn._index.tables import Table, frozen
from numbaknn._metrics.metric import KernelMetric
from numbaknn._rows.dense import describe
from numbaknn._rows.packed import PackedBits
from numbaknn._rows.sparse import SparseRows
from numbaknn._runtime.errors import InputError

_CSR = "data", "indices", "indptr"
_MOST_NUMBERS = 2**62
# What a manifest of the wrong shape gives rise to.
_MALFORMED = ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError


class IndexSettings(NamedTuple):
    """What an index was given, besides its rows."""

    metric: MetricLike
    p: float
    columns: tuple[str, ...] | None


class Heading(NamedTuple):
    """All that a file holds besides its segments."""

    settings: IndexSettings
    model: Table
    next_number: int


def write_index(path: str | os.PathLike[str], contents: Contents, settings: IndexSettings) -> None:
    def finished(place: int, member: HeldSegment) -> HeldSegment:
        """No removed row reaches the file, and nor does an unprepared one."""
        is_ready = member.size == len(member.rows) and place < len(contents.segments)
        return member if is_ready else merged(contents.form.metric, [member])

    members = itertools.starmap(finished, enumerate(contents.members()))
    write_segments(path, Heading(settings, contents.form.model, contents.next_number), members)


def write_segments(
    path: str | os.PathLike[str], heading: Heading, members: Iterable[HeldSegment]
) -> None:
    """Write an index from segments that need be in memory only one at a time."""
    settings, metric = heading.settings, heading.settings.metric
    with new_archive(path) as writer:
        segments = [_saved_segment(member, writer) for member in members]
        parameters = None
        if isinstance(metric, Metric):
            parameters = {key: writer.put(np.asarray(v)) for key, v in metric.parameters.items()}
            metric = metric.name
        writer.manifest = {
            "metric": metric if isinstance(metric, str) else None,
            "parameters": parameters,
            "p": repr(settings.p),  # JSON has no infinity.
            "columns": settings.columns,
            "model": _saved_table(heading.model, writer),
            "next_number": heading.next_number,
            "layout": layout(),
            "segments": segments,
        }


def _saved_segment(member: HeldSegment, writer: Writer) -> dict[str, Any]:
    segment, chunk = member.segment, member.segment.prepared.chunk
    return {
        "rows": _saved_table(member.rows, writer),
        "numbers": writer.put(segment.numbers) if segment.numbers.size else segment.first_number,
        "prepared": saved_form(chunk, writer.put) if chunk.order.size else None,
    }


def _saved_table(table: Table, writer: Writer) -> dict[str, Any]:
    if isinstance(table, PackedBits):
        return {"kind": "packed", "codes": writer.put(table.codes), "width": table.shape[1]}
    if isinstance(table, SparseRows):
        arrays = {name: writer.put(getattr(table, name)) for name in _CSR}
        return {"kind": "sparse", **arrays, "shape": table.shape}
    return {"kind": "dense", "values": writer.put(table)}


def read_index(
    path: str | os.PathLike[str], function: MetricLike | None
) -> tuple[Contents, IndexSettings]:
    """`function` is the metric of an index that was saved with one of the user's own."""
    archive = Archive(path)
    try:
        manifest = archive.manifest()
        named = _read_metric(archive, manifest)
    except _MALFORMED as error:
        raise _damaged(path, error) from None
    if named is None and not callable(function):
        raise InputError("{} was saved with a function as its metric; pass that as metric=", path)
    if named is not None and function is not None and function != named:
        raise InputError("{} was saved with metric={!r}; leave metric out", path, named)
    metric = named or function
    assert metric is not None
    if named is None:
        as_metric(metric, DEFAULT_P)  # A fault in the function is not one in the file.
    try:
        return _read_contents(archive, manifest, metric)
    except _MALFORMED as error:
        raise _damaged(path, error) from None


def _damaged(path: str | os.PathLike[str], error: Exception) -> InputError:
    return InputError("{} is damaged: {}: {}", path, type(error).__name__, str(error))


def _read_metric(archive: Archive, manifest: Any) -> MetricLike | None:
    name, parameters = manifest["metric"], manifest["parameters"]
    if parameters is None:
        return None if name is None else str(name)
    return Metric(name, **{key: archive.array(entry) for key, entry in parameters.items()})


def _read_contents(
    archive: Archive, manifest: Any, metric: MetricLike
) -> tuple[Contents, IndexSettings]:
    p, columns, stop = float(manifest["p"]), manifest["columns"], 0
    measure, model = as_metric(metric, p), _read_table(archive, manifest["model"])
    check_metric_width(measure, model.shape[1])
    if columns is not None:
        columns = tuple(map(str, columns))
        _require(len(columns) == model.shape[1], "the columns' names do not fit the rows")
    segments = []
    for entry in manifest["segments"]:
        saved = entry["prepared"] if manifest["layout"] == layout() else None
        member = _read_segment(archive, entry, measure, model, saved)
        _require(member.segment.first_number >= stop, "row numbers do not rise")
        segments.append(member)
        stop = member.stop_number()
    number = manifest["next_number"]
    _require(type(number) is int and stop <= number < _MOST_NUMBERS, "a row number is too large")
    return Contents(format_for(measure, model), tuple(segments), number), IndexSettings(
        metric, p, columns
    )


def _read_segment(
    archive: Archive, entry: Any, metric: KernelMetric, model: Table, saved: Any
) -> HeldSegment:
    rows, numbers = _read_table(archive, entry["rows"]), entry["numbers"]
    is_alike = type(rows) is type(model) and rows.shape[1] == model.shape[1]
    _require(is_alike and len(rows) > 0, "a segment's rows do not fit the index")
    if type(numbers) is not int:
        numbers = archive.kernel_array(numbers)
        is_alike = (numbers.dtype, numbers.shape) == (np.int64, (len(rows),))
        _require(is_alike and (numbers[1:] > numbers[:-1]).all(), "row numbers do not rise")
    return stored(rows, numbers, restored(metric, describe(rows), saved, archive.kernel_array))


def _read_table(archive: Archive, entry: Any) -> Table:
    table: Table
    if entry["kind"] == "packed":
        table = PackedBits(archive.array(entry["codes"]), entry["width"])
    elif entry["kind"] == "sparse":
        data, indices, indptr = (archive.array(entry[name]) for name in _CSR)
        table = SparseRows(data, indices, indptr, entry["shape"])
    else:
        table = archive.array(entry["values"])
    table = as_array(table, "rows")  # This checks the offsets and columns of sparse rows.
    table_rows(table, "rows")
    return frozen(table)


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
