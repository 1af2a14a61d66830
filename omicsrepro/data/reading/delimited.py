"""The parser of delimited text: its layout, a table of text, or a matrix of float32.

Table readers build an object for each column, which is slow for 400,000 columns, and hold 64-bit
copies. Here each block of lines goes to Arrow as one long column, so the shape does not matter.
"""

import csv
import io
import json
import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from omicsrepro.data.reading import cache
from omicsrepro.data.reading.cells import (
    MISSING_NUMBERS,
    format_count,
    format_location,
    format_names,
    infer_decimal_mark,
    is_missing_number,
    is_number,
    normalize_text,
    parse_numbers,
    to_strings,
)
from omicsrepro.data.reading.files import (
    DECOMPRESSORS,
    convert_to_text_table,
    open_text,
    read_parquet,
)
from omicsrepro.data.reading.tables import (
    LIMITS,
    Layout,
    Matrix,
    TableFile,
    TextColumn,
    TextTable,
    check_limit,
    check_shape,
)
from omicsrepro.errors import OmicsReproError
from omicsrepro.progress import create_progress_bar

PREVIEW_LINES = 300
BLOCK_CHARACTERS = 1 << 21
MIN_CACHED_BYTES = 20_000_000
_PREVIEW_CHARACTERS = 500_000
_PREVIEW_CELLS = 100_000
_COMMENT_PREFIXES = ("#", "!")
_THREAD_COUNT = min(8, os.cpu_count() or 1)
_ARROW_NULLS = sorted(
    {convert(text) for text in MISSING_NUMBERS for convert in (str, str.upper, str.title)} | {" NA"}
)


class NoTableError(OmicsReproError):
    """A readable file has no header with rows below it."""


def read_layout(file: TableFile, notes: list[str]) -> Layout:
    """Infer the separator and the header from the file's first lines."""
    if file.path.suffix.lower() == ".parquet":
        frame = read_parquet(file.path, preview=True)
        return Layout(convert_to_text_table(frame.iloc[:, :999], file.name))
    lines: list[str] = []
    size = max_length = 0
    with open_text(file, notes) as stream:
        for line in islice(_iterate_lines(stream, file.name), PREVIEW_LINES):
            lines.append(line)
            if not line.startswith(_COMMENT_PREFIXES) and not lines[0].startswith("#1.3"):
                size, max_length = size + len(line), max(max_length, len(line))
            if size - 3 * max_length // 2 >= _PREVIEW_CHARACTERS:
                break
        separator = _infer_separator(lines)
        rows = list(_split_rows(lines, separator))
    header_index = _find_header_index(rows)
    if len(rows) < header_index + 2:
        raise NoTableError(
            f"{file.name} contains no table. It needs a header, and rows with an id and values, "
            "separated by commas, semicolons or tabs. Rows are never matched by position."
        )
    header_line, header = rows[header_index]
    body = [cells for _, cells in rows[header_index + 1 :]]
    preamble = [cells for _, cells in rows[:header_index]]
    annotation_count = 0
    if lines[0].startswith("#1.3") and (
        shape := re.fullmatch(r"\d+\s+\d+\s+(\d+)\s+(\d+)\s*", lines[1])
    ):
        # GCT 1.3 states how many columns describe features, and how many rows describe samples.
        annotation_count, skipped_count = map(int, shape.groups())
        header_line, body, preamble = header_line + skipped_count, body[skipped_count:], []
        if not body:
            raise NoTableError(
                f"{file.name} has no values below its {skipped_count} annotation rows."
            )
        notes.append(f"{file.name}: skipped {skipped_count} rows of sample annotations.")
    if titles := [next(filter(None, cells)) for cells in preamble if not cells[0].startswith("#")]:
        notes.append(
            f"{file.name}: the header is on line {header_line}; skipped {format_names(titles)}."
        )
    header = [normalize_text(cell) for cell in [header[0].lstrip("#"), *header[1:]]]
    if Counter(map(len, body)).most_common(1)[0][0] == len(header) + 1:
        # R omits the first column's name. Other programs end each row with a separator.
        header = ["", *header] if any(cells[-1].strip() for cells in body) else [*header, ""]
    body = [_pad_row(cells, len(header)) for cells in body]
    preview = TextTable(file.name, header, body, separator, file.decimal)
    return Layout(preview, header_line, preamble, annotation_count)


