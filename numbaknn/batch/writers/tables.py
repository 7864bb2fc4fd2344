"""Results as CSV or Parquet tables."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from numbaknn.batch.versions import RESULT_VERSION

_NO_HEADER = arrow_csv.WriteOptions(include_header=False)
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_SIGNED_NUMBER = r"^[+-][0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?$"


def write_table(
    file: BinaryIO, suffix: str, batches: Iterable[Mapping[str, Any]], group_bytes: int
) -> None:
    """Write batches of named columns. There must be at least one, though it may be empty."""
    tables = (pa.table(dict(batch)) for batch in batches)
    if suffix == ".csv":
        for number, table in enumerate(tables):
            if number == 0:  # Arrow would quote the names
                file.write(",".join(table.column_names).encode() + b"\n")
            arrow_csv.write_csv(_without_formulas(table), file, _NO_HEADER)
        return
    first = next(tables)
    schema = first.schema.with_metadata({"numbaknn": f"{RESULT_VERSION}"})
    with pq.ParquetWriter(file, schema) as writer:
        for group in joined(chain([first], tables), group_bytes):
            writer.write_table(group)


def joined(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """Join consecutive tables into ones of about `size` bytes."""
    held: list[pa.Table] = []
    num_bytes = 0
    for table in tables:
        held.append(table)
        num_bytes += table.nbytes
        if num_bytes >= size:
            yield pa.concat_tables(held)
            held, num_bytes = [], 0
    if held:
        yield pa.concat_tables(held)


def _without_formulas(table: pa.Table) -> pa.Table:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return pa.table([_as_plain_text(column) for column in table.columns], table.column_names)


def _as_plain_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type == pa.binary():
        texts = [value.decode(errors="backslashreplace") for value in column.to_pylist()]
        column = pa.chunked_array([texts], pa.string())
    if column.type != pa.string():
        return column
    is_formula = pc.and_not(
        pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _SIGNED_NUMBER)
    )
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", column, ""), column)
