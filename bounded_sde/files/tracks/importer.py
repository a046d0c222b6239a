"""From a case's files to `Tracks`, with an account of every row."""

import os
from collections import Counter
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from bounded_sde.core.case import Case
from bounded_sde.core.domains import Domain
from bounded_sde.core.tracks import Tracks
from bounded_sde.errors import BsdeError
from bounded_sde.files.tracks import spacing, walls
from bounded_sde.files.tracks.exits import BEYOND, apply_rule, choose_rule
from bounded_sde.files.tracks.pairing import STARTS_OUT, Paired, Runs, pair
from bounded_sde.files.tracks.settings import KEY, Settings
from bounded_sde.files.tracks.sources import read_table, source_files
from bounded_sde.files.tracks.table import OWN_FORMAT, STAY, Source, Table
from bounded_sde.files.tracks.tidying import TidyFile, tidy

MOST_IRREGULAR = 0.05  # the share of steps that may miss dt_obs before a tolerance must be stated


def import_tracks(case: Case, threads: int | None = None) -> tuple[Tracks, dict[str, Any]]:
    """The case's tracks, and a summary of what was kept and what was set aside."""
    with ThreadPoolExecutor(threads or os.process_cpu_count()) as pool:
        return _import(case, pool)


def _import(case: Case, pool: Executor) -> tuple[Tracks, dict[str, Any]]:
    settings, paths = Settings(case), source_files(case)
    tables = [read_table(path, settings) for path in paths]
    format = tables[0].format
    for index, path in enumerate(paths):
        if (tables[index].format, bool(tables[index].clock)) != (format, bool(tables[0].clock)):
            raise BsdeError(f"{KEY}.file: {paths[0].name} and {path.name} differ in format; narrow the glob")
    rule, rule_text = choose_rule(tables, settings)
    files = [tidy(tables.pop(0), path.name, settings, pool) for path in paths]  # frees their tracks and times
    rows, set_aside = sum(file.rows for file in files), sum((file.set_aside for file in files), Counter[str]())
    if not (files := [file for file in files if file.pieces]):
        raise BsdeError(f"{KEY}.file: {paths[0].name} has no usable row{_listed(set_aside)}")

    shifts, origin = _shifts(files)
    end_time = max(file.end + shift for file, shift in zip(files, shifts, strict=True))
    paired: list[Paired] = []
    for file, shift in zip(files, shifts, strict=True):
        end = end_time - shift if file.is_one_track else file.end  # a lone track says nothing of the record
        paired += pool.map(partial(_pair_piece, rule, file.step, end, shift, settings), file.pieces)
    runs = Runs(*map(np.concatenate, zip(*(part.runs for part in paired), strict=True)))
    counts = sum((part.counts for part in paired), Counter[str]())
    set_aside = sum((part.set_aside for part in paired), set_aside)

    tracks, exits = int(runs.opens_track.sum()), int((runs.ending != STAY).sum())
    pairs, irregular = int(runs.length.sum()) - len(runs.length), counts["irregular_steps"]
    if 2 * set_aside[BEYOND] > rows or (rule == "outside" and set_aside[STARTS_OUT] > tracks):
        raise BsdeError("case.domain: most of the data lies outside it; check its size, units and case.state")
    if set_aside[STARTS_OUT] > tracks:
        raise BsdeError(f"{KEY}.exit: most tracks exit on their first row; the rule must mark the exit's row")
    if not pairs and (not exits or irregular):
        raise spacing.spacing_error(files[0].step, settings, f"no two rows make a pair{_listed(set_aside)}")
    if irregular > MOST_IRREGULAR * (pairs + irregular) and not settings.tolerance_stated:
        problem = f"the spacing is irregular, with {irregular:,} of {pairs + irregular:,} steps off"
        raise spacing.spacing_error(files[0].step, settings, problem)
    summary = {
        "format": format,
        "files": len(paths),
        "rows": rows,
        "tracks": tracks,
        "stay_pairs": pairs,
        "exits": exits,
        "censored": tracks - exits,
        **{name: counts[name] for name in ("gaps", "irregular_steps", "exits_without_position")},
        "exit_rule": rule_text,
        "tolerance": settings.tolerance,
        "time_origin": origin,
        "set_aside": dict(set_aside),
    }
    return _tracks(paired, runs, case.domain, end_time, pool), summary


def _pair_piece(rule: str, step: float, end: float, shift: float, settings: Settings, table: Table) -> Paired:
    table = apply_rule(table, rule, step, end, settings)
    if finer := spacing.is_finer(step, settings):
        table = spacing.thinned(table, step, end, settings)
    paired = pair(table, finer or (table.format == OWN_FORMAT and rule == "column"), settings)
    paired.runs.start_time[:] += shift
    return paired


def _listed(set_aside: Counter[str]) -> str:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in set_aside.items())
    return f" (set aside: {reasons})" if reasons else ""


def _shifts(files: list[TidyFile]) -> tuple[list[float], str | None]:
    """What to add to each file's times so that dates count from the earliest, and that date."""
    clocks = [clock for file in files if (clock := file.pieces[0].clock)]
    if not clocks:
        return [0.0] * len(files), None
    from bounded_sde.files.tracks.clocks import iso_date  # needs the extra, as reading dates did

    offsets = np.array([clock.epoch - clocks[0].epoch for clock in clocks])
    first = float((offsets + [file.start for file in files]).min())
    return (offsets - first).tolist(), iso_date(clocks[0]._replace(epoch=clocks[0].epoch + first))


def _tracks(paired: list[Paired], runs: Runs, domain: Domain, end_time: float, pool: Executor) -> Tracks:
    def fill(part: Source, out: np.ndarray) -> None:
        for axis, column in enumerate(part.state):
            out[:, axis] = column.ravel()[part.chosen]
        walls.wrap(domain, out)

    parts = [rows for piece in paired for rows in piece.rows]
    ends = np.cumsum([np.count_nonzero(part.chosen) for part in parts])
    state = np.empty((ends[-1], runs.exit_state.shape[1]), runs.exit_state.dtype)
    filling = pool.map(fill, parts, np.split(state, ends[:-1]))
    walls.wrap(domain, runs.exit_state)
    exited = runs.ending != STAY
    wall, places = exited.astype(np.int16) - 1, runs.exit_state[exited]
    if on_walls := walls.lie_on_walls(domain, places):
        wall[exited], runs.exit_state[exited] = walls.onto_walls(domain, places, runs.ending[exited])
    list(filling)
    return Tracks(
        state=state,
        length=runs.length,
        track=np.cumsum(runs.opens_track) - 1,
        start_time=runs.start_time,
        params=np.empty((len(wall), 0), state.dtype),
        exit_wall=wall,
        exit_delay=runs.exit_delay,
        exit_state=runs.exit_state,
        walls=domain.walls if on_walls else ("exit",),
        end_time=end_time,
    )
