"""Telling the shards of an input from the other files that lie among them.

A file is left out only where it surely holds no rows, since that would shift every later row
number. Any other is read, or refused.
"""

import logging
import re
import zipfile
from contextlib import suppress

from numbaknn._api.names import summarise
from numbaknn.batch.errors import require
from numbaknn.batch.readers import formats, hdf5
from numbaknn.batch.readers.locations import Files, Location, locate

# The formats in which a result can be told from vectors.
SELF_DECLARING_SUFFIXES = (".npz", ".csv", ".parquet", ".gt", *hdf5.SUFFIXES)
_DOCUMENT = re.compile(
    r"(readme|licen[cs]e|notice|md5sums|sha\d+sums)(\.\w+)?"
    r"|.*(meta|metadata|manifest|info|config|state|schema)\.json"
    r"|.*\.(md|rst|pdf|html|ya?ml|toml|log|py|sh|ipynb|crc|md5|sha\d+|gt)",
    re.IGNORECASE,
)
_RESULT_HEADER = re.compile(rb"query,(label|(rank,)?neighbor,distance)(,\w+_id)*\r?\n")
_LOG = logging.getLogger("numbaknn")


def locate_shards(files: Files) -> list[Location]:
    """List the files of one input, less any documents, empty files and results among them."""
    locations = locate(files)
    if len(locations) == 1:
        return locations
    shards = [file for file in locations if _may_hold_vectors(file)] or locations
    if left_out := sorted({file.path.name for file in set(locations) - set(shards)}):
        _LOG.warning("left out as empty, a document or a result: %s", summarise(left_out))
    return shards


def _may_hold_vectors(file: Location) -> bool:
    if _DOCUMENT.fullmatch(file.path.name) or not file.path.stat().st_size:
        return False
    with suppress(ValueError, zipfile.BadZipFile):  # its reader will name the damage
        return file.member is not None or not _is_result(file)
    return True


def _is_result(file: Location) -> bool:
    if file.suffix == ".npz":
        with zipfile.ZipFile(file.path) as archive:
            return archive.comment.startswith(b"numbaknn ")
    if file.suffix == ".csv":
        with file.path.open("rb") as text:
            return bool(_RESULT_HEADER.fullmatch(text.readline(100)))
    if file.suffix in formats.PARQUET_SUFFIXES:
        schema = require("pyarrow.parquet", "tables").read_schema(file.path)
        return b"numbaknn" in (schema.metadata or {})
    return file.suffix in hdf5.SUFFIXES and {"neighbors", "distances"} <= {
        *formats.list_members(file)
    }