def _iterate_lines(stream: TextIO, source: str) -> Iterator[str]:
    while line := stream.readline(LIMITS["characters in a line"] + 1):
        check_limit("characters in a line", len(line), source)
        yield line


def _split_rows(
    lines: Iterable[str], separator: str, line_offset: int = 0
) -> Iterator[tuple[int, list[str]]]:
    """Yield each non-empty row with its line number."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if any(map(str.strip, cells)):
            yield line_offset + reader.line_num, cells


def _pad_row(cells: list[str], width: int) -> list[str]:
    return cells[:width] + [""] * (width - len(cells))


def _infer_separator(lines: list[str]) -> str:
    """Return the separator that most lines contain equally often. A comma loses a tie."""
    text = "".join(line for line in lines if not line.startswith(_COMMENT_PREFIXES))
    unquoted_lines = re.sub(r'"(?<![^\s,;|]")[^"]*"', "q", text).split("\n")

    def score_separator(separator: str) -> int:
        counts = Counter(line.count(separator) for line in unquoted_lines if separator in line)
        return counts[max(counts, key=lambda count: count * counts[count], default=0)]

    best = max("\t;,|", key=score_separator)
    score = score_separator(best)
    return best if score > 1 or score_separator(" ") <= score + 1 else " "


def _find_header_index(rows: list[tuple[int, list[str]]]) -> int:
    """Return the first row that names the columns, below comments, titles and group names."""
    filled_rows = [[cell for cell in cells if cell.strip()] for _, cells in rows]
    is_comment = [cells[0].startswith(_COMMENT_PREFIXES) for _, cells in rows]
    widths = [len(row) for row, skip in zip(filled_rows, is_comment, strict=True) if not skip]
    if (width := max(widths, default=0)) < 2:
        return len(rows)
    for index, (line, cells) in enumerate(rows[:-1]):
        names = filled_rows[index]
        if is_comment[index]:
            is_only_candidate = not is_comment[index + 1] and all(
                len(row) < 2 for row in filled_rows[:index]
            )
            if is_only_candidate and len(names) >= width and not cells[0].startswith("# "):
                return index
        elif 2 * len(set(names)) <= len(names):
            continue
        elif len(names) >= width or (width > 7 and 4 * len(names) >= 3 * width):
            return index
        elif len(names) == width - 1 and rows[index + 1][0] == line + 1:
            is_title = len(names) == 1 and " " in names[0].strip()
            if not cells[0].strip() or (len(cells) == len(names) and not is_title):
                return index
    return len(rows)


@contextmanager
def open_body(file: TableFile, header_line: int) -> Iterator[TextIO]:
    """Yield the file's text below the header."""
    with open_text(file, []) as stream:
        for _ in range(header_line):
            stream.readline()
        yield stream


def _build_width_error(source: str, line: int, cells: list[str], width: int) -> OmicsReproError:
    return OmicsReproError(
        f"{source}, line {line:,}: row {cells[0][:40]!r} has {format_count(len(cells), 'cell')}, "
        f"and the header has {width:,}. Look for a stray separator or quote, a footnote, or a "
        "truncated file."
    )


