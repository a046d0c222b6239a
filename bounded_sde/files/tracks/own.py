"""This package's own paths, whose exit times are exact."""

from pathlib import Path

from bounded_sde.files.paths_file import read_paths
from bounded_sde.files.tracks.names import locate
from bounded_sde.files.tracks.records import INSIDE, START, context_columns, records
from bounded_sde.files.tracks.settings import KEY, Settings
from bounded_sde.files.tracks.spacing import place_in_time
from bounded_sde.files.tracks.status import read_status
from bounded_sde.files.tracks.table import OWN_FORMAT, Table, from_grid


def read(path: Path, settings: Settings) -> Table:
    paths = read_paths(path)
    time, state, codes = records(paths)
    columns = [state[:, :, locate(name, paths.names, "case.state")[0]] for name in settings.names]
    status = None
    if settings.exit in (None, "column"):
        locate(settings.exit_column or "exit_wall", ["exit_wall"], f"{KEY}.exit.column")
        status = read_status("exit_wall", codes, settings, dict(enumerate(paths.walls, INSIDE + 1)))
    table = from_grid(OWN_FORMAT, time, columns, status).unpadded()
    start = context_columns(paths).get(START)
    return place_in_time(table, 0 if start is None else start[table.track], settings)
