"""Files of starting states: a NumPy array, or a table with one row for each path."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from bounded_sde.errors import BsdeError

SUFFIXES = (".npy", ".csv", ".tsv", ".txt")
KEY = "generate.start"


def read_states(path: Path, names: Sequence[str]) -> np.ndarray:
    """[path, coordinate]."""
    try:
        if path.suffix.lower() == ".npy":
            states = np.load(path, mmap_mode="r", allow_pickle=False)
        else:
            states = _read_table(path.read_text(encoding="utf-8-sig").splitlines(), names)
    except (OSError, EOFError, ValueError, csv.Error) as error:
        raise BsdeError(f"{KEY}: cannot read {path}: {error}") from None
    states = states[:, None] if states.ndim == 1 and len(names) == 1 else states
    if states.ndim != 2 or states.shape[1] != len(names) or not len(states) or states.dtype.kind not in "fiu":
        raise BsdeError(
            f"{KEY}: {path} holds {states.dtype} of shape {list(states.shape)}; expected numbers, "
            f"with a row for each path and the columns {', '.join(names)}"
        )
    return states


def _read_table(lines: list[str], names: Sequence[str]) -> np.ndarray:
    """Columns are found by name under a header, which may follow a title; with none they go in order."""
    numbered = [(number, line) for number, line in enumerate(lines, 1) if line.strip(" \t,;|")]
    last = numbered[-1][1].strip() if numbered else ""
    separator = next((mark for mark in ";\t|," if mark in last), " " if len(names) > 1 else ";")
    # NumPy writes its header as a comment. A row of numbers that is commented out is no start.
    uncommented = (re.sub(r"^# *(?=[^\W\d])", "", line.strip(" ")) for _, line in numbered)
    rows = csv.reader(uncommented, delimiter=separator, skipinitialspace=True)
    table = [(number, [cell.strip() for cell in row]) for (number, _), row in zip(numbered, rows, strict=True)]
    columns, width = list(range(len(names))), len(names)
    for position, (_, row) in enumerate(table[:50]):
        spell = str.casefold if len({name.casefold() for name in names}) == len(names) else str
        header = [spell(cell) for cell in row]
        if all(header.count(spell(name)) == 1 for name in names):
            columns, width, table = ([header.index(spell(name)) for name in names], len(row), table[position + 1 :])
            break
    cells = []
    for number, row in table:
        if len(row) <= max(columns) or any(row[width:]):
            raise ValueError(
                f"line {number} has {len(row)} cells where {width} are expected; name the columns "
                f"{', '.join(names)} in a header, and separate with ; if commas are decimal marks"
            )
        cells.append([row[column] for column in columns])
    text = np.array(cells, dtype=str).reshape(-1, len(names))
    commas = np.char.find(text, ",") >= 0
    if commas.any():
        decimals = np.char.str_len(np.char.rpartition(text[commas], ",")[:, 2])
        if (np.char.find(text, ".") >= 0).any() or ((decimals == 3) & ~np.char.startswith(text[commas], "0,")).all():
            raise ValueError(f"the comma in {text[commas][0]} may mark decimals or thousands; use decimal points")
        text = np.char.replace(text, ",", ".")
    try:
        return text.astype(object).astype(float)
    except ValueError as error:
        raise ValueError(f"{error}; if that is a header, it must name the columns {', '.join(names)}") from None