def read_text_table(file: TableFile, layout: Layout) -> TextTable:
    """Read every cell as text."""
    header, separator = layout.preview.header, layout.preview.separator
    width = len(header)
    rows: list[list[str]] = []
    with open_body(file, layout.header_line) as stream:
        lines = _iterate_lines(stream, file.name)
        for line, cells in _split_rows(lines, separator, layout.header_line):
            if any(map(str.strip, cells[width:])):
                raise _build_width_error(file.name, line, cells, width)
            for cell in cells:
                if "\n" in cell and cell.count(separator) >= max(2, width - 1):
                    raise OmicsReproError(
                        f"{file.name}: the quote before {cell[:30]!r} is not closed until line "
                        f"{line:,}, so one cell spans several rows. Close or remove the quote."
                    )
            rows.append(list(map(normalize_text, _pad_row(cells, width))))
            check_limit("cells", len(rows) * width, file.name)
    if len(rows) > 2 and rows[1][0].startswith("CDE_ID:"):  # TCGA's files have three header rows.
        del rows[:2]
    return TextTable(file.name, header, rows, separator, file.decimal)


class _Block(NamedTuple):
    text_rows: list[list[str]]
    values: np.ndarray
    line_count: int
    annotation_rows: Sequence[str] = ()


@dataclass(frozen=True)
class _BlockParser:
    source: str
    separator: str
    header: list[str]
    text_indices: list[int]
    numeric_indices: list[int]
    decimal_mark: str
    is_strict: list[bool]
    """For each numeric column, whether text in it is an error. Otherwise it is read as missing."""

    def parse_with_arrow(self, text: str) -> _Block | None:
        """Parse rows of text cells followed by unquoted numbers; return None for any other."""
        text_width, width = len(self.text_indices), len(self.numeric_indices)
        if self.text_indices[-1] != text_width - 1 or not width:
            return None
        lines = io.BytesIO(text.encode()).readlines()  # Unlike split, it uses memchr.
        parts = [line.split(self.separator.encode(), text_width) for line in lines if line != b"\n"]
        if not parts or any(len(row) <= text_width for row in parts):
            return None
        numeric_parts = [row.pop() for row in parts]
        numeric_parts[-1] = numeric_parts[-1].removesuffix(b"\n") + b"\n"
        rows = [list(map(bytes.decode, row)) for row in parts]
        if '"' in text:
            rows = [list(map(_strip_quotes, row)) for row in rows]
        if not all(map(str.strip, map("".join, rows))) or '"' in "".join(chain(*rows)):
            return None
        # No cell may be infinite, so a sentinel infinity after each row verifies the row's width.
        characters = np.frombuffer(b"inf\n".join([*numeric_parts, b""]), np.uint8)
        offsets = (characters == ord(self.separator)).view(np.uint8)
        offsets *= np.uint8((ord("\n") - ord(self.separator)) % 256)
        one_cell_per_line = np.add(characters, offsets, out=offsets)
        try:
            column = arrow_csv.read_csv(
                pa.BufferReader(pa.py_buffer(one_cell_per_line)),
                arrow_csv.ReadOptions(
                    column_names=["value"], use_threads=False, block_size=len(characters) + 1
                ),
                arrow_csv.ParseOptions(
                    delimiter="\x1f", quote_char=False, ignore_empty_lines=False
                ),
                arrow_csv.ConvertOptions(
                    column_types={"value": pa.float32()},
                    null_values=_ARROW_NULLS,
                    decimal_point=self.decimal_mark,
                ),
            )["value"]
        except pa.ArrowInvalid:
            return None
        if len(column) != len(rows) * (width + 1):
            return None
        values = np.ascontiguousarray(column.to_numpy().reshape(len(rows), -1)[:, :width])
        return None if np.isinf(values).any() else _Block(rows, values, len(lines))

    def parse_by_cell(self, text: str, line_offset: int) -> _Block:
        """Parse any rows, several times more slowly, and locate errors."""
        width = len(self.header)
        rows = [
            (line, cells)
            for line, cells in _split_rows(io.StringIO(text), self.separator, line_offset)
            if any(cells[1:]) or not cells[0].startswith(_COMMENT_PREFIXES)
        ]
        for line, cells in rows:
            if len(cells) < width or any(map(str.strip, cells[width:])):
                raise _build_width_error(self.source, line, cells, width)
        grid = np.array([cells[:width] for _, cells in rows], dtype=object).reshape(-1, width)
        shape = len(rows), len(self.numeric_indices)
        strings = to_strings(grid[:, self.numeric_indices].ravel())
        is_other = ~is_number(strings).to_numpy().reshape(shape)
        is_filled = ~is_missing_number(strings).to_numpy().reshape(shape) & self.is_strict
        has_word = strings.str.contains(r"(?i)[a-z]") & ~strings.str.fullmatch(r"(?i)[-+]?inf\w*")
        is_word = has_word.to_numpy().reshape(shape) & is_other & is_filled
        is_annotation = (is_word == is_filled).all(axis=1) & (is_word.sum(axis=1) > 1)
        is_ignored = is_annotation[:, None] | (is_other & ~is_filled)

        def locate_cell(index: int) -> str:
            row, column = divmod(index, shape[1])
            source = f"{self.source}, line {rows[row][0]:,}"
            return format_location(source, grid[row, 0], self.header[self.numeric_indices[column]])

        values = parse_numbers(strings.mask(is_ignored.ravel(), ""), locate_cell, self.decimal_mark)
        return _Block(
            grid[~is_annotation][:, self.text_indices].tolist(),
            values.reshape(shape)[~is_annotation].astype(np.float32),
            text.count("\n"),
            grid[is_annotation, 0].tolist(),
        )


