"""File access: compression, workbooks, Parquet, and errors that name the file."""

import bz2
import csv
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from python_calamine import CalamineError, CalamineWorkbook

from omicsrepro.data.reading.cells import format_cell, format_names
from omicsrepro.data.reading.names import find_name
from omicsrepro.data.reading.tables import TableFile, TextTable, check_limit, check_shape
from omicsrepro.errors import OmicsReproError

DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xlsb", ".ods"}
_XLS_SIGNATURES = (b"\xd0\xcf\x11\xe0", b"PK\x03\x04")  # Other .xls files are text.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)


def split_suffix(path: Path) -> tuple[str, str]:
    """Return the stem and the suffix before compression: ``("rna", ".tsv")`` for rna.TSV.gz."""
    if path.suffix.lower() in DECOMPRESSORS:
        path = path.with_suffix("")
    return path.stem, path.suffix.lower()


def open_binary(path: Path) -> Any:
    return DECOMPRESSORS.get(path.suffix.lower(), open)(path, "rb")


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Check the file's size, and convert any read error to one that names the file."""
    try:
        check_limit("bytes", path.stat().st_size, path.name)
        with path.open("rb") as stream:
            if stream.read(64).startswith(b"version https://git-lfs"):
                raise OmicsReproError(
                    f"{path.name} is a Git LFS pointer, not the data. Run 'git lfs pull' in its "
                    "repository, or download the study's archive."
                )
        yield
    except UnicodeDecodeError as error:
        raise OmicsReproError(
            f"{path.name} is not valid {error.encoding} text. Save it as 'CSV UTF-8' or .xlsx."
        ) from error
    except (*READ_ERRORS, csv.Error, CalamineError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise OmicsReproError(
            f"{path.name} cannot be read ({cause}). If it is corrupt or truncated, save or "
            "download it again."
        ) from error


@contextmanager
def open_text(file: TableFile, notes: list[str]) -> Iterator[TextIO]:
    """Yield the file as text. A workbook's sheet is converted to tab-separated text."""
    with translate_read_errors(file.path):
        with open_binary(file.path) as stream:
            prefix = stream.read(1 << 22)
        if file.path.suffix.lower() in WORKBOOK_SUFFIXES or prefix.startswith(_XLS_SIGNATURES):
            yield _read_sheet(file, notes)
            return
        if len(prefix) == 1 << 22:
            prefix = prefix.rstrip(bytes(range(128, 256)))  # It may end inside a character.
        match = charset_normalizer.from_bytes(prefix, threshold=10, cp_isolation=_ENCODINGS).best()
        encoding = match.encoding if match else "utf_8"
        with io.TextIOWrapper(open_binary(file.path), encoding.replace("_8", "_8_sig")) as stream:
            yield stream


def _read_sheet(file: TableFile, notes: list[str]) -> TextIO:
    check_limit("bytes in a workbook", file.path.stat().st_size, file.name)
    with file.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
        sheets = {
            name: workbook.get_sheet_by_name(name, load_merged_cells=False).to_python()
            for name in workbook.sheet_names
        }
    sizes = {name: sum(len(row) - row.count("") for row in rows) for name, rows in sheets.items()}
    largest = max(sizes, key=sizes.__getitem__)
    sheet = find_name("sheet", file.sheet, sheets) if file.sheet else largest
    if other_sheets := [name for name, size in sizes.items() if size and name != sheet]:
        notes.append(
            f"{file.name}: read the sheet {sheet!r}, and not {format_names(other_sheets)}."
        )
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows(map(format_cell, row) for row in sheets[sheet])
    text.seek(0)
    return text


def read_parquet(path: Path, *, preview: bool = False) -> pd.DataFrame:
    """Return the table, or its first rows, with a stored index as the first column."""
    with translate_read_errors(path), parquet.ParquetFile(path) as file:
        check_shape(file.metadata.num_rows, file.metadata.num_columns, path.name)
        batch = next(file.iter_batches(50), None) if preview else None
        frame = pd.read_parquet(path) if batch is None else batch.to_pandas()
    index = frame.index
    if isinstance(index, pd.RangeIndex) and index.name is None and not index.start:
        return frame
    ids = index.to_frame(index=False).set_axis([name or "" for name in index.names], axis=1)
    return pd.concat([ids, frame.reset_index(drop=True)], axis=1)


def convert_to_text_table(frame: pd.DataFrame, source: str) -> TextTable:
    check_limit("cells", frame.size, source)
    if frame.empty:
        raise OmicsReproError(f"{source} has no rows. It needs one for each patient.")
    columns = [list(map(format_cell, column.array)) for _, column in frame.items()]
    rows = list(map(list, zip(*columns, strict=True)))
    return TextTable(source, list(map(format_cell, frame.columns)), rows)
