"""A table's cells as numbers, dates and labels. What could be read in two ways is refused."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bounded_sde.errors import BsdeError
from bounded_sde.files.tracks.settings import KEY, Settings
from bounded_sde.files.tracks.table import Clock, numeric

if TYPE_CHECKING:  # slow to load, and a table of plain numbers does without it
    import pandas as pd

BLANKS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT", "None", "null", "NULL", "<NA>"]
SUMMARIES = ["total", "totals", "sum", "mean", "average"]  # rows that spreadsheets add below the data
NUMBER = r"(?i)^[+-]?((\d+[{0}]?\d*|[{0}]\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"


class Column(NamedTuple):
    name: str
    cells: pa.ChunkedArray


def numbers(columns: Sequence[Column], settings: Settings) -> list[np.ndarray]:
    """With NaN for blanks. The columns share one decimal mark."""
    if settings.decimal != ",":
        try:
            return [_values(column.cells) for column in columns]
        except pa.ArrowInvalid:
            pass  # padded, or written with commas
    text = [Column(column.name, _trimmed(column.cells)) for column in columns if _is_text(column.cells)]
    mark = settings.decimal or _decimal_mark(text)
    parsed = {column.name: _parsed(column, mark) for column in text}
    return [_values(parsed.get(name, cells)) for name, cells in columns]


def shows_decimal_comma(cell: str) -> bool:
    return bool(re.match(NUMBER.format(","), cell) and re.search(r"\d,\d", cell) and not re.match(THOUSANDS, cell))


def holds_dates(column: Column, settings: Settings) -> bool:
    if settings.date_format or pa.types.is_timestamp(column.cells.type) or pa.types.is_date(column.cells.type):
        return True
    if not _is_text(column.cells):
        return False
    sample = _trimmed(column.cells[:100]).drop_null().to_pylist()
    written = sum(bool(re.search(r"\d[-/: ]\w|\d\.\d+\.\d|[A-Za-z]{3} \d", cell)) for cell in sample)
    return 2 * written > len(sample)


def dates(column: Column, settings: Settings) -> tuple[np.ndarray, Clock]:
    """Seconds since the earliest date. One with no time zone is taken as UTC."""
    import pandas as pd

    codes, labels = categories(column)
    format = settings.date_format or "ISO8601"
    moments = pd.to_datetime(labels, format=format, utc=True, errors="coerce")
    unread = labels[moments.isna() & ~labels.astype(str).str.lower().isin(SUMMARIES)]
    if len(unread):
        raise BsdeError(
            f"{KEY}.date_format: {unread[0]!r} in column {column.name!r} does not fit {format}; "
            "give the dates' format, such as '%d/%m/%Y %H:%M'"
        )
    seconds = np.append((moments - moments.min()) / pd.Timedelta(seconds=1), np.nan)
    return seconds[codes], Clock(moments.min().timestamp())


def categories(column: Column) -> tuple[np.ndarray, pd.Index]:
    """Each row's index into the column's distinct values; -1 for a blank."""
    import pandas as pd

    encoded = pc.dictionary_encode(column.cells).combine_chunks()
    labels = encoded.dictionary
    if _is_text(labels):
        labels = _trimmed(pc.utf8_normalize(labels, "NFC"))
    merged, distinct = pd.factorize(pd.Index(labels.to_pandas()))
    return np.append(merged, -1).astype(np.int32)[encoded.indices.fill_null(-1).to_numpy()], distinct


def identities(column: Column) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """Integers in the order of the ids, the id of each if it differs, and the mask of rows with none."""
    if pa.types.is_signed_integer(column.cells.type):
        if not column.cells.null_count:
            return _array(column.cells), None, np.zeros(len(column.cells), bool)
        return column.cells.fill_null(0).to_numpy(), None, column.cells.is_null().to_numpy()
    import pandas as pd

    codes, labels = categories(column)
    if _is_text(column.cells):
        labels = labels.where(~labels.str.lower().isin(SUMMARIES))
        values = pd.to_numeric(labels.dropna().str.replace(r"[.,]0*$", "", regex=True), errors="coerce")
        if ((values % 1 == 0) & (abs(values) < 2**53)).all():  # so that 10 follows 9, and 7.0 is 7
            labels = pd.Index(pd.Series(values, labels.dropna(), dtype="Int64").reindex(labels))
    ranks, ids = pd.factorize(labels, sort=True)
    track = np.append(ranks, -1).astype(np.int32)[codes]
    return track, np.asarray(ids), track < 0


def _is_text(cells: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type))


def _trimmed(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.utf8_trim(cells, ' \t\xa0"')
    return pc.if_else(pc.is_in(cells, pa.array(BLANKS, cells.type)), None, cells)


def _values(cells: pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_duration(cells.type):
        return np.asarray(cells.to_numpy() / np.timedelta64(1, "s"))
    return numeric(_array(cells.cast(pa.float64()) if _is_text(cells) else cells))


def _array(cells: pa.ChunkedArray) -> np.ndarray:
    """Arrow's own conversion loads pandas, and is several times slower to join chunks."""
    plain = pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)
    if cells.null_count or not (plain and len(cells)):
        return cells.to_numpy()
    chunks = [np.from_dlpack(chunk) for chunk in cells.chunks]
    if len(chunks) == 1:
        return chunks[0]
    joined, starts = np.empty(len(cells), chunks[0].dtype), np.cumsum([len(chunk) for chunk in chunks[:-1]])
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(np.copyto, np.split(joined, starts), chunks))
    return joined


def _parsed(column: Column, mark: str) -> pa.ChunkedArray:
    name, cells = column
    if mark == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
        with suppress(pa.ArrowInvalid):
            return (cells if mark == "." else pc.replace_substring(cells, ",", ".")).cast(pa.float64())
    row = pc.index(pc.match_substring_regex(cells, NUMBER.format(mark)), False).as_py()
    raise BsdeError(
        f"{KEY}.file: {cells[row].as_py()!r} in column {name!r}, data row {row + 1:,}, is not a "
        f"plain number such as -1234{mark}5; mend it, or set {KEY}.decimal"
    )


def _decimal_mark(columns: Sequence[Column]) -> str:
    doubtful = None
    for name, cells in columns:
        commas = cells.filter(pc.match_substring(cells, ","))  # far quicker than the pattern
        commas = commas.filter(pc.match_substring_regex(commas, r"\d,\d"))
        if len(commas):
            if not pc.all(pc.match_substring_regex(commas, THOUSANDS)).as_py():
                return ","
            doubtful = f"{commas[0].as_py()!r} in column {name!r}"
    if doubtful:
        raise BsdeError(
            f"{KEY}.decimal: the comma of {doubtful} may mark decimals or thousands; "
            "set it to ',' for decimals, or save the file with no thousands separators"
        )
    return "."
