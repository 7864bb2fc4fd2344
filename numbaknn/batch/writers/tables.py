"""Results as CSV or Parquet tables."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
import pyarrow.parquet as pq

from numbaknn.batch.writers import RESULT_VERSION

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_SIGNED_NUMBER = r"^[+-][0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?$"


def write_table(file: BinaryIO, suffix: str, batches: Iterable[Mapping[str, np.ndarray]]) -> None:
    """Write batches of named columns. There must be at least one, though it may be empty."""
    tables: Iterator[pa.Table] = (_to_arrow(batch) for batch in batches)
    if suffix == ".csv":
        tables = map(_without_formulas, tables)
    first = next(tables)
    if suffix == ".csv":
        file.write(",".join(first.column_names).encode() + b"\n")
        options = arrow_csv.WriteOptions(include_header=False)
        writer = arrow_csv.CSVWriter(file, first.schema, write_options=options)
    else:
        writer = pq.ParquetWriter(
            file, first.schema.with_metadata({"numbaknn": f"{RESULT_VERSION}"})
        )
    with writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _to_arrow(batch: Mapping[str, np.ndarray]) -> pa.Table:
    return pa.table({name: pa.array(values) for name, values in batch.items()})


def _without_formulas(table: pa.Table) -> pa.Table:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return pa.table([_as_plain_text(column) for column in table.columns], table.column_names)


def _as_plain_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type not in (pa.string(), pa.binary()):
        return column
    column = column.cast(pa.string())
    is_formula = pc.and_not(
        pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _SIGNED_NUMBER)
    )
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", column, ""), column)
