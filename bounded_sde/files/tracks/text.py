"""Long tables in delimited text, as people save them."""

import csv
import io
import re
from collections.abc import Callable
from copy import copy
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as arrow_csv

from bounded_sde.errors import BsdeError
from bounded_sde.files.tracks.cells import BLANKS, NUMBER, shows_decimal_comma
from bounded_sde.files.tracks.layouts import KNOWN, Layout, build_table, find_layout
from bounded_sde.files.tracks.names import plain
from bounded_sde.files.tracks.settings import KEY, Settings
from bounded_sde.files.tracks.table import Table

SEPARATORS = ",;\t|"
HEAD_LINES = 100
BLOCK = 1 << 22  # bytes


def read(path: Path, settings: Settings) -> Table:
    with io.TextIOWrapper(pa.input_stream(path), encoding="utf-8-sig", errors="replace") as stream:
        lines = list(islice(stream, HEAD_LINES))
    top, separator = _find_header(lines, settings)
    layout = find_layout(_split(lines[top], separator), settings)
    measured = [layout.roles[role][0] for role in (*layout.state, "time")]
    first: dict[int, str] = {}
    for line in lines[top + 1 :]:  # units and further names may stand below the header
        first = dict(enumerate(_split(line, separator)))
        if any(re.search(r"\d", first.get(at, "")) for at in measured):
            break
        top += 1
    if top + 1 == len(lines) < HEAD_LINES:
        raise BsdeError(f"{KEY}.file: there are no rows of numbers below the header")

    numeric = measured[:-1] if settings.date_format else measured
    rows = (dict(enumerate(_split(line, separator))) for line in lines[top + 1 :])
    if settings.decimal is None and any(shows_decimal_comma(row.get(at, "")) for row in rows for at in numeric):
        settings = copy(settings)  # the next file may differ
        settings.decimal = ","
    mark = settings.decimal or "."

    # Clean numbers are parsed as they are read, which is faster and smaller than going through text.
    types = {at: pa.float64() for at in numeric if re.match(NUMBER.format(mark), first.get(at, ""))}
    if "status" in layout.roles:
        types.setdefault(layout.roles["status"][0], pa.dictionary(pa.int32(), pa.string()))
    if first.get(track := layout.roles["track"][0], "").isdigit():
        types[track] = pa.int64()
    types = {at: types[found[0]] for found in layout.roles.values() if found[0] in types for at in found}
    try:
        data = _parse(path, layout, top + 1, separator, types, mark)
    except pa.ArrowInvalid:
        data = _parse_untidy(path, layout, top + 1, separator)
    table = build_table(layout, data, settings, {})
    del data
    pa.default_memory_pool().release_unused()  # NumPy cannot reuse what Arrow's pool holds on to
    return table


def _parse(
    path: Path,
    layout: Layout,
    skip: int,
    separator: str,
    types: dict[int, pa.DataType],
    mark: str = ".",
    on_ragged: Callable | None = None,
) -> dict[int, pa.ChunkedArray]:
    """The layout's columns by position, as text unless `types` says otherwise."""
    wanted = {str(at): types.get(at, pa.string()) for at in layout.positions}
    names = list(map(str, range(len(layout.header))))
    # A thread of Arrow's that still holds a Python function when Python exits would abort the process.
    data = arrow_csv.read_csv(
        path,
        arrow_csv.ReadOptions(use_threads=on_ragged is None, block_size=BLOCK, skip_rows=skip, column_names=names),
        arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged),
        arrow_csv.ConvertOptions(
            include_columns=list(wanted),
            column_types=wanted,
            null_values=BLANKS,
            strings_can_be_null=True,
            decimal_point=mark,
        ),
    )
    return dict(zip(layout.positions, data.columns, strict=True))


def _parse_untidy(path: Path, layout: Layout, skip: int, separator: str) -> dict[int, pa.ChunkedArray]:
    """As text, without the empty rows of another width."""
    ragged = []

    def judge(row: arrow_csv.InvalidRow) -> str:
        if not row.text.strip(f' "{SEPARATORS}'):
            return "skip"
        ragged.append(row)
        return "error"

    try:
        return _parse(path, layout, skip, separator, {}, on_ragged=judge)
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise BsdeError(
            f"{KEY}.file: the header has {len(layout.header)} fields, and the row {ragged[0].text[:80]!r} "
            f"has {ragged[0].actual_columns}; mend or remove that row"
        ) from None


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))


def _find_header(lines: list[str], settings: Settings) -> tuple[int, str]:
    """The first line, and the separator, that give the most of the names that are looked for."""
    named = [*settings.names, settings.track, settings.time, settings.exit_column]
    wanted = {plain(name) for name in named if name}
    formats = [set(map(plain, names)) for names in KNOWN.values()]
    sought = wanted.union(*formats)
    best, found = 0, None
    for number, line in enumerate(lines):
        for separator in SEPARATORS:
            fields = {plain(field) for field in _split(line, separator)}
            # TrackMate's second header row has a few of the names too, so a whole format counts most.
            whole = any(fields >= names for names in formats)
            score = len(fields & sought) + len(wanted) * whole
            if score > best:
                best, found = score, (number, separator)
    if found is None:
        raise BsdeError(
            f"{KEY}.file: found no header that names {', '.join(settings.names)}; expected UTF-8 text "
            "with commas, semicolons or tabs between the columns"
        )
    return found