def _strip_quotes(cell: str) -> str:
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def _create_block_parser(
    layout: Layout, is_label: Callable[[str], bool], is_sample: list[bool]
) -> _BlockParser:
    """Infer the text columns and the decimal mark from the first rows."""
    preview, width = layout.preview, len(layout.preview.header)
    rows = preview.rows[: max(2, _PREVIEW_CELLS // width)]
    cells = to_strings(chain.from_iterable(rows))
    has_number = is_number(cells).to_numpy().reshape(-1, width).any(axis=0)
    is_text = ~has_number & ~is_missing_number(cells).to_numpy().reshape(-1, width).all(axis=0)
    first_index = next(
        i for i in range(width) if any(row[i].strip() for row in preview.rows) or i == width - 1
    )
    is_text[: first_index + 1 + layout.annotation_count] = True
    for index in {*range(min(width, 20)), *range(max(0, width - 20), width)}:
        is_text[index] |= is_label(preview.header[index])
    numeric_cells = cells[np.tile(~is_text & is_sample, len(rows))]
    return _BlockParser(
        preview.source,
        preview.separator,
        preview.header,
        np.flatnonzero(is_text).tolist(),
        np.flatnonzero(~is_text).tolist(),
        preview.decimal or infer_decimal_mark(numeric_cells, preview.separator, preview.source),
        np.array(is_sample)[~is_text].tolist(),
    )


def read_text_matrix(
    file: TableFile, layout: Layout, is_label: Callable[[str], bool], is_sample: list[bool]
) -> Matrix:
    """Read a matrix.

    Args:
        file: The file.
        layout: Its layout.
        is_label: Selects, by name, the columns that stay text even if they hold numbers.
        is_sample: False for each column that is known to hold no patient's values.
    """
    header, byte_count = layout.preview.header, file.path.stat().st_size
    if file.path.suffix.lower() not in DECOMPRESSORS:  # A low estimate rejects a huge file unread.
        max_row_length = max(sum(map(len, row)) + len(row) for row in layout.preview.rows)
        check_shape(byte_count / (2 * max_row_length), len(header), file.name)
    parser = _create_block_parser(layout, is_label, is_sample)
    parsed = None
    if byte_count >= MIN_CACHED_BYTES and os.environ.get("OMICSREPRO_CACHE") != "off":
        with suppress(OSError):  # The file can be read even if the cache is not writable.
            parsed = _parse_cached(file, layout, parser)
    if parsed is None:
        buffer = io.BytesIO()  # It grows in place; joining blocks would double the memory.
        text = _parse_blocks(file, layout, parser, buffer)
        parsed = text, np.frombuffer(buffer.getbuffer(), np.float32)
    (*text_cells, annotation_rows), values = parsed
    notes = [f"{file.name}: read commas as decimal marks."] if parser.decimal_mark == "," else []
    if annotation_rows:
        notes.append(f"{file.name}: excluded the rows of text {format_names(annotation_rows, 6)}.")
    columns = list(
        map(TextColumn, (header[i] for i in parser.text_indices), text_cells, strict=True)
    )
    return Matrix(
        file.name,
        values.reshape(len(text_cells[0]), len(parser.numeric_indices)),
        [header[index] for index in parser.numeric_indices],
        [column for column in columns if column.name or any(column.cells)] or columns,
        notes,
    )


def _parse_cached(
    file: TableFile, layout: Layout, parser: _BlockParser
) -> tuple[list[list[str]], np.ndarray]:
    """Parse the file into the cache unless it is there, and memory-map the values."""
    entry = cache.get_entry_path(
        file.path, (file.sheet, parser.text_indices, parser.decimal_mark, parser.is_strict)
    )

    def load_entry() -> tuple[list[list[str]], np.ndarray]:
        text_cells = json.loads((entry / "text.json").read_text("utf-8"))
        shape = len(text_cells[0]), len(parser.numeric_indices)
        values = np.memmap(entry / "values.float32", np.float32, "r", shape=shape)
        return text_cells, np.asarray(values)

    with suppress(OSError, ValueError):
        return load_entry()
    shutil.rmtree(entry, ignore_errors=True)
    with (
        cache.create_entry(entry, file.path) as directory,
        (directory / "values.float32").open("wb") as output,
    ):
        text_cells = _parse_blocks(file, layout, parser, output)
        (directory / "text.json").write_text(json.dumps(text_cells), "utf-8")
    return load_entry()


def _parse_blocks(
    file: TableFile, layout: Layout, parser: _BlockParser, output: io.BufferedIOBase
) -> list[list[str]]:
    """Write the values to ``output``; return each text column, and then the annotation rows."""
    annotation_rows: list[str] = []
    text_cells: list[list[str]] = [[] for _ in parser.text_indices]
    line = layout.header_line
    with (
        ThreadPoolExecutor(_THREAD_COUNT) as executor,
        create_progress_bar(description=f"Reading {file.name}", unit=" rows") as progress_bar,
    ):
        for text, block in executor.map(
            lambda text: (text, parser.parse_with_arrow(text)),
            _iterate_blocks(file, layout.header_line),
            buffersize=2 * _THREAD_COUNT,
        ):
            block = block or parser.parse_by_cell(text, line)
            for column, cells in zip(text_cells, zip(*block.text_rows, strict=True), strict=False):
                column += cells
            check_shape(len(text_cells[0]), len(parser.header), file.name)
            output.write(block.values.data)
            annotation_rows += block.annotation_rows
            line += block.line_count
            progress_bar.update(len(block.text_rows))
    return [*text_cells, annotation_rows]


def _iterate_blocks(file: TableFile, header_line: int) -> Iterator[str]:
    """Yield the text below the header in blocks of whole rows."""
    with open_body(file, header_line) as stream:
        lines = _iterate_lines(stream, file.name)
        while text := stream.read(BLOCK_CHARACTERS):
            if not text.endswith("\n"):
                text += next(lines, "")
            if '"' in text and text.count('"') % 2:  # A quoted cell may contain a line break.
                remainder = ""
                for line in lines:
                    remainder += line
                    if line.count('"') % 2 or len(remainder) > _PREVIEW_CHARACTERS:
                        break
                text += remainder
            yield text
